import { withQuery } from "../api";
import { Badge, Card, Download, Empty, Loaded } from "../components/basics";
import { type Column, Table } from "../components/Table";
import { useResource } from "../data";
import { dateAndTime, percent, whole } from "../format";
import { bugLink, campaignLink, option, withOptions } from "../route";
import type { Schemas } from "../types";

const DEADLINES = ["high_days", "medium_days", "low_days"];
const TOTALS: Column<Schemas["SeverityTotals"]>[] = [
  { title: "Severity", kind: "main", cell: (each) => <Badge word={each.severity} /> },
  { title: "Opened", kind: "number", cell: (each) => whole(each.opened) },
  { title: "Fixed", kind: "number", cell: (each) => whole(each.fixed) },
  { title: "Open at the end", kind: "number", cell: (each) => whole(each.open) },
  { title: "Overdue", kind: "number", cell: (each) => whole(each.overdue) },
  { title: "Deadline (days)", kind: "number", cell: (each) => each.deadline_days },
  {
    title: "Median days to fix",
    kind: "number",
    cell: (each) => each.median_days_to_fix?.toFixed(1) ?? "–",
  },
];
const OVERDUE: Column<Schemas["OverdueBug"]>[] = [
  {
    title: "Bug",
    kind: "main",
    cell: (bug) => (
      <>
        <a href={bugLink(bug)}>{bug.title}</a>
        <small>{[bug.campaign_name, bug.id, bug.external_ref].filter(Boolean).join(" · ")}</small>
      </>
    ),
  },
  { title: "Severity", cell: (bug) => <Badge word={bug.severity} /> },
  { title: "Days open", kind: "number", cell: (bug) => whole(bug.days_open) },
];
const BUILDS: Column<Schemas["TrendPoint"]>[] = [
  { title: "Build", kind: "main", cell: (each) => each.label },
  { title: "Since", cell: (each) => dateAndTime(each.since) },
  {
    title: "Edges",
    kind: "number",
    cell: (each) => `${whole(each.edges)} (${percent(each.edges, each.edges_total)})`,
  },
  { title: "Open bugs, with duplicates", kind: "number", cell: (each) => whole(each.bugs) },
];
const UNHEALTHY: Column<Schemas["UnhealthyTarget"]>[] = [
  { title: "Target", cell: (each) => <a href={campaignLink(each.campaign)}>{each.name}</a> },
  { title: "Why", kind: "main", cell: (each) => each.reasons.join(" ") },
];

/** A project's report for a period, laid out for printing. */
export function Report({ project }: { project: string }) {
  const query = Object.fromEntries(["since", "until", ...DEADLINES].map((n) => [n, option(n)]));
  const path = `/projects/${encodeURIComponent(project)}/report`;
  const report = useResource<Schemas["ProjectReport"]>(withQuery(path, query));
  return (
    <div class="report">
      <div class="filters no-print">
        <Day name="since" label="First day" usual={report.data?.since} />
        <Day name="until" label="Last day" usual={report.data?.until} />
        <button type="button" onClick={() => print()}>
          Print
        </button>
        <Download path={withQuery(path, { ...query, format: "csv" })} name={`${project}.csv`}>
          CSV
        </Download>
        <Download path={withQuery(path, query)} name={`${project}.json`}>
          JSON
        </Download>
      </div>
      <Loaded from={report}>
        {({ since, until, core_hours, notes, bugs, overdue, builds, unhealthy }) => (
          <>
            <p>
              From {since} to {until} (UTC), it was fuzzed for {core_hours.toFixed(1)} core-hours.
            </p>
            {notes.map((note) => (
              <p class="notice warn">{note}</p>
            ))}
            <Section title="Bugs" rows={bugs} columns={TOTALS} />
            <Section title="Overdue bugs" rows={overdue} columns={OVERDUE} />
            <Section title="Coverage by build" rows={builds} columns={BUILDS} />
            <Section title="Targets that are unhealthy now" rows={unhealthy} columns={UNHEALTHY} />
          </>
        )}
      </Loaded>
    </div>
  );
}

function Section<T>({ title, rows, columns }: { title: string; rows: T[]; columns: Column<T>[] }) {
  return (
    <Card title={title}>
      {rows.length ? (
        <Table rows={rows} columns={columns} id={(row) => rows.indexOf(row)} />
      ) : (
        <Empty>There are none.</Empty>
      )}
    </Card>
  );
}

function Day({ name, label, usual }: { name: string; label: string; usual?: string }) {
  return (
    <div class="filter">
      <label for={`filter-${name}`}>{label}</label>
      <input
        id={`filter-${name}`}
        type="date"
        value={option(name) || usual}
        onChange={(event) => location.assign(withOptions({ [name]: event.currentTarget.value }))}
      />
    </div>
  );
}
