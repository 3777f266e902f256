import { useMemo, useState } from "preact/hooks";
import { withQuery } from "../../api";
import { Card, Download, Empty, Loaded } from "../../components/basics";
import { chosenPage, Filter, Pages, Search } from "../../components/navigation";
import type { Column } from "../../components/Table";
import { useResource } from "../../data";
import { plural } from "../../format";
import { live } from "../../live";
import { currentRoute, linkTo, option, withOptions } from "../../route";
import type { Bug, BugPage, Campaign, Schemas } from "../../types";
import { BugTable, bugVersion, NoBugs, useBugs } from "./BugTable";
import { BulkEdit } from "./BulkEdit";

const PAGE_SIZE = 50;
const FILTERS = ["q", "project", "status", "severity", "kind"];
const ANY = ["", "Any"];
const DAY_MS = 86_400_000;
// Each choice of age has its text, the API's filter, and a number of days.
const AGES: Record<string, [string, "found_after" | "found_before", number]> = {
  day: ["Last day", "found_after", 1],
  week: ["Last week", "found_after", 7],
  month: ["Last 30 days", "found_after", 30],
  "over-week": ["Over a week ago", "found_before", 7],
  "over-month": ["Over 30 days ago", "found_before", 30],
};
const ORDERS = [
  ["", "Severity"],
  ["newest", "Newest"],
  ["oldest", "Oldest"],
];

/** Returns the names of the campaigns' projects, in order. */
export function projects(): string[] {
  return [...new Set([...live.campaigns.values()].flatMap((each) => each.project ?? []))].sort();
}

/** The list of the bugs of one campaign, or of all, with its filters and the form to change many. */
export function BugList({ campaign }: { campaign?: Campaign }) {
  const age = useMemo(() => {
    const [, filter, days = 0] = AGES[option("age")] ?? [];
    return filter ? { [filter]: new Date(Date.now() - days * DAY_MS).toISOString() } : {};
  }, [option("age")]);
  const filters = {
    ...Object.fromEntries(FILTERS.map((name) => [name, option(name)])),
    ...age,
    campaign: campaign?.id ?? "",
  };
  const bugs = useBugs({
    ...filters,
    sort: option("sort") || "severity",
    after: (chosenPage() - 1) * PAGE_SIZE,
    limit: PAGE_SIZE,
  });
  const counting = { version: bugVersion(campaign?.id), minIntervalMs: 300, keepsPrevious: true };
  const counts = useResource<Schemas["BugCounts"]>(
    withQuery("/bugs/counts", { ...filters, kind: "" }),
    counting,
  ).data;
  const total = option("kind") && counts ? (counts.kinds[option("kind")] ?? 0) : counts?.total;
  const noun = `${option("status")} bug`.trim();
  const tools = campaign && (
    <>
      <a href={linkTo(["bugs"], { status: "open" })}>Bugs of all campaigns</a>
      <Download path={`/campaigns/${campaign.id}/sarif`} name="kraken.sarif">
        Download SARIF
      </Download>
    </>
  );
  return (
    <Card title={total === undefined ? "Bugs" : plural(total, noun)} tools={tools}>
      {campaign && campaign.untriaged > 0 && (
        <div class="notice warn">
          Waiting for triage: {plural(campaign.untriaged, "failing input")}.{" "}
          <Download path={`/campaigns/${campaign.id}/untriaged`} name="untriaged.tar.gz">
            Download
          </Download>
        </div>
      )}
      <div class="filters">
        <Search name="q" label="Search bugs" placeholder="Function, file, ticket or note" />
        {!campaign && (
          <Filter name="project" label="Project" of={[ANY, ...projects().map((name) => [name])]} />
        )}
        <Filter
          name="status"
          label="Status"
          of={[ANY, ["open"], ["fixed"], ["ignored", "ignored or duplicate"]]}
        />
        <Filter name="severity" label="Severity" of={[ANY, ["high"], ["medium"], ["low"]]} />
        <Filter
          name="kind"
          label="Kind"
          of={[ANY, ...Object.keys(counts?.kinds ?? {}).map((kind) => [kind])]}
        />
        <Filter
          name="age"
          label="First seen"
          of={[ANY, ...Object.entries(AGES).map(([value, [text]]) => [value, text])]}
        />
        <Filter name="sort" label="Sort by" of={ORDERS} />
      </div>
      <Loaded from={bugs}>
        {(page) => (
          <Results page={page} total={total ?? 0} campaign={campaign} onChanged={bugs.reload} />
        )}
      </Loaded>
    </Card>
  );
}

function Results(props: {
  page: BugPage;
  total: number;
  campaign?: Campaign;
  onChanged: (page: BugPage) => void;
}) {
  const { page, campaign } = props;
  // Each bug is kept as it was when it was ticked, so that a later change by someone else is seen.
  const [selected, setSelected] = useState(new Map<string, Bug>());
  const select = (bugs: Bug[], isOn: boolean) =>
    setSelected((old) => {
      const next = new Map(old);
      for (const bug of bugs) isOn ? next.set(bug.id, old.get(bug.id) ?? bug) : next.delete(bug.id);
      return next;
    });
  const onEdited = (changed: Bug[]) => {
    const items = page.items.map((bug) => changed.find(({ id }) => id === bug.id) ?? bug);
    props.onChanged({ ...page, items });
    setSelected(new Map());
  };
  const ticks: Column<Bug> = {
    title: "Select",
    kind: "select",
    cell: (bug) => (
      <input
        type="checkbox"
        aria-label={`Select bug ${bug.id}`}
        checked={selected.has(bug.id)}
        onChange={(event) => select([bug], event.currentTarget.checked)}
      />
    ),
  };
  const mayEdit = live.hasRole("triager");
  const rows = (
    <>
      {page.items.length ? (
        <BugTable bugs={page.items} namesCampaign={!campaign} first={mayEdit ? ticks : undefined} />
      ) : chosenPage() > 1 ? (
        <Empty>
          This page is past the end. <a href={withOptions({ page: "" })}>Go to the first page</a>.
        </Empty>
      ) : [...FILTERS, "age"].some(option) ? (
        <Empty>
          No bug matches these filters. <a href={linkTo(currentRoute().parts)}>Clear them</a>.
        </Empty>
      ) : (
        <NoBugs campaign={campaign} />
      )}
      <Pages count={Math.ceil(props.total / PAGE_SIZE)} />
    </>
  );
  if (!mayEdit) return rows;
  return (
    <BulkEdit shown={page.items} selected={[...selected.values()]} {...{ select, onEdited }}>
      {rows}
    </BulkEdit>
  );
}
