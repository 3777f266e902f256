import { useEffect, useState } from "preact/hooks";
import { Badge, Card } from "../components/basics";
import { type Column, Table } from "../components/Table";
import { useResource } from "../data";
import { live } from "../live";
import type { Schemas } from "../types";

// Nodes belong to no campaign, so they have no events and must be polled.
const POLL_MS = 3000;

const COLUMNS: Column<Schemas["Node"]>[] = [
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
  { title: "State", cell: ({ state }) => <Badge word={live.isStale ? "unknown" : state} /> },
  { title: "Cores", kind: "number", cell: (node) => node.cores },
  { title: "Workers", kind: "number", cell: (node) => (live.isStale ? "–" : node.degree) },
];

/** A table of the cluster's nodes. It is hidden if the daemon has no cluster. */
export function Nodes() {
  const [version, setVersion] = useState(0);
  const nodes = useResource<Schemas["NodeList"]>("/nodes", { version }).data;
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
        <p class="notice warn">
          {cluster.error} Fuzzing continues on the daemon's machine while it tries to connect.
        </p>
      )}
      <Table rows={nodes.items} columns={COLUMNS} id={(node) => node.name} />
    </Card>
  );
}
