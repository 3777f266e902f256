import { useResource } from "../data";
import type { Campaign, Schemas } from "../types";

const [WIDTH, HEIGHT] = [110, 28];

/** A small curve of a campaign's edges over time. */
export function Sparkline({ campaign }: { campaign: Campaign }) {
  const path = `/campaigns/${campaign.id}/coverage?limit=60`;
  const curve = useResource<Schemas["CoverageCurve"]>(path, {
    version: campaign.elapsed_s,
    minIntervalMs: 5000,
  });
  const points = curve.data?.points ?? [];
  const [start, end] = [points[0]?.elapsed_s ?? 0, points.at(-1)?.elapsed_s ?? 0];
  const top = Math.max(1, ...points.map((point) => point.edges));
  const line = points
    .map(({ elapsed_s, edges }) => {
      const x = (WIDTH * (elapsed_s - start)) / (end - start || 1);
      return `${x.toFixed(1)},${(HEIGHT - ((HEIGHT - 2) * edges) / top).toFixed(1)}`;
    })
    .join(" ");
  return (
    <svg class="sparkline" width={WIDTH} height={HEIGHT} role="img" aria-label="Edges over time">
      {points.length > 1 && <polygon points={`0,${HEIGHT} ${line} ${WIDTH},${HEIGHT}`} />}
      <polyline points={line} />
    </svg>
  );
}
