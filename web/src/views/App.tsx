import { asProblem, fieldError, storeToken } from "../api";
import { Empty } from "../components/basics";
import { Field, Form, textOf } from "../components/Field";
import { useAction } from "../data";
import { dateAndTime } from "../format";
import { nameOf } from "../health";
import { live } from "../live";
import { linkTo, type Route } from "../route";
import { otherTheme, switchTheme } from "../theme";
import { BugList } from "./bugs/BugList";
import { CampaignView } from "./Campaign";
import { NewCampaign } from "./NewCampaign";
import { Overview } from "./Overview";
import { ProjectTrends } from "./Trends";

const REFUSED = "The daemon does not accept that token.";
const SECTIONS = [
  { name: "", text: "Campaigns", href: "#/" },
  { name: "bugs", text: "All bugs", href: linkTo(["bugs"], { status: "open" }) },
  { name: "trends", text: "Projects", href: linkTo(["trends"]) },
];

function signOut(): void {
  storeToken("");
  sessionStorage.clear(); // It holds the user's drafts.
  location.reload();
}

/** The whole page: the header, the connection status and the current view. */
export function App({ route }: { route: Route }) {
  const isSignedOut = live.connection === "signed-out" || live.connection === "refused";
  const campaign = live.campaigns.get(route.parts[1] ?? "");
  const bugs = campaign?.bugs ? `(${campaign.bugs}) ` : "";
  document.title = campaign ? `${bugs}${nameOf(campaign)} · Kraken` : "Kraken";
  return (
    <>
      <header class="top">
        <button type="button" class="skip" onClick={() => document.querySelector("main")?.focus()}>
          Skip to the content
        </button>
        <a class="brand" href="#/">
          <img src="dashboard/icon.svg" alt="" width="26" height="26" />
          Kraken
        </a>
        {!isSignedOut && (
          <nav aria-label="Sections">
            {SECTIONS.map(({ name, text, href }) => (
              <a href={href} aria-current={name === (route.parts[0] ?? "") ? "page" : undefined}>
                {text}
              </a>
            ))}
          </nav>
        )}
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
          <button type="button" class="quiet" onClick={signOut}>
            Sign out
          </button>
        )}
      </header>
      <main tabIndex={-1}>
        <div role="status" class="connection">
          {live.connection === "lost" && (
            <p class="notice warn">
              The daemon cannot be reached.{" "}
              {live.connectionCount > 0 && `What you see is as of ${dateAndTime(live.heardAt)}.`}{" "}
              Reconnecting…
            </p>
          )}
          {live.connection === "reconnected" && (
            <p class="notice good">Reconnected, and up to date.</p>
          )}
        </div>
        {live.hasBadLink && !isSignedOut && live.token && (
          <p class="notice warn">
            The daemon does not accept the token in that link, so you are still {live.token.name}.
          </p>
        )}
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
  if (section === "new") return <NewCampaign key={route.query.get("push")} />;
  if (section === "trends") return <ProjectTrends />;
  if (section === "bugs")
    return (
      <>
        <div class="heading">
          <h1>Bugs of all campaigns</h1>
        </div>
        <BugList />
      </>
    );
  if (section === "campaigns" && campaign)
    return <CampaignView key={id} campaign={campaign} parts={rest} />;
  const isDeleted = id !== "" && id === live.deleting;
  return (
    <>
      <h1>{isDeleted ? "Deleted" : "Not found"}</h1>
      <Empty>
        {isDeleted
          ? "The campaign has been deleted."
          : "There is no such page, or its campaign was deleted."}{" "}
        <a href="#/">See all campaigns</a>.
      </Empty>
    </>
  );
}

function SignIn() {
  const action = useAction();
  const signIn = async (token: string) => {
    if (!/^[ -~]+$/.test(token))
      throw fieldError("token", "Enter a token. It has only ASCII characters.");
    await live.signIn(token).catch((error) => {
      throw asProblem(error).status === 401 ? fieldError("token", REFUSED) : error;
    });
    location.reload();
  };
  return (
    <Form
      class="card narrow"
      action={action}
      fields={["token"]}
      button="Sign in"
      busy="Signing in…"
      onSubmit={(form) => action.run(() => signIn(textOf(form, "token")))}
    >
      <h1>Sign in</h1>
      {live.connection === "refused" && !action.problem && (
        <p class="notice warn" role="alert">
          {REFUSED} It may have been revoked.
        </p>
      )}
      <Field
        name="token"
        label="Token"
        hint="Use the daemon's KRAKEN_TOKEN, the token that it printed on its first start, or a token from an operator."
        input={{ type: "password" }}
      />
    </Form>
  );
}
