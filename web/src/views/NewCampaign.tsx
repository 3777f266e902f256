import { useEffect, useRef } from "preact/hooks";
import { Empty, Text } from "../components/basics";
import { Field, onSubmit } from "../components/Field";
import { live, useAction } from "../data";
import { campaignLink } from "../route";
import { submitCampaign } from "../submit";

type Kind = "file" | "files" | "text" | "number" | "checkbox";

// Most inputs have the names of the API's fields, so that each error appears beside its input.
const GROUPS: Record<string, [name: string, label: string, kind: Kind, hint: string][]> = {
  "What to fuzz": [
    [
      "command",
      "Target",
      "file",
      "A program built with kraken-cc, or a tar or zip file of the program, its libraries and its source.",
    ],
    [
      "path",
      "Path",
      "text",
      "The program's path in the archive. If you upload no file, give its path on the server.",
    ],
    [
      "arguments",
      "Arguments",
      "text",
      "@@ stands for the input file. Without it, the program reads stdin.",
    ],
    [
      "sanitized",
      "Sanitized twins",
      "files",
      "Builds of the same target with sanitizers. New inputs are replayed on them.",
    ],
    [
      "seeds",
      "Seeds",
      "files",
      "Example inputs, or archives of them. They are optional, but they help.",
    ],
    [
      "dictionaries",
      "Dictionaries",
      "files",
      "Files of tokens, in the format of AFL++ and libFuzzer.",
    ],
    ["diff", "Diff", "file", "A patch that leads to this build. Fuzzing aims at its lines."],
    [
      "fuzz_options",
      "Fuzz options",
      "checkbox",
      "Find the program's command-line options, and fuzz them with its input.",
    ],
    [
      "skip_options",
      "Options to skip",
      "text",
      "Options or subcommands that must never be added, between spaces.",
    ],
  ],
  "How to run it": [
    ["name", "Name", "text", "The default is the target's name."],
    ["labels", "Labels", "text", "Words that help you find the campaign later."],
    [
      "duration_s",
      "Duration",
      "text",
      "For example, 10m or 8h. By default, the campaign runs until you stop it.",
    ],
    [
      "max_cores",
      "Core ceiling",
      "number",
      "The most cores to use. By default, the number is automatic.",
    ],
  ],
};
const NAMES = Object.values(GROUPS).flatMap((fields) => fields.map(([name]) => name));

/** The form that starts a campaign. */
export function NewCampaign() {
  const { isBusy, problem, run } = useAction();
  const form = useRef<HTMLFormElement>(null);
  useEffect(() => {
    if (problem) form.current?.querySelector<HTMLElement>("[aria-invalid=true]")?.focus();
  }, [problem]);
  if (!live.hasRole("operator"))
    return <Empty>Only an operator's token can start a campaign.</Empty>;

  const start = async (data: FormData) => {
    const campaign = await submitCampaign(data);
    live.addCampaign(campaign);
    location.assign(campaignLink(campaign.id));
  };
  const errorAt = (name: string) => {
    if (!problem || NAMES.some((each) => each in problem.fields)) return problem?.fields[name];
    // An error that names none of the inputs is shown beside the target.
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
                  ) : kind === "checkbox" ? (
                    <input {...input} type="checkbox" />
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
        {isBusy ? "Checking the target…" : "Start"}
      </button>
    </form>
  );
}
