import { withQuery } from "../../api";
import { Card, Failure } from "../../components/basics";
import { useResource } from "../../data";
import { shortName } from "../../format";
import { live } from "../../live";
import { bugLink } from "../../route";
import type { Bug, BugPage } from "../../types";
import { campaignOf, Status } from "./BugTable";

/** The bugs that are the same as this one, or were told apart from it. It is hidden without any. */
export function RelatedBugs({ bug }: { bug: Bug }) {
  const options = { version: `${live.eventCount("bug")} ${live.campaigns.size}` };
  const original = useResource<Bug>(bug.duplicate_of && `/bugs/${bug.duplicate_of}`, options);
  const first = useResource<Bug>(bug.linked_to && `/bugs/${bug.linked_to}`, options);
  const earlier = useResource<Bug>(bug.split_from && `/bugs/${bug.split_from}`, options);
  const duplicates = useResource<BugPage>(withQuery("/bugs", { duplicate_of: bug.id }), options);
  const linked = useResource<BugPage>(
    withQuery("/bugs", { linked_to: bug.linked_to ?? bug.id }),
    options,
  );
  const groups = Object.entries({
    "It is a duplicate of": [original.data],
    "Its duplicates": duplicates.data?.items ?? [],
    "The same bug in other campaigns": [first.data, ...(linked.data?.items ?? [])],
    "Another bug in the same function": [earlier.data],
  })
    .map(([title, bugs]) => ({
      title,
      bugs: bugs.flatMap((each) => (each && each.id !== bug.id ? each : [])),
    }))
    .filter(({ bugs }) => bugs.length);
  const problem = duplicates.problem ?? linked.problem;
  if (!groups.length) return live.isStale ? null : <Failure problem={problem} />;
  const hasMore = duplicates.data?.next || linked.data?.next;
  return (
    <Card title="Related bugs">
      {groups.map(({ title, bugs }) => (
        <>
          <h3>{title}</h3>
          {bugs.map((each) => (
            <p key={each.id}>
              <a href={bugLink(each)}>{shortName(each.title)}</a> <Status bug={each} />
              <small>
                {campaignOf(each)} · {each.id}
              </small>
            </p>
          ))}
        </>
      ))}
      {hasMore && <p class="muted">There are more, which the API lists.</p>}
    </Card>
  );
}
