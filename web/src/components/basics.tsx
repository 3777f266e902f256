// Small components that most views use.
import type { ComponentChildren } from "preact";
import type { Problem } from "../api";
import type { Resource } from "../data";
import { ago } from "../format";
import { option, withOptions } from "../route";

interface Parent {
  children: ComponentChildren;
}

/** A titled panel, with optional controls beside the title. */
export function Card(props: Parent & { title: string; tools?: ComponentChildren }) {
  return (
    <section class="card">
      <header>
        <h2>{props.title}</h2>
        <div class="tools">{props.tools}</div>
      </header>
      {props.children}
    </section>
  );
}

/** The message that stands in for missing content. */
export function Empty({ children }: Parent) {
  return <p class="empty">{children}</p>;
}

/** The error of a failed request, if there is one. */
export function Failure({ problem }: { problem?: Problem }) {
  if (!problem) return null;
  return (
    <div class="notice bad" role="alert">
      <p>{problem.message}</p>
      {problem.stderr && <Text label="The target's stderr">{problem.stderr}</Text>}
    </div>
  );
}

/** Shows a resource once it has loaded, and otherwise its error or a placeholder. */
export function Loaded<T>(props: { from: Resource<T>; children: (data: T) => ComponentChildren }) {
  const { data, problem } = props.from;
  if (data !== undefined) return <>{props.children(data)}</>;
  return problem ? <Failure problem={problem} /> : <Empty>Loading…</Empty>;
}

/** A box whose content can be scrolled, by keyboard too. */
export function ScrollBox(props: Parent & { label: string; class?: string }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: keyboard users must be able to scroll it
    <section class={`scroller ${props.class ?? ""}`} aria-label={props.label} tabIndex={0}>
      {props.children}
    </section>
  );
}

/** A scrollable block of preformatted text. */
export function Text({ label, children }: Parent & { label: string }) {
  return (
    <ScrollBox label={label} class="text">
      <pre>{children}</pre>
    </ScrollBox>
  );
}

const TONES: Partial<Record<string, string>> = {
  running: "good",
  fuzzing: "good",
  fixed: "good",
  starting: "good",
  growing: "good",
  ready: "good",
  reached: "good",
  missed: "warn",
  refused: "bad",
  saturated: "warn",
  unhealthy: "bad",
  paused: "warn",
  interrupted: "warn",
  medium: "warn",
  flaky: "warn",
  failed: "bad",
  high: "bad",
};

/** A status word, coloured by whether it is good or bad. */
export function Badge({ word }: { word: string }) {
  return <span class={`badge ${TONES[word] ?? ""}`}>{word}</span>;
}

/** A relative time, with the exact time as its tooltip. */
export function Ago({ time }: { time: string | null }) {
  return <span title={time ? new Date(time).toLocaleString() : undefined}>{ago(time)}</span>;
}

/** A switch that sets an option of the view. The choice with an empty value is the default. */
export function Choice(props: { name: string; label: string; of: Record<string, string> }) {
  return (
    <nav class="choice" aria-label={props.label}>
      {Object.entries(props.of).map(([text, value]) => (
        <a
          href={withOptions({ [props.name]: value, page: "" })}
          aria-current={option(props.name) === value}
        >
          {text}
        </a>
      ))}
    </nav>
  );
}

/** Shows a long list one page at a time. A view's second list needs a `name` in the address. */
export function Paged<T>(props: {
  items: T[];
  size: number;
  name?: string;
  children: (items: T[]) => ComponentChildren;
}) {
  const { name = "page" } = props;
  const pages = Math.ceil(props.items.length / props.size);
  const page = Math.max(1, Math.min(pages, Math.floor(Number(option(name))) || 1));
  return (
    <>
      {props.children(props.items.slice((page - 1) * props.size, page * props.size))}
      {pages > 1 && (
        <nav class="pages" aria-label="Pages">
          {page > 1 && <a href={withOptions({ [name]: page - 1 })}>Previous</a>}
          <span>
            Page {page} of {pages}
          </span>
          {page < pages && <a href={withOptions({ [name]: page + 1 })}>Next</a>}
        </nav>
      )}
    </>
  );
}

/** A legend entry: a coloured square and its label. */
export function Swatch({ colour, children }: Parent & { colour: string }) {
  return (
    <span class="swatch">
      <i style={{ background: `var(--${colour})` }} />
      {children}
    </span>
  );
}
