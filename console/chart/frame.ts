/** Lines as uPlot takes them: on one list of times, as doubles. */
import type { TimeRange } from "../../core/time.ts";
import { gapsIn } from "./gaps.ts";
import { compareTimes, isDrawable, type Line, type Point } from "./lines.ts";

/** Null breaks a line. Undefined is a time of another line, which this one passes over. */
type Slots = (number | null | undefined)[];

export interface Trace {
  readonly values: Slots;
  /** Those of a line whose points have a spread. */
  readonly spread?: readonly [lows: Slots, highs: Slots];
  /** The slots of points with a gap on both sides, which only a dot can show. */
  readonly lone: number[];
}

export interface Frame {
  /** Ticks from the range's start, since a double cannot hold a 64-bit time itself. */
  readonly offsets: number[];
  readonly traces: Trace[];
}

/** The place of the first point at `time` or later. */
export function firstFrom(points: readonly Point[], time: bigint): number {
  let [low, high] = [0, points.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (points[middle].time < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function nearestTo(points: readonly Point[], time: bigint): Point | undefined {
  const at = firstFrom(points, time);
  const [before, after]: (Point | undefined)[] = [points[at - 1], points[at]];
  return before && (!after || time - before.time <= after.time - time) ? before : after;
}

/** With one more point on each side, to which the line runs on. Null stands in each gap. */
function inSight({ points, isScattered }: Line, range: TimeRange): (Point | null)[] {
  const from = Math.max(0, firstFrom(points, range.start) - 1);
  const gaps = isScattered ? new Set() : gapsIn(points);
  return points
    .slice(from, firstFrom(points, range.end + 1n) + 1)
    .flatMap((point, at) => (at > 0 && gaps.has(from + at) ? [null, point] : point));
}

/** A gap takes the time of the point before it. `turn` counts the line's earlier uses of a time. */
function timed(items: readonly (Point | null)[]): { time: bigint; turn: number }[] {
  const uses: { time: bigint; turn: number }[] = [];
  for (const item of items) {
    const last = uses[uses.length - 1];
    const time = item?.time ?? last.time;
    uses.push({ time, turn: time === last?.time ? last.turn + 1 : 0 });
  }
  return uses;
}

export function frameOf(lines: readonly Line[], range: TimeRange): Frame {
  const items = lines.map((line) => inSight(line, range));
  const uses = items.map(timed);
  const turns = new Map<bigint, number>();
  for (const { time, turn } of uses.flat()) turns.set(time, Math.max(turn, turns.get(time) ?? 0));
  const offsets: number[] = [];
  const firstSlots = new Map<bigint, number>();
  for (const [time, lastTurn] of [...turns].sort(([a], [b]) => compareTimes(a, b))) {
    firstSlots.set(time, offsets.length);
    for (let turn = 0; turn <= lastTurn; turn++) offsets.push(Number(time - range.start));
  }
  const traces = items.map((own, line): Trace => {
    const slots = uses[line].map(({ time, turn }) => (firstSlots.get(time) as number) + turn);
    const column = (of: (point: Point) => number | bigint): Slots => {
      const cells: Slots = new Array(offsets.length).fill(undefined);
      for (const [at, point] of own.entries()) {
        if (!point) cells.fill(null, slots[at], slots[at + 1]);
        else if (isDrawable(of(point))) cells[slots[at]] = Number(of(point));
      }
      return cells;
    };
    const edge = (side: 0 | 1): Slots => column(({ spread, value }) => spread?.[side] ?? value);
    return {
      values: column(({ value }) => value),
      spread: own.some((point) => point?.spread) ? [edge(0), edge(1)] : undefined,
      lone: slots.filter((_, at) => own[at] && !own[at - 1] && !own[at + 1]),
    };
  });
  return { offsets, traces };
}
