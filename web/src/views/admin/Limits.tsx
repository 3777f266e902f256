import { fieldError, json } from "../../api";
import { Card, Empty, Loaded } from "../../components/basics";
import { Field, Form, textOf } from "../../components/Field";
import { type Column, Table } from "../../components/Table";
import { useAction, useResource } from "../../data";
import { whole } from "../../format";
import { live } from "../../live";
import { parseNumber, parseSize } from "../../parse";
import type { Page, Schemas } from "../../types";
import { parsed } from "./parts";

type Project = Schemas["Project"];

const MIB = 2 ** 20;
const PARSERS = { weight: parseNumber, max_cores: parseNumber, disk_bytes: parseSize };
const COLUMNS: Column<Project>[] = [
  { title: "Project", kind: "main", cell: (each) => each.name },
  { title: "Campaigns", kind: "number", cell: (each) => whole(each.campaigns) },
  { title: "Workers", kind: "number", cell: (each) => each.degree },
  { title: "Weight", kind: "number", cell: (each) => each.weight },
  { title: "Most cores", kind: "number", cell: (each) => each.max_cores ?? "no limit" },
  {
    title: "Disk",
    kind: "number",
    cell: ({ used_bytes: used, disk_bytes: quota }) =>
      quota ? `${whole((used ?? 0) / MIB)} of ${whole(quota / MIB)} MiB` : "no quota",
  },
];

/** Each project's limits. An operator of the whole daemon can change them. */
export function Limits() {
  const projects = useResource<Page<Project>>("/projects", { version: live.eventCount("any") });
  const action = useAction();
  const save = async (data: FormData, form: HTMLFormElement) => {
    const name = textOf(data, "project");
    if (!name) throw fieldError("project", "Give the project's name.");
    const given = Object.entries(PARSERS).filter(([field]) => textOf(data, field));
    const values = given.map(([field, parse]) => [
      field,
      parsed(data, field, (text) => (text.toLowerCase() === "none" ? null : parse(text))),
    ]);
    const path = `/projects/${encodeURIComponent(name)}/limits`;
    await json(path, { method: "PATCH", body: Object.fromEntries(values) });
    form.reset();
    projects.reload();
    return "Saved.";
  };
  return (
    <>
      <Card title="Shares and quotas">
        <Loaded from={projects}>
          {({ items }) =>
            items.length ? (
              <Table rows={items} columns={COLUMNS} id={(each) => each.name} />
            ) : (
              <Empty>There are no projects yet.</Empty>
            )
          }
        </Loaded>
      </Card>
      {live.hasRoleEverywhere("operator") && (
        <Card title="Change a project's limits">
          <Form
            action={action}
            fields={["project", ...Object.keys(PARSERS)]}
            button="Save"
            onSubmit={(data, form) => action.run(() => save(data, form))}
          >
            <div class="fields">
              <Field name="project" label="Project" hint="A field left empty stays as it is." />
              <Field name="weight" label="Weight" hint="Its share of the cores, beside others'." />
              <Field name="max_cores" label="Most cores" hint="A number, or none." />
              <Field name="disk_bytes" label="Disk quota" hint="Such as 20G, or none." />
            </div>
          </Form>
        </Card>
      )}
    </>
  );
}
