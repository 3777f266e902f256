import { useMemo } from "preact/hooks";
import { Card, Empty, Loaded, Swatch } from "../components/basics";
import { Chart, type Line } from "../components/Chart";
import { useResource } from "../data";
import { plural } from "../format";
import { nameOf } from "../health";
import { live } from "../live";
import { campaignLink } from "../route";
import { seriesName } from "../theme";
import type { Schemas } from "../types";

type CoreUse = Schemas["CoreUse"];

const TIME_STEPS = 120;
const MAX_NAMED_CAMPAIGNS = 7;
const [SHORTEST_S, LONGEST_S] = [30, 3600];
const REDRAW_S = 2;

/** A chart of how the cores have been split between campaigns. */
export function Cores() {
  const use = useResource<CoreUse>("/cores", {
    version: live.eventCount("parallelism"),
    minIntervalMs: 2000,
  });
  const tools = use.data && (
    <span class="muted">How the campaigns have lately shared {plural(use.data.cores, "core")}</span>
  );
  return (
    <Card title="Cores" tools={tools}>
      <Loaded from={use}>{(data) => <CoreChart use={data} />}</Loaded>
    </Card>
  );
}

function CoreChart({ use }: { use: CoreUse }) {
  const knownUntil = live.isStale ? live.heardAt : Date.now();
  const now = REDRAW_S * Math.floor(knownUntil / 1000 / REDRAW_S);
  const { names, data } = useMemo(() => stackedSeries(use, now), [use, now]);
  if (!names.length) return <Empty>No campaign has fuzzed in the last hour.</Empty>;
  const lines = names.map(
    (label, i): Line => ({ label, colour: seriesName(i), shape: "steps", fill: "solid" }),
  );
  return (
    <>
      <Chart
        label="Workers of each campaign over time"
        x="clock"
        xLabel="Time"
        lines={[...lines].reverse()}
        data={data}
        top={use.cores}
        height={170}
        hasLegend={false}
      />
      <p class="legend">
        {names.map((id, i) => (
          <Swatch colour={seriesName(i)}>
            {id ? <a href={campaignLink(id)}>{nameOfId(id)}</a> : "others"}
          </Swatch>
        ))}
      </p>
    </>
  );
}

function nameOfId(id: string): string {
  const campaign = live.campaigns.get(id);
  return campaign ? nameOf(campaign) : "deleted";
}

/** Stacks the campaigns' mean worker counts. The tallest series comes first, so none is hidden. */
function stackedSeries({ changes }: CoreUse, now: number): { names: string[]; data: number[][] } {
  const first = changes[0] ? Date.parse(changes[0].time) / 1000 : now;
  const width = Math.min(LONGEST_S, Math.max(SHORTEST_S, now - first)) / TIME_STEPS;
  const times = Array.from({ length: TIME_STEPS + 1 }, (_, i) => now - (TIME_STEPS - i) * width);
  const means = new Map<string, number[]>();
  const ends = new Map<string, number>();
  for (const { campaign, time, degree } of [...changes].reverse()) {
    const from = Date.parse(time) / 1000;
    const to = ends.get(campaign) ?? (live.campaigns.get(campaign)?.degree ? Infinity : from);
    ends.set(campaign, from);
    const old = means.get(campaign);
    const overlap = (at: number) => Math.max(0, Math.min(to, at + width) - Math.max(from, at));
    means.set(
      campaign,
      times.map((at, i) => (old?.[i] ?? 0) + (degree * overlap(at)) / width),
    );
  }
  const total = (id: string) => means.get(id)?.reduce((a, b) => a + b) ?? 0;
  const busiest = [...means.keys()].filter(total).sort((a, b) => total(b) - total(a));
  // Campaigns are ordered by age, so that their colours do not swap between redraws.
  const age = (id: string) => live.campaigns.get(id)?.created_at ?? "";
  const named = busiest.slice(0, MAX_NAMED_CAMPAIGNS).sort((a, b) => age(a).localeCompare(age(b)));
  const groups = [
    ...named.map((id) => [id]),
    ...(busiest.length > MAX_NAMED_CAMPAIGNS ? [busiest.slice(MAX_NAMED_CAMPAIGNS)] : []),
  ];
  const sums = groups.map((_, count) => {
    const ids = groups.slice(0, count + 1).flat();
    return times.map((_, i) => ids.reduce((sum, id) => sum + (means.get(id)?.[i] ?? 0), 0));
  });
  return { names: groups.map((_, i) => named[i] ?? ""), data: [times, ...sums.reverse()] };
}
