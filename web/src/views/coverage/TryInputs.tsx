import { useState } from "preact/hooks";
import { fieldError, json } from "../../api";
import { Card } from "../../components/basics";
import { Field, Form, textOf } from "../../components/Field";
import { useAction } from "../../data";
import { plural } from "../../format";
import { uploadAll } from "../../submit";
import type { Schemas } from "../../types";
import { LineLinks } from "./Comparison";
import { BranchDetails } from "./Suggestions";
import type { Subject } from "./subject";

/** The form that runs inputs on a campaign's build, and what each of them reached. */
export function TryInputs({ subject }: { subject: Subject }) {
  const action = useAction();
  const [trials, setTrials] = useState<Schemas["Trials"]>();
  const submit = async (form: FormData) => {
    setTrials(undefined);
    const inputs = (await uploadAll(form, "inputs", false)).map((upload) => upload.id);
    if (!inputs.length) throw fieldError("inputs", "Choose a file.");
    const body = { inputs, line: textOf(form, "line") || null, add: form.has("add") };
    setTrials(await json(`${subject.path}/trials`, { body }));
  };
  return (
    <Card title="Try inputs">
      <Form
        action={action}
        fields={["inputs", "line"]}
        button="Run them"
        busy="Running…"
        onSubmit={(form) => action.run(() => submit(form))}
      >
        <div class="fields">
          <Field name="inputs" label="Inputs" kind="files" />
          <Field name="line" label="Line to reach" hint="Optional. Write it like parser.c:120." />
          <Field name="add" label="Keep the useful ones as seeds" kind="checkbox" />
        </div>
      </Form>
      <div class="suggestions" aria-live="polite">
        {trials && (
          <ol>
            {trials.items.map((trial) => (
              <Result trial={trial} subject={subject} />
            ))}
          </ol>
        )}
        {trials?.notes.map((note) => (
          <p class="muted">{note}</p>
        ))}
      </div>
    </Card>
  );
}

function Result({ trial, subject }: { trial: Schemas["Trial"]; subject: Subject }) {
  const gain = trial.is_useful ? plural(trial.new_edges, "new edge") : "nothing new";
  return (
    <li>
      <p>
        <strong>{trial.name}</strong>: {trial.outcome === "ran" ? gain : trial.outcome}.{" "}
        {trial.added && "It has been added. "}
        {trial.reached_line !== null &&
          `It ${trial.reached_line ? "reaches" : "does not reach"} the line.`}
        {trial.turned_away && " It turns away here:"}
      </p>
      {trial.turned_away && <BranchDetails branch={trial.turned_away} subject={subject} />}
      {Object.entries(trial.new_lines).map(([file, lines]) => (
        <small>
          New in {file}: <LineLinks file={file} lines={lines} subject={subject} />
        </small>
      ))}
    </li>
  );
}
