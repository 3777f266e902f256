import { useMemo } from "preact/hooks";
import { Card, Empty, Loaded } from "../components/basics";
import { Chart, type Line } from "../components/Chart";
import { Choice } from "../components/navigation";
import { useResource } from "../data";
import { shortName, whole } from "../format";
import { campaignLink, option } from "../route";
import type { Bug, Build, Campaign, Page, Schemas } from "../types";
import { BugTable, NoBugs, useBugs } from "./bugs/BugTable";
import { Events } from "./Events";
import { Stages } from "./Stages";

const LINES: Line[] = [
  { label: "Edges", colour: "series-0", fill: "faint" },
  { label: "Regions", colour: "series-1" },
];
const MAX_MARKS = 200;
const LATEST_BUGS = 5;

/** The Progress tab: the coverage curve, the latest bugs and events, and the search stages. */
export function Progress({ campaign }: { campaign: Campaign }) {
  const version = campaign.elapsed_s;
  const curve = useResource<Schemas["CoverageCurve"]>(`/campaigns/${campaign.id}/coverage`, {
    version,
  });
  const newest = { campaign: campaign.id, sort: "newest" };
  const bugs = useBugs({ ...newest, limit: MAX_MARKS });
  const open = useBugs({ ...newest, status: "open", limit: LATEST_BUGS });
  const builds = useResource<Page<Build>>(`/campaigns/${campaign.id}/builds`, {
    version: campaign.build,
  });
  const tools = (
    <>
      <Choice name="x" label="Horizontal axis" of={{ Time: "", Runs: "runs" }} />
      <Choice name="scale" label="Scale" of={{ Linear: "", Log: "log" }} />
    </>
  );
  return (
    <>
      <Card title="Coverage" tools={tools}>
        <Loaded from={curve}>
          {({ points }) => (
            <Curve points={points} bugs={bugs.data?.items} builds={builds.data?.items} />
          )}
        </Loaded>
      </Card>
      <div class="columns">
        <Card
          title="Latest bugs"
          tools={<a href={campaignLink(campaign.id, "bugs")}>See them all</a>}
        >
          <Loaded from={open}>
            {({ items }) =>
              items.length ? (
                <BugTable bugs={items} isBrief />
              ) : (
                <NoBugs campaign={campaign} what="open bugs" />
              )
            }
          </Loaded>
        </Card>
        <Events campaign={campaign} count={8} />
      </div>
      <Stages stages={campaign.stages} />
    </>
  );
}

/** The coverage curve, with a mark for each bug and each new build. */
function Curve({
  points,
  bugs,
  builds,
}: {
  points: Schemas["CoveragePoint"][];
  bugs?: Bug[];
  builds?: Build[];
}) {
  const key = option("x") === "runs" ? "execs" : "elapsed_s";
  const isLog = option("scale") === "log";
  const data = useMemo(() => {
    const shown = points.filter((point) => !isLog || point[key] > 0);
    return ([key, "edges", "regions"] as const).map((name) => shown.map((point) => point[name]));
  }, [points, key, isLog]);
  const bugMarks = useMemo(() => {
    const times = points.map((point) => Date.parse(point.time));
    return (bugs ?? []).map(({ first_seen_at, title }) => {
      const time = Date.parse(first_seen_at);
      const i = Math.max(
        0,
        times.findLastIndex((each) => each <= time),
      );
      const [from = 0, to = from] = [points[i]?.[key], points[i + 1]?.[key]];
      const [start = 0, end = Infinity] = [times[i], times[i + 1]];
      const x = from + (to - from) * Math.max(0, (time - start) / (end - start));
      return { x: Math.max(x, data[0]?.[0] ?? 0), label: shortName(title), colour: "bad" };
    });
  }, [points, bugs, key, data]);
  const marks = useMemo(() => {
    const revisions = new Map(builds?.map(({ id, revision }) => [id, revision]));
    const firsts = points.filter((point, i) => i > 0 && point.build !== points[i - 1]?.build);
    const buildMarks = firsts.slice(-MAX_MARKS).map((point) => ({
      x: point[key],
      label: `Build ${revisions.get(point.build) ?? point.build}`,
      colour: "muted",
    }));
    return [...buildMarks, ...bugMarks];
  }, [points, builds, key, bugMarks]);
  if (!data[0]?.length) return <Empty>The curve begins once the seeds have run.</Empty>;
  return (
    <>
      <Chart
        label={`Coverage curve of ${points.length} points, up to ${whole(points.at(-1)?.edges ?? 0)} edges`}
        x={key === "execs" ? "count" : "duration"}
        xLabel={key === "execs" ? "Runs" : "Time"}
        lines={LINES}
        data={data}
        marks={marks}
        isLog={isLog}
        height={280}
      />
      <p class="caption">
        {bugMarks.length > 0 && "Each red line is where a bug was first seen. "}
        {marks.length > bugMarks.length && "Each grey line is a new build."}
      </p>
    </>
  );
}
