import { useMemo } from "preact/hooks";
import { withQuery } from "../api";
import { Card, Empty, Loaded } from "../components/basics";
import { Chart, type Line } from "../components/Chart";
import { Choice, Filter, Paged } from "../components/navigation";
import { type Column, Table } from "../components/Table";
import { useResource } from "../data";
import { dateAndTime, percent, plural, whole } from "../format";
import { live } from "../live";
import { linkTo, option } from "../route";
import type { Campaign, Schemas } from "../types";
import { projects } from "./bugs/BugList";
import { ProjectCoverage } from "./coverage/Lines";
import { SourceView } from "./coverage/Source";
import { ofProject } from "./coverage/subject";
import { Report } from "./Report";

type Point = Schemas["TrendPoint"];

const EDGES: Line[] = [{ label: "Edges", colour: "series-0", shape: "dots", fill: "faint" }];
const BUGS: Line[] = [{ label: "Open bugs", colour: "bad", shape: "dots" }];
const SINCE: Column<Point> = { title: "Since", cell: (point) => dateAndTime(point.since) };

/** The page of a project: its trend, or its coverage. */
export function ProjectTrends() {
  const [first = "", ...others] = projects();
  const project = option("project") || first;
  const members = [...live.campaigns.values()].filter((each) => each.project === project);
  const choices = [
    [option("project") === first ? first : "", first],
    ...others.map((name) => [name]),
  ];
  const isCoverage = option("view") === "coverage";
  const isReport = option("view") === "report";
  const subject = ofProject(project, members);
  return (
    <>
      <div class="heading">
        <div>
          <h1>{project ? `Project ${project}` : "Projects"}</h1>
          {project && !isReport && (
            <p class="muted">
              It has {plural(members.length, "campaign")}.{" "}
              {isCoverage
                ? "Their coverage is merged by source line."
                : "Their figures are added up, so an edge or a bug that two of them reach is counted twice."}{" "}
              <a href={linkTo(["bugs"], { project, status: "open" })}>See the open bugs</a>.
            </p>
          )}
        </div>
        {project && <Filter name="project" label="Project" of={choices} />}
      </div>
      {project && (
        <nav class="tabs" aria-label="Views of the project">
          <a
            href={linkTo(["trends"], { project })}
            aria-current={isCoverage || isReport ? undefined : "page"}
          >
            Trends
          </a>
          <a href={subject.linkTo("", null)} aria-current={isCoverage ? "page" : undefined}>
            Coverage
          </a>
          <a
            href={linkTo(["trends"], { project, view: "report" })}
            aria-current={isReport ? "page" : undefined}
          >
            Report
          </a>
        </nav>
      )}
      {project && isCoverage ? (
        option("file") ? (
          <SourceView subject={subject} />
        ) : (
          <ProjectCoverage subject={subject} />
        )
      ) : project && isReport ? (
        <Report project={project} />
      ) : project ? (
        <Trends path={`/projects/${encodeURIComponent(project)}`} campaigns={members} />
      ) : (
        <Empty>
          No campaign belongs to a project yet. Each campaign has a Trends tab of its own.
        </Empty>
      )}
    </>
  );
}

/** The coverage and the open bugs of a campaign or a project, by build or by week. */
export function Trends({ path, campaigns }: { path: string; campaigns: Campaign[] }) {
  const step = option("by") === "week" ? "Week" : "Build";
  const trend = useResource<Schemas["Trend"]>(
    withQuery(`${path}/trend`, { by: step.toLowerCase() }),
    {
      version: campaigns.map(({ edges, bugs, build, state }) => [edges, bugs, build, state]).join(),
      minIntervalMs: 3000,
    },
  );
  const columns: Column<Point>[] = [
    { title: step === "Week" ? "Week of" : step, kind: "main", cell: (point) => point.label },
    ...(step === "Build" ? [SINCE] : []),
    { title: "Edges", kind: "number", cell: (point) => whole(point.edges) },
    { title: "Covered", kind: "number", cell: (point) => percent(point.edges, point.edges_total) },
    { title: "Open bugs", kind: "number", cell: (point) => whole(point.bugs) },
  ];
  const tools = <Choice name="by" label="Step" of={{ "By build": "", "By week": "week" }} />;
  return (
    <Card title="Coverage and open bugs" tools={tools}>
      <Loaded from={trend}>
        {({ points, builds_without_totals: missing }) => (
          <>
            {missing > 0 && (
              <p class="muted">
                This leaves out {plural(missing, "build")} for which no totals are stored.
              </p>
            )}
            {points.length > 1 && <Charts points={points} step={step} />}
            {points.length ? (
              <Paged items={[...points].reverse()} size={20}>
                {(rows) => <Table rows={rows} columns={columns} id={(point) => point.label} />}
              </Paged>
            ) : (
              <Empty>The trend begins once the seeds have run.</Empty>
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}

function Charts({ points, step }: { points: Point[]; step: string }) {
  const [edges = [], bugs = []] = useMemo(
    () =>
      (["edges", "bugs"] as const).map((key) => [
        [...points.keys()],
        points.map((point) => point[key]),
      ]),
    [points],
  );
  const shared = { x: points.map((point) => point.label), xLabel: step, height: 200 };
  return (
    <div class="fields">
      <div>
        <h3>Edges</h3>
        <Chart {...shared} label={`Edges by ${step.toLowerCase()}`} lines={EDGES} data={edges} />
      </div>
      <div>
        <h3>Open bugs</h3>
        <Chart {...shared} label={`Open bugs by ${step.toLowerCase()}`} lines={BUGS} data={bugs} />
      </div>
    </div>
  );
}
