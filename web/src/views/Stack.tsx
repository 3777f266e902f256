import { useState } from "preact/hooks";
import { Card, Empty, Loaded } from "../components/basics";
import { Listing } from "../components/Listing";
import { baseName } from "../format";
import { sourceLink } from "../route";
import type { Bug, Schemas } from "../types";
import { useSource } from "./Source";

const CONTEXT_LINES = 4;

/** A bug's stack. Each frame expands to show its source. */
export function Stack({ bug }: { bug: Bug }) {
  const blamed = bug.frames.findIndex((frame) => frame.line === bug.location?.line);
  return (
    <Card title="Stack">
      {!bug.frames.length && <Empty>The stack has no frames in your code. See the report.</Empty>}
      {bug.frames.map((frame, i) => (
        <StackFrame key={`${i} ${frame.line}`} bug={bug} frame={frame} isBlamed={i === blamed} />
      ))}
    </Card>
  );
}

function StackFrame({
  bug,
  frame,
  isBlamed,
}: {
  bug: Bug;
  frame: Schemas["Frame"];
  isBlamed: boolean;
}) {
  const { file, line } = frame;
  const snippet = isBlamed ? bug.snippet : null;
  const [isOpen, setOpen] = useState(Boolean(snippet));
  const source = useSource(bug.campaign, isOpen && !snippet && line ? file : null);
  if (!file || !line)
    return (
      <p class="frame">
        <code>{frame.function}</code>
      </p>
    );
  const listing = (first: number, texts: string[]) => (
    <>
      <Listing
        lines={texts.map((text, i) => ({ number: first + i, text }))}
        chosen={line}
        label={`Source at ${baseName(file)}:${line}`}
      />
      <a href={sourceLink(bug.campaign, file, line)}>Open the file</a>
    </>
  );
  const first = Math.max(1, line - CONTEXT_LINES);
  return (
    <details class="frame" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <code>{frame.function}</code>{" "}
        <span class="muted" title={file}>
          {baseName(file)}:{line}
        </span>
      </summary>
      {snippet ? (
        listing(snippet.first_line, snippet.lines)
      ) : (
        <Loaded from={source}>
          {({ lines }) =>
            listing(
              first,
              lines.slice(first - 1, line + CONTEXT_LINES).map((each) => each.text),
            )
          }
        </Loaded>
      )}
    </details>
  );
}
