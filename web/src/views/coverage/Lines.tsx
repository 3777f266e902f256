import { useMemo } from "preact/hooks";
import { withQuery } from "../../api";
import { Card, Download, Loaded, Swatch } from "../../components/basics";
import { Paged } from "../../components/navigation";
import { type Column, Table } from "../../components/Table";
import { Treemap } from "../../components/Treemap";
import { type Resource, useResource } from "../../data";
import { percent, plural, whole } from "../../format";
import { option, withOptions } from "../../route";
import type { MappedFile, Schemas } from "../../types";
import { Comparison } from "./Comparison";
import { Suggestions } from "./Suggestions";
import type { Subject } from "./subject";

type Lines = Schemas["SourceCoverage"];
type File = Schemas["FileCoverage"];

function withDependencies(path: string): string {
  return withQuery(path, { dependencies: option("dependencies") && "true" });
}

/** Fetches the coverage by line, and keeps it current. */
export function useLines({ linesPath, version }: Subject): Resource<Lines> {
  return useResource<Lines>(withDependencies(linesPath), { version, minIntervalMs: 5000 });
}

/** The coverage of a project: all of its campaigns, merged by source line. */
export function ProjectCoverage({ subject }: { subject: Subject }) {
  return (
    <Loaded from={useLines(subject)}>
      {(lines) => (
        <>
          <Headline lines={lines} subject={subject} />
          <div class="columns wide">
            <LineMap files={lines.files} subject={subject} />
            <Suggestions subject={subject} />
          </div>
          <Files files={lines.files} subject={subject} />
          <Comparison subject={subject} />
        </>
      )}
    </Loaded>
  );
}

/** The share of lines that are covered, and what that leaves out. */
export function Headline({ lines, subject }: { lines: Lines; subject: Subject }) {
  const { total, notes } = lines;
  const tools = (
    <Download path={withDependencies(`${subject.path}/lcov`)} name="coverage.info">
      Download lcov
    </Download>
  );
  return (
    <Card title={`${percent(total.lines, total.lines_total)} of lines are covered`} tools={tools}>
      <p>
        That is {whole(total.lines)} of {plural(total.lines_total, "line")}.{" "}
        {total.lines_in_no_target > 0 &&
          `${whole(total.lines_in_no_target)} of the others were compiled, but are in no target.`}
      </p>
      {notes.map((note) => (
        <p class="muted">{note}</p>
      ))}
      {lines.files.some(({ file }) => file.endsWith(".rs")) && (
        <a href={withOptions({ dependencies: option("dependencies") ? "" : "true" })}>
          {option("dependencies") ? "Leave out dependencies" : "Count dependencies too"}
        </a>
      )}
    </Card>
  );
}

function LineMap({ files, subject }: { files: File[]; subject: Subject }) {
  const mapped = useMemo(
    () =>
      files.map(
        ({ file, has_source, functions }): MappedFile => ({
          file,
          has_source,
          functions: functions.map((fn) => [fn.name, fn.line, fn.lines, fn.lines_total, null]),
        }),
      ),
    [files],
  );
  const open = (file: string, line: number) => location.assign(subject.linkTo(file, line));
  return (
    <Card title="Lines">
      <Treemap files={mapped} unit="line" byWorker={false} onOpen={open} />
      <p class="legend">
        <Swatch colour="unreached">not reached</Swatch>
        <Swatch colour="reached">reached (a stronger colour means more lines)</Swatch>
      </p>
    </Card>
  );
}

/** The table of files, starting with those that have the most unreached lines. */
export function Files({ files, subject }: { files: File[]; subject: Subject }) {
  const missed = (file: File) => file.lines_total - file.lines;
  const rows = useMemo(() => [...files].sort((a, b) => missed(b) - missed(a)), [files]);
  const columns: Column<File>[] = [
    {
      title: "File",
      kind: "main",
      cell: ({ file, has_source }) =>
        has_source ? (
          <a href={subject.linkTo(file, null)}>{file}</a>
        ) : (
          <>
            {file}
            <small>It is not under the source root, so it cannot be shown.</small>
          </>
        ),
    },
    {
      title: "Lines",
      kind: "number",
      cell: (row) => `${whole(row.lines)} of ${whole(row.lines_total)}`,
    },
    { title: "In no target", kind: "number", cell: (row) => whole(row.lines_in_no_target) },
    {
      title: "Reached",
      kind: "number",
      cell: ({ lines, lines_total }) => (
        <span class="share">
          {percent(lines, lines_total)}
          <i>
            <i style={{ width: percent(lines, lines_total) }} />
          </i>
        </span>
      ),
    },
  ];
  return (
    <Card title="Files">
      <Paged items={rows} size={25}>
        {(shown) => <Table rows={shown} columns={columns} id={(row) => row.file} />}
      </Paged>
    </Card>
  );
}
