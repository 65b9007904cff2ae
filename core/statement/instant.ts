import { parseInstant } from "../calendar.ts";
import { fail, quoted } from "../errors.ts";
import type { Clock } from "../local-time.ts";
import { TIME_MAX, TIME_MIN, type TimeRange } from "../time.ts";
import type { Comparison, Literal } from "./select.ts";

/** The sign and 19 digits of a 64-bit integer, with room for leading zeros. */
const INTEGER_CHARACTERS_MAX = 40;

/** The timestamp that a literal stands for; `place` says where it stands, as in "Row 3: ". */
export function instantOf(literal: Literal, { precision, zone }: Clock, place = ""): bigint {
  const { kind, text } = literal;
  let time: bigint | null = null;
  if (kind === "string") time = parseInstant(text, precision, zone);
  else if (kind === "integer" || kind === "instant") {
    if (text.length <= INTEGER_CHARACTERS_MAX) time = BigInt(text);
  }
  if (time !== null && time >= TIME_MIN && time <= TIME_MAX) return time;
  fail(
    "SQL_SEMANTIC",
    `${place}${quoted(text)} is not a time. Write a 64-bit integer, or a date-time such as ` +
      "2026-01-02T03:04:05Z.",
  );
}

/** The times `t` for which `t OP time` holds, as ascending ranges of which none is empty. */
export function rangesWhere(operator: Comparison, time: bigint): TimeRange[] {
  const before = { start: TIME_MIN, end: time - 1n };
  const after = { start: time + 1n, end: TIME_MAX };
  const ranges = {
    "=": [{ start: time, end: time }],
    "!=": [before, after],
    "<": [before],
    "<=": [{ start: TIME_MIN, end: time }],
    ">": [after],
    ">=": [{ start: time, end: TIME_MAX }],
  }[operator];
  return ranges.filter((range) => range.start <= range.end);
}
