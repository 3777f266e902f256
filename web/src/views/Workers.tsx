import { useMemo } from "preact/hooks";
import { Badge, Card, Empty, Loaded, Swatch } from "../components/basics";
import { Chart, type Line } from "../components/Chart";
import { Paged } from "../components/navigation";
import { type Column, Table } from "../components/Table";
import { useResource } from "../data";
import { compact, duration, percent, plural, whole } from "../format";
import { isRunning, whyNoWorker } from "../health";
import { live } from "../live";
import { seriesName } from "../theme";
import type { Campaign, Page, Schemas } from "../types";

type Parallelism = Schemas["DegreeHistory"];
type Worker = Schemas["Worker"];

const WORKER_COUNT: Line[] = [
  { label: "Workers", colour: "series-0", shape: "steps", fill: "faint" },
];
const SCALING: Line[] = [
  { label: "Speed-up", colour: "series-0", shape: "dots" },
  { label: "If linear", colour: "seeded", shape: "dashes" },
];

const WORKER_COLUMNS: Column<Worker>[] = [
  {
    title: "Worker",
    kind: "main",
    cell: ({ id }) => <Swatch colour={seriesName(id)}>Worker {id}</Swatch>,
  },
  { title: "Node", cell: ({ node }) => node },
  { title: "State", cell: ({ state }) => <Badge word={state} /> },
  { title: "Runs/s", kind: "number", cell: (worker) => compact(worker.execs_per_s) },
  { title: "Runs", kind: "number", cell: (worker) => compact(worker.execs) },
  {
    title: "Finds",
    kind: "number",
    hint: "Inputs whose coverage was new to the campaign.",
    cell: (worker) => whole(worker.finds),
  },
  {
    title: "Collisions",
    kind: "number",
    hint: "Finds that another worker made first.",
    cell: (worker) => whole(worker.collisions),
  },
  {
    title: "Unique regions",
    kind: "number",
    hint: "Regions that no other worker's finds reach.",
    cell: (worker) => whole(worker.unique_regions),
  },
];

const CHANGE_COLUMNS: Column<Schemas["DegreeChange"]>[] = [
  { title: "At", kind: "number", cell: (change) => duration(change.elapsed_s) },
  { title: "Workers", kind: "number", cell: (change) => change.degree },
  { title: "Reason", kind: "main", cell: (change) => change.reason },
];

/** The Workers tab: how many workers run and why, and what each has found. */
export function Workers({ campaign }: { campaign: Campaign }) {
  const [path, options] = [
    `/campaigns/${campaign.id}`,
    { version: `${campaign.elapsed_s} ${campaign.state} ${campaign.degree}`, minIntervalMs: 2000 },
  ];
  const parallelism = useResource<Parallelism>(`${path}/parallelism`, options);
  const workers = useResource<Page<Worker>>(`${path}/workers`, options);
  return (
    <Loaded from={parallelism}>
      {(data) => (
        <>
          <div class="columns wide">
            <WorkerCount data={data} campaign={campaign} />
            <Scaling data={data} />
          </div>
          <Card title="Workers">
            <Loaded from={workers}>
              {({ items }) =>
                live.isStale ? (
                  <Empty>The workers are not known while the daemon does not answer.</Empty>
                ) : items.length ? (
                  <Table rows={items} columns={WORKER_COLUMNS} id={(worker) => worker.id} />
                ) : (
                  <Empty>
                    {whyNoWorker(campaign) ||
                      `There are no workers, because the campaign is ${campaign.state}.`}
                  </Empty>
                )
              }
            </Loaded>
          </Card>
          {data.history.length > 0 && (
            <Card title="Why the number of workers changed">
              <Paged items={[...data.history].reverse()} size={15}>
                {(rows) => (
                  <Table rows={rows} columns={CHANGE_COLUMNS} id={(change) => change.time} />
                )}
              </Paged>
            </Card>
          )}
        </>
      )}
    </Loaded>
  );
}

function WorkerCount({
  data: { history, ceiling, share },
  campaign,
}: {
  data: Parallelism;
  campaign: Campaign;
}) {
  const now = Math.max(campaign.elapsed_s, history.at(-1)?.elapsed_s ?? 0);
  const data = useMemo(() => {
    const steps = [...history, { elapsed_s: now, degree: history.at(-1)?.degree ?? 0 }];
    return [steps.map((step) => step.elapsed_s), steps.map((step) => step.degree)];
  }, [history, now]);
  const tools = isRunning(campaign) && (
    <span class="muted">
      granted {share.toFixed(1)} of {plural(ceiling, "core")}
    </span>
  );
  return (
    <Card title="Parallelism" tools={tools}>
      {history.length ? (
        <Chart
          label="Workers over time"
          x="duration"
          xLabel="Time"
          lines={WORKER_COUNT}
          data={data}
          top={ceiling}
          height={200}
        />
      ) : (
        <Empty>No worker has started yet.</Empty>
      )}
    </Card>
  );
}

function Scaling({ data: { curve, contribution_ratio: ratio } }: { data: Parallelism }) {
  const data = useMemo(() => {
    const degrees = curve.map((point) => point.degree);
    return [degrees, curve.map((point) => point.speedup), degrees];
  }, [curve]);
  const tools = ratio !== null && <span class="muted">{percent(ratio, 1)} of finds were new</span>;
  return (
    <Card title="Estimated scaling" tools={tools}>
      {curve.length > 1 ? (
        <Chart
          label="Speed-up by number of workers"
          x="workers"
          xLabel="Workers"
          lines={SCALING}
          data={data}
          height={200}
        />
      ) : (
        <Empty>
          The adaptive controller estimates this once it has run with more than one worker allowed.
        </Empty>
      )}
    </Card>
  );
}
