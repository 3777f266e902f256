import { request } from "../api";
import { Ago, Badge, Card, Failure, Loaded, Text } from "../components/basics";
import { Field, onSubmit, textOf } from "../components/Field";
import { live, useAction, useResource } from "../data";
import { plural, whole } from "../format";
import { campaignLink } from "../route";
import type { Bug, Campaign, Schemas } from "../types";
import { bugVersion, describeIntroduction, NeededOptions } from "./Bugs";
import { Reproducer } from "./Reproducer";
import { Stack } from "./Stack";

/** The page of one bug: its facts, stack, report and reproducer. */
export function BugDetail({ campaign, id }: { campaign: Campaign; id: string }) {
  const path = `/campaigns/${campaign.id}/bugs/${id}`;
  const found = useResource<Bug>(path, { version: bugVersion(campaign), minIntervalMs: 300 });
  const report = useResource(found.data ? `${path}/report` : null, {
    version: live.eventCount("bug", campaign.id),
    read: (response) => response.text(),
  });
  return (
    <Loaded from={found}>
      {(bug) => (
        <>
          <Card title={bug.title}>
            {bug.detail && <p>{bug.detail}</p>}
            <Facts bug={bug} />
          </Card>
          <div class="columns">
            <div>
              <Stack bug={bug} />
              <Card title="Report">
                <Loaded from={report}>
                  {(text) => <Text label="The report's text">{text}</Text>}
                </Loaded>
              </Card>
            </div>
            <div>
              <Reproducer bug={bug} path={path} />
              {live.hasRole("triager") && <Triage bug={bug} path={path} />}
            </div>
          </div>
        </>
      )}
    </Loaded>
  );
}

function Facts({ bug }: { bug: Bug }) {
  const { attempts, crashes } = bug.reproduction;
  const original = bug.duplicate_of;
  const linked = useResource<Bug>(bug.linked_to && `/bugs/${bug.linked_to}`).data;
  const facts = {
    Status: <Badge word={bug.status} />,
    Reason: bug.status_reason,
    Baseline: bug.baseline && `${bug.baseline}. ${bug.baseline_reason ?? ""}`,
    "Introduced in": bug.introduced_in && describeIntroduction(bug.introduced_in),
    "Found in": bug.found_in_revision,
    "Fixed in": bug.fixed_in_revision ?? bug.fixed_in,
    Severity: <Badge word={bug.severity} />,
    Options: bug.options && <NeededOptions options={bug.options} />,
    Hits: whole(bug.count),
    Reproduced: attempts ? `in ${crashes} of ${plural(attempts, "replay")}` : "not replayed",
    "First seen": <Ago time={bug.first_seen_at} />,
    "Last seen": <Ago time={bug.last_seen_at} />,
    "Sanitized build": bug.variant !== "fast" && bug.variant,
    "Duplicate of": original && (
      <a href={campaignLink(bug.campaign, "bugs", original)}>{original}</a>
    ),
    "Told apart from": bug.split_from && (
      <a href={campaignLink(bug.campaign, "bugs", bug.split_from)}>{bug.split_from}</a>
    ),
    "Same as": linked && <a href={campaignLink(linked.campaign, "bugs", linked.id)}>{linked.id}</a>,
    Reference: bug.external_ref,
    Note: bug.note,
  };
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          value && (
            <div>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

/** The form that edits a bug's status, reference and note. */
function Triage({ bug, path }: { bug: Bug; path: string }) {
  const { isBusy, problem, run } = useAction();
  const save = (form: FormData) => {
    const status = textOf(form, "status") as Bug["status"];
    const edit: Schemas["BugEdit"] = {
      note: textOf(form, "note"),
      external_ref: textOf(form, "reference") || null,
    };
    // An unchanged status is left out, because setting it would clear the bug's duplicate mark.
    if (status !== bug.status) edit.status = status;
    run(() => request(path, "PATCH", edit));
  };
  return (
    <Card title="Triage">
      <form key={[bug.status, bug.note, bug.external_ref].join()} onSubmit={onSubmit(save)}>
        <Field name="status" label="Status" hint="A fixed bug reopens if it is hit again.">
          {(input) => (
            <select
              {...input}
              ref={(select) => {
                for (const each of select?.options ?? [])
                  each.defaultSelected = each.value === bug.status;
              }}
            >
              <option>open</option>
              <option>fixed</option>
              <option>ignored</option>
            </select>
          )}
        </Field>
        <Field
          name="reference"
          label="Reference"
          hint="For example, the bug's ticket in your tracker."
        >
          {(input) => (
            <input {...input} type="text" maxLength={2000} defaultValue={bug.external_ref ?? ""} />
          )}
        </Field>
        <Field name="note" label="Note">
          {(input) => <textarea {...input} rows={2} maxLength={10000} defaultValue={bug.note} />}
        </Field>
        <Failure problem={problem} />
        <button type="submit" aria-disabled={isBusy}>
          Save
        </button>
      </form>
    </Card>
  );
}
