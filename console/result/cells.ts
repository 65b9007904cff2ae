/** A result's values as text, with every digit. */
import type { Cell, DataType } from "../../clients/typescript/index.ts";
import { formatInstant } from "../../core/calendar.ts";
import { formatValue } from "../../core/convert.ts";
import { type Clock, floorDivide, ticksPerSecond } from "../../core/local-time.ts";
import { offsetAt } from "../../core/zone.ts";

/** The years 1 to 9998, which have four digits in every zone. */
const FIRST_SECOND = -62_135_596_800n;
const END_SECOND = 253_370_764_800n;

export function isNumeric(type: DataType): boolean {
  return type === "INT32" || type === "INT64" || type === "FLOAT" || type === "DOUBLE";
}

export function hasDate(time: bigint, clock: Clock): boolean {
  const seconds = floorDivide(time, ticksPerSecond(clock));
  return seconds >= FIRST_SECOND && seconds < END_SECOND;
}

function offsetSeconds(time: bigint, clock: Clock): number {
  return offsetAt(clock.zone, Number(floorDivide(time, ticksPerSecond(clock))));
}

function wallClock(time: bigint, clock: Clock): string {
  const shift = BigInt(offsetSeconds(time, clock)) * ticksPerSecond(clock);
  return formatInstant(time + shift, clock.precision).slice(0, -1);
}

/** `2026-01-02 03:04:05.678` in the clock's zone, or the integer of a time that has no date. */
export function timeText(time: bigint, clock: Clock): string {
  return hasDate(time, clock) ? wallClock(time, clock).replace("T", " ") : String(time);
}

/** With its offset, so that it means the same wherever it is read. */
export function isoText(time: bigint, clock: Clock): string {
  const offset = hasDate(time, clock) ? offsetSeconds(time, clock) : 0;
  // ISO 8601 cannot spell the offsets with seconds that zones had before about 1900.
  if (offset === 0 || offset % 60 !== 0) return formatInstant(time, clock.precision);
  const hoursAndMinutes = new Date(Math.abs(offset) * 1000).toISOString().slice(11, 16);
  return `${wallClock(time, clock)}${offset < 0 ? "-" : "+"}${hoursAndMinutes}`;
}

export function cellText(cell: Exclude<Cell, null>, type: DataType, clock: Clock): string {
  if (type === "TIMESTAMP") return timeText(cell as bigint, clock);
  return typeof cell === "boolean" ? String(cell) : formatValue(type, cell);
}
