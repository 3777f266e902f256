// Small components that most views use.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { download, type Problem } from "../api";
import { type Resource, useAction } from "../data";
import { ago, dateAndTime } from "../format";
import { live } from "../live";

const SHOWN_LINES = 4;
const SHOWN_CHARACTERS = 240;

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
  if (data === undefined && !problem?.isTemporary)
    return problem ? <Failure problem={problem} /> : <Empty>Loading…</Empty>;
  // Without a connection, the notice at the top of the page speaks for all that is shown.
  const hasFailed = problem && (data === undefined || !live.isStale);
  return (
    <>
      {hasFailed && (
        <p class="notice warn" role="alert">
          This could not be {data === undefined ? "loaded" : "refreshed, so it may be out of date"}.{" "}
          {problem.status > 0 && problem.message} Trying again…
        </p>
      )}
      {data !== undefined && props.children(data)}
    </>
  );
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
  "fix verified": "good",
  "fix claimed": "claimed",
  "push refused": "bad",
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
  return <span title={time ? dateAndTime(time) : undefined}>{ago(time)}</span>;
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

/** A user's text. If it is long, only its start is shown until the rest is asked for. */
export function LongText({ text }: { text: string }) {
  const [isOpen, setOpen] = useState(false);
  const start = text.split("\n", SHOWN_LINES).join("\n").slice(0, SHOWN_CHARACTERS);
  return (
    <span class="long-text">
      {isOpen || start === text ? text : `${start}…`}{" "}
      {start !== text && (
        <button type="button" class="link" onClick={() => setOpen(!isOpen)}>
          {isOpen ? "Show less" : "Show all"}
        </button>
      )}
    </span>
  );
}

/** A button that saves an API path as a file, or says why it cannot. */
export function Download(props: Parent & { path: string; name: string; title?: string }) {
  const { isBusy, problem, run } = useAction();
  return (
    <>
      <button
        type="button"
        title={props.title}
        aria-busy={isBusy}
        onClick={() => isBusy || run(() => download(props.path, props.name))}
      >
        {props.children}
      </button>
      <Failure problem={problem} />
    </>
  );
}
