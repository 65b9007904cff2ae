/** Sets uPlot up for one frame. A chart that gets other data makes a new one. */
import uPlot from "uplot";
import type { Clock } from "../../core/local-time.ts";
import type { TimeRange } from "../../core/time.ts";
import { frameOf } from "./frame.ts";
import type { Line } from "./lines.ts";
import { type Tick, timeTicks } from "./ticks.ts";

/** One for each of `LINES_MAX`. Each reads well on both the light and the dark background. */
export const LINE_COLORS: readonly string[] = [
  ...["#1596a8", "#e0801e", "#8b6fe0", "#4aa55a", "#dd5f7a", "#4c86e8"],
  ...["#a3923a", "#c45fc9", "#b0694a", "#7f8c9e", "#e0453a", "#2fb592"],
];

const TICK_PIXELS = 96;
/** A shorter drag is a click. */
const DRAG_PIXELS_MIN = 6;
const RULES = { stroke: "#8592a326", width: 1 };

export interface PlotOptions {
  readonly lines: readonly (Line & { readonly color: string })[];
  readonly range: TimeRange;
  readonly clock: Clock;
  readonly height: number;
  onPoint(time: bigint | null): void;
  onSelect(range: TimeRange): void;
}

/** Room for the longest label, at about 7 px a digit. uPlot first asks with none. */
function axisWidth(labels: readonly (string | null)[] | null): number {
  return 20 + 7 * Math.max(4, ...(labels ?? []).map((label) => label?.length ?? 0));
}

/** uPlot's own labels have three decimals, which small values would all share. */
function numberLabel(value: number): string {
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-6))
    return Number(value.toPrecision(15)).toExponential();
  return value.toLocaleString("en", { maximumSignificantDigits: 15 });
}

export function createPlot(host: HTMLElement, options: PlotOptions): uPlot {
  const { lines, range, clock, height } = options;
  const { offsets, traces } = frameOf(lines, range);
  const data: uPlot.AlignedData = [offsets];
  const series: uPlot.Series[] = [{}];
  const bands: uPlot.Band[] = [];
  for (const [at, { values, spread, lone }] of traces.entries()) {
    const { color, isScattered } = lines[at];
    if (spread) bands.push({ series: [series.length + 1, series.length], fill: `${color}30` });
    // The edges are stroked too, since the band of a spike is too thin to see.
    for (const edge of spread ?? []) {
      data.push(edge);
      const points = { show: false, filter: lone, size: 4, fill: color };
      series.push({ stroke: `${color}a0`, width: 1, points });
    }
    data.push(values);
    series.push({
      stroke: color,
      width: 1.5,
      ...(isScattered && { paths: () => null }),
      points: {
        size: 5,
        space: 14,
        fill: color,
        ...(isScattered
          ? { show: true }
          : { filter: (_, __, areAllShown) => (areAllShown ? null : lone) }),
      },
    });
  }
  const timeAt = (plot: uPlot, left: number): bigint =>
    range.start + BigInt(Math.round(plot.posToVal(left, "x")));
  const font = `12px ${getComputedStyle(host).fontFamily}`;
  const axis = { font, stroke: () => getComputedStyle(host).color, grid: RULES, ticks: RULES };
  let ticks: Tick[] = [];
  const splits = (plot: uPlot): number[] => {
    ticks = timeTicks(range, Math.max(3, Math.floor(plot.width / TICK_PIXELS)), clock);
    return ticks.map(({ time }) => Number(time - range.start));
  };
  return new uPlot(
    {
      width: host.clientWidth,
      height,
      padding: [10, 36, 0, 0],
      legend: { show: false },
      scales: { x: { time: false, range: [0, Number(range.end - range.start)] } },
      axes: [
        { ...axis, size: 50, space: 1, splits, values: () => ticks.map(({ label }) => label) },
        { ...axis, size: (_, labels) => axisWidth(labels), values: (_, at) => at.map(numberLabel) },
      ],
      series,
      bands,
      cursor: {
        y: false,
        points: { show: false },
        drag: { x: true, setScale: false, dist: DRAG_PIXELS_MIN },
        bind: { dblclick: () => null },
      },
      hooks: {
        setCursor: [
          (plot) => {
            const { left = -1 } = plot.cursor;
            options.onPoint(left < 0 ? null : timeAt(plot, left));
          },
        ],
        setSelect: [
          (plot) => {
            const { left, width } = plot.select;
            const [start, end] = [timeAt(plot, left), timeAt(plot, left + width)];
            plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
            if (start < end) options.onSelect({ start, end });
          },
        ],
      },
    },
    data,
    host,
  );
}
