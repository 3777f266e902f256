import { plural, whole } from "../format";
import type { Schemas } from "../types";
import { ScrollBox } from "./basics";

// The lines around a stack frame have no coverage.
type SourceLine = Pick<Schemas["SourceLine"], "number" | "text"> & Partial<Schemas["SourceLine"]>;

/** Numbered lines of source, coloured by coverage where that is known. */
export function Listing(props: {
  lines: SourceLine[];
  chosen: number;
  label: string;
  class?: string;
}) {
  return (
    <ScrollBox label={props.label} class={`listing ${props.class ?? ""}`}>
      <div>
        {props.lines.map((line) => (
          <div
            key={line.number}
            class={`${coverageClass(line)} ${line.number === props.chosen ? "chosen" : ""}`}
          >
            <span>{line.number}</span>
            {line.inputs !== undefined && (
              <span
                title={
                  line.edges_total
                    ? `${line.edges} of ${plural(line.edges_total, "edge")}`
                    : undefined
                }
              >
                {line.inputs === null ? "" : whole(line.inputs)}
              </span>
            )}
            <code>{line.text}</code>
          </div>
        ))}
      </div>
    </ScrollBox>
  );
}

function coverageClass({ inputs, edges = 0, edges_total = 0 }: SourceLine): string {
  if (inputs === null || inputs === undefined) return "";
  if (!inputs) return "missed";
  return edges < edges_total ? "partial" : "reached";
}
