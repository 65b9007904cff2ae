/** Brings a column to the type that is stored, or refuses it with the step that mends that. */
import { convertValue, formatValue } from "../convert.ts";
import { fail, quoted } from "../errors.ts";
import { printPath, printTable, quoteName } from "../statement/spelling.ts";
import {
  allocateValues,
  type Column,
  type ColumnSchema,
  type DataType,
  isText,
  setValue,
  type Target,
  type Value,
} from "../tablet.ts";
import { isFloatType, isNumberType, ownType, widerType } from "../value-rule.ts";
import { describeTarget, deviceNameAt, givenRowAt, type NamedRows } from "./naming.ts";

/**
 * Which other types a column takes. For a write, numbers stay numbers and text stays text. A pipe
 * also crosses between kinds where the value survives, as the text `12` does, or converts nothing.
 */
export type Conversion = "same-kind" | "any" | "none";

/** The attribute with which a pipe's sink chooses between "any" and "none". */
export const CONVERSION_KEY = "exception.data.convert-on-type-mismatch";

/** A value that its column does not take. */
export interface Misfit {
  readonly column: string;
  /** The column's type. */
  readonly type: DataType;
  /** Such as `the DOUBLE value 20.5`. */
  readonly shown: string;
  /** The value if it is a number, and a bigint if it was sent as an integer. */
  readonly number?: number | bigint;
}

function allows(conversion: Conversion, from: DataType, to: DataType): boolean {
  if (conversion !== "same-kind") return conversion === "any";
  return isNumberType(from) ? isNumberType(to) : isText(from) && (isText(to) || to === "BLOB");
}

function alterStatement(target: Target, column: string, type: DataType): string {
  const subject =
    target.model === "tree"
      ? `TIMESERIES ${printPath(`${target.device}.${column}`)}`
      : `TABLE ${printTable(target.database, target.table)} ALTER COLUMN ${quoteName(column)}`;
  return `ALTER ${subject} SET DATA TYPE ${type}`;
}

/** The cause and the remedy, with no full stop, since a statement to be copied may end it. */
export function explainMisfit(
  target: Target,
  { column, type, shown, number }: Misfit,
): { text: string; statement?: string } {
  if (number === undefined || !isNumberType(type)) {
    return { text: `${shown} is not a valid ${type}. Correct it, or write it under another name` };
  }
  const cause = `${type} cannot hold ${shown} exactly.`;
  const wider = widerType(type, number);
  if (!wider) return { text: `${cause} Write it as ${ownType(number)} under another name` };
  const statement = alterStatement(target, column, wider);
  const advice =
    type === "INT64"
      ? "If the column has integers beyond 2^53, which DOUBLE would round, it cannot be widened: " +
        "write this value under another name. If not, widen it"
      : "Widen the column";
  return { text: `${cause} ${advice}: ${statement}`, statement };
}

function refuseRow(
  rows: NamedRows,
  column: string,
  at: number,
  { text, ...more }: ReturnType<typeof explainMisfit>,
): never {
  const row = givenRowAt(rows, at);
  fail(
    "TYPE_MISMATCH",
    `In ${describeTarget(rows)}, column ${quoted(column)}, row ${row}: ${text}${more.statement ? "" : "."}`,
    { device: deviceNameAt(rows, at), column, row, ...more },
  );
}

export function refuseMisfit(rows: NamedRows, row: number, misfit: Misfit): never {
  refuseRow(rows, misfit.column, row, explainMisfit(rows, misfit));
}

function misfitOf({ name: column, type: from }: Column, value: Value, type: DataType): Misfit {
  const text = formatValue(from, value);
  if (!isNumberType(from)) return { column, type, shown: `the ${from} value ${quoted(text)}` };
  const number = isFloatType(from) ? Number(value) : BigInt(value as number | bigint);
  return { column, type, shown: `the ${from} value ${text}`, number };
}

/** A column whose writer named no type. Converting from a guessed one could round twice. */
export interface UntypedColumn extends Column {
  /** Reads what the writer spelled again, for those of its rows that are left in `rows`. */
  readAs(rows: NamedRows, schema: ColumnSchema): Column;
}

/** One of the columns of `rows`, as `type`. Nulls fit every type. */
export function conformColumn(
  rows: NamedRows,
  column: Column | UntypedColumn,
  type: DataType,
  conversion: Conversion,
): Column {
  const { name, type: from, nulls } = column;
  if (from === type) return column;
  if ("readAs" in column) return column.readAs(rows, { name, type, category: column.category });
  const isAllowed = allows(conversion, from, type);
  if (isAllowed && isText(from) && isText(type)) return { ...column, type };
  const values = allocateValues(type, column.values.length);
  for (let row = 0; row < values.length; row++) {
    if (nulls?.[row]) continue;
    if (!isAllowed) {
      const remedy =
        conversion === "none"
          ? `Make the types agree, or switch ${CONVERSION_KEY} on`
          : `Send it as ${type}, or under another name`;
      const text = `the column is ${type}, and the write gives ${from}. ${remedy}`;
      refuseRow(rows, name, row, { text });
    }
    const value = convertValue(column.values[row], from, type);
    if (value === undefined) refuseMisfit(rows, row, misfitOf(column, column.values[row], type));
    setValue(values, row, value);
  }
  return { ...column, type, values };
}
