import { storeToken } from "../api";
import { Empty } from "../components/basics";
import { Field, onSubmit, textOf } from "../components/Field";
import { live } from "../data";
import type { Route } from "../route";
import { otherTheme, switchTheme } from "../theme";
import { CampaignView } from "./Campaign";
import { NewCampaign } from "./NewCampaign";
import { Overview } from "./Overview";

function signInWith(token: string): void {
  storeToken(token);
  location.reload();
}

/** The whole page: the header, the connection status and the current view. */
export function App({ route }: { route: Route }) {
  const isSignedOut = live.connection === "signed-out" || live.connection === "refused";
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
        {!isSignedOut && live.token && (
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
        {!isSignedOut && (
          <button type="button" class="quiet" onClick={() => signInWith("")}>
            Sign out
          </button>
        )}
      </header>
      <main tabIndex={-1}>
        <div role="status" class="connection">
          {live.connection === "lost" && (
            <p class="notice warn">
              The daemon cannot be reached, so these figures are out of date. Reconnecting…
            </p>
          )}
          {live.connection === "reconnected" && (
            <p class="notice good">Reconnected, and up to date.</p>
          )}
        </div>
        {isSignedOut ? (
          <SignIn />
        ) : live.connectionCount ? (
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
        hint="Use the daemon's KRAKEN_TOKEN, the token that it printed on its first start, or a token from an operator."
        error={live.connection === "refused" && "The daemon does not accept that token."}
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
