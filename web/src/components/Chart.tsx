import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { compact, duration, whole } from "../format";
import { colour, theme } from "../theme";

/** One series of a chart. */
export interface Line {
  label: string;
  colour: string;
  shape?: "steps" | "dots" | "dashes";
  fill?: "faint" | "solid";
}

/** A labelled vertical line on a chart. */
export interface Mark {
  x: number;
  label: string;
  colour: string;
}

interface Props {
  label: string;
  /** What the x values are. A list gives the names of the values 0, 1, 2 and so on. */
  x: "duration" | "count" | "clock" | "workers" | string[];
  xLabel: string;
  lines: Line[];
  data: number[][]; // the x values, followed by the y values of each line
  height: number;
  isLog?: boolean;
  top?: number;
  marks?: Mark[];
  hasLegend?: boolean;
}

const LONGEST_TICK = 10; // characters
const FONT = "12px Inter, system-ui, sans-serif";
const WHOLE_STEPS = Array.from(
  { length: 45 },
  (_, i) => 10 ** Math.floor(i / 3) * (i % 3 ? (i % 3) ** 2 + 1 : 1),
);
const TIME_STEPS = [0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800].concat(
  [1, 2, 6, 12, 24, 48, 168, 720, 2160, 8760].map((hours) => hours * 3600),
);
const LOG_TIMES = [0.1, 1, 10, 60, 600, 3600, 21600, 86400, 604800, 8640000];

/** A line chart that fits its container's width. */
export function Chart(props: Props) {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const latest = useRef(props);
  latest.current = props;
  const appearance = JSON.stringify([theme(), props.x, props.isLog, props.lines, props.top]);

  useEffect(() => {
    const element = box.current;
    if (!element) return;
    const size = () => ({ width: element.clientWidth, height: latest.current.height });
    const options = { ...size(), ...optionsOf(latest.current, () => latest.current.marks ?? []) };
    const chart = new uPlot(options, latest.current.data as uPlot.AlignedData, element);
    const observer = new ResizeObserver(
      () => chart.width !== size().width && chart.setSize(size()),
    );
    observer.observe(element);
    plot.current = chart;
    return () => {
      observer.disconnect();
      chart.destroy();
    };
  }, [appearance]);

  useEffect(
    () => plot.current?.setData(props.data as uPlot.AlignedData),
    [props.data, props.marks],
  );
  return <div class="chart" ref={box} role="img" aria-label={props.label} />;
}

function optionsOf(props: Props, marks: () => Mark[]): Omit<uPlot.Options, "width" | "height"> {
  const axis = {
    stroke: colour("muted"),
    font: FONT,
    grid: { stroke: colour("grid"), width: 1 },
    ticks: { show: false },
  };
  const clock = (x: number) =>
    new Date(x * 1000).toLocaleTimeString([], {
      hour: "2-digit",
      minute: "2-digit",
      second: "2-digit",
      hour12: false,
    });
  const { x: kind } = props;
  const format = Array.isArray(kind)
    ? (x: number) => kind[x]?.slice(0, LONGEST_TICK) ?? ""
    : { duration, count: compact, workers: whole, clock }[kind];
  const isTime = props.x === "duration" || props.x === "clock";
  const logSplits = (_: uPlot, __: number, low: number, high: number) =>
    (isTime ? LOG_TIMES : WHOLE_STEPS.filter((_, i) => i % 3 === 0)).filter(
      (x) => x >= low && x <= high,
    );
  return {
    scales: {
      x: {
        time: false,
        distr: props.isLog ? 3 : 1,
        range: (_, low, high) => [low, high > low ? high : low + 1],
      },
      y: { range: (_, __, high) => [0, Math.max(props.top ?? 1, high) * 1.08] },
    },
    axes: [
      {
        ...axis,
        size: 30,
        space: 80,
        incrs: isTime ? TIME_STEPS : WHOLE_STEPS,
        values: (_, xs) => xs.map((x) => format(x)),
        ...(props.isLog && { splits: logSplits, filter: (_, xs) => xs }),
      },
      { ...axis, size: 44, incrs: WHOLE_STEPS, values: (_, ys) => ys.map((y) => compact(y)) },
    ],
    padding: [10, 36, 0, 0],
    cursor: { y: false, drag: { x: false, y: false } },
    legend: { show: props.hasLegend ?? true },
    series: [
      { label: props.xLabel, value: (plot, x) => format(x ?? lastValue(plot, 0)) },
      ...props.lines.map(seriesOf),
    ],
    hooks: { draw: [(plot) => drawMarks(plot, marks())] },
  };
}

/** Returns the last value of a series, which the legend shows when nothing is hovered over. */
function lastValue(plot: uPlot, series: number): number {
  return plot.data?.[series]?.at(-1) ?? 0;
}

function seriesOf(line: Line): uPlot.Series {
  const stroke = colour(line.colour);
  return {
    label: line.label,
    stroke,
    width: line.fill === "solid" ? 0 : 2,
    fill: line.fill && stroke + (line.fill === "faint" ? "22" : ""),
    dash: line.shape === "dashes" ? [6, 6] : undefined,
    paths: line.shape === "steps" ? uPlot.paths.stepped?.({ align: 1 }) : undefined,
    points: { show: line.shape === "dots", size: 7, fill: stroke },
    value: (plot, y, series) =>
      (y ?? lastValue(plot, series)).toLocaleString("en", { maximumFractionDigits: 2 }),
  };
}

function drawMarks(plot: uPlot, marks: Mark[]): void {
  const { ctx, bbox } = plot;
  const unit = devicePixelRatio;
  ctx.save();
  ctx.lineWidth = unit;
  ctx.setLineDash([3 * unit, 3 * unit]);
  for (const mark of marks) {
    const x = Math.max(bbox.left, plot.valToPos(mark.x, "x", true));
    ctx.strokeStyle = ctx.fillStyle = colour(mark.colour);
    ctx.beginPath();
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bbox.top + bbox.height);
    ctx.stroke();
    ctx.beginPath();
    ctx.arc(x, bbox.top, 4 * unit, 0, 2 * Math.PI);
    ctx.fill();
  }
  ctx.restore();
  plot.over.onmousemove = ({ offsetX }) => {
    const near = marks.filter((mark) => Math.abs(plot.valToPos(mark.x, "x") - offsetX) < 6);
    plot.over.title = near.map((mark) => mark.label).join("\n");
  };
}
