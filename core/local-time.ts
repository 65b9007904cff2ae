import { fail } from "./errors.ts";
import { type Precision, TICKS_PER_MS } from "./time.ts";
import { offsetAt, offsetOfClockTime } from "./zone.ts";

/** What turns a timestamp into a date and a time of day, and back. */
export interface Clock {
  readonly precision: Precision;
  readonly zone: string;
}

/** A month has no fixed length, so it is counted apart. A day is always 24 hours. */
export interface Duration {
  readonly months: number;
  readonly ticks: bigint;
}

/** About 250,000 years, within what a `Date` can hold. */
const SECONDS_MAX = 8e12;

export function floorDivide(dividend: bigint, divisor: bigint): bigint {
  return dividend / divisor - (dividend % divisor < 0n ? 1n : 0n);
}

export function ticksPerSecond({ precision }: Clock): bigint {
  return 1000n * TICKS_PER_MS[precision];
}

function onCalendar(seconds: number): number {
  if (Math.abs(seconds) <= SECONDS_MAX) return seconds;
  fail("ARITHMETIC_ERROR", "A time that lies over 250,000 years from 1970 has no date.");
}

/** The zone's wall clock as a `Date` to be read in UTC, and the ticks within its second. */
export function localTimeOf(time: bigint, clock: Clock): { local: Date; fraction: bigint } {
  const seconds = floorDivide(time, ticksPerSecond(clock));
  const epochSeconds = onCalendar(Number(seconds));
  return {
    local: new Date((epochSeconds + offsetAt(clock.zone, epochSeconds)) * 1000),
    fraction: time - seconds * ticksPerSecond(clock),
  };
}

export function timeOfLocal(local: Date, clock: Clock): bigint {
  const seconds = onCalendar(local.getTime() / 1000);
  return BigInt(seconds - offsetOfClockTime(clock.zone, seconds)) * ticksPerSecond(clock);
}

/** Months first, on the zone's calendar, where a day that the month lacks becomes its last. */
export function addDuration(time: bigint, { months, ticks }: Duration, clock: Clock): bigint {
  if (months === 0) return time + ticks;
  const { local, fraction } = localTimeOf(time, clock);
  const day = local.getUTCDate();
  local.setUTCMonth(local.getUTCMonth() + months);
  if (local.getUTCDate() !== day) local.setUTCDate(0);
  return timeOfLocal(local, clock) + fraction + ticks;
}

export function multiplyDuration({ months, ticks }: Duration, factor: number): Duration {
  return { months: months * factor, ticks: ticks * BigInt(factor) };
}

/** The zone's day at `time`, as the integer yyyymmdd. */
export function dateOf(time: bigint, clock: Clock): number {
  const { local } = localTimeOf(time, clock);
  return local.getUTCFullYear() * 10_000 + (local.getUTCMonth() + 1) * 100 + local.getUTCDate();
}

export function startOfDate(date: number, clock: Clock): bigint {
  const [year, month] = [Math.floor(date / 10_000), Math.floor(date / 100) % 100];
  return timeOfLocal(new Date(Date.UTC(year, month - 1, date % 100)), clock);
}
