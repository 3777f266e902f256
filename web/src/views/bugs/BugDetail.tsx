import { Ago, Badge, Card, Loaded, LongText, Text } from "../../components/basics";
import { useResource } from "../../data";
import { plural, shortName, whole } from "../../format";
import { live } from "../../live";
import { bugLink, linkTo } from "../../route";
import type { Bug, Campaign, Schemas } from "../../types";
import { bugVersion, describeIntroduction, NeededOptions, Status, Ticket } from "./BugTable";
import { History } from "./History";
import { RelatedBugs } from "./RelatedBugs";
import { Reproducer } from "./Reproducer";
import { Stacks } from "./Stacks";
import { Triage } from "./Triage";

/** The page of one bug: its facts, stacks, reproducer, history and related bugs. */
export function BugDetail({ campaign, id }: { campaign: Campaign; id: string }) {
  const path = `/campaigns/${campaign.id}/bugs/${id}`;
  const found = useResource<Bug>(path, { version: bugVersion(campaign.id), minIntervalMs: 300 });
  // A new build or a smaller input brings a new report.
  const options = { version: [found.data?.last_seen_in, found.data?.updated_at].join() };
  const stacks = useResource<Schemas["Stacks"]>(found.data ? `${path}/stacks` : null, options);
  const report = useResource(found.data ? `${path}/report` : null, {
    ...options,
    read: (response) => response.text(),
  });
  return (
    <Loaded from={found}>
      {(bug) => (
        <>
          <Card title={shortName(bug.title)}>
            {bug.detail && (
              <p>
                <LongText text={bug.detail} />
              </p>
            )}
            <Facts bug={bug} />
          </Card>
          <div class="columns">
            <div>
              <Loaded from={stacks}>{(all) => <Stacks stacks={all} campaign={campaign} />}</Loaded>
              <Card title="Report">
                <Loaded from={report}>
                  {(text) => <Text label="The report's text">{text}</Text>}
                </Loaded>
              </Card>
            </div>
            <div>
              {live.hasRole("triager", bug.project ?? null) && (
                <Triage bug={bug} path={path} onNewer={found.reload} />
              )}
              <Reproducer bug={bug} path={path} crashedIn={stacks.data?.build} />
              <RelatedBugs bug={bug} />
              <History bug={bug} path={path} />
            </div>
          </div>
        </>
      )}
    </Loaded>
  );
}

function Facts({ bug }: { bug: Bug }) {
  const { attempts, crashes } = bug.reproduction;
  const closedAt = bug.fixed_in_revision ?? bug.fixed_in;
  const facts = {
    Status: <Status bug={bug} />,
    "Duplicate of": bug.duplicate_of && (
      <a href={bugLink({ ...bug, id: bug.duplicate_of })}>{bug.duplicate_of}</a>
    ),
    Severity: <Badge word={bug.severity} />,
    Weakness: bug.cwe && (
      <a
        href={`https://cwe.mitre.org/data/definitions/${bug.cwe.replace("CWE-", "")}.html`}
        target="_blank"
        rel="noreferrer"
      >
        {bug.cwe}: {bug.cwe_name}
      </a>
    ),
    Id: <code>{bug.id}</code>,
    Baseline: bug.baseline && `${bug.baseline}. ${bug.baseline_reason ?? ""}`,
    "Introduced in": bug.introduced_in && describeIntroduction(bug.introduced_in),
    "Found in": bug.found_in_revision,
    "Fixed in": bug.fix_verified && closedAt,
    Options: bug.options && <NeededOptions options={bug.options} />,
    "From a draft": bug.draft_calls && (
      <>
        A drafted harness has hit this. Check that its calls use the library properly.
        <Text label="The calls that led to it">{bug.draft_calls.join("\n")}</Text>
      </>
    ),
    Hits: whole(bug.count),
    Reproduced: attempts ? `in ${crashes} of ${plural(attempts, "replay")}` : "not replayed",
    "First seen": <Ago time={bug.first_seen_at} />,
    "Last seen": <Ago time={bug.last_seen_at} />,
    Ticket: bug.external_ref && <Ticket text={bug.external_ref} />,
    Note: bug.note && <LongText text={bug.note} />,
  };
  return (
    <>
      {bug.status === "fixed" && !bug.fix_verified && (
        <p class="notice warn">
          Someone has marked this bug as fixed, but no build has shown that yet.{" "}
          {bug.status_reason ?? "Kraken will replay its input on the next build."}{" "}
          {live.hasRole("operator", bug.project ?? null) && (
            <a href={linkTo(["new"], { push: bug.campaign })}>Push a build</a>
          )}
        </p>
      )}
      {bug.status !== "fixed" && bug.status_reason && (
        <p class="notice warn">{bug.status_reason}</p>
      )}
      <dl class="facts">
        {Object.entries(facts).map(
          ([name, value]) =>
            value && (
              <div key={name}>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </div>
            ),
        )}
      </dl>
    </>
  );
}
