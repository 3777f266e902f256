import { Card, Loaded, LongText } from "../../components/basics";
import { Paged } from "../../components/navigation";
import { useResource } from "../../data";
import { dateAndTime } from "../../format";
import type { Bug, Page, Schemas } from "../../types";

type Change = Schemas["BugChange"];

const FIELD_NAMES: Record<string, string> = {
  external_ref: "Ticket",
  duplicate_of: "Duplicate of",
  note: "Note",
  status: "Status",
};

/** Who changed what in a bug, and when it was found, fixed or reopened, newest first. */
export function History({ bug, path }: { bug: Bug; path: string }) {
  const history = useResource<Page<Change>>(`${path}/history`, {
    version: bug.updated_at,
    minIntervalMs: 0,
  });
  return (
    <Card title="History">
      <Loaded from={history}>
        {({ items }) => (
          <Paged items={[...items].reverse()} size={10} name="history">
            {(changes) => (
              <ol class="feed">
                {changes.map((change) => (
                  <li key={change.time}>
                    <time>{dateAndTime(change.time)}</time>
                    <div>{describe(change)}</div>
                  </li>
                ))}
              </ol>
            )}
          </Paged>
        )}
      </Loaded>
    </Card>
  );
}

function describe({ action, author, build, revision, fields }: Change) {
  const name = revision ?? `build ${build}`;
  switch (action) {
    case "found":
      return `Found in ${name}.`;
    case "fix-verified":
      return `Fix verified: its input passes on ${name}.`;
    case "reopened":
      return `Reopened: it was hit again in ${name}.`;
    case "edited": {
      // To the API, a duplicate is an ignored bug.
      const isDuplicate = fields.some((each) => each.field === "duplicate_of" && each.new);
      const shown = fields.filter(({ field }) => !isDuplicate || field !== "status");
      return (
        <>
          <strong>{author ?? "Someone"}</strong> edited it.
          {shown.map(({ field, old, new: text }) => (
            <p>
              {FIELD_NAMES[field] ?? field}: {text ? <LongText text={text} /> : <em>cleared</em>}
              {old && (
                <small>
                  Before: <LongText text={old} />
                </small>
              )}
            </p>
          ))}
        </>
      );
    }
  }
}
