// The table of bugs, and the words and badges that every view of a bug shares.
import { withQuery } from "../../api";
import { Ago, Badge, Empty, LongText } from "../../components/basics";
import { type Column, Table } from "../../components/Table";
import { useResource } from "../../data";
import { compact, shellQuote, shortName } from "../../format";
import { nameOf } from "../../health";
import { live } from "../../live";
import { bugLink } from "../../route";
import type { Bug, BugPage, Campaign, Schemas } from "../../types";
import { describeChanges } from "../Changes";

// A bug's hit count changes without an event, so bugs are also fetched this often while fuzzing.
const REFRESH_S = 5;
// With one of these warnings, a lack of bugs says nothing about the target.
const NO_RESULT_WARNINGS = [
  "nothing-fuzzed",
  "triage-failing",
  "untriaged-crashes",
  "diff-unusable",
];

/** Returns a value that changes whenever the bugs of one campaign, or of all, may have changed. */
export function bugVersion(id = ""): string {
  const campaigns = [...live.campaigns.values()].filter((each) => !id || each.id === id);
  const isFuzzing = campaigns.some((each) => each.state === "running");
  const tick = isFuzzing && Math.floor(Date.now() / 1000 / REFRESH_S);
  return [live.eventCount("bug", id), live.eventCount("campaign", id), tick].join();
}

/** Fetches a page of the bugs that match a query, and keeps it current. */
export function useBugs(query: { campaign?: string } & Record<string, string | number>) {
  const options = { version: bugVersion(query.campaign), minIntervalMs: 300, keepsPrevious: true };
  return useResource<BugPage>(withQuery("/bugs", query), options);
}

/** A bug's status. It tells a duplicate from an ignored bug, and a verified fix from a claim. */
export function Status({ bug }: { bug: Bug }) {
  if (bug.status === "fixed")
    return <Badge word={bug.fix_verified ? "fix verified" : "fix claimed"} />;
  return <Badge word={bug.duplicate_of ? "duplicate" : bug.status} />;
}

/** A bug's ticket, as a link if it is a URL. */
export function Ticket({ text }: { text: string }) {
  if (!/^https?:\/\/\S+$/i.test(text)) return <LongText text={text} />;
  return (
    <a href={text} target="_blank" rel="noreferrer">
      {shortName(text)}
    </a>
  );
}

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

/** Returns the project and the name of a bug's campaign. */
export function campaignOf(bug: Bug): string {
  const campaign = live.campaigns.get(bug.campaign);
  return [bug.project, campaign ? nameOf(campaign) : bug.campaign].filter(Boolean).join(" / ");
}

function Summary({ bug, namesCampaign }: { bug: Bug; namesCampaign?: boolean }) {
  const { location, options, introduced_in, external_ref } = bug;
  const place = location && `${location.file}:${location.line}`;
  return (
    <>
      <a href={bugLink(bug)}>{shortName(bug.title)}</a> {bug.flaky && <Badge word="flaky" />}{" "}
      {bug.draft_calls && <Badge word="from a draft" />}{" "}
      {bug.linked_to && <Badge word="also in another campaign" />}
      <small>{[namesCampaign && campaignOf(bug), place, bug.id].filter(Boolean).join(" · ")}</small>
      {introduced_in && <small>Introduced in {describeIntroduction(introduced_in)}</small>}
      {options && (
        <small>
          <NeededOptions options={options} />
        </small>
      )}
      {external_ref && (
        <small>
          Ticket: <Ticket text={external_ref} />
        </small>
      )}
    </>
  );
}

interface Props {
  bugs: Bug[];
  isBrief?: boolean;
  namesCampaign?: boolean;
  /** A column that comes before the others. */
  first?: Column<Bug>;
}

/** A table with one row for each bug. */
export function BugTable({ bugs, isBrief, namesCampaign, first }: Props) {
  const columns: Column<Bug>[] = [
    { title: "Bug", kind: "main", cell: (bug) => <Summary {...{ bug, namesCampaign }} /> },
    { title: "Severity", cell: (bug) => <Badge word={bug.severity} /> },
    { title: "First seen", kind: "number", cell: (bug) => <Ago time={bug.first_seen_at} /> },
    { title: "Last seen", kind: "number", cell: (bug) => <Ago time={bug.last_seen_at} /> },
    { title: "Hits", kind: "number", cell: (bug) => compact(bug.count) },
    { title: "Status", cell: (bug) => <Status bug={bug} /> },
  ];
  const shown = [...(first ? [first] : []), ...columns.slice(0, isBrief ? 3 : undefined)];
  return <Table rows={bugs} columns={shown} id={(bug) => bug.id} />;
}

/** The message for a lack of bugs, or the warning that explains why there is no result. */
export function NoBugs({ campaign, what = "bugs" }: { campaign?: Campaign; what?: string }) {
  const warning = campaign?.warnings.find(({ code }) => NO_RESULT_WARNINGS.includes(code));
  if (warning) return <Empty>There is no result. {warning.message}</Empty>;
  return (
    <Empty>
      There are no {what} to show. Crashes, hangs and sanitizer reports appear here, one row for
      each bug. {campaign?.changed_lines && describeChanges(campaign.changed_lines)}
    </Empty>
  );
}
