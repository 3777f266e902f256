import { request, withQuery } from "../../api";
import {
  Badge,
  Card,
  Download,
  Empty,
  Failure,
  Loaded,
  LongText,
  ScrollBox,
} from "../../components/basics";
import { Choice } from "../../components/navigation";
import { useAction, useResource } from "../../data";
import { baseName, plural, shortName } from "../../format";
import { live } from "../../live";
import { option } from "../../route";
import type { Schemas } from "../../types";
import type { Subject } from "./subject";

type Blocker = Schemas["Blocker"];
type Branch = Schemas["Branch"];
type EntryPoint = Schemas["EntryPoint"];

const MAX_OTHER_BRANCHES = 4;

/** What to do next: entry points that no target calls, and blockers. */
export function Suggestions({ subject }: { subject: Subject }) {
  const query = { blockers: 15, dismissed: option("dismissed") && "true" };
  const found = useResource<Schemas["Suggestions"]>(
    withQuery(`${subject.path}/suggestions`, query),
    {
      version: subject.version,
      minIntervalMs: 10_000,
    },
  );
  const action = useAction();
  const toggle = ({ id, dismissed }: Blocker | EntryPoint) =>
    action.run(async () => {
      await request(`${subject.path}/dismissed/${id}`, { method: dismissed ? "DELETE" : "PUT" });
      found.reload();
    });
  const tools = <Choice name="dismissed" label="Show" of={{ Open: "", "Dismissed too": "yes" }} />;
  return (
    <Card title="Suggestions" tools={tools}>
      <Failure problem={action.problem} />
      <Loaded from={found}>
        {({ blockers, entry_points, order, notes }) => {
          const byId = new Map([...entry_points, ...blockers].map((each) => [each.id, each]));
          const items = order.flatMap((id) => byId.get(id) ?? []);
          return (
            <>
              {items.length ? (
                <ScrollBox label="The suggestions" class="suggestions">
                  <ol>
                    {items.map((each) => (
                      <li key={each.id}>
                        <div class="tools">
                          <Badge word={"kind" in each ? each.kind : "entry point"} />
                          <strong>{plural(each.lines_behind, "line")} behind it</strong>
                          {live.hasRole("triager") && (
                            <button type="button" class="link" onClick={() => toggle(each)}>
                              {each.dismissed ? "Restore" : "Dismiss"}
                            </button>
                          )}
                        </div>
                        {"kind" in each ? (
                          <BlockerDetails blocker={each} subject={subject} />
                        ) : (
                          <EntryPointDetails point={each} subject={subject} />
                        )}
                      </li>
                    ))}
                  </ol>
                </ScrollBox>
              ) : (
                <Empty>There are no suggestions.</Empty>
              )}
              {notes.map((note) => (
                <p class="muted">{note}</p>
              ))}
            </>
          );
        }}
      </Loaded>
    </Card>
  );
}

function Place(props: { at: Branch | EntryPoint; hasSource: boolean; subject: Subject }) {
  const { file, line } = props.at;
  const text = `${baseName(file)}:${line}`;
  return props.hasSource ? <a href={props.subject.linkTo(file, line)}>{text}</a> : text;
}

function EntryPointDetails({ point, subject }: { point: EntryPoint; subject: Subject }) {
  return (
    <>
      <p>
        No target calls {shortName(point.function)} (
        <Place at={point} hasSource={point.declaration !== null} subject={subject} />
        ). Call it from a harness.{" "}
        {point.alternatives.length > 0 &&
          `Or call ${point.alternatives.map(shortName).join(", ")}.`}
      </p>
      {point.declaration && <code>{point.declaration}</code>}
    </>
  );
}

function BlockerDetails({ blocker, subject }: { blocker: Blocker; subject: Subject }) {
  const smallest = blocker.smallest_input;
  const others = blocker.other_branches.slice(0, MAX_OTHER_BRANCHES);
  const hidden = blocker.branch_count - 1 - others.length;
  return (
    <>
      <p>
        {blocker.cause} {blocker.remedy}
      </p>
      <BranchDetails branch={blocker} subject={subject} />
      {others.map((other) => (
        <small>
          Also <Place at={other} hasSource={other.text !== null} subject={subject} />:{" "}
          {other.clause ?? other.condition ?? other.text}
        </small>
      ))}
      {hidden > 0 && <small>And {hidden} more.</small>}
      <div class="tools">
        <span class="muted">Reached by {plural(blocker.inputs, "input")}.</span>
        {smallest && (
          <Download
            path={`/campaigns/${smallest.campaign}/corpus/${smallest.name}`}
            name={smallest.name}
            title={smallest.start}
          >
            Download the smallest ({plural(smallest.size, "byte")})
          </Download>
        )}
      </div>
    </>
  );
}

/** A test's place and condition, with the outcome that is missing and the values that it needs. */
export function BranchDetails({ branch, subject }: { branch: Branch; subject: Subject }) {
  const { clause, condition, untaken, values, operands, leads_to } = branch;
  return (
    <>
      <small>
        <Place at={branch} hasSource={branch.text !== null} subject={subject} /> in{" "}
        {shortName(branch.function)}
      </small>
      <code>{condition ?? branch.text}</code>
      <small>
        {untaken !== null && `${clause === condition ? "It" : clause} is never ${untaken}. `}
        {leads_to !== null && leads_to !== branch.line && `Line ${leads_to} is not reached.`}
      </small>
      {values.length > 0 && (
        <small>
          Needs: <LongText text={values.join(", ")} />
        </small>
      )}
      {operands.length > 0 && (
        <small>Seen: {operands.map((each) => each.join(" and ")).join("; ")}</small>
      )}
    </>
  );
}
