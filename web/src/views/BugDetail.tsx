import { request } from "../api";
import { plural, whole } from "../format";
import { live } from "../live";
import { Ago, Badge, Card, Failure, Loaded, Text } from "../parts/basics";
import { Field, onSubmit, textOf } from "../parts/Field";
import { useAction, useResource } from "../resource";
import { campaignLink } from "../route";
import type { Bug, Campaign } from "../types";
import { bugVersion } from "./Bugs";
import { Reproducer } from "./Reproducer";
import { Stack } from "./Stack";

export function BugDetail({ campaign, id }: { campaign: Campaign; id: string }) {
  const path = `/campaigns/${campaign.id}/bugs/${id}`;
  const found = useResource<Bug>(path, { version: bugVersion(campaign), gapMs: 300 });
  const report = useResource(found.data ? `${path}/report` : null, {
    version: live.count("bug", campaign.id),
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
              {live.may("triager") && <Triage bug={bug} path={path} />}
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
    Why: bug.status_reason,
    "Found in": bug.found_in_revision,
    "Fixed in": bug.fixed_in_revision ?? bug.fixed_in,
    Severity: <Badge word={bug.severity} />,
    Hits: whole(bug.count),
    Recurs: attempts ? `in ${crashes} of ${plural(attempts, "replay")}` : "not replayed",
    "First seen": <Ago time={bug.first_seen_at} />,
    "Last seen": <Ago time={bug.last_seen_at} />,
    Twin: bug.variant !== "fast" && bug.variant,
    "Duplicate of": original && (
      <a href={campaignLink(bug.campaign, "bugs", original)}>{original}</a>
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

function Triage({ bug, path }: { bug: Bug; path: string }) {
  const { isBusy, problem, run } = useAction();
  const save = (form: FormData) => {
    const status = textOf(form, "status");
    const texts = { note: textOf(form, "note"), external_ref: textOf(form, "reference") || null };
    // To give a status again would end its being a duplicate.
    run(() => request(path, "PATCH", status === bug.status ? texts : { ...texts, status }));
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
        <Field name="reference" label="Reference" hint="Such as its ticket.">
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
