// Keeps what a user has typed into a form apart from the stored values, and saves it safely.
//
// Only changed fields are sent, with `If-Match`. If someone else has changed other fields, the save
// is repeated. If they have changed the same field, the user must choose which value to keep.
import { useRef, useState } from "preact/hooks";
import { asProblem, json, Problem } from "./api";
import { useAction } from "./data";

/** The text of each field of a form. */
export type Texts = Record<string, string>;

interface Entry {
  text: string;
  /** The stored text from which the user started. */
  base: string;
  /** The text that was last sent. It may have been stored even if no answer came. */
  sent?: string;
}

interface Options<T> {
  /** The resource's API path. The draft is kept under it for as long as the tab is open. */
  path: string;
  stored: T;
  textsOf: (resource: T) => Texts;
  /** Makes a request's body from the changed fields. `all` has the others too. */
  bodyOf: (changed: Texts, all: Texts) => object;
  /** Shows a newer version of the resource. `before` is the one that it replaces. */
  onNewer: (resource: T, before: T) => void;
}

const MOST_TRIES = 5;
const TIMEOUT_MS = 15_000;
const CHANGED_MEANWHILE = 412;
const UNRESOLVED = new Problem(409, "Nothing was saved. First choose which value to keep.");

function isInConflict({ text, base, sent }: Entry, stored = ""): boolean {
  return ![text, base, sent].includes(stored);
}

/** Returns the state and the actions of a form that edits a bug or a campaign. */
export function useDraft<T extends { etag: string }>(options: Options<T>) {
  const { path, textsOf, bodyOf, onNewer } = options;
  const key = `kraken-draft ${path}`;
  const [entries] = useState(
    () => new Map<string, Entry>(JSON.parse(sessionStorage.getItem(key) ?? "[]")),
  );
  const [, redraw] = useState({});
  const action = useAction();
  const queue = useRef(Promise.resolve());
  const latest = useRef(options.stored);
  latest.current = options.stored;
  const stored = textsOf(options.stored);

  const keep = () => {
    if (entries.size) sessionStorage.setItem(key, JSON.stringify([...entries]));
    else sessionStorage.removeItem(key);
    redraw({});
  };
  const settled = [...entries].filter(([name, { text }]) => text === stored[name]);
  if (settled.length && !action.isBusy) {
    for (const [name] of settled) entries.delete(name);
    queueMicrotask(keep);
  }

  const take = (resource: T) => {
    onNewer(resource, latest.current);
    latest.current = resource;
  };
  const sendOnce = async () => {
    const texts = textsOf(latest.current);
    const pending = [...entries].filter(([name, { text }]) => text !== texts[name]);
    if (pending.some(([name, entry]) => isInConflict(entry, texts[name]))) throw UNRESOLVED;
    if (!pending.length) return;
    const changed = Object.fromEntries(pending.map(([name, { text }]) => [name, text]));
    const body = bodyOf(changed, { ...texts, ...changed });
    for (const [, entry] of pending) entry.sent = entry.text;
    const headers = { "If-Match": latest.current.etag };
    const saved = await json<T>(path, { method: "PATCH", body, headers, timeoutMs: TIMEOUT_MS });
    // What was typed while the request was on its way stays, as a change to the saved text.
    for (const [name, entry] of pending) {
      if (entry.text === entry.sent) entries.delete(name);
      else entry.base = textsOf(saved)[name] ?? "";
    }
    take(saved);
    keep();
  };
  const send = async () => {
    for (let tries = 1; ; tries++) {
      try {
        return await sendOnce().then(() => "Saved.");
      } catch (error) {
        if (asProblem(error).status !== CHANGED_MEANWHILE || tries === MOST_TRIES) throw error;
        take(await json<T>(path, { timeoutMs: TIMEOUT_MS }));
      }
    }
  };

  const hasChanges = entries.size > 0;
  const hasConflict = [...entries].some(([name, entry]) => isInConflict(entry, stored[name]));
  // A request whose answer was lost has worked if its changes have since arrived as an event.
  const isOutdated = !hasChanges || (action.problem === UNRESOLVED && !hasConflict);
  return {
    action: {
      ...action,
      problem: isOutdated ? undefined : action.problem,
      done: hasChanges
        ? "Your changes are not saved yet."
        : action.problem?.status === 0
          ? "Saved."
          : action.done,
    },
    textOf: (name: string) => entries.get(name)?.text ?? stored[name] ?? "",
    setText: (name: string, text: string) => {
      const entry = entries.get(name) ?? { text, base: stored[name] ?? "" };
      entries.set(name, Object.assign(entry, { text }));
      keep();
    },
    /** Returns what someone else has stored in a field that the user is changing, if anything. */
    conflictAt: (name: string) => {
      const entry = entries.get(name);
      return entry && isInConflict(entry, stored[name]) ? stored[name] : undefined;
    },
    resolve: (name: string, choice: "mine" | "theirs") => {
      const entry = entries.get(name);
      if (entry && choice === "mine") entry.base = stored[name] ?? "";
      else entries.delete(name);
      keep();
    },
    /** Saves the changes, after any save that is still on its way. */
    save: () => {
      queue.current = queue.current.then(() => action.run(send));
    },
  };
}

/** The state and the actions of a form that edits a bug or a campaign. */
export type Draft = ReturnType<typeof useDraft>;
