import { useState } from "preact/hooks";
import { fieldError } from "../../api";
import { Card } from "../../components/basics";
import { Field, Form } from "../../components/Field";
import { type Draft, type Texts, useDraft } from "../../draft";
import { shortName } from "../../format";
import type { Bug, Schemas } from "../../types";
import { useBugs } from "./BugTable";

/** The statuses that the page offers. To the API, a duplicate is an ignored bug. */
export const STATUSES = ["open", "fixed", "ignored", "duplicate"];
const STATUS_HINTS: Record<string, string> = {
  open: "Kraken closes it by itself once its input passes on a new build.",
  fixed: "Kraken checks a fix on the next build, and reopens the bug if it is hit again.",
  ignored: "It no longer counts as an open bug, even if it is hit again.",
  duplicate: "It no longer counts as an open bug, and is listed on the other bug's page.",
};
const MOST_SUGGESTIONS = 30;

function textsOf(bug: Bug): Texts {
  return {
    status: bug.duplicate_of ? "duplicate" : bug.status,
    duplicate_of: bug.duplicate_of ?? "",
    external_ref: bug.external_ref ?? "",
    note: bug.note.replaceAll("\r\n", "\n"), // A text area does the same.
  };
}

/** Turns the changed fields of a form into the API's edit. `all` has the other fields too. */
export function editOf(changed: Texts, all: Texts): Schemas["BugEdit"] {
  const edit: Schemas["BugEdit"] = { note: changed.note };
  if ("external_ref" in changed) edit.external_ref = changed.external_ref?.trim() || null;
  if (all.status !== "duplicate") edit.status = changed.status as Bug["status"] | undefined;
  else if ("status" in changed || "duplicate_of" in changed) {
    edit.duplicate_of = /(?:^|\/bugs\/)([0-9a-f]{8,})$/.exec(all.duplicate_of?.trim() ?? "")?.[1];
    if (!edit.duplicate_of)
      throw fieldError("duplicate_of", "Pick one of the suggestions, or give a bug's id or link.");
  }
  return edit;
}

/** The form that edits a bug's status, ticket and note. */
export function Triage(props: { bug: Bug; path: string; onNewer: (bug: Bug) => void }) {
  const { bug, path, onNewer } = props;
  const draft = useDraft({ path, stored: bug, textsOf, bodyOf: editOf, onNewer });
  const isDuplicate = draft.textOf("status") === "duplicate";
  return (
    <Card title="Triage">
      <Form
        action={draft.action}
        fields={Object.keys(textsOf(bug))}
        button="Save"
        onSubmit={draft.save}
      >
        <Field
          name="status"
          label="Status"
          kind={STATUSES}
          hint={STATUS_HINTS[draft.textOf("status")]}
          draft={draft}
          onChange={(status) => status === "duplicate" || draft.resolve("duplicate_of", "theirs")}
        />
        {isDuplicate && <DuplicateOf bug={bug} draft={draft} />}
        <Field
          name="external_ref"
          label="Ticket"
          hint="Its id or URL in your tracker."
          draft={draft}
        />
        <Field name="note" label="Note" kind="lines" draft={draft} />
      </Form>
    </Card>
  );
}

/** The field that names the original of a duplicate. It suggests the campaign's other bugs. */
export function DuplicateOf({ bug, draft }: { bug: Bug; draft?: Draft }) {
  const [q, setWords] = useState("");
  const others = useBugs({ campaign: bug.campaign, q, sort: "severity", limit: MOST_SUGGESTIONS });
  return (
    <>
      <Field
        name="duplicate_of"
        label="Duplicate of"
        hint="Another bug of this campaign. Type a function's name and pick a suggestion, or paste the bug's id or link."
        input={{ list: "originals" }}
        draft={draft}
        onChange={setWords}
      />
      <datalist id="originals">
        {others.data?.items
          .filter(({ id }) => id !== bug.id)
          .map(({ id, title }) => (
            <option value={id}>{shortName(title)}</option>
          ))}
      </datalist>
    </>
  );
}
