import { useEffect, useState } from "preact/hooks";
import { Badge, Card } from "../parts/basics";
import { type Column, Table } from "../parts/Table";
import { useResource } from "../resource";
import type { Node, NodeList } from "../types";

const POLL_MS = 3000; // nodes belong to no campaign, so they have no events

const COLUMNS: Column<Node>[] = [
  {
    title: "Node",
    kind: "main",
    cell: ({ name, address, error }) => (
      <>
        {name} <span class="muted">{address}</span>
        {error && <small class="warn">{error}</small>}
      </>
    ),
  },
  { title: "State", cell: ({ state }) => <Badge word={state} /> },
  { title: "Cores", kind: "number", cell: (node) => node.cores },
  { title: "Workers", kind: "number", cell: (node) => node.degree },
];

export function Nodes() {
  const [version, setVersion] = useState(0);
  const nodes = useResource<NodeList>("/nodes", { version }).data;
  const cluster = nodes?.cluster;
  useEffect(() => {
    if (!cluster) return;
    const timer = setInterval(() => setVersion((count) => count + 1), POLL_MS);
    return () => clearInterval(timer);
  }, [cluster?.address]);
  if (!nodes || !cluster) return null;
  return (
    <Card title="Nodes" tools={<span class="muted">Ray at {cluster.address}</span>}>
      {!cluster.connected && (
        <p class="notice warn">{cluster.error} Fuzzing goes on here while it connects.</p>
      )}
      <Table rows={nodes.items} columns={COLUMNS} id={(node) => node.name} />
    </Card>
  );
}
