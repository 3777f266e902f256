import type { ComponentChildren } from "preact";
import type { Problem } from "../api";
import { ago } from "../format";
import type { Resource } from "../resource";
import { option, withOptions } from "../route";

interface Parent {
  children: ComponentChildren;
}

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

export function Empty({ children }: Parent) {
  return <p class="empty">{children}</p>;
}

export function Failure({ problem }: { problem?: Problem }) {
  if (!problem) return null;
  return (
    <div class="notice bad" role="alert">
      <p>{problem.message}</p>
      {problem.stderr && <Text label="The target's stderr">{problem.stderr}</Text>}
    </div>
  );
}

export function Loaded<T>(props: { from: Resource<T>; children: (data: T) => ComponentChildren }) {
  const { data, problem } = props.from;
  if (data !== undefined) return <>{props.children(data)}</>;
  return problem ? <Failure problem={problem} /> : <Empty>Loading…</Empty>;
}

/** What may be larger than its place, and must scroll by keyboard too. */
export function Scroller(props: Parent & { label: string; class?: string }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: see above
    <section class={`scroller ${props.class ?? ""}`} aria-label={props.label} tabIndex={0}>
      {props.children}
    </section>
  );
}

export function Text({ label, children }: Parent & { label: string }) {
  return (
    <Scroller label={label} class="text">
      <pre>{children}</pre>
    </Scroller>
  );
}

const TONES: Partial<Record<string, string>> = {
  running: "good",
  fuzzing: "good",
  fixed: "good",
  starting: "good",
  growing: "good",
  ready: "good",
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

export function Badge({ word }: { word: string }) {
  return <span class={`badge ${TONES[word] ?? ""}`}>{word}</span>;
}

export function Ago({ time }: { time: string | null }) {
  return <span title={time ? new Date(time).toLocaleString() : undefined}>{ago(time)}</span>;
}

/** Sets an option of the view. Its default is the choice whose value is empty. */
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

export function Paged<T>(props: {
  items: T[];
  size: number;
  children: (items: T[]) => ComponentChildren;
}) {
  const pages = Math.ceil(props.items.length / props.size);
  const page = Math.max(1, Math.min(pages, Math.floor(Number(option("page"))) || 1));
  return (
    <>
      {props.children(props.items.slice((page - 1) * props.size, page * props.size))}
      {pages > 1 && (
        <nav class="pages" aria-label="Pages">
          {page > 1 && <a href={withOptions({ page: page - 1 })}>Previous</a>}
          <span>
            Page {page} of {pages}
          </span>
          {page < pages && <a href={withOptions({ page: page + 1 })}>Next</a>}
        </nav>
      )}
    </>
  );
}

export function Swatch({ colour, children }: Parent & { colour: string }) {
  return (
    <span class="swatch">
      <i style={{ background: `var(--${colour})` }} />
      {children}
    </span>
  );
}
