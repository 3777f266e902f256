import { download } from "../api";
import { compact, plural } from "../format";
import { live } from "../live";
import { Ago, Badge, Card, Choice, Empty, Failure, Loaded, Paged } from "../parts/basics";
import { type Column, Table } from "../parts/Table";
import { useAction, useResource } from "../resource";
import { campaignLink, option } from "../route";
import type { Bug, Campaign, Page } from "../types";

const RECOUNT_S = 5; // hits change without an event
// With one of these warnings, a lack of bugs says nothing about the target.
const DOUBTS = ["nothing-fuzzed", "triage-failing", "untriaged-crashes"];

const COLUMNS: Column<Bug>[] = [
  {
    title: "Bug",
    kind: "main",
    cell: ({ campaign, id, title, location, flaky }) => (
      <>
        <a href={campaignLink(campaign, "bugs", id)}>{title}</a> {flaky && <Badge word="flaky" />}
        {location && (
          <small>
            {location.file}:{location.line}
          </small>
        )}
      </>
    ),
  },
  { title: "Severity", cell: (bug) => <Badge word={bug.severity} /> },
  { title: "First seen", kind: "number", cell: (bug) => <Ago time={bug.first_seen_at} /> },
  { title: "Last seen", kind: "number", cell: (bug) => <Ago time={bug.last_seen_at} /> },
  { title: "Hits", kind: "number", cell: (bug) => compact(bug.count) },
  { title: "Status", cell: (bug) => <Badge word={bug.duplicate_of ? "duplicate" : bug.status} /> },
];

export function bugVersion({ id, elapsed_s, state }: Campaign): string {
  return `${live.count("bug", id)} ${Math.floor(elapsed_s / RECOUNT_S)} ${state}`;
}

export function useBugs(campaign: Campaign) {
  const options = { version: bugVersion(campaign), gapMs: 300 };
  return useResource<Page<Bug>>(`/campaigns/${campaign.id}/bugs`, options);
}

export function BugTable({ bugs, isBrief }: { bugs: Bug[]; isBrief?: boolean }) {
  return (
    <Table rows={bugs} columns={isBrief ? COLUMNS.slice(0, 3) : COLUMNS} id={(bug) => bug.id} />
  );
}

export function NoBugs({ campaign }: { campaign: Campaign }) {
  const doubt = campaign.warnings.find(({ code }) => DOUBTS.includes(code));
  if (doubt) return <Empty>There is no result. {doubt.message}</Empty>;
  return (
    <Empty>None. Crashes, hangs and sanitizers' reports appear here, one row for each bug.</Empty>
  );
}

export function BugList({ campaign }: { campaign: Campaign }) {
  const bugs = useBugs(campaign);
  const { problem, run } = useAction();
  const tools = (
    <>
      <Choice
        name="status"
        label="Status"
        of={{ All: "", Open: "open", Fixed: "fixed", Ignored: "ignored" }}
      />
      <button
        type="button"
        onClick={() => run(() => download(`/campaigns/${campaign.id}/sarif`, "kraken.sarif"))}
      >
        Download SARIF
      </button>
    </>
  );
  return (
    <Card title="Bugs" tools={tools}>
      <Failure problem={problem} />
      {campaign.untriaged > 0 && (
        <p class="notice warn">
          Waiting for triage: {plural(campaign.untriaged, "failing input")}.{" "}
          <button
            type="button"
            onClick={() =>
              run(() => download(`/campaigns/${campaign.id}/untriaged`, "untriaged.tar.gz"))
            }
          >
            Download
          </button>
        </p>
      )}
      <Loaded from={bugs}>
        {({ items }) => {
          const shown = items
            .filter((bug) => [bug.status, ""].includes(option("status")))
            .reverse();
          if (!shown.length) return <NoBugs campaign={campaign} />;
          return (
            <Paged items={shown} size={50}>
              {(rows) => <BugTable bugs={rows} />}
            </Paged>
          );
        }}
      </Loaded>
    </Card>
  );
}
