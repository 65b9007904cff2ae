/** `format()`: Java's `printf`, without the conversions that depend on a language. */

import { fail, quoted } from "../../core/errors.ts";
import { type Clock, localTimeOf, startOfDate, ticksPerSecond } from "../../core/local-time.ts";
import type { DataType, Value } from "../../core/tablet.ts";
import { isFloatType } from "../../core/value-rule.ts";
import type { Cell } from "../batch.ts";
import { isInteger } from "../types.ts";
import { callOf, eachRow, requireKind, type ScalarFunction } from "./call.ts";
import { castValue } from "./cast.ts";
import { requireTextLength } from "./text.ts";

const SPECIFIER = /%(?:(\d{1,4})\$)?([-+ 0,]*)(\d{0,4})(?:\.(\d{1,2}))?(t?.?)/g;
/** Where each part lies in `yyyy-mm-dd hh:mm:ss.nnnnnnnnn`. */
const TIME_PARTS: Readonly<Record<string, readonly [from: number, to: number]>> = {
  tF: [0, 10],
  tT: [11, 19],
  tR: [11, 16],
  tY: [0, 4],
  ty: [2, 4],
  tm: [5, 7],
  td: [8, 10],
  tH: [11, 13],
  tM: [14, 16],
  tS: [17, 19],
  tL: [20, 23],
  tN: [20, 29],
};

function timeText(time: bigint, clock: Clock): string {
  const { local, fraction } = localTimeOf(time, clock);
  const digits = String(ticksPerSecond(clock) + fraction).slice(1);
  return `${local.toISOString().slice(0, 20)}${digits.padEnd(9, "0")}`;
}

/** Java rounds the shortest decimal of a double, halves up, and so does `Intl`. */
function decimal(value: number | bigint, places: number, isGrouped: boolean): string {
  if (typeof value === "number" && !Number.isFinite(value)) return String(value);
  const digits = Math.min(places, 20);
  const options = {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
    useGrouping: isGrouped,
  };
  return new Intl.NumberFormat("en-US", options).format(value);
}

/** Null when the conversion does not suit the type. */
function convert(
  conversion: string,
  flags: string,
  places: number | null,
  value: Value,
  type: DataType,
  clock: Clock,
): string | null {
  const isFloat = isFloatType(type);
  if (Object.hasOwn(TIME_PARTS, conversion)) {
    const time = type === "DATE" ? startOfDate(value as number, clock) : value;
    return typeof time === "bigint" ? timeText(time, clock).slice(...TIME_PARTS[conversion]) : null;
  }
  switch (conversion.toLowerCase()) {
    case "s":
      return (castValue(value, type, "STRING", clock) as string).slice(0, places ?? undefined);
    case "b":
      return String(type !== "BOOLEAN" || value === 1);
    case "d":
      return isInteger(type) ? decimal(value as bigint, 0, flags.includes(",")) : null;
    case "x":
    case "o": {
      if (!isInteger(type)) return null;
      const unsigned = BigInt.asUintN(type === "INT32" ? 32 : 64, BigInt(value as number));
      return unsigned.toString(conversion === "o" ? 8 : 16);
    }
    case "f":
      return isFloat ? decimal(value as number, places ?? 6, flags.includes(",")) : null;
    case "e":
      return isFloat
        ? (value as number).toExponential(places ?? 6).replace(/(?<=e.)\d$/, "0$&")
        : null;
    default:
      return null;
  }
}

function pad(text: string, flags: string, width: number): string {
  const sign = /^\d/.test(text) ? (/[+ ]/.exec(flags)?.[0] ?? "") : "";
  const signed = sign + text;
  if (flags.includes("-")) return signed.padEnd(width);
  if (!flags.includes("0")) return signed.padStart(width);
  return signed.replace(
    /^[-+ ]?/,
    (start) => start + "0".repeat(Math.max(0, width - signed.length)),
  );
}

function formatRow(
  pattern: string,
  cells: readonly Cell[],
  types: readonly DataType[],
  clock: Clock,
): string {
  let [next, length] = [0, pattern.length];
  return pattern.replace(SPECIFIER, (whole, index, flags, width, places, conversion: string) => {
    if (conversion === "%" || conversion === "n") return conversion === "n" ? "\n" : "%";
    const at = index === undefined ? next++ : Number(index) - 1;
    const cell = cells[at];
    if (cell === undefined) fail("SQL_SEMANTIC", `format() has no argument for ${quoted(whole)}.`);
    const text =
      cell === null
        ? "null"
        : convert(
            conversion,
            flags,
            places === undefined ? null : Number(places),
            cell,
            types[at],
            clock,
          );
    if (text === null)
      fail("SQL_SEMANTIC", `format() cannot write a ${types[at]} as ${quoted(whole)}.`);
    length += Math.max(text.length, Number(width));
    requireTextLength(length);
    return pad(/^[A-Z]/.test(conversion) ? text.toUpperCase() : text, flags, Number(width));
  });
}

export const format: ScalarFunction = ([pattern, ...rest], call, clock) => {
  if (rest.length === 0) fail("SQL_SEMANTIC", `${call.written}() takes at least 2 arguments.`);
  const types = rest.map(({ type }) => type);
  const compute = (text: string | null, ...cells: Cell[]): Cell =>
    text && formatRow(text, cells, types, clock);
  return callOf(
    "format",
    "STRING",
    [requireKind("format()", pattern, "text"), ...rest],
    eachRow("STRING", compute, true),
  );
};
