import { plural, whole } from "../format";
import type { SourceLine } from "../types";
import { Scroller } from "./basics";

export function Listing(props: {
  lines: SourceLine[];
  chosen: number;
  label: string;
  class?: string;
}) {
  return (
    <Scroller label={props.label} class={`listing ${props.class ?? ""}`}>
      <div>
        {props.lines.map((line) => (
          <div
            key={line.number}
            class={`${reachOf(line)} ${line.number === props.chosen ? "chosen" : ""}`}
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
    </Scroller>
  );
}

function reachOf({ inputs, edges = 0, edges_total = 0 }: SourceLine): string {
  if (inputs === null || inputs === undefined) return "";
  if (!inputs) return "missed";
  return edges < edges_total ? "partial" : "reached";
}
