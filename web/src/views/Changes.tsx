import { Badge, Card, Empty, Loaded } from "../components/basics";
import { Paged } from "../components/navigation";
import { type Column, Table } from "../components/Table";
import { useResource } from "../data";
import { whole } from "../format";
import { sourceLink } from "../route";
import type { Campaign, Schemas } from "../types";

type Line = Schemas["ChangedLine"] & { verdict: string };

// The number of inputs that reach a line changes without an event, so it is fetched this often.
const REFRESH_S = 10;

/** Returns the sentence that says how many of a diff's lines were reached. */
export function describeChanges({ reached, missed, not_built }: Schemas["ChangeCounts"]): string {
  return `${whole(reached)} of ${whole(reached + missed + not_built)} changed lines were reached.`;
}

function columnsFor(campaign: Campaign): Column<Line>[] {
  return [
    {
      title: "Line",
      kind: "main",
      cell: ({ file, line, text, reason, verdict, beside_deletion }) => (
        <>
          {verdict === "not built" ? (
            `${file}:${line}`
          ) : (
            <a href={sourceLink(campaign.id, file, line)}>
              {file}:{line}
            </a>
          )}
          {beside_deletion && " (beside a deletion)"}
          <small>
            <code>{text}</code>
          </small>
          {reason && <small>{reason}</small>}
        </>
      ),
    },
    { title: "Verdict", cell: (line) => <Badge word={line.verdict} /> },
    {
      title: "Inputs",
      kind: "number",
      hint: "At least this many inputs reach the line.",
      cell: (line) => whole(line.inputs),
    },
  ];
}

/** The verdict on each line of a campaign's diff, with those that were not tested first. */
export function Changes({ campaign }: { campaign: Campaign }) {
  const { changed_lines: counts, elapsed_s, state } = campaign;
  const found = useResource<Schemas["ChangeCoverage"] | null>(
    counts && `/campaigns/${campaign.id}/changes`,
    { version: `${JSON.stringify(counts)} ${Math.floor(elapsed_s / REFRESH_S)} ${state}` },
  );
  if (!counts) return <Empty>This campaign has no diff, or has not yet run its corpus.</Empty>;
  return (
    <Card title="Changed lines">
      <p>{describeChanges(counts)}</p>
      <Loaded from={found}>
        {(changes) => {
          const { missed = [], not_built = [], reached = [], other_files = [] } = changes ?? {};
          const lines = Object.entries({ missed, "not built": not_built, reached }).flatMap(
            ([verdict, some]) => some.map((line) => ({ ...line, verdict })),
          );
          return (
            <>
              <Paged items={lines} size={50} name="lines">
                {(shown) => (
                  <Table
                    rows={shown}
                    columns={columnsFor(campaign)}
                    id={({ file, line }) => `${file}:${line}`}
                  />
                )}
              </Paged>
              {other_files.length > 0 && (
                <p class="muted">Changed files that are not C or C++: {other_files.join(", ")}</p>
              )}
            </>
          );
        }}
      </Loaded>
    </Card>
  );
}
