import { withQuery } from "../api";
import { Card, Empty, Loaded } from "../components/basics";
import { useResource } from "../data";
import { dateAndTime, plural, shortName } from "../format";
import { live } from "../live";
import { bugLink, option, withOptions } from "../route";
import type { Campaign, KrakenEvent, Page } from "../types";

const BUG_EVENT_LABELS = {
  "bug.found": "New bug",
  "bug.linked": "Bug already found by another campaign",
  "bug.fixed": "Bug fixed",
  "bug.updated": "Bug updated",
  "bug.reopened": "Bug reopened",
};

interface Props {
  campaign: Campaign;
  count: number;
  /** Whether it offers earlier events too. */
  isPaged?: boolean;
}

/** A list of a campaign's events, newest first. */
export function Events({ campaign, count, isPaged }: Props) {
  const before = isPaged ? option("before") : "";
  // Of the two extra events, one may be `stats`, which is not shown. The other shows there are more.
  const path = withQuery("/events", {
    campaign: campaign.id,
    latest: "true",
    before,
    limit: count + 2,
  });
  const events = useResource<Page<KrakenEvent>>(path, {
    version: live.eventCount("any", campaign.id),
    keepsPrevious: true,
  });
  return (
    <Card title={before ? "Earlier events" : "Latest events"}>
      <Loaded from={events}>
        {({ items }) => {
          const all = items.filter((event) => event.type !== "stats").reverse();
          const last = all[count] && all[count - 1];
          return (
            <>
              {!all.length && <Empty>There are no stored events.</Empty>}
              <ol class="feed">
                {all.slice(0, count).map((event) => (
                  <li key={event.cursor}>
                    <time>{dateAndTime(event.time)}</time>
                    <span>{describe(event)}</span>
                  </li>
                ))}
              </ol>
              {isPaged && (before || last) && (
                <nav class="pages" aria-label="Pages">
                  {before && <a href={withOptions({ before: "" })}>Latest</a>}
                  {last && <a href={withOptions({ before: last.cursor })}>Earlier</a>}
                </nav>
              )}
            </>
          );
        }}
      </Loaded>
    </Card>
  );
}

function describe(event: KrakenEvent) {
  switch (event.type) {
    case "campaign.state":
      return <strong>The campaign is {event.data.state}</strong>;
    case "region.covered":
      return `${plural(event.data.indexes.length, "new region")} in ${event.data.module}`;
    case "parallelism.changed":
      return `${plural(event.data.degree, "worker")}: ${event.data.reason}`;
    case "worker.restarted":
      return (
        <span class="warn">
          Worker {event.data.worker} was restarted. {event.data.cause}
        </span>
      );
    case "build.pushed":
      return <strong>New build {event.data.revision ?? event.data.build}</strong>;
    case "build.failed":
      return <span class="bad">A push was refused: {event.data.revision ?? "no revision"}</span>;
    case "bug.found":
    case "bug.linked":
    case "bug.fixed":
    case "bug.updated":
    case "bug.reopened":
      return (
        <>
          {BUG_EVENT_LABELS[event.type]}:{" "}
          <a href={bugLink(event.data)}>{shortName(event.data.title)}</a>
        </>
      );
    default:
      return event.type;
  }
}
