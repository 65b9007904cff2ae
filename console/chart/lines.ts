/** What a chart draws, and how a query's result becomes that. */
import type { Cell, SqlResult } from "../../clients/typescript/index.ts";
import type { ResultTags } from "../../core/result.ts";
import { isText } from "../../core/tablet.ts";
import type { TimeRange } from "../../core/time.ts";
import { isNumeric } from "../result/cells.ts";

/** More cannot be told apart by colour. */
export const LINES_MAX = 12;

export interface Point {
  readonly time: bigint;
  readonly value: number | bigint;
  /** Where the point is the mean of a window: the least and greatest values in it. */
  readonly spread?: readonly [low: number | bigint, high: number | bigint];
  /** A null lies between it and the point before. */
  readonly followsNull?: boolean;
}

export interface Line {
  readonly label: string;
  /** In order of time. */
  readonly points: readonly Point[];
  /** Its points are of several devices, so nothing may join them. */
  readonly isScattered?: boolean;
}

export interface ResultLines {
  readonly lines: readonly Line[];
  /** Those past `LINES_MAX` too. */
  readonly count: number;
  /** Values that are NaN or infinite, and so have no place. */
  readonly undrawn: number;
}

export function isDrawable(cell: Cell | undefined): cell is number | bigint {
  return typeof cell === "bigint" || Number.isFinite(cell);
}

export function compareTimes(a: bigint, b: bigint): number {
  return Number(a > b) - Number(a < b);
}

/** From the first point to the last, or null without any. */
export function extentOf(lines: readonly Line[]): TimeRange | null {
  const ends = lines.flatMap(({ points }) => [points[0], points.at(-1)]);
  const times = ends.flatMap((point) => point?.time ?? []).sort(compareTimes);
  return times.length === 0 ? null : { start: times[0], end: times[times.length - 1] };
}

/** A device has one row for each time. */
function hasRepeats(rows: readonly Cell[][], time: number): boolean {
  return new Set(rows.map((row) => row[time])).size < rows.length;
}

/** Without ORDER BY, each device's rows follow those of the one before. */
function turnsBack(rows: readonly Cell[][], time: number): boolean {
  const steps = rows.slice(1).map((row, at) => (row[time] as bigint) > (rows[at][time] as bigint));
  return steps.includes(true) && steps.includes(false);
}

function groupsOf(rows: readonly Cell[][], keys: readonly number[]): Cell[][][] {
  const groups = new Map<string, Cell[][]>();
  for (const row of rows) {
    const key = JSON.stringify(keys.map((at) => row[at]));
    const group = groups.get(key) ?? [];
    groups.set(key, group);
    group.push(row);
  }
  return [...groups.values()];
}

function pointsOf(rows: readonly Cell[][], time: number, column: number): Point[] {
  const points: Point[] = [];
  let followsNull = false;
  for (const row of rows.toSorted((a, b) => compareTimes(a[time] as bigint, b[time] as bigint))) {
    const value = row[column];
    if (isDrawable(value)) points.push({ time: row[time] as bigint, value, followsNull });
    followsNull = !isDrawable(value);
  }
  return points;
}

/**
 * A line for each numeric column of each device, over the first time column. Devices are known by
 * `tags` or by the tree's Device column, and where times still repeat by any other text as well.
 */
export function linesOf(
  { columns, rows: all }: SqlResult,
  tags: ResultTags | undefined,
): ResultLines {
  const placesOf = (test: (column: SqlResult["columns"][number]) => boolean): number[] =>
    columns.flatMap((column, at) => (test(column) ? at : []));
  const [time] = placesOf(({ type }) => type === "TIMESTAMP");
  const numbers = placesOf(({ type }) => isNumeric(type));
  const rows = time === undefined ? [] : all.filter((row) => row[time] !== null);
  const areApart = (groups: Cell[][][]): boolean => !groups.some((it) => hasRepeats(it, time));
  let keys = tags?.columns ?? placesOf(({ name, type }) => name === "Device" && isText(type));
  let groups = groupsOf(rows, keys);
  if (!areApart(groups)) {
    const texts = placesOf(({ type }) => isText(type));
    const finer = groupsOf(rows, texts);
    if (areApart(finer)) [keys, groups] = [texts, finer];
  }
  const mayMix = (tags?.omitted.length ?? 0) > 0;
  const lines: Line[] = [];
  let [count, undrawn] = [0, 0];
  for (const group of groups) {
    for (const column of numbers) {
      const values = group.map((row) => row[column]).filter((cell) => cell !== null);
      const drawable = values.filter(isDrawable).length;
      undrawn += values.length - drawable;
      if (drawable === 0 || ++count > LINES_MAX) continue;
      const device = keys.map((at) => group[0][at] ?? "null");
      lines.push({
        label: [...device, columns[column].name].join(" · "),
        points: pointsOf(group, time, column),
        isScattered: hasRepeats(group, time) || (mayMix && turnsBack(group, time)),
      });
    }
  }
  return { lines, count, undrawn };
}
