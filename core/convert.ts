import { formatDate, isDate, parseDate, parseInstant } from "./calendar.ts";
import { fail, quoted } from "./errors.ts";
import { allocateValues, type Column, type DataType, setValue, type Value } from "./tablet.ts";
import type { Precision } from "./time.ts";

const WIDER: Partial<Record<DataType, readonly DataType[]>> = {
  INT32: ["INT64", "FLOAT", "DOUBLE", "TIMESTAMP"],
  INT64: ["DOUBLE", "TIMESTAMP"],
  TIMESTAMP: ["INT64"],
  FLOAT: ["DOUBLE"],
  TEXT: ["STRING", "BLOB"],
  STRING: ["TEXT", "BLOB"],
};

const DECIMAL = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i;
const NON_FINITE = /^(NaN|[+-]?Infinity)$/;
const HEX = /^0x[0-9a-f]*$/i;
const INT64_DIGITS_MAX = 19;
/** Nine significant digits tell any two 32-bit floats apart. */
const FLOAT_DIGITS_MAX = 9;

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** Whether a write of `from` is taken into a series of `to`. True for equal types. */
export function widens(from: DataType, to: DataType): boolean {
  return from === to || (WIDER[from]?.includes(to) ?? false);
}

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

/** Rounds to 32 bits, but never a finite number to an infinite one. */
export function toFloat(value: number): number | undefined {
  const rounded = Math.fround(value);
  return Number.isFinite(value) && !Number.isFinite(rounded) ? undefined : rounded;
}

function parseDouble(text: string): number | undefined {
  if (NON_FINITE.test(text)) return Number(text);
  const value = DECIMAL.test(text) ? Number(text) : Number.NaN;
  return Number.isFinite(value) ? value : undefined;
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
export function parseValue(text: string, type: DataType, precision: Precision): Value | undefined {
  if (type === "BLOB") return parseBlob(text);
  if (type !== "TIMESTAMP") return convertText(text, type);
  return parseInt64(text.trim()) ?? parseInstant(text.trim(), precision) ?? undefined;
}

function convertText(text: string, to: DataType): Value | undefined {
  if (to === "TEXT" || to === "STRING") return text;
  if (to === "BLOB") return encoder.encode(text);
  const word = text.trim();
  switch (to) {
    case "BOOLEAN":
      return /^(true|1)$/i.test(word) ? 1 : /^(false|0)$/i.test(word) ? 0 : undefined;
    case "DATE":
      return /^\d{8}$/.test(word)
        ? convertNumber(Number(word), to)
        : (parseDate(word) ?? undefined);
    case "FLOAT":
    case "DOUBLE": {
      const value = parseDouble(word);
      return value === undefined || to === "DOUBLE" ? value : toFloat(value);
    }
    default: {
      const value = parseInt64(word);
      return value === undefined ? undefined : convertInteger(value, to);
    }
  }
}

type NumericType = Exclude<DataType, "TEXT" | "STRING" | "BLOB">;

function convertNumber(value: number, to: NumericType): Value | undefined {
  switch (to) {
    case "BOOLEAN":
      return value === 0 || value === 1 ? Math.abs(value) : undefined;
    case "INT32":
      return (value | 0) === value ? value | 0 : undefined;
    case "DATE":
      return isDate(value) ? value : undefined;
    case "FLOAT":
      return toFloat(value);
    case "DOUBLE":
      return value;
    default:
      return Number.isInteger(value) && value >= -(2 ** 63) && value < 2 ** 63
        ? BigInt(value)
        : undefined;
  }
}

function convertInteger(value: number | bigint, to: NumericType): Value | undefined {
  if (to === "INT64" || to === "TIMESTAMP") return BigInt(value);
  const rounded = to === "FLOAT" ? Math.fround(Number(value)) : Number(value);
  // A number and a bigint compare by their exact values.
  return rounded < value || rounded > value ? undefined : convertNumber(rounded, to);
}

function textOfBlob(bytes: Uint8Array): string | undefined {
  try {
    return decoder.decode(bytes);
  } catch {
    return undefined;
  }
}

function convertValue(value: Value, from: DataType, to: DataType): Value | undefined {
  if (typeof value === "object") {
    const text = textOfBlob(value);
    return text === undefined ? undefined : convertValue(text, "TEXT", to);
  }
  if (to === "TEXT" || to === "STRING" || to === "BLOB") {
    return convertText(formatValue(from, value), to);
  }
  if (typeof value === "string") {
    const converted = convertText(value, to);
    const isRoundedInteger =
      converted !== undefined &&
      (to === "FLOAT" || to === "DOUBLE") &&
      /^[+-]?\d+$/.test(value.trim()) &&
      BigInt(converted as number) !== BigInt(value);
    return isRoundedInteger ? undefined : converted;
  }
  const isFloat = from === "FLOAT" || from === "DOUBLE";
  return isFloat ? convertNumber(value as number, to) : convertInteger(value, to);
}

/** The column as type `to`. Only a fraction on its way to a float is ever rounded. */
export function convertColumn(column: Column, to: DataType, where: string): Column {
  const { type: from, nulls } = column;
  if (from === to) return column;
  if (widens(from, to) && widens(to, from)) return { ...column, type: to };
  const values = allocateValues(to, column.values.length);
  for (let row = 0; row < values.length; row++) {
    if (nulls?.[row]) continue;
    const value = convertValue(column.values[row], from, to);
    if (value === undefined) {
      fail(
        "TYPE_MISMATCH",
        `In ${where}, column ${quoted(column.name)}, row ${row}: the ${from} value ` +
          `${quoted(formatValue(from, column.values[row]))} cannot be carried exactly as ${to}. ` +
          "Correct the value, or write it to a column of its own type.",
        { column: column.name, row },
      );
    }
    setValue(values, row, value);
  }
  return { ...column, type: to, values };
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
