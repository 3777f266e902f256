import { useState } from "preact/hooks";
import { json } from "../../api";
import { Card, Loaded } from "../../components/basics";
import { Field, Form, textOf } from "../../components/Field";
import { type Column, Table } from "../../components/Table";
import { useAction, useResource } from "../../data";
import { dateAndTime } from "../../format";
import { parseDuration, splitList } from "../../parse";
import type { Page, Schemas } from "../../types";
import { parsed, Remove, Secret } from "./parts";

type Token = Schemas["AccessToken"];

function expiryOf({ expires_at }: Token): string {
  if (!expires_at) return "never";
  return dateAndTime(expires_at) + (Date.parse(expires_at) < Date.now() ? " (expired)" : "");
}

function inFuture(text: string): string {
  return new Date(Date.now() + 1000 * parseDuration(text)).toISOString();
}

/** The access tokens, and the form that creates one. */
export function Tokens() {
  const tokens = useResource<Page<Token>>("/tokens");
  const [issued, setIssued] = useState<Schemas["IssuedToken"]>();
  const action = useAction();
  const create = async (data: FormData, form: HTMLFormElement) => {
    const body = {
      name: textOf(data, "name"),
      role: textOf(data, "role"),
      projects: parsed(data, "projects", splitList),
      expires_at: parsed(data, "expires_at", inFuture),
    };
    setIssued(await json<Schemas["IssuedToken"]>("/tokens", { body }));
    form.reset();
    tokens.reload();
  };
  const columns: Column<Token>[] = [
    { title: "Name", kind: "main", cell: (each) => each.name },
    { title: "Role", cell: (each) => each.role },
    { title: "Projects", cell: (each) => each.projects?.join(", ") ?? "(all)" },
    { title: "Expires", cell: expiryOf },
    {
      title: "Action",
      cell: ({ name }) => (
        <Remove verb="Revoke" what={name} path={`/tokens/${name}`} onDone={() => tokens.reload()} />
      ),
    },
  ];
  return (
    <>
      <Card title="Tokens">
        <Loaded from={tokens}>
          {({ items }) => <Table rows={items} columns={columns} id={(each) => each.name} />}
        </Loaded>
      </Card>
      <Card title="New token">
        {issued && <Secret of={issued.name} text={issued.token} />}
        <Form
          action={action}
          fields={["name", "role", "projects", "expires_at"]}
          button="Create"
          onSubmit={(data, form) => action.isBusy || action.run(() => create(data, form))}
        >
          <div class="fields">
            <Field name="name" label="Name" hint="It appears in the audit trail." />
            <Field name="role" label="Role" kind={["reader", "triager", "operator"]} />
            <Field name="projects" label="Projects" hint="Leave it empty for the whole daemon." />
            <Field name="expires_at" label="Lifetime" hint="Such as 90d. By default, for ever." />
          </div>
        </Form>
      </Card>
    </>
  );
}
