import { Card } from "../components/basics";
import { type Column, Table } from "../components/Table";
import { compact, percent, whole } from "../format";
import type { Schemas } from "../types";

type Stage = Schemas["StageYield"];

/** The table of what each search stage has cost and found. It is hidden until a stage has run. */
export function Stages({ stages }: { stages: Stage[] }) {
  if (!stages.length) return null;
  const totalSeconds = stages.reduce((sum, stage) => sum + stage.cpu_s, 0);
  const columns: Column<Stage>[] = [
    { title: "Stage", kind: "main", cell: (stage) => stage.name.replaceAll("_", " ") },
    { title: "Runs", kind: "number", cell: (stage) => compact(stage.runs) },
    {
      title: "Finds",
      kind: "number",
      hint: "Inputs with new coverage that the stage reported.",
      cell: (stage) => whole(stage.finds),
    },
    {
      title: "Share of time",
      kind: "number",
      hint: "The stage's share of the CPU time of all stages.",
      cell: (stage) => percent(stage.cpu_s, totalSeconds),
    },
  ];
  return (
    <Card title="Search stages">
      <Table rows={stages} columns={columns} id={(stage) => stage.name} />
    </Card>
  );
}
