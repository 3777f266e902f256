import { useRef } from "preact/hooks";
import { asProblem, fieldError, json, request } from "../api";
import { Card, Download, Empty, Failure } from "../components/basics";
import { Field, Form, textOf } from "../components/Field";
import { useAction } from "../data";
import { useDraft } from "../draft";
import { duration, plural } from "../format";
import { isOutOfTime, nameOf, secondsSpent, wantsToRun } from "../health";
import { live } from "../live";
import { parseDuration, splitLines } from "../parse";
import { linkTo } from "../route";
import { SETTINGS, type SettingName, textsOf, valuesOf } from "../settings";
import { uploadIds } from "../submit";
import type { Campaign } from "../types";
import { control } from "./Controls";

interface Props {
  campaign: Campaign;
  path: string;
}

const INPUTS = ["seeds", "dictionaries", "tokens"] as const;
const TIMEOUT_MS = 15_000;

/** The Settings tab: all that can be done to a campaign, apart from starting and stopping it. */
export function Settings({ campaign }: { campaign: Campaign }) {
  const props = { campaign, path: `/campaigns/${campaign.id}` };
  if (!live.hasRole("operator", campaign.project ?? null))
    return (
      <>
        <Downloads {...props} />
        <Empty>Only an operator's token can change a campaign.</Empty>
      </>
    );
  return (
    <div class="columns">
      <div>
        {campaign.duration_s && <MoreTime {...props} />}
        <Changes {...props} />
      </div>
      <div>
        <MoreInputs {...props} />
        <Downloads {...props} />
        <Delete {...props} />
      </div>
    </div>
  );
}

function Changes({ campaign, path }: Props) {
  const onNewer = (newer: Campaign, before: Campaign) => live.showCampaign(newer, before);
  const draft = useDraft({ path, stored: campaign, textsOf, bodyOf: valuesOf, onNewer });
  const names = Object.keys(textsOf(campaign)) as SettingName[];
  const tools = <a href={linkTo(["new"], { push: campaign.id })}>Push a new build</a>;
  return (
    <Card title="Settings" tools={tools}>
      <Form action={draft.action} fields={names} button="Save" onSubmit={draft.save}>
        <div class="fields">
          {names.map((name) => (
            <Field name={name} {...SETTINGS[name]} draft={draft} />
          ))}
        </div>
      </Form>
    </Card>
  );
}

function MoreTime({ campaign, path }: Props) {
  const action = useAction();
  // A try that got no answer may have worked, so the next one must not add the time again.
  const unconfirmed = useRef<{ text: string; duration_s: number } | undefined>(undefined);
  const add = async (text: string, form: HTMLFormElement) => {
    if (unconfirmed.current?.text !== text) {
      const from = Math.max(campaign.duration_s ?? 0, secondsSpent(campaign));
      try {
        unconfirmed.current = { text, duration_s: from + parseDuration(text) };
      } catch (error) {
        throw fieldError("more_time", (error as Error).message);
      }
    }
    const body = { duration_s: unconfirmed.current.duration_s };
    const options = {
      method: "PATCH",
      body,
      headers: { "If-Match": campaign.etag },
      timeoutMs: TIMEOUT_MS,
    };
    const changed = await json<Campaign>(path, options);
    live.showCampaign(changed, campaign);
    if (isOutOfTime(campaign) || changed.state === "finished") await control(changed, "resume");
    unconfirmed.current = undefined;
    form.reset();
    return `It has ${duration(body.duration_s - secondsSpent(changed))} left.`;
  };
  const since = campaign.limits_from_s ? " since the last push" : "";
  const need = isOutOfTime(campaign) ? " It needs more time before it can resume." : "";
  const spent = `It has used ${duration(secondsSpent(campaign))} of ${duration(campaign.duration_s ?? 0)}${since}.${need}`;
  return (
    <Card title="Time">
      <Form
        action={action}
        fields={["more_time"]}
        button={
          isOutOfTime(campaign) || campaign.state === "finished"
            ? "Add time and resume"
            : "Add time"
        }
        onSubmit={(data, form) =>
          action.isBusy || action.run(() => add(textOf(data, "more_time"), form))
        }
      >
        <Field name="more_time" label="More time" hint={`${spent} Add some, such as 1h.`} />
      </Form>
    </Card>
  );
}

function MoreInputs({ campaign, path }: Props) {
  const action = useAction();
  const add = async (data: FormData, form: HTMLFormElement) => {
    const tokens = splitLines(String(data.get("tokens")));
    const seeds = await uploadIds(data, "seeds");
    const dictionaries = await uploadIds(data, "dictionaries");
    const counts = Object.entries({
      "seed file": seeds,
      "dictionary file": dictionaries,
      token: tokens,
    })
      .filter(([, items]) => items.length)
      .map(([noun, items]) => plural(items.length, noun));
    if (!counts.length) throw fieldError("seeds", "Choose a file, or type a token.");
    if (tokens.length || dictionaries.length)
      await request(`${path}/tokens`, { body: { tokens, dictionaries } });
    if (seeds.length) await request(`${path}/seeds`, { body: { seeds } });
    form.reset();
    const when = wantsToRun(campaign) ? "" : " They are used once the campaign is resumed.";
    return `Added ${counts.join(" and ")}.${when}`;
  };
  return (
    <Card title="Add seeds and tokens">
      <Form
        action={action}
        fields={[...INPUTS]}
        button="Add"
        busy="Adding…"
        onSubmit={(data, form) => action.isBusy || action.run(() => add(data, form))}
      >
        {INPUTS.map((name) => (
          <Field name={name} {...SETTINGS[name]} />
        ))}
      </Form>
    </Card>
  );
}

function Downloads({ campaign: { id }, path }: Props) {
  return (
    <Card title="Downloads">
      <div class="tools">
        <Download path={`${path}/corpus`} name={`corpus-${id}.tar.gz`}>
          Corpus
        </Download>
        <Download path={`${path}/lcov`} name={`coverage-${id}.info`}>
          Coverage (lcov)
        </Download>
        {live.hasRole("operator") && (
          <Download
            path={`${path}/export`}
            name={`export-${id}.tar.gz`}
            title="An export has all that is stored, for importing into another daemon."
          >
            Export
          </Download>
        )}
      </div>
    </Card>
  );
}

function Delete({ campaign, path }: Props) {
  const { isBusy, problem, run } = useAction();
  const dialog = useRef<HTMLDialogElement>(null);
  const remove = async () => {
    // The campaign's event may remove this view before the answer comes.
    live.deleting = campaign.id;
    await request(path, { method: "DELETE" }).catch((error) => {
      if (asProblem(error).status !== 404) throw error;
    });
    live.campaigns.delete(campaign.id);
    live.onChange();
  };
  return (
    <Card title="Delete">
      <p class="muted">This stops the campaign, and removes its corpus and its bugs.</p>
      <button type="button" class="bad" onClick={() => dialog.current?.showModal()}>
        Delete campaign…
      </button>
      <dialog ref={dialog} class="card" aria-labelledby="delete-question">
        <h2 id="delete-question">Delete {nameOf(campaign)}?</h2>
        <p>
          Its {plural(campaign.corpus_size, "input")} and all its bugs ({campaign.bugs} open) will
          be gone for good. To keep a copy, export it first.
        </p>
        <Failure problem={problem} />
        <div class="tools">
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button
            type="button"
            class="bad"
            aria-busy={isBusy}
            onClick={() => isBusy || run(remove)}
          >
            Delete for good
          </button>
        </div>
      </dialog>
    </Card>
  );
}
