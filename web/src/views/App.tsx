import { storeToken } from "../api";
import { live } from "../live";
import { Empty } from "../parts/basics";
import { Field, onSubmit, textOf } from "../parts/Field";
import type { Route } from "../route";
import { otherTheme, switchTheme } from "../theme";
import { CampaignView } from "./Campaign";
import { NewCampaign } from "./NewCampaign";
import { Overview } from "./Overview";

function signInWith(token: string): void {
  storeToken(token);
  location.reload();
}

export function App({ route }: { route: Route }) {
  const isOut = live.link === "signed-out" || live.link === "refused";
  const campaign = live.campaigns.get(route.parts[1] ?? "");
  const bugs = campaign?.bugs ? `(${campaign.bugs}) ` : "";
  document.title = campaign ? `${bugs}${campaign.name} · Kraken` : "Kraken";
  return (
    <>
      <header class="top">
        <a class="brand" href="#/">
          <img src="dashboard/icon.svg" alt="" width="26" height="26" />
          Kraken
        </a>
        {!isOut && live.token && (
          <span class="who">
            {live.token.name} · {live.token.role}
          </span>
        )}
        <button
          type="button"
          class="quiet"
          onClick={() => {
            switchTheme();
            live.onChange();
          }}
        >
          {otherTheme() === "dark" ? "Dark" : "Light"} theme
        </button>
        {!isOut && (
          <button type="button" class="quiet" onClick={() => signInWith("")}>
            Sign out
          </button>
        )}
      </header>
      <main tabIndex={-1}>
        <div role="status" class="link">
          {live.link === "lost" && (
            <p class="notice warn">
              The daemon cannot be reached, so these figures are old. Reconnecting…
            </p>
          )}
          {live.link === "regained" && <p class="notice good">Reconnected, and up to date.</p>}
        </div>
        {isOut ? (
          <SignIn />
        ) : live.connections ? (
          <Page route={route} />
        ) : (
          <Empty>Connecting…</Empty>
        )}
      </main>
    </>
  );
}

function Page({ route }: { route: Route }) {
  const [section, id = "", ...rest] = route.parts;
  const campaign = live.campaigns.get(id);
  if (!section) return <Overview />;
  if (section === "new") return <NewCampaign />;
  if (section === "campaigns" && campaign)
    return <CampaignView key={id} campaign={campaign} parts={rest} />;
  return (
    <>
      <h1>Not found</h1>
      <Empty>
        There is no such page, or its campaign was deleted. <a href="#/">See all campaigns</a>.
      </Empty>
    </>
  );
}

function SignIn() {
  return (
    <form class="card narrow" onSubmit={onSubmit((form) => signInWith(textOf(form, "token")))}>
      <h1>Sign in</h1>
      <Field
        name="token"
        label="Token"
        hint="The daemon's KRAKEN_TOKEN, the one that it printed on its first start, or one from an operator."
        error={live.link === "refused" && "The daemon does not accept that token."}
      >
        {(input) => (
          <input {...input} type="password" required pattern="[ -~]+" autocomplete="off" />
        )}
      </Field>
      <button type="submit" class="primary">
        Sign in
      </button>
    </form>
  );
}
