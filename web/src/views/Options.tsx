import { Card, Failure } from "../components/basics";
import { Paged } from "../components/navigation";
import { type Column, Table } from "../components/Table";
import { useResource } from "../data";
import { whole } from "../format";
import type { Campaign, Page, Schemas } from "../types";

type FoundOption = Schemas["FoundOption"];

interface Props {
  campaign: Campaign;
  /** The data is fetched again whenever this value changes. */
  version: string;
}

const VALUES = { none: "–", text: "text", file: "input file", output: "output file" };

const COLUMNS: Column<FoundOption>[] = [
  {
    title: "Option",
    kind: "main",
    cell: (option) => (
      <>
        <code>{fullName(option)}</code>
        {option.keywords.length > 0 && <small>Keywords: {option.keywords.join(", ")}</small>}
        {option.dropped && <small>Not fuzzed. {option.dropped}</small>}
      </>
    ),
  },
  { title: "Value", cell: (option) => VALUES[option.value] },
  { title: "Found by", cell: (option) => option.source },
  {
    title: "Edges",
    kind: "number",
    hint: "The edges that only inputs with this option reach.",
    cell: (option) => (option.dropped ? "–" : whole(option.edges)),
  },
];

function fullName({ subcommand, name }: FoundOption): string {
  return subcommand ? `${subcommand} ${name}` : name;
}

/** The table of the options that were found in a campaign's target. It is hidden without any. */
export function Options({ campaign, version }: Props) {
  const { data, problem } = useResource<Page<FoundOption>>(`/campaigns/${campaign.id}/options`, {
    version,
    minIntervalMs: 2000,
  });
  if (!data?.items.length) return <Failure problem={problem} />;
  return (
    <Card title="Options">
      <Paged items={data.items} size={25} name="options">
        {(shown) => <Table rows={shown} columns={COLUMNS} id={fullName} />}
      </Paged>
    </Card>
  );
}
