// The parts of forms: labelled fields, their errors, and the row with the submit button.
import { type ComponentChildren, createContext } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import type { Problem } from "../api";
import type { Action } from "../data";
import type { Draft } from "../draft";
import type { Setting } from "../settings";
import { Failure, LongText, Text } from "./basics";

const FormProblem = createContext<Problem | undefined>(undefined);

interface FormProps {
  action: Action;
  /** The names of its fields. An error that names none of them is shown beside the button. */
  fields: string[];
  button: string;
  /** What to say while the action runs. */
  busy?: string;
  onSubmit: (data: FormData, form: HTMLFormElement) => void;
  class?: string;
  children: ComponentChildren;
}

/** A form that shows how its action went, and moves the focus to the first field that is wrong. */
export function Form(props: FormProps) {
  const { isBusy, problem, done } = props.action;
  const form = useRef<HTMLFormElement>(null);
  useEffect(() => {
    const wrong = problem && form.current?.querySelector<HTMLElement>("[aria-invalid=true]");
    wrong?.closest("details")?.setAttribute("open", "");
    wrong?.focus();
  }, [problem]);
  const submit = (event: Event) => {
    event.preventDefault();
    if (form.current) props.onSubmit(new FormData(form.current), form.current);
  };
  return (
    <form ref={form} class={props.class} onSubmit={submit} noValidate>
      <FormProblem.Provider value={problem}>{props.children}</FormProblem.Provider>
      {!props.fields.some((name) => problem?.fields[name]) && <Failure problem={problem} />}
      <div class="tools">
        <button type="submit" class="primary">
          {props.button}
        </button>
        <output class="muted">{isBusy ? (props.busy ?? "Saving…") : done}</output>
      </div>
    </form>
  );
}

interface FieldProps extends Omit<Setting, "hint"> {
  name: string;
  hint?: string;
  /** With a draft, the field shows and changes that. Without one, the form's data has its value. */
  draft?: Draft;
  /** Further attributes for a line of text. */
  input?: { type?: "password"; list?: string };
  onChange?: (text: string) => void;
}

/** A labelled input, with its hint or its error below it. */
export function Field({ name, label, hint, kind, draft, input, onChange }: FieldProps) {
  const problem = useContext(FormProblem);
  // The API starts a message with the field's name, which the label already gives.
  const error = problem?.fields[name]?.replace(new RegExp(`^${name}: `), "");
  const theirs = draft?.conflictAt(name);
  const id = `field-${name}`;
  const shared = {
    id,
    name,
    "aria-describedby": `${id}-notes`,
    "aria-invalid": Boolean(error) || theirs !== undefined,
  };
  const editable = {
    ...shared,
    ...(draft && { value: draft.textOf(name) }),
    onInput: ({ currentTarget: { value } }: { currentTarget: { value: string } }) => {
      draft?.setText(name, value);
      onChange?.(value);
    },
  };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {kind === "file" || kind === "files" ? (
        <FileInput {...shared} multiple={kind === "files"} label={label} />
      ) : kind === "checkbox" ? (
        <input {...shared} type="checkbox" />
      ) : kind === "lines" ? (
        <textarea {...editable} rows={3} />
      ) : kind ? (
        <select {...editable}>
          {kind.map((choice) => (
            <option value={choice}>{choice}</option>
          ))}
        </select>
      ) : input?.type ? (
        <input {...editable} type="password" autocomplete="off" />
      ) : (
        <input {...editable} type="text" list={input?.list as undefined} spellcheck={false} />
      )}
      <div id={`${id}-notes`}>
        {draft && theirs !== undefined ? (
          <Conflict theirs={theirs} choose={(choice) => draft.resolve(name, choice)} />
        ) : error ? (
          <div class="error" role="alert">
            {error}
            {problem?.stderr && <Text label="The target's stderr">{problem.stderr}</Text>}
          </div>
        ) : (
          <small>{hint}</small>
        )}
      </div>
    </div>
  );
}

function Conflict(props: { theirs: string; choose: (choice: "mine" | "theirs") => void }) {
  return (
    <div class="notice warn" role="alert">
      <p>While you were editing, this was {props.theirs ? "changed to:" : "cleared."}</p>
      <LongText text={props.theirs} />
      <div class="tools">
        <button type="button" onClick={() => props.choose("mine")}>
          Keep mine
        </button>
        <button type="button" onClick={() => props.choose("theirs")}>
          Take theirs
        </button>
      </div>
    </div>
  );
}

/** A file input with a button that clears it, which browsers do not offer. */
function FileInput({ label, ...attributes }: { label: string; id: string; multiple: boolean }) {
  const input = useRef<HTMLInputElement>(null);
  const [, redraw] = useState({});
  const clear = () => {
    if (input.current) input.current.value = "";
    input.current?.focus();
    redraw({});
  };
  return (
    <div class="file">
      <input {...attributes} ref={input} type="file" onChange={() => redraw({})} />
      {input.current?.value && (
        <button type="button" title={`Clear the field ${label}`} onClick={clear}>
          Remove
        </button>
      )}
    </div>
  );
}

/** Returns the trimmed text of a form field. */
export function textOf(form: FormData, name: string): string {
  return String(form.get(name) ?? "").trim();
}
