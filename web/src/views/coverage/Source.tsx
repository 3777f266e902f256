import { useEffect, useMemo, useRef } from "preact/hooks";
import { withQuery } from "../../api";
import { Card, Loaded, Swatch } from "../../components/basics";
import { Listing } from "../../components/Listing";
import { useResource } from "../../data";
import { whole } from "../../format";
import { option, withOptions } from "../../route";
import type { Schemas } from "../../types";
import type { Subject } from "./subject";

type Source = Schemas["AnnotatedSource"];

// A file may have 250,000 lines, so only this many are shown on each side of the chosen line.
const CONTEXT_LINES = 1000;

/** The view of one source file, coloured by coverage. */
export function SourceView({ subject }: { subject: Subject }) {
  const path = withQuery(`${subject.path}/source`, { file: option("file") || "?" });
  const source = useResource<Source>(path, {
    version: subject.version,
    minIntervalMs: 10_000,
  });
  const tools = (
    <span class="legend">
      <Swatch colour="good">reached, with the number of inputs</Swatch>
      <Swatch colour="warn">partly reached</Swatch>
      <Swatch colour="bad">not reached</Swatch>
    </span>
  );
  return (
    <Card title={source.data?.file ?? option("file")} tools={tools}>
      <Loaded from={source}>
        {(data) => <Excerpt source={data} line={Number(option("line")) || 0} />}
      </Loaded>
    </Card>
  );
}

function Excerpt({ source, line }: { source: Source; line: number }) {
  const box = useRef<HTMLDivElement>(null);
  const start = Math.max(
    0,
    Math.min(line - CONTEXT_LINES, source.lines.length - 2 * CONTEXT_LINES),
  );
  const end = Math.min(source.lines.length, start + 2 * CONTEXT_LINES);
  const listing = useMemo(
    () => (
      <Listing
        lines={source.lines.slice(start, end)}
        chosen={line}
        label="Annotated source"
        class="tall"
      />
    ),
    [source, start, end, line],
  );
  useEffect(() => {
    const scroller = box.current?.querySelector(".listing");
    const chosen = box.current?.querySelector<HTMLElement>(".chosen");
    scroller?.scrollTo(0, (chosen?.offsetTop ?? 0) - scroller.clientHeight / 3);
  }, [source.file, line]);
  return (
    <div ref={box}>
      {listing}
      {end - start < source.lines.length && (
        <nav class="pages" aria-label="Parts of the file">
          {start > 0 && <a href={withOptions({ line: start })}>Earlier</a>}
          <span>
            Lines {whole(start + 1)} to {whole(end)} of {whole(source.lines.length)}
          </span>
          {end < source.lines.length && <a href={withOptions({ line: end + 1 })}>Later</a>}
        </nav>
      )}
    </div>
  );
}
