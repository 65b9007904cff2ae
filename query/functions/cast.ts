import { Buffer } from "node:buffer";
import { formatDate, isDate, parseDate, parseInstant } from "../../core/calendar.ts";
import { parseNumber, valueText } from "../../core/convert.ts";
import { fail, quoted } from "../../core/errors.ts";
import {
  type Clock,
  dateOf,
  localTimeOf,
  startOfDate,
  ticksPerSecond,
} from "../../core/local-time.ts";
import { type DataType, isText, type Value } from "../../core/tablet.ts";
import { isFloatType } from "../../core/value-rule.ts";
import { constant, isNullLiteral, type Kernel, type Typed } from "../expression/typed.ts";
import { isNumeric } from "../types.ts";
import { callOf, doublesOf, eachRow } from "./call.ts";

/** As Java prints it: without the seconds, or the groups of three digits after them, that are all 0. */
function localText(time: bigint, clock: Clock): string {
  const { local, fraction } = localTimeOf(time, clock);
  const digits = String(ticksPerSecond(clock) + fraction)
    .slice(1)
    .replace(/(000)+$/, "");
  const seconds = local.toISOString().slice(0, -5);
  return digits ? `${seconds}.${digits}` : seconds.replace(/:00$/, "");
}

function bytesOf(value: Value, type: DataType): Uint8Array {
  if (typeof value === "string") return new TextEncoder().encode(value);
  if (type === "BOOLEAN") return Uint8Array.of(value as number);
  const bytes = Buffer.alloc(typeof value === "bigint" || type === "DOUBLE" ? 8 : 4);
  if (typeof value === "bigint") bytes.writeBigInt64BE(value);
  else if (type === "DOUBLE") bytes.writeDoubleBE(value as number);
  else if (type === "FLOAT") bytes.writeFloatBE(value as number);
  else bytes.writeInt32BE(value as number);
  return new Uint8Array(bytes);
}

function fromNumber(value: number | bigint, to: DataType): Value | null {
  if (to === "BOOLEAN") return Number(Number(value) !== 0);
  if (to === "DOUBLE") return Number(value);
  if (to === "FLOAT") {
    const float = Math.fround(Number(value));
    return Number.isFinite(float) || !Number.isFinite(Number(value)) ? float : null;
  }
  if (typeof value === "number" && !Number.isFinite(value)) return null;
  // Halves round up, as in IoTDB.
  const integer = typeof value === "bigint" ? value : BigInt(Math.round(value));
  if (to === "DATE") return isDate(Number(integer)) ? Number(integer) : null;
  if (BigInt.asIntN(to === "INT32" ? 32 : 64, integer) !== integer) return null;
  return to === "INT32" ? Number(integer) : integer;
}

function fromText(text: string, to: DataType, { precision, zone }: Clock): Value | null {
  if (isText(to)) return text;
  if (to === "BOOLEAN") return /^(true|false)$/i.test(text) ? Number(/^t/i.test(text)) : null;
  if (to === "DATE") return parseDate(text);
  if (to === "TIMESTAMP") return parseInstant(text, precision, zone);
  const isFloat = isFloatType(to);
  const number = parseNumber(isFloat ? text.trim() : text);
  return number === undefined || (!isFloat && typeof number !== "bigint")
    ? null
    : fromNumber(number, to);
}

/** Null when the value has no counterpart in the type. */
export function castValue(value: Value, from: DataType, to: DataType, clock: Clock): Value | null {
  if (from === to) return value;
  if (to === "BLOB") return bytesOf(value, from);
  if (typeof value === "object") return fromText(new TextDecoder().decode(value), to, clock);
  if (typeof value === "string") return fromText(value, to, clock);
  if (from === "TIMESTAMP" && isText(to)) return localText(value as bigint, clock);
  if (from === "TIMESTAMP" && to === "DATE") return fromNumber(dateOf(value as bigint, clock), to);
  if (from === "DATE" && to === "TIMESTAMP")
    return fromNumber(startOfDate(value as number, clock), to);
  if (from === "DATE" && isText(to)) return formatDate(value as number);
  return isText(to) ? valueText(value, from) : fromNumber(value, to);
}

export function castKernel(from: DataType, to: DataType, clock: Clock, isTry = false): Kernel {
  const isRelabel = [isText, (type: DataType) => type === "INT64" || type === "TIMESTAMP"].some(
    (isAlike) => isAlike(from) && isAlike(to),
  );
  if (isRelabel) return ([vector]) => ({ ...vector, type: to });
  if (to === "DOUBLE" && isNumeric(from))
    return ([vector]) => ({ ...vector, type: to, values: doublesOf(vector) });
  return eachRow(to, (value: Value) => {
    const converted = castValue(value, from, to, clock);
    if (converted !== null || isTry) return converted;
    fail(
      "SQL_SEMANTIC",
      `The ${from} ${quoted(valueText(value, from))} cannot be cast to ${to}. TRY_CAST gives null for such values.`,
    );
  });
}

export function cast(arg: Typed, to: DataType, clock: Clock, isTry = false): Typed {
  if (isNullLiteral(arg)) return constant(to, null);
  if (arg.type === to) return arg.kind === "constant" ? constant(to, arg.value) : arg;
  return callOf(isTry ? "try_cast" : "cast", to, [arg], castKernel(arg.type, to, clock, isTry), {
    detail: to,
  });
}
