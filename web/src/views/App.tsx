import { request, storeToken } from "../api";
import { Empty } from "../components/basics";
import { dateAndTime } from "../format";
import { nameOf } from "../health";
import { live } from "../live";
import { linkTo, type Route } from "../route";
import { otherTheme, switchTheme } from "../theme";
import { Admin } from "./admin/Admin";
import { BugList } from "./bugs/BugList";
import { CampaignView } from "./Campaign";
import { NewCampaign } from "./NewCampaign";
import { Overview } from "./Overview";
import { SignIn } from "./SignIn";
import { ProjectTrends } from "./Trends";

const SECTIONS = [
  { name: "", text: "Campaigns", href: "#/" },
  { name: "bugs", text: "All bugs", href: linkTo(["bugs"], { status: "open" }) },
  { name: "trends", text: "Projects", href: linkTo(["trends"]) },
  { name: "admin", text: "Admin", href: linkTo(["admin"]) },
];

async function signOut(): Promise<void> {
  // If the daemon does not answer, the session still ends when it expires.
  if (live.token?.issuer)
    await request("/session", { method: "DELETE", timeoutMs: 3000 }).catch(() => {});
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
            {SECTIONS.filter(({ name }) => name !== "admin" || live.hasRole("operator")).map(
              ({ name, text, href }) => (
                <a href={href} aria-current={name === (route.parts[0] ?? "") ? "page" : undefined}>
                  {text}
                </a>
              ),
            )}
          </nav>
        )}
        {!isSignedOut && live.token && (
          <span class="who">
            {live.token.name} · {live.highestRole}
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
  if (section === "admin") return <Admin tab={id} />;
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
