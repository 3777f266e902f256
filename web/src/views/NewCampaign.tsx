import { useEffect, useRef } from "preact/hooks";
import { live } from "../live";
import { Empty, Text } from "../parts/basics";
import { Field, onSubmit } from "../parts/Field";
import { useAction } from "../resource";
import { campaignLink } from "../route";
import { submitCampaign } from "../submit";

type Kind = "file" | "files" | "text" | "number";

// Most are named as the API's fields, so that its errors find their places.
const GROUPS: Record<string, [name: string, label: string, kind: Kind, hint: string][]> = {
  "What to fuzz": [
    [
      "command",
      "Target",
      "file",
      "Built with kraken-cc; or a tar or zip of it, its libraries and its source.",
    ],
    [
      "path",
      "Path",
      "text",
      "Of the program in that archive. Without a file, its path on the server.",
    ],
    [
      "arguments",
      "Arguments",
      "text",
      "@@ stands for the input file. Without it, a program reads stdin.",
    ],
    [
      "sanitized",
      "Sanitized twins",
      "files",
      "Builds of the same target with sanitizers, to replay finds on.",
    ],
    ["seeds", "Seeds", "files", "Example inputs, or archives of them. Optional, but they help."],
    ["dictionaries", "Dictionaries", "files", "In the format of AFL++ and libFuzzer."],
  ],
  "How to run it": [
    ["name", "Name", "text", "By default, the target's."],
    ["labels", "Labels", "text", "Words to find it by."],
    ["duration_s", "Duration", "text", "Such as 10m or 8h. By default, until it is stopped."],
    ["max_cores", "Core ceiling", "number", "By default, as many as pay."],
  ],
};
const NAMES = Object.values(GROUPS).flatMap((fields) => fields.map(([name]) => name));

export function NewCampaign() {
  const { isBusy, problem, run } = useAction();
  const form = useRef<HTMLFormElement>(null);
  useEffect(() => {
    if (problem) form.current?.querySelector<HTMLElement>("[aria-invalid=true]")?.focus();
  }, [problem]);
  if (!live.may("operator")) return <Empty>Only an operator's token can start a campaign.</Empty>;

  const start = async (data: FormData) => {
    const campaign = await submitCampaign(data);
    live.show(campaign);
    location.assign(campaignLink(campaign.id));
  };
  const errorAt = (name: string) => {
    if (!problem || NAMES.some((each) => each in problem.fields)) return problem?.fields[name];
    // The rest are the target's.
    return (
      name === "command" && (
        <>
          {problem.message}
          {problem.stderr && <Text label="The target's stderr">{problem.stderr}</Text>}
        </>
      )
    );
  };
  return (
    <form ref={form} class="medium" onSubmit={onSubmit((data) => isBusy || run(() => start(data)))}>
      <div class="heading">
        <h1>New campaign</h1>
      </div>
      {Object.entries(GROUPS).map(([title, fields]) => (
        <section class="card">
          <header>
            <h2>{title}</h2>
          </header>
          <div class="fields">
            {fields.map(([name, label, kind, hint]) => (
              <Field name={name} label={label} hint={hint} error={errorAt(name)}>
                {(input) =>
                  kind === "text" ? (
                    <input {...input} type="text" spellcheck={false} />
                  ) : kind === "number" ? (
                    <input {...input} type="number" min="1" />
                  ) : (
                    <input {...input} type="file" multiple={kind === "files"} />
                  )
                }
              </Field>
            ))}
          </div>
        </section>
      ))}
      <button type="submit" class="primary" aria-disabled={isBusy}>
        {isBusy ? "Trying the target…" : "Start"}
      </button>
    </form>
  );
}
