import { type HierarchyRectangularNode, hierarchy, treemap } from "d3-hierarchy";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { baseName, plural, shortName, whole } from "../format";
import { colour, seriesName, theme } from "../theme";
import type { MappedFile, MappedFunction } from "../types";

interface Item {
  file?: string;
  hasSource?: boolean;
  fn?: MappedFunction;
  children?: Item[];
}
type Cell = HierarchyRectangularNode<Item>;

interface Props {
  files: MappedFile[];
  /** What the two figures of each function count. */
  unit: "region" | "line";
  byWorker: boolean;
  onOpen: (file: string, line: number) => void;
}

const TITLE_HEIGHT = 17;
const GLOW_MS = 1500;
const KEY_STEPS: Record<string, number> = {
  ArrowRight: 1,
  ArrowDown: 1,
  ArrowLeft: -1,
  ArrowUp: -1,
};

/** A map of files and their functions, each sized by its number of regions or lines. */
export function Treemap({ files, unit, byWorker, onOpen }: Props) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const reached = useRef(new Map<string, number>());
  const [width, setWidth] = useState(0);
  const [hovered, setHovered] = useState<Cell>();
  const height = Math.max(380, Math.min(640, width * 0.7));
  const root = useMemo(() => layOut(files, width, height), [files, width, height]);

  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry?.contentRect.width ?? 0));
    if (canvas.current) observer.observe(canvas.current);
    return () => observer.disconnect();
  }, []);

  useEffect(() => {
    const element = canvas.current;
    if (!element) return;
    const before = reached.current;
    reached.current = new Map(root.leaves().map((cell) => [keyOf(cell), cell.data.fn?.[2] ?? 0]));
    paint(
      element,
      root,
      byWorker,
      (cell) => (cell.data.fn?.[2] ?? 0) > (before.get(keyOf(cell)) ?? Infinity),
    );
    const timer = setTimeout(() => paint(element, root, byWorker, () => false), GLOW_MS);
    return () => clearTimeout(timer);
  }, [root, byWorker, theme()]);

  const cellAt = ({ offsetX: x, offsetY: y }: MouseEvent) => {
    const contains = (cell: Cell) => x >= cell.x0 && x <= cell.x1 && y >= cell.y0 && y <= cell.y1;
    const file = root.children?.find(contains);
    return file?.children?.find(contains) ?? file;
  };
  const open = (cell?: Cell) =>
    cell?.data.hasSource && onOpen(cell.data.file ?? "", cell.data.fn?.[1] ?? 0);
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Enter") return open(hovered);
    const step = KEY_STEPS[event.key];
    if (!step) return;
    event.preventDefault();
    const cells = root.leaves();
    const place = cells.findIndex((cell) => hovered && keyOf(cell) === keyOf(hovered));
    setHovered(cells.at((place + step) % cells.length));
  };
  return (
    <div class="map">
      <canvas
        ref={canvas}
        class="treemap"
        style={{ height: `${height}px` }}
        tabIndex={0}
        role="img"
        aria-label={`Map of the ${unit}s. The arrow keys choose a function, and Enter opens it.`}
        onKeyDown={onKeyDown}
        onMouseMove={(event) => setHovered(cellAt(event))}
        onMouseLeave={() => setHovered(undefined)}
        onClick={(event) => open(cellAt(event))}
      />
      {hovered && (
        <i
          style={{
            left: `${hovered.x0}px`,
            top: `${hovered.y0}px`,
            width: `${hovered.x1 - hovered.x0}px`,
            height: `${hovered.y1 - hovered.y0}px`,
          }}
        />
      )}
      <p class="caption" aria-live="polite">
        {describe(unit, hovered?.data)}
      </p>
    </div>
  );
}

function describe(unit: string, item?: Item): string {
  if (!item?.fn)
    return (
      item?.file ??
      "Each cell is a function. Click one, or use the arrow keys and Enter, to see its source."
    );
  const [name, line, regions, total, worker] = item.fn;
  const finder = worker === null ? "" : `, most of them found by worker ${worker}`;
  const lack = item.hasSource ? "" : ". Its file is not under the source root";
  return `${shortName(name)} (${baseName(item.file ?? "")}:${line}): ${whole(regions)} of ${plural(total, unit)}${finder}${lack}`;
}

function keyOf({ data }: Cell): string {
  return `${data.file}:${data.fn?.[1]}:${data.fn?.[0]}`;
}

function hasTitle(cell: Cell): boolean {
  return cell.depth === 1 && cell.y1 - cell.y0 > 2.5 * TITLE_HEIGHT && cell.x1 - cell.x0 > 40;
}

function layOut(files: MappedFile[], width: number, height: number): Cell {
  const children = files.map(({ file, has_source: hasSource, functions }) => ({
    file,
    hasSource,
    children: functions.map((fn) => ({ file, hasSource, fn })),
  }));
  const tree = hierarchy<Item>({ children })
    .sum((item) => item.fn?.[3] ?? 0)
    .sort((a, b) => (b.value ?? 0) - (a.value ?? 0));
  return treemap<Item>()
    .size([width, height])
    .paddingInner((cell) => (cell.depth ? 0 : 3))
    .paddingTop((cell) => (hasTitle(cell) ? TITLE_HEIGHT : 0))(tree);
}

function paint(
  canvas: HTMLCanvasElement,
  root: Cell,
  byWorker: boolean,
  isNew: (cell: Cell) => boolean,
) {
  canvas.width = root.x1 * devicePixelRatio;
  canvas.height = root.y1 * devicePixelRatio;
  const context = canvas.getContext("2d");
  if (!context) return;
  context.scale(devicePixelRatio, devicePixelRatio);
  const colours = new Map<string, string>();
  const setFill = (name: string, alpha = 1) => {
    if (!colours.has(name)) colours.set(name, colour(name));
    context.fillStyle = colours.get(name) ?? "";
    context.globalAlpha = alpha;
  };
  const label = (text: string, { x0, y0, x1 }: Cell) => {
    const maxLength = Math.floor((x1 - x0 - 6) / 6.7);
    setFill("text");
    context.fillText(
      text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text,
      x0 + 3,
      y0 + 12,
    );
  };
  context.font = "11px ui-monospace, monospace";
  for (const cell of root.leaves()) {
    if (!cell.data.fn) continue;
    const [name, , regions, total, worker] = cell.data.fn;
    const [cellWidth, cellHeight] = [cell.x1 - cell.x0, cell.y1 - cell.y0];
    const gap = Math.min(1, cellWidth / 6, cellHeight / 6);
    const fill = () => context.fillRect(cell.x0, cell.y0, cellWidth - gap, cellHeight - gap);
    setFill("unreached");
    fill();
    if (regions) {
      const tint = !byWorker ? "reached" : worker === null ? "seeded" : seriesName(worker);
      setFill(isNew(cell) ? "glow" : tint, isNew(cell) ? 1 : 0.2 + (0.7 * regions) / total);
      fill();
    }
    if (cellWidth > 56 && cellHeight > 18) label(name, cell);
  }
  context.font = "bold 11px ui-monospace, monospace";
  for (const cell of root.children?.filter(hasTitle) ?? [])
    label(baseName(cell.data.file ?? ""), cell);
}
