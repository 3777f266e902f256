import { useState } from "preact/hooks";
import { everyPage, json } from "../../api";
import { Badge, Card, Empty, Loaded } from "../../components/basics";
import { Field, Form, textOf } from "../../components/Field";
import { Paged } from "../../components/navigation";
import { type Column, Table } from "../../components/Table";
import { useAction, useResource } from "../../data";
import { dateAndTime } from "../../format";
import { splitList } from "../../parse";
import { option, withOptions } from "../../route";
import type { Page, Schemas } from "../../types";
import { parsed, Remove, Secret } from "./parts";

type Webhook = Schemas["Webhook"];
type Delivery = Schemas["Delivery"];

const DELIVERIES: Column<Delivery>[] = [
  { title: "Event", kind: "main", cell: (each) => each.type },
  { title: "State", cell: (each) => <Badge word={each.state} /> },
  { title: "Attempts", kind: "number", cell: (each) => each.attempts },
  { title: "Last answer", cell: (each) => each.outcome ?? "–" },
  { title: "Next try", cell: ({ next_attempt_at: next }) => (next ? dateAndTime(next) : "–") },
];

/** The webhooks, the deliveries of the chosen one, and the form that creates one. */
export function Webhooks() {
  const hooks = useResource<Page<Webhook>>("/webhooks");
  const [issued, setIssued] = useState<Schemas["IssuedWebhook"]>();
  const action = useAction();
  const create = async (data: FormData, form: HTMLFormElement) => {
    const body = {
      url: textOf(data, "url"),
      project: textOf(data, "project") || null,
      types: parsed(data, "types", splitList) ?? undefined,
    };
    setIssued(await json<Schemas["IssuedWebhook"]>("/webhooks", { body }));
    form.reset();
    hooks.reload();
  };
  const columns: Column<Webhook>[] = [
    {
      title: "URL",
      kind: "main",
      cell: ({ url, types, enabled }) => (
        <>
          {url} {!enabled && <Badge word="disabled" />}
          <small>{types.join(", ")}</small>
        </>
      ),
    },
    { title: "Project", cell: (each) => each.project ?? "(all)" },
    { title: "Deliveries", cell: ({ id }) => <a href={withOptions({ id, page: "" })}>Show</a> },
    {
      title: "Action",
      cell: ({ id, url }) => (
        <Remove verb="Delete" what={url} path={`/webhooks/${id}`} onDone={() => hooks.reload()} />
      ),
    },
  ];
  const chosen = hooks.data?.items.find((each) => each.id === option("id"));
  return (
    <>
      <Card title="Webhooks">
        <Loaded from={hooks}>
          {({ items }) =>
            items.length ? (
              <Table rows={items} columns={columns} id={(each) => each.id} />
            ) : (
              <Empty>There are no webhooks.</Empty>
            )
          }
        </Loaded>
      </Card>
      {chosen && <Deliveries hook={chosen} />}
      <Card title="New webhook">
        {issued && <Secret of={issued.url} text={issued.secret} />}
        <Form
          action={action}
          fields={["url", "project", "types"]}
          button="Create"
          onSubmit={(data, form) => action.isBusy || action.run(() => create(data, form))}
        >
          <div class="fields">
            <Field name="url" label="URL" hint="The daemon must allow its host." />
            <Field name="project" label="Project" hint="It gets only this project's events." />
            <Field name="types" label="Events" hint="Such as bug.found. Empty gives the usual." />
          </div>
        </Form>
      </Card>
    </>
  );
}

function Deliveries({ hook }: { hook: Webhook }) {
  const path = `/webhooks/${hook.id}/deliveries`;
  const found = useResource<Delivery[]>(`${path}?limit=1`, { read: () => everyPage(path) });
  const refresh = (
    <button type="button" onClick={() => found.reload()}>
      Refresh
    </button>
  );
  return (
    <Card title="Deliveries" tools={refresh}>
      <p class="muted">These are to {hook.url}, the latest first.</p>
      <Loaded from={found}>
        {(items) =>
          items.length ? (
            <Paged items={[...items].reverse()} size={25}>
              {(rows) => <Table rows={rows} columns={DELIVERIES} id={(each) => each.id} />}
            </Paged>
          ) : (
            <Empty>Nothing has been sent yet.</Empty>
          )
        }
      </Loaded>
    </Card>
  );
}
