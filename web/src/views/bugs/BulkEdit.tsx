import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { fieldError, json } from "../../api";
import { Field, Form, textOf } from "../../components/Field";
import { useAction } from "../../data";
import { plural, shortName } from "../../format";
import { bugLink } from "../../route";
import type { Bug, Schemas } from "../../types";
import { DuplicateOf, editOf, STATUSES } from "./Triage";

const UNCHANGED = "(leave as it is)";
const FIELDS = ["status", "duplicate_of", "external_ref"];
const TIMEOUT_MS = 60_000;

interface Props {
  shown: Bug[];
  selected: Bug[];
  select: (bugs: Bug[], isOn: boolean) => void;
  onEdited: (changed: Bug[]) => void;
  /** The table. The form comes after it, so that the rows do not move when one is ticked. */
  children: ComponentChildren;
}

/** The form that changes the selected bugs. It names each one that was refused, and says why. */
export function BulkEdit({ shown, selected, select, onEdited, children }: Props) {
  const action = useAction();
  const [status, setStatus] = useState(UNCHANGED);
  const [refused, setRefused] = useState<Bug[]>([]);
  const [reasons, setReasons] = useState<Record<string, string>>({});
  const apply = async (form: FormData) => {
    const typed = FIELDS.map((name) => [name, textOf(form, name)]);
    const texts = Object.fromEntries(typed.filter(([, text]) => text && text !== UNCHANGED));
    if (!Object.keys(texts).length)
      throw fieldError("status", "Choose a status, or give a ticket.");
    const body: Schemas["BugEdits"] = {
      ids: selected.map((bug) => bug.id),
      if_match: Object.fromEntries(selected.map((bug) => [bug.id, bug.etag])),
      edit: editOf(texts, texts),
    };
    const options = { method: "PATCH", body, timeoutMs: TIMEOUT_MS };
    const result = await json<Schemas["EditedBugs"]>("/bugs", options);
    setRefused(selected.filter((bug) => bug.id in result.refused));
    setReasons(result.refused);
    setStatus(UNCHANGED);
    onEdited(result.changed);
    return `Changed ${plural(result.changed.length, "bug")}.`;
  };
  const elsewhere = selected.filter((bug) => !shown.some(({ id }) => id === bug.id)).length;
  const hasAll = shown.every((bug) => selected.some(({ id }) => id === bug.id));
  return (
    <>
      <div class="tools">
        {shown.length > 0 && (
          <label>
            <input
              type="checkbox"
              checked={hasAll}
              onChange={(event) => select(shown, event.currentTarget.checked)}
            />{" "}
            Select all on this page
          </label>
        )}
        <output class="muted">
          {selected.length
            ? `${selected.length} selected${elsewhere ? `, ${elsewhere} of them not on this page` : ""}`
            : action.done}
        </output>
        {selected.length > 0 && (
          <button type="button" class="link" onClick={() => select(selected, false)}>
            Select none
          </button>
        )}
        {selected.length > 0 && (
          <button
            type="button"
            class="link"
            onClick={() => document.getElementById("field-status")?.focus()}
          >
            Go to the form
          </button>
        )}
      </div>
      {refused.length > 0 && (
        <div class="notice warn" role="alert">
          <p>These were not changed:</p>
          {refused.map((bug) => (
            <p>
              <a href={bugLink(bug)}>{shortName(bug.title)}</a>: {reasons[bug.id]}
            </p>
          ))}
        </div>
      )}
      {children}
      {selected[0] && (
        <Form
          class="bulk"
          action={{ ...action, done: undefined }}
          fields={FIELDS}
          button={`Change ${plural(selected.length, "bug")}`}
          onSubmit={(form) => action.isBusy || action.run(() => apply(form))}
        >
          <div class="fields">
            <Field
              name="status"
              label="New status"
              kind={[UNCHANGED, ...STATUSES]}
              onChange={setStatus}
            />
            {status === "duplicate" && <DuplicateOf bug={selected[0]} />}
            <Field name="external_ref" label="New ticket" hint="If empty, each keeps its own." />
          </div>
        </Form>
      )}
    </>
  );
}
