/** Changing the type of a series or a column that already has values. */
import { convertValue, formatValue } from "./convert.ts";
import type { FieldSummary } from "./data-source.ts";
import { fail, quoted } from "./errors.ts";
import { allocateValues, type Column, type DataType, setValue, type Value } from "./tablet.ts";

/** What each type can become: IoTDB's list. */
const TARGETS: Record<DataType, readonly DataType[]> = {
  BOOLEAN: ["TEXT", "STRING"],
  INT32: ["INT64", "FLOAT", "DOUBLE", "TIMESTAMP", "TEXT", "STRING"],
  INT64: ["DOUBLE", "TIMESTAMP", "TEXT", "STRING"],
  TIMESTAMP: ["INT64", "DOUBLE", "TEXT", "STRING"],
  FLOAT: ["DOUBLE", "TEXT", "STRING"],
  DOUBLE: ["TEXT", "STRING"],
  DATE: ["TEXT", "STRING"],
  TEXT: ["STRING", "BLOB"],
  STRING: ["TEXT", "BLOB"],
  BLOB: ["TEXT", "STRING"],
};

/** Every integer up to this magnitude is a value of the type. */
const EXACT_INTEGERS: Partial<Record<DataType, number>> = { FLOAT: 2 ** 24, DOUBLE: 2 ** 53 };

const lenient = new TextDecoder("utf-8", { fatal: false, ignoreBOM: true });

export function canRetype(from: DataType, to: DataType): boolean {
  return from === to || TARGETS[from].includes(to);
}

/** Whether some run of changes leads from one type to the other. Only BLOB takes two. */
export function leadsTo(from: DataType, to: DataType): boolean {
  return canRetype(from, to) || to === "BLOB";
}

/** `what` is such as `Series "root.farm.p1.rpm"`. */
export function requireRetypable(what: string, from: DataType, to: DataType): void {
  if (canRetype(from, to)) return;
  fail(
    "TYPE_MISMATCH",
    `${what} is ${from}, which cannot become ${to}. It can become ${TARGETS[from].join(", ")}.`,
    { iotdbCode: what.startsWith("Series") ? 507 : 701 },
  );
}

/** Whether some value of `from` would not survive. */
export function mayLoseValues(from: DataType, to: DataType): boolean {
  if (from === "BLOB") return to !== from;
  return from === "INT32" ? to === "FLOAT" : to === "DOUBLE" && /^(INT64|TIMESTAMP)$/.test(from);
}

/** Whether statistics alone show that all of a field's values survive. */
export function surelySurvives({ type, min, max }: FieldSummary, to: DataType): boolean {
  const isExact = (end: Value | undefined): boolean =>
    Math.abs(Number(end)) < (EXACT_INTEGERS[to] ?? 0);
  return !mayLoseValues(type, to) || (isExact(min) && isExact(max));
}

/** Refuses the change if a value of `column` would not survive it. */
export function requireSurvival(
  what: string,
  timestamps: BigInt64Array,
  { type: from, values, nulls }: Column,
  to: DataType,
): void {
  for (let row = 0; mayLoseValues(from, to) && row < values.length; row++) {
    if (nulls?.[row] || convertValue(values[row], from, to) !== undefined) continue;
    const remedy = from === "BLOB" ? "" : `, or change to ${from === "INT32" ? "DOUBLE" : "TEXT"}`;
    fail(
      "TYPE_MISMATCH",
      `${what} has the value ${quoted(formatValue(from, values[row]))} at time ${timestamps[row]}, ` +
        `which ${to} cannot hold exactly. Delete or overwrite such values first${remedy}.`,
    );
  }
}

/**
 * It never fails, since it reads stored data. A change is refused if a live value would not survive
 * it, so only one that is overwritten or has expired is ever approximated here.
 */
export function retypeValue(value: Value, from: DataType, to: DataType): Value {
  const exact = convertValue(value, from, to);
  return exact ?? (typeof value === "object" ? lenient.decode(value) : Number(value));
}

export function retypeColumn(column: Column, type: DataType): Column {
  const { type: from, nulls } = column;
  if (from === type) return column;
  const values = allocateValues(type, column.values.length);
  for (let row = 0; row < values.length; row++) {
    if (!nulls?.[row]) setValue(values, row, retypeValue(column.values[row], from, type));
  }
  return { ...column, type, values };
}
