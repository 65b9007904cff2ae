import { formatDate, isDate, parseDate, parseInstant } from "./calendar.ts";
import type { DataType, Value } from "./tablet.ts";
import type { Precision } from "./time.ts";
import { fitFloat, fitInteger, isFloatType, isNumberType } from "./value-rule.ts";

const INTEGER = /^[+-]?\d+$/;
const DECIMAL = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i;
const NON_FINITE = /^(NaN|[+-]?Infinity)$/;
const HEX = /^0x[0-9a-f]*$/i;
const INT64_DIGITS_MAX = 19;
/** Nine significant digits tell any two 32-bit floats apart. */
const FLOAT_DIGITS_MAX = 9;
/** A double holds every integer of this many digits. */
const EXACT_DIGITS_MAX = 15;
const ZERO = "0".charCodeAt(0);

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** The 64-bit integer that a decimal denotes exactly, so `12`, `12.0` and `1.2e1` but not `1.5`. */
export function parseInt64(text: string): bigint | undefined {
  const match = DECIMAL.exec(text);
  if (!match) return undefined;
  const [, sign, whole, fraction = "", exponent = "0"] = match;
  const digits = (whole + fraction).replace(/^0+/, "");
  if (digits === "") return 0n;
  const length = digits.length - fraction.length + Number(exponent);
  if (length < 1 || length > INT64_DIGITS_MAX || /[1-9]/.test(digits.slice(length))) {
    return undefined;
  }
  const value = BigInt(sign + digits.slice(0, length).padEnd(length, "0"));
  return BigInt.asIntN(64, value) === value ? value : undefined;
}

/** The fast path in, for most readings: both numbers are exact, so their quotient is the nearest. */
export function parseShortDecimal(text: string): number | undefined {
  const start = text[0] === "-" ? 1 : 0;
  if (text.length === start || text.length - start > EXACT_DIGITS_MAX) return undefined;
  let digits = 0;
  let scale = 0;
  for (let at = start; at < text.length; at++) {
    const digit = text.charCodeAt(at) - ZERO;
    if (digit >= 0 && digit <= 9) {
      digits = 10 * digits + digit;
      scale *= 10;
    } else if (text[at] === "." && scale === 0 && at > start) scale = 1;
    else return undefined;
  }
  return (start === 1 ? -digits : digits) / (scale || 1);
}

function parseDouble(text: string): number | undefined {
  const short = parseShortDecimal(text);
  if (short !== undefined) return short;
  if (!DECIMAL.test(text)) return NON_FINITE.test(text) ? Number(text) : undefined;
  const value = Number(text);
  return Number.isFinite(value) ? value : undefined;
}

/** The number that `text` spells: a bigint if it has only digits, and else floating-point. */
export function parseNumber(text: string): number | bigint | undefined {
  const value = parseDouble(text);
  return value !== undefined && INTEGER.test(text) ? BigInt(text) : value;
}

/** Whether `integer` is the shortest digits of `value`, padded with zeros. */
function spells(integer: bigint, value: number): boolean {
  const [, digits, exponent] = /^(.*)e\+(\d+)$/.exec(value.toExponential().replace(".", "")) ?? [];
  return String(integer) === digits.padEnd(Number(exponent) + (value < 0 ? 2 : 1), "0");
}

/**
 * Digits alone are an integer, which must not be rounded. But JavaScript, Go and our own replies
 * print a large float without a point, so digits that read back unchanged are taken as that float.
 */
function parseFloating(text: string, type: "FLOAT" | "DOUBLE"): number | undefined {
  const double = parseDouble(text);
  const nearest = double === undefined ? undefined : (fitFloat(double, type) as number | undefined);
  if (nearest === undefined || (nearest === double && Math.abs(double) < 2 ** 53)) return nearest;
  if (!INTEGER.test(text)) return nearest;
  const integer = BigInt(text);
  const survives =
    fitInteger(integer, type) !== undefined ||
    spells(integer, nearest) ||
    (type === "FLOAT" && spells(integer, shortestFloat(nearest)));
  return survives ? nearest : undefined;
}

function parseBlob(text: string): Uint8Array {
  if (text.length % 2 === 1 || !HEX.test(text)) return encoder.encode(text);
  return Uint8Array.from({ length: text.length / 2 - 1 }, (_, at) =>
    Number.parseInt(text.slice(2 * at + 2, 2 * at + 4), 16),
  );
}

/**
 * The value that `text` spells, or undefined. It reads back whatever `formatValue` writes. A BLOB
 * that is not `0x` and hex digits is the text's UTF-8; a TIMESTAMP is an integer or a date-time.
 */
export function parseValue(
  text: string,
  type: DataType,
  precision: Precision,
  zone?: string,
): Value | undefined {
  if (type === "BLOB") return parseBlob(text);
  if (type !== "TIMESTAMP") return convertText(text, type);
  return parseInt64(text.trim()) ?? parseInstant(text.trim(), precision, zone) ?? undefined;
}

function convertText(text: string, to: DataType): Value | undefined {
  if (to === "TEXT" || to === "STRING") return text;
  if (to === "BLOB") return encoder.encode(text);
  const word = text.trim();
  switch (to) {
    case "BOOLEAN":
      return /^(true|1)$/i.test(word) ? 1 : /^(false|0)$/i.test(word) ? 0 : undefined;
    case "DATE":
      return /^\d{8}$/.test(word) ? asDate(Number(word)) : (parseDate(word) ?? undefined);
    case "FLOAT":
    case "DOUBLE":
      return parseFloating(word, to);
    default: {
      const value = parseInt64(word);
      return value === undefined ? undefined : fitInteger(value, to);
    }
  }
}

function asDate(value: number): number | undefined {
  return isDate(value) ? value : undefined;
}

function textOfBlob(bytes: Uint8Array): string | undefined {
  try {
    return decoder.decode(bytes);
  } catch {
    return undefined;
  }
}

/** As IoTDB spells a float that becomes text: `1.0`, `0.001`, `1.0E10`. */
export function floatText(type: "FLOAT" | "DOUBLE", value: number): string {
  if (!Number.isFinite(value) || Object.is(value, -0)) return formatValue(type, value);
  const shortest = Number(formatValue(type, value));
  const size = Math.abs(shortest);
  const isPlain = size === 0 || (size >= 1e-3 && size < 1e7);
  const [digits, exponent] = (isPlain ? String(shortest) : shortest.toExponential()).split("e");
  return `${digits}${digits.includes(".") ? "" : ".0"}${isPlain ? "" : `E${Number(exponent)}`}`;
}

/** The value as type `to`, or undefined if it would not survive. Numbers follow the value rule. */
export function convertValue(value: Value, from: DataType, to: DataType): Value | undefined {
  if (typeof value === "object") {
    const text = textOfBlob(value);
    return text === undefined ? undefined : convertValue(text, "TEXT", to);
  }
  if (to === "TEXT" || to === "STRING" || to === "BLOB") {
    return convertText(valueText(value, from), to);
  }
  if (typeof value === "string") return convertText(value, to);
  if (isNumberType(to))
    return isFloatType(from) ? fitFloat(value as number, to) : fitInteger(value, to);
  const number = Number(value);
  if (to === "DATE") return asDate(number);
  return number === 0 || number === 1 ? Math.abs(number) : undefined;
}

function shortestFloat(value: number): number {
  // Most floats need no more than six digits, and `Number` drops the zeros that pad those.
  const isSubnormal = Math.abs(value) < 2 ** -126;
  for (let digits = isSubnormal ? 1 : 6; digits < FLOAT_DIGITS_MAX; digits++) {
    const candidate = Number(value.toPrecision(digits));
    if (Math.fround(candidate) === value) return candidate;
  }
  return Number(value.toPrecision(FLOAT_DIGITS_MAX));
}

/** The shortest text that `parseValue` reads back as the same value. */
export function formatValue(type: DataType, value: Value): string {
  if (typeof value === "object") {
    return `0x${Array.from(value, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
  }
  if (typeof value !== "number") return String(value);
  if (type === "BOOLEAN") return value ? "true" : "false";
  if (type === "DATE") return formatDate(value);
  // Spelled as a fraction, since many readers take `-0` for the integer 0.
  if (Object.is(value, -0)) return "-0.0";
  return String(type === "FLOAT" ? shortestFloat(Math.fround(value)) : value);
}

/** A value as IoTDB spells it when it becomes text, as in SELECT LAST. */
export function valueText(value: Value, type: DataType): string {
  return isFloatType(type) ? floatText(type, value as number) : formatValue(type, value);
}
