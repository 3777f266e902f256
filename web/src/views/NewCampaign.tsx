import { useRef } from "preact/hooks";
import { asProblem, Problem } from "../api";
import { Card, Empty } from "../components/basics";
import { Field, Form } from "../components/Field";
import { useAction, useResource } from "../data";
import { shellQuote, withoutUploadFolder } from "../format";
import { nameOf } from "../health";
import { live } from "../live";
import { campaignLink, option } from "../route";
import { SETTINGS, type SettingName } from "../settings";
import { importCampaign, pushBuild, startCampaign } from "../submit";
import type { Build, Campaign } from "../types";

const WHAT: SettingName[] = [
  "command",
  "path",
  "arguments",
  "sanitized",
  "seeds",
  "dictionaries",
  "diff",
  "revision",
  "fuzz_options",
  "skip_options",
  "socket",
];
const HOW: SettingName[] = ["name", "project", "labels", "duration_s", "max_cores", "until_bug"];
const MORE: SettingName[] = [
  "timeout_s",
  "memory_bytes",
  "max_len",
  "source_root",
  "plateau_s",
  "weight",
  "environment",
  "tokens",
];
const ALREADY_STARTED =
  "Your earlier try did start a campaign, before you changed this form. You will find it under Campaigns. Start again only if you want a second one.";

function newKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

function open(campaign: Campaign): void {
  live.showCampaign(campaign);
  location.assign(campaignLink(campaign.id));
}

function Fields({ names }: { names: SettingName[] }) {
  return (
    <div class="fields">
      {names.map((name) => (
        <Field name={name} {...SETTINGS[name]} />
      ))}
    </div>
  );
}

/** The form that starts a campaign, or that gives the one in the address a new build. */
export function NewCampaign() {
  const action = useAction();
  const key = useRef(newKey());
  const pushed = live.campaigns.get(option("push"));
  if (!live.hasRole("operator"))
    return (
      <>
        <h1>New campaign</h1>
        <Empty>Only an operator's token can start a campaign.</Empty>
      </>
    );

  const start = async (data: FormData) => {
    try {
      open(await (pushed ? pushBuild(data, pushed) : startCampaign(data, key.current)));
    } catch (error) {
      const { status, message, fields, stderr } = asProblem(error);
      if (fields["Idempotency-Key"]) {
        key.current = newKey();
        throw new Problem(status, ALREADY_STARTED);
      }
      // A refusal that names no field is about the target, whether that is a file or a path.
      const [field = status === 422 ? "command" : ""] = Object.keys(fields);
      if (field !== "command") throw error;
      const blamed = data.get("path") ? "path" : "command";
      throw new Problem(status, message, { [blamed]: fields.command ?? message }, stderr);
    }
  };
  return (
    <div class="medium">
      <div class="heading">
        <h1>{pushed ? `New build of ${nameOf(pushed)}` : "New campaign"}</h1>
        {pushed && <a href={campaignLink(pushed.id, "settings")}>Cancel</a>}
      </div>
      <Form
        action={action}
        fields={[...WHAT, ...(pushed ? [] : HOW), ...MORE]}
        button={pushed ? "Push" : "Start"}
        busy="Checking the target…"
        onSubmit={(data) => action.isBusy || action.run(() => start(data))}
      >
        <Card title="What to fuzz">
          {pushed && <CurrentBuild campaign={pushed} />}
          <Fields names={WHAT} />
        </Card>
        {!pushed && (
          <Card title="How to run it">
            <Fields names={HOW} />
          </Card>
        )}
        <details class="card">
          <summary>More settings</summary>
          <Fields names={MORE} />
        </details>
      </Form>
      {!pushed && live.hasRoleEverywhere("operator") && <Import />}
    </div>
  );
}

function CurrentBuild({ campaign }: { campaign: Campaign }) {
  const build = useResource<Build>(campaign.build && `/campaigns/${campaign.id}/build`, {
    version: campaign.build,
  });
  return (
    <>
      <p class="muted">
        A push starts the campaign, and its duration counts afresh. It keeps its corpus, bugs,
        dictionary and all that its Settings tab shows. Give its arguments, twins and limits again.
      </p>
      {build.data?.variants.map(({ name, command }) => (
        <p class="caption">
          Its {name === "fast" ? "target" : `${name} twin`} is now{" "}
          <code>{command.map(withoutUploadFolder).map(shellQuote).join(" ")}</code>
        </p>
      ))}
    </>
  );
}

function Import() {
  const action = useAction();
  return (
    <details class="card apart">
      <summary>Import a campaign instead</summary>
      <Form
        action={action}
        fields={["upload"]}
        button="Import"
        busy="Importing…"
        onSubmit={(data) =>
          action.isBusy || action.run(async () => open(await importCampaign(data)))
        }
      >
        <Field
          name="upload"
          label="Export file"
          kind="file"
          hint="A .tar.gz that a daemon has exported."
        />
      </Form>
    </details>
  );
}
