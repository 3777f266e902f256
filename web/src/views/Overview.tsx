import { Ago, Badge, Card, Choice, Empty, Paged } from "../components/basics";
import { Sparkline } from "../components/Sparkline";
import { type Column, Table } from "../components/Table";
import { live } from "../data";
import { compact, percent, plural, whole } from "../format";
import { isActive } from "../health";
import { campaignLink, option, withOptions } from "../route";
import type { Campaign } from "../types";
import { Cores } from "./Cores";
import { Nodes } from "./Nodes";

const FILTERS: Record<string, (campaign: Campaign) => boolean> = {
  active: (campaign) => isActive(campaign) || campaign.state === "queued",
  bugs: (campaign) => campaign.bugs > 0,
  attention: (campaign) => campaign.health !== "growing",
};

const COLUMNS: Column<Campaign>[] = [
  {
    title: "Campaign",
    kind: "main",
    cell: ({ id, name, project, labels, warnings }) => (
      <>
        {project && <span class="muted">{project} / </span>}
        <a href={campaignLink(id)}>{name}</a>{" "}
        {labels.map((label) => (
          <span class="label">{label}</span>
        ))}
        {warnings.length > 0 && <small class="warn">{plural(warnings.length, "warning")}</small>}
      </>
    ),
  },
  { title: "State", cell: ({ state }) => <Badge word={state} /> },
  {
    title: "Health",
    cell: ({ health, health_evidence }) => (
      <span title={health_evidence.join("\n")}>
        <Badge word={health} />
      </span>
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
    cell: ({ id, bugs }) =>
      bugs ? (
        <a class="bad" href={campaignLink(id, "bugs")}>
          {whole(bugs)}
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
  const all = [...live.campaigns.values()].reverse().sort((a, b) => +isActive(b) - +isActive(a));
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
      <input
        type="search"
        aria-label="Find by name or label"
        placeholder="Name or label"
        value={option("find")}
        onInput={(event) => {
          history.replaceState(
            null,
            "",
            withOptions({ find: event.currentTarget.value, page: "" }),
          );
          live.onChange();
        }}
      />
      <Choice
        name="show"
        label="Show"
        of={{ All: "", Active: "active", "With bugs": "bugs", "Not growing": "attention" }}
      />
    </>
  );
  return (
    <>
      <div class="heading">
        <div>
          <h1>Overview</h1>
          <p class="muted">
            {whole(running.length)} running · {compact(Math.round(speed))} runs per second ·{" "}
            {plural(bugs, "open bug")}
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
      <Nodes />
    </>
  );
}
