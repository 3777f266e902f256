import { Ago, Badge, Card, Empty } from "../components/basics";
import { Choice, Paged, Search } from "../components/navigation";
import { Sparkline } from "../components/Sparkline";
import { type Column, Table } from "../components/Table";
import { compact, percent, plural, whole } from "../format";
import {
  isActive,
  isRunning,
  nameOf,
  openBugsLink,
  stateOf,
  wantsToRun,
  whyNoWorker,
} from "../health";
import { live } from "../live";
import { campaignLink, linkTo, option } from "../route";
import type { Campaign } from "../types";
import { Cores } from "./Cores";
import { Nodes } from "./Nodes";

const FILTERS: Record<string, (campaign: Campaign) => boolean> = {
  active: wantsToRun,
  bugs: (campaign) => campaign.bugs > 0,
  attention: (campaign) =>
    campaign.health === "unhealthy" || (isRunning(campaign) && campaign.health !== "growing"),
};

const COLUMNS: Column<Campaign>[] = [
  {
    title: "Campaign",
    kind: "main",
    cell: (each) => (
      <>
        {each.project && <span class="muted">{each.project} / </span>}
        <a href={campaignLink(each.id)}>{nameOf(each)}</a>{" "}
        {each.labels.map((label) => (
          <span class="label">{label}</span>
        ))}
        {each.push_error && <Badge word="push refused" />}
        {whyNoWorker(each) && <small>{whyNoWorker(each)}</small>}
        {each.warnings.length > 0 && (
          <small class="warn">{plural(each.warnings.length, "warning")}</small>
        )}
      </>
    ),
  },
  { title: "State", cell: (each) => <Badge word={stateOf(each)} /> },
  {
    title: "Health",
    cell: (each) =>
      isRunning(each) ? (
        <span title={each.health_evidence.join("\n")}>
          <Badge word={each.health} />
        </span>
      ) : (
        "–"
      ),
  },
  { title: "Coverage", cell: (campaign) => <Sparkline campaign={campaign} /> },
  {
    title: "Edges",
    kind: "number",
    cell: (each) => (
      <>
        {whole(each.edges)} <span class="muted">{percent(each.edges, each.edges_total)}</span>
      </>
    ),
  },
  {
    title: "Runs/s",
    kind: "number",
    cell: (each) => (isActive(each) ? compact(each.execs_per_s) : "–"),
  },
  { title: "Workers", kind: "number", cell: (each) => (isActive(each) ? each.degree : "–") },
  {
    title: "Open bugs",
    kind: "number",
    cell: (each) =>
      each.bugs ? (
        <a class="bad" href={openBugsLink(each)}>
          {whole(each.bugs)}
        </a>
      ) : (
        0
      ),
  },
  {
    title: "Last find",
    kind: "number",
    cell: (each) => <Ago time={each.last_find_at} />,
  },
];

/** The front page: all campaigns, their use of the cores, and the cluster's nodes. */
export function Overview() {
  const all = [...live.campaigns.values()]
    .reverse()
    .sort((a, b) => +wantsToRun(b) - +wantsToRun(a));
  const words = option("find").toLowerCase();
  const shown = all
    .filter(FILTERS[option("show")] ?? Boolean)
    .filter((each) =>
      [each.name, each.id, each.project, ...each.labels].join(" ").toLowerCase().includes(words),
    );
  const running = all.filter(isActive);
  const bugs = all.reduce((sum, each) => sum + each.bugs, 0);
  const speed = running.reduce((sum, each) => sum + each.execs_per_s, 0);
  const tools = (
    <>
      <Search name="find" label="Find by name or label" placeholder="Name or label" />
      <Choice
        name="show"
        label="Show"
        of={{ All: "", Active: "active", "With bugs": "bugs", "Need a look": "attention" }}
      />
    </>
  );
  return (
    <>
      <div class="heading">
        <div>
          <h1>Overview</h1>
          <p class="muted">
            {!live.isStale &&
              `${whole(running.length)} running · ${compact(Math.round(speed))} runs per second · `}
            <a href={linkTo(["bugs"], { status: "open" })}>{plural(bugs, "open bug")}</a>
          </p>
        </div>
        {live.hasRole("operator") && (
          <a class="button primary" href="#/new">
            New campaign
          </a>
        )}
      </div>
      <Card title="Campaigns" tools={all.length > 0 && tools}>
        {shown.length > 0 ? (
          <Paged items={shown} size={20}>
            {(rows) => <Table rows={rows} columns={COLUMNS} id={(each) => each.id} />}
          </Paged>
        ) : all.length > 0 ? (
          <Empty>No campaign matches.</Empty>
        ) : (
          <Empty>
            There are no campaigns yet. Build a target with <code>kraken-cc</code>, and{" "}
            {live.hasRole("operator") ? (
              <a href="#/new">start one</a>
            ) : (
              "have an operator start one"
            )}
            .
          </Empty>
        )}
      </Card>
      {all.length > 0 && <Cores />}
      {live.hasRoleEverywhere("reader") && <Nodes />}
    </>
  );
}
