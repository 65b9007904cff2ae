import type { SqlResult } from "../../clients/typescript/index.ts";
import { type Precision, TICKS_PER_MS } from "../../core/time.ts";
import { SERIES_COLORS, type TimeSeries } from "./ui/chart.tsx";

const NUMERIC = ["INT32", "INT64", "FLOAT", "DOUBLE"];
const TEXTUAL = ["TEXT", "STRING"];
/** As far as a Date reaches, less a margin for the chart's ticks. */
const SECONDS_MAX = 8e12;

/**
 * A result's numbers over its first time column. Where times repeat, the rows are of several
 * devices, which the text columns tell apart. Null when there is nothing to draw.
 */
export function seriesOf(
  { columns, rows }: SqlResult,
  precision: Precision,
): (TimeSeries & { readonly isPartial: boolean }) | null {
  const placesOf = (types: readonly string[]): number[] =>
    columns.flatMap(({ type }, at) => (types.includes(type) ? at : []));
  const [time] = placesOf(["TIMESTAMP"]);
  const numbers = placesOf(NUMERIC);
  if (time === undefined) return null;
  const repeats = new Set(rows.map((row) => row[time])).size < rows.length;
  const tags = repeats ? placesOf(TEXTUAL) : [];
  const lines = new Map<string, Map<number, number>>();
  let isPartial = false;
  for (const row of rows) {
    const seconds = Number(row[time]) / Number(TICKS_PER_MS[precision]) / 1000;
    if (row[time] === null || Math.abs(seconds) > SECONDS_MAX) continue;
    for (const at of numbers) {
      if (row[at] === null || !Number.isFinite(Number(row[at]))) continue;
      const label = [...tags.flatMap((tag) => row[tag] ?? []), columns[at].name].join(" ");
      if (!lines.has(label) && lines.size === SERIES_COLORS.length) isPartial = true;
      else lines.set(label, (lines.get(label) ?? new Map()).set(seconds, Number(row[at])));
    }
  }
  if (lines.size === 0) return null;
  const times = [...new Set([...lines.values()].flatMap((points) => [...points.keys()]))];
  times.sort((a, b) => a - b);
  const series = Array.from(lines, ([label, points]) => ({
    label,
    values: times.map((at) => points.get(at) ?? null),
  }));
  return { times, series, isPartial };
}
