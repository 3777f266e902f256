import { download } from "../api";
import { Ago, Badge, Card, Choice, Empty, Failure, Loaded, Paged } from "../components/basics";
import { type Column, Table } from "../components/Table";
import { live, useAction, useResource } from "../data";
import { compact, plural, shellQuote } from "../format";
import { campaignLink, option } from "../route";
import type { Bug, Campaign, Page, Schemas } from "../types";
import { describeChanges } from "./Changes";

// A bug's hit count changes without an event, so bugs are also fetched this often.
const REFRESH_S = 5;
// With one of these warnings, a lack of bugs says nothing about the target.
const NO_RESULT_WARNINGS = [
  "nothing-fuzzed",
  "triage-failing",
  "untriaged-crashes",
  "diff-unusable",
];

const COLUMNS: Column<Bug>[] = [
  {
    title: "Bug",
    kind: "main",
    cell: ({ campaign, id, title, location, flaky, options, introduced_in }) => (
      <>
        <a href={campaignLink(campaign, "bugs", id)}>{title}</a> {flaky && <Badge word="flaky" />}
        {location && (
          <small>
            {location.file}:{location.line}
          </small>
        )}
        {introduced_in && <small>Introduced in {describeIntroduction(introduced_in)}</small>}
        {options && (
          <small>
            <NeededOptions options={options} />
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

/** Returns the words that say between which revisions a bug came in. */
export function describeIntroduction({ first_bad, last_good }: Schemas["Introduction"]): string {
  return last_good === null ? `${first_bad} or earlier` : `${first_bad} (last good: ${last_good})`;
}

/** The words that say which fuzzed options a bug needs. */
export function NeededOptions({ options }: { options: string[] }) {
  if (!options.length) return <>with any options</>;
  return (
    <>
      needs <code>{options.map(shellQuote).join(" ")}</code>
    </>
  );
}

/** Returns a value that changes whenever a campaign's bugs should be fetched again. */
export function bugVersion({ id, elapsed_s, state }: Campaign): string {
  return `${live.eventCount("bug", id)} ${Math.floor(elapsed_s / REFRESH_S)} ${state}`;
}

/** Fetches a campaign's bugs and keeps them current. */
export function useBugs(campaign: Campaign) {
  const options = { version: bugVersion(campaign), minIntervalMs: 300 };
  return useResource<Page<Bug>>(`/campaigns/${campaign.id}/bugs`, options);
}

/** A table with one row for each bug. */
export function BugTable({ bugs, isBrief }: { bugs: Bug[]; isBrief?: boolean }) {
  return (
    <Table rows={bugs} columns={isBrief ? COLUMNS.slice(0, 3) : COLUMNS} id={(bug) => bug.id} />
  );
}

/** The message for an empty list of bugs, or the warning that explains why there is no result. */
export function NoBugs({ campaign }: { campaign: Campaign }) {
  const warning = campaign.warnings.find(({ code }) => NO_RESULT_WARNINGS.includes(code));
  if (warning) return <Empty>There is no result. {warning.message}</Empty>;
  return (
    <Empty>
      There are no bugs to show. Crashes, hangs and sanitizer reports appear here, one row for each
      bug. {campaign.changed_lines && describeChanges(campaign.changed_lines)}
    </Empty>
  );
}

/** The Bugs tab: all of a campaign's bugs, filtered by status. */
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
