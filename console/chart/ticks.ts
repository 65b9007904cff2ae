/** The marks of a time axis: round times of the zone's own clock, from nanoseconds to centuries. */
import {
  type Clock,
  floorDivide,
  localTimeOf,
  ticksPerSecond,
  timeOfLocal,
} from "../../core/local-time.ts";
import type { TimeRange } from "../../core/time.ts";
import { DAY_SECONDS } from "../../core/zone.ts";
import { hasDate, timeText } from "../result/cells.ts";

export interface Tick {
  readonly time: bigint;
  /** A second line gives the larger units, where those have changed. */
  readonly label: string;
}

const HOUR_SECONDS = 3600;
const MONTH_SECONDS = 30.4 * DAY_SECONDS;
const STEPS_IN_SECONDS = [
  ...[1, 60].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR_SECONDS),
  ...[1, 2, 7, 14].map((count) => count * DAY_SECONDS),
];
const STEPS_IN_MONTHS = [1, 2, 3, 6];

/** Where the units end in `2026-01-02 03:04:05.678`. */
const END = { year: 4, month: 7, day: 10, minute: 16, second: 19 };

/** The least of 1, 2, 5, 10, 20 and so on that is at least `least`. */
function decimalStep(least: bigint): bigint {
  for (let power = 1n; ; power *= 10n) {
    for (const digit of [1n, 2n, 5n]) if (digit * power >= least) return digit * power;
  }
}

/** A length of at least `least` ticks that a person would choose, up to whole days. */
export function roundStep(least: bigint, clock: Clock): bigint {
  const second = ticksPerSecond(clock);
  if (least <= second) return decimalStep(least);
  const day = BigInt(DAY_SECONDS) * second;
  const step = STEPS_IN_SECONDS.map((it) => BigInt(it) * second).find((it) => it >= least);
  return step ?? ((least + day - 1n) / day) * day;
}

function multiples({ start, end }: TimeRange, step: bigint, origin = 0n): bigint[] {
  const times: bigint[] = [];
  const first = origin - floorDivide(origin - start, step) * step;
  for (let time = first; time <= end; time += step) times.push(time);
  return times;
}

function wallSeconds(time: bigint, clock: Clock): bigint {
  return BigInt(localTimeOf(time, clock).local.getTime() / 1000);
}

function monthStarts(range: TimeRange, months: number, clock: Clock): bigint[] {
  const [start, end] = [range.start, range.end].map((time) => {
    const { local } = localTimeOf(time, clock);
    return BigInt(local.getUTCFullYear() * 12 + local.getUTCMonth());
  });
  return multiples({ start, end }, BigInt(months)).map((month) =>
    timeOfLocal(new Date(new Date(0).setUTCFullYear(0, Number(month))), clock),
  );
}

/** The times, and the part of their text that changes from one to the next. */
function marksOf(
  range: TimeRange,
  least: bigint,
  clock: Clock,
): [bigint[], from: number, to: number] {
  const second = ticksPerSecond(clock);
  const step = roundStep(least, clock);
  if (step < second) {
    const zeros = String(step).length - 1;
    return [multiples(range, step), END.minute, END.second + String(second).length - zeros];
  }
  const seconds = Number(step / second);
  if (seconds < HOUR_SECONDS)
    return [multiples(range, step), END.day + 1, seconds < 60 ? END.second : END.minute];
  if (STEPS_IN_SECONDS.includes(seconds)) {
    // By the wall clock, so that midnight stays a mark when the zone changes its offset.
    const wall = { start: wallSeconds(range.start, clock), end: wallSeconds(range.end, clock) };
    const times = multiples(wall, BigInt(seconds)).map((it) =>
      timeOfLocal(new Date(Number(it) * 1000), clock),
    );
    return seconds < DAY_SECONDS ? [times, END.day + 1, END.minute] : [times, 0, END.day];
  }
  const months = STEPS_IN_MONTHS.find((it) => it * MONTH_SECONDS >= seconds);
  if (months) return [monthStarts(range, months, clock), 0, END.month];
  const years = decimalStep(BigInt(Math.ceil(seconds / MONTH_SECONDS / 12)));
  return [monthStarts(range, 12 * Number(years), clock), 0, END.year];
}

/** At most about `count` of them. */
export function timeTicks(range: TimeRange, count: number, clock: Clock): Tick[] {
  const least = (range.end - range.start) / BigInt(count) + 1n;
  if (!hasDate(range.start, clock) || !hasDate(range.end, clock))
    return multiples(range, decimalStep(2n * least)).map((time) => ({ time, label: String(time) }));
  const [times, from, to] = marksOf(range, least, clock);
  let before = "";
  return [...new Set(times)]
    .filter((time) => time >= range.start && time <= range.end)
    .map((time) => {
      const text = timeText(time, clock);
      const larger = text.slice(0, from).trim();
      const label = text.slice(from, to) + (larger === before ? "" : `\n${larger}`);
      before = larger;
      return { time, label };
    });
}
