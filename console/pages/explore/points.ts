/** A series in a range of time: its points if they are few, and otherwise windows of them. */
import type { Cell, DataType } from "../../../clients/typescript/index.ts";
import { type Clock, ticksPerSecond } from "../../../core/local-time.ts";
import type { TimeRange } from "../../../core/time.ts";
import { compareTimes, isDrawable, type Point } from "../../chart/lines.ts";
import { roundStep } from "../../chart/ticks.ts";
import { isNumeric } from "../../result/cells.ts";
import type { Ask } from "../sql/run.ts";
import type { Source } from "./source.ts";

export const POINTS_MAX = 2000;
/** About one for every two pixels of a wide chart. */
const WINDOWS_MAX = 600n;

export interface Readings {
  readonly device: string;
  readonly type: DataType;
  /** Time and value of the latest `POINTS_MAX`, the latest first. */
  readonly latest: readonly Cell[][];
  /** Of all in the range. Null if there are more than `latest` and they were not counted. */
  readonly count: bigint | null;
  /** What a chart draws. */
  readonly points: readonly Point[];
  /** Set if those are windows. */
  readonly windowTicks?: bigint;
  /** Whether a NaN or an infinity is among them. */
  readonly hasUndrawn: boolean;
  /** The statement that gave `points`. */
  readonly sql: string;
}

export interface Wanted {
  readonly device: string;
  readonly name: string;
  readonly range: TimeRange;
  readonly clock: Clock;
}

/** Each keeps its least and greatest value, so that no spike is averaged away. */
function pointsOfWindows(rows: readonly Cell[][], width: bigint, { end }: TimeRange): Point[] {
  const filled = rows.filter(([, count]) => count !== 0n) as [
    bigint,
    bigint,
    number,
    number,
    number,
  ][];
  return filled.map(([start, , mean, low, high], at) => ({
    time: start + width / 2n < end ? start + width / 2n : end,
    value: mean,
    spread: [low, high],
    followsNull: at > 0 && start - filled[at - 1][0] > width,
  }));
}

/** Null if the device has no such series. */
export async function loadReadings(
  ask: Ask,
  source: Source,
  wanted: Wanted,
): Promise<Readings | null> {
  const { device, name, range, clock } = wanted;
  const type = await source.typeOf(ask, device, name);
  if (type === null) return null;
  const sql = source.pointsSql(device, name, range, POINTS_MAX + 1);
  const { rows, cut } = await ask(source.dialect, sql);
  const isAll = rows.length <= POINTS_MAX && !cut;
  const known = {
    device,
    type,
    sql,
    latest: rows.slice(0, POINTS_MAX),
    count: isAll ? BigInt(rows.length) : null,
  };
  if (!isNumeric(type)) return { ...known, points: [], hasUndrawn: false };
  if (isAll) {
    const points = rows
      .toReversed()
      .flatMap(([time, value], at, all) =>
        isDrawable(value)
          ? { time: time as bigint, value, followsNull: at > 0 && !isDrawable(all[at - 1][1]) }
          : [],
      );
    return { ...known, points, hasUndrawn: points.length < rows.length };
  }
  const width = roundStep((range.end - range.start) / WINDOWS_MAX + 1n, clock);
  const windowsSql = source.windowsSql(device, name, range, `${width}${clock.precision}`);
  const windows = (await ask(source.dialect, windowsSql)).rows;
  const points = pointsOfWindows(windows, width, range);
  return {
    ...known,
    sql: windowsSql,
    count: windows.reduce((total, [, count]) => total + (count as bigint), 0n),
    points,
    windowTicks: width,
    hasUndrawn: points.some(({ value }) => !isDrawable(value)),
  };
}

/** From the first point of any of the series to the last. Null without any. */
export async function loadExtent(
  ask: Ask,
  source: Source,
  devices: readonly string[],
  names: readonly string[],
): Promise<TimeRange | null> {
  const results = await Promise.all(
    devices.map((it) => ask(source.dialect, source.extentSql(it, names))),
  );
  const times = results.flatMap(({ rows }) => rows.flat()).filter((it) => typeof it === "bigint");
  times.sort(compareTimes);
  return times.length === 0 ? null : { start: times[0], end: times[times.length - 1] };
}

const UNIT_NANOSECONDS = Object.entries({
  d: 864e11,
  h: 36e11,
  min: 6e10,
  s: 1e9,
  ms: 1e6,
  µs: 1e3,
  ns: 1,
});

/** In the largest unit that divides it. */
export function durationText(ticks: bigint, clock: Clock): string {
  const nanoseconds = (ticks * 1_000_000_000n) / ticksPerSecond(clock);
  const [unit, size] = UNIT_NANOSECONDS.find(([, it]) => nanoseconds % BigInt(it) === 0n) as [
    string,
    number,
  ];
  return `${nanoseconds / BigInt(size)} ${unit}`;
}
