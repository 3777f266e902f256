import { Card, Empty, Loaded, LongText } from "../../components/basics";
import { Paged } from "../../components/navigation";
import { type Column, Table } from "../../components/Table";
import { useResource } from "../../data";
import { dateAndTime, whole } from "../../format";
import { live } from "../../live";
import { linkTo } from "../../route";
import type { Page, Schemas } from "../../types";
import { Limits } from "./Limits";
import { Tokens } from "./Tokens";
import { Webhooks } from "./Webhooks";

type Entry = Schemas["AuditEntry"];

const MOST_ENTRIES = 1000;
const TABS = [
  { name: "tokens", text: "Tokens", View: Tokens },
  { name: "limits", text: "Shares and quotas", View: Limits },
  { name: "webhooks", text: "Webhooks", View: Webhooks },
  { name: "audit", text: "Audit trail", View: Audit },
];
const COLUMNS: Column<Entry>[] = [
  { title: "Time", cell: (each) => dateAndTime(each.time) },
  { title: "Who", cell: (each) => <span title={each.issuer ?? undefined}>{each.token}</span> },
  { title: "Project", cell: (each) => each.project ?? "–" },
  {
    title: "Request",
    kind: "main",
    cell: ({ action, resource, changes, confirmed }) => (
      <>
        {action.replaceAll("_", " ")} {!confirmed && "(it was cut off)"}
        <small>{resource}</small>
        {Object.keys(changes).length > 0 && (
          <small>
            <LongText text={JSON.stringify(changes)} />
          </small>
        )}
      </>
    ),
  },
];

/** The page on which operators manage tokens, limits and webhooks, and read the audit trail. */
export function Admin({ tab }: { tab: string }) {
  const tabs = TABS.filter(({ name }) => name !== "tokens" || live.hasRoleEverywhere("operator"));
  const chosen = tabs.find(({ name }) => name === tab) ?? tabs[0];
  return (
    <>
      <div class="heading">
        <h1>Administration</h1>
      </div>
      {live.hasRole("operator") && chosen ? (
        <>
          <nav class="tabs" aria-label="Views of the administration">
            {tabs.map(({ name, text }) => (
              <a
                href={linkTo(["admin", name])}
                aria-current={name === chosen.name ? "page" : undefined}
              >
                {text}
              </a>
            ))}
          </nav>
          <chosen.View />
        </>
      ) : (
        <Empty>Only an operator can see this page.</Empty>
      )}
    </>
  );
}

function Audit() {
  const entries = useResource<Page<Entry>>(`/audit?latest=true&limit=${MOST_ENTRIES}`);
  return (
    <Card title="Audit trail">
      <Loaded from={entries}>
        {({ items }) => (
          <>
            <p class="muted">
              These requests have changed something, the latest first.{" "}
              {items.length === MOST_ENTRIES &&
                `Only ${whole(MOST_ENTRIES)} are shown here. The API has the older ones.`}
            </p>
            <Paged items={[...items].reverse()} size={50}>
              {(rows) => <Table rows={rows} columns={COLUMNS} id={(each) => rows.indexOf(each)} />}
            </Paged>
          </>
        )}
      </Loaded>
    </Card>
  );
}
