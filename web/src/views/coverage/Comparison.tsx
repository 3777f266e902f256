import { withQuery } from "../../api";
import { Card, Empty, Loaded } from "../../components/basics";
import { Filter, Paged } from "../../components/navigation";
import { type Column, Table } from "../../components/Table";
import { useResource } from "../../data";
import { percent, plural } from "../../format";
import { option } from "../../route";
import type { Schemas } from "../../types";
import type { Subject } from "./subject";

const MAX_LINKED_LINES = 12;

/** The lines that were gained and lost since an earlier build. It is hidden if there is none. */
export function Comparison({ subject }: { subject: Subject }) {
  const { path, trendPath, version } = subject;
  const trend = useResource<Schemas["Trend"]>(trendPath, { version, minIntervalMs: 10_000 });
  const against = option("against");
  const comparison = useResource<Schemas["CoverageComparison"]>(
    against ? withQuery(`${path}/comparison`, { against }) : null,
    { version, minIntervalMs: 10_000 },
  );
  const earlier = (trend.data?.points ?? []).slice(0, -1).map((point) => [point.label]);
  if (!earlier.length) return null;
  const choices = [
    ["", "Choose a build"],
    ["previous", "The previous build"],
    ...earlier.reverse(),
  ];
  const columns: Column<Schemas["FileComparison"]>[] = [
    { title: "File", kind: "main", cell: (row) => row.file },
    {
      title: "Lost",
      cell: (row) => <LineLinks file={row.file} lines={row.lost} subject={subject} />,
    },
    {
      title: "Gained",
      cell: (row) => <LineLinks file={row.file} lines={row.gained} subject={subject} />,
    },
  ];
  return (
    <Card title="Changes in coverage" tools={<Filter name="against" label="Since" of={choices} />}>
      {against && (
        <Loaded from={comparison}>
          {({ before, after, files, notes }) => (
            <>
              <p>
                {percent(before.lines, before.lines_total)} of lines were covered then, and{" "}
                {percent(after.lines, after.lines_total)} are now.
              </p>
              {notes.map((note) => (
                <p class="muted">{note}</p>
              ))}
              {files.length ? (
                <Paged items={files} size={25} name="changes">
                  {(rows) => <Table rows={rows} columns={columns} id={(row) => row.file} />}
                </Paged>
              ) : (
                <Empty>No line was gained or lost.</Empty>
              )}
            </>
          )}
        </Loaded>
      )}
    </Card>
  );
}

/** A count of lines, with a link to the first of each run of them. */
export function LineLinks(props: { file: string; lines: number[]; subject: Subject }) {
  const { file, lines, subject } = props;
  const starts = lines.filter((line, index) => lines[index - 1] !== line - 1);
  return (
    <>
      {plural(lines.length, "line")}
      {starts.slice(0, MAX_LINKED_LINES).map((line, index) => (
        <>
          {index ? ", " : ", from "}
          <a href={subject.linkTo(file, line)}>{line}</a>
        </>
      ))}
      {starts.length > MAX_LINKED_LINES && " and more"}
    </>
  );
}
