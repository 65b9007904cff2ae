import { parseNumber, parseValue } from "../convert.ts";
import { quoted } from "../errors.ts";
import type { Clock } from "../local-time.ts";
import type { Literal } from "../statement/select.ts";
import {
  type Column,
  type ColumnSchema,
  columnOf,
  type DataType,
  type Target,
  type Value,
} from "../tablet.ts";
import { fitInteger, isFloatType } from "../value-rule.ts";
import { refuseMisfit } from "./conform.ts";
import type { NamedRows } from "./naming.ts";

/** IoTDB's types for a new series. An integer makes a DOUBLE, since the next value may not be one. */
const INFERRED: Record<Exclude<Literal["kind"], "null">, DataType> = {
  boolean: "BOOLEAN",
  integer: "DOUBLE",
  decimal: "DOUBLE",
  string: "TEXT",
  blob: "BLOB",
  instant: "TIMESTAMP",
};

/** Null when every value is null. */
export function inferType(literals: readonly Literal[]): DataType | null {
  const kinds = literals.flatMap(({ kind }) => (kind === "null" ? [] : kind));
  if (kinds.length === 0) return null;
  const isRounded = ({ kind, text }: Literal): boolean =>
    kind === "integer" && !Number.isSafeInteger(Number(text));
  if (kinds.every((kind) => kind === "integer") && literals.some(isRounded)) return "INT64";
  return INFERRED[kinds[0]];
}

function valueOfLiteral({ kind, text }: Literal, type: DataType, clock: Clock): Value | undefined {
  if (kind === "blob")
    return type === "BLOB" ? parseValue(`0x${text}`, type, clock.precision) : undefined;
  if (type === "BLOB") return kind === "string" ? new TextEncoder().encode(text) : undefined;
  if (kind === "boolean" && type !== "BOOLEAN" && type !== "TEXT" && type !== "STRING")
    return undefined;
  if (kind !== "integer" || !isFloatType(type))
    return parseValue(text, type, clock.precision, clock.zone);
  const number = parseNumber(text);
  return number === undefined ? undefined : fitInteger(number, type);
}

export function columnOfLiterals(
  rows: NamedRows,
  schema: ColumnSchema,
  literals: readonly Literal[],
  clock: Clock,
): Column {
  const cells = literals.map((literal, row) => {
    if (literal.kind === "null") return null;
    const value = valueOfLiteral(literal, schema.type, clock);
    if (value !== undefined) return value;
    const { name: column, type } = schema;
    const number = parseNumber(literal.text);
    const isNumber = number !== undefined && literal.kind !== "blob";
    const shown = quoted(literal.text);
    return refuseMisfit(rows, row, { column, type, shown, number: isNumber ? number : undefined });
  });
  return columnOf(schema, cells);
}

/** The columns of an INSERT's rows. One whose schema is null is left out. */
export function columnsOfLiterals(
  target: Target,
  schemas: readonly (ColumnSchema | null)[],
  rows: readonly (readonly Literal[])[],
  clock: Clock,
): Column[] {
  const read = (named: NamedRows, schema: ColumnSchema, at: number): Column =>
    columnOfLiterals(
      named,
      schema,
      rows.map((row) => row[at]),
      clock,
    );
  // Tags come first, so that a refusal can name its row's device.
  const tags = schemas.map((schema, at) =>
    schema?.category === "TAG" ? read(target, schema, at) : null,
  );
  const named = { ...target, columns: tags.filter((tag) => tag !== null) };
  return schemas.flatMap((schema, at) => (schema ? (tags[at] ?? read(named, schema, at)) : []));
}
