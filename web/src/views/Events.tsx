import { Card, Empty, Loaded } from "../components/basics";
import { live, useResource } from "../data";
import { plural } from "../format";
import { campaignLink } from "../route";
import type { Campaign, KrakenEvent, Page } from "../types";

const BUG_EVENT_LABELS = {
  "bug.found": "New bug",
  "bug.linked": "Bug already found by another campaign",
  "bug.fixed": "Bug fixed",
  "bug.updated": "Bug updated",
  "bug.reopened": "Bug reopened",
};

/** A list of a campaign's latest events, newest first. */
export function Events({ campaign, count }: { campaign: Campaign; count: number }) {
  // One more event is fetched, because the `stats` event among them is not shown.
  const path = `/events?campaign=${campaign.id}&latest=true&limit=${count + 1}`;
  const events = useResource<Page<KrakenEvent>>(path, {
    version: live.eventCount("any", campaign.id),
  });
  return (
    <Card title="Latest events">
      <Loaded from={events}>
        {({ items }) => {
          const shown = items
            .filter((event) => event.type !== "stats")
            .reverse()
            .slice(0, count);
          if (!shown.length) return <Empty>There are no stored events.</Empty>;
          return (
            <ol class="feed">
              {shown.map((event) => (
                <li key={event.cursor}>
                  <time title={new Date(event.time).toLocaleString()}>
                    {new Date(event.time).toLocaleTimeString([], { hour12: false })}
                  </time>
                  <span>{describe(event)}</span>
                </li>
              ))}
            </ol>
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
          <a href={campaignLink(event.campaign, "bugs", event.data.id)}>{event.data.title}</a>
        </>
      );
    default:
      return event.type;
  }
}
