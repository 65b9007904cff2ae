import { parseValue } from "../convert.ts";
import { fail, quoted } from "../errors.ts";
import type { Literal } from "../statement.ts";
import { type Column, type ColumnSchema, columnOf, type DataType, type Value } from "../tablet.ts";
import type { Precision } from "../time.ts";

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

function valueOfLiteral(
  { kind, text }: Literal,
  type: DataType,
  precision: Precision,
): Value | undefined {
  if (kind === "blob")
    return type === "BLOB" ? parseValue(`0x${text}`, type, precision) : undefined;
  if (type === "BLOB") return kind === "string" ? new TextEncoder().encode(text) : undefined;
  if (kind === "boolean" && type !== "BOOLEAN" && type !== "TEXT" && type !== "STRING")
    return undefined;
  return parseValue(text, type, precision);
}

export function columnOfLiterals(
  schema: ColumnSchema,
  literals: readonly Literal[],
  precision: Precision,
): Column {
  const cells = literals.map((literal, row) => {
    if (literal.kind === "null") return null;
    return (
      valueOfLiteral(literal, schema.type, precision) ??
      fail(
        "TYPE_MISMATCH",
        `Column ${quoted(schema.name)}, row ${row}: ${quoted(literal.text)} is not a valid ${schema.type}.`,
        { column: schema.name, row },
      )
    );
  });
  return columnOf(schema, cells);
}
