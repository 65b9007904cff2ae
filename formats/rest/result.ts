import { formatValue } from "../../core/convert.ts";
import type { ResultSet } from "../../core/result.ts";
import type { DataType, Value } from "../../core/tablet.ts";
import { valueJson } from "../tablet/cells.ts";
import type { RestVersion } from "./request.ts";

function cellJson(type: DataType, value: Value | null): string {
  if (value instanceof Uint8Array) return `"${formatValue(type, value)}"`;
  const text = valueJson(type, value, { int64: "number" });
  // IoTDB writes 12.0, and a client in Python or Java takes a column's type from that spelling.
  return (type === "FLOAT" || type === "DOUBLE") && /^-?\d+$/.test(text) ? `${text}.0` : text;
}

function list(elements: readonly string[]): string {
  return `[${elements.join(",")}]`;
}

function tableJson({ columns, rows }: ResultSet): string {
  const names = JSON.stringify(columns.map((column) => column.name));
  const types = JSON.stringify(columns.map((column) => column.type));
  const values = rows.map((row) => list(row.map((value, at) => cellJson(columns[at].type, value))));
  return `{"column_names":${names},"data_types":${types},"values":${list(values)}}`;
}

function treeJson({ shape, columns, rows }: ResultSet, version: "v1" | "v2"): string {
  const cells = columns.map(({ type }, at) => list(rows.map((row) => cellJson(type, row[at]))));
  const first = shape === "series" || shape === "last" ? 1 : 0;
  const timestamps = first === 1 ? (cells[0] ?? "[]") : "null";
  const values = rows.length === 0 ? "[]" : list(cells.slice(first));
  const names = JSON.stringify(columns.slice(first).map((column) => column.name));
  const types = JSON.stringify(columns.slice(first).map((column) => column.type));
  const isListing = shape === "listing";
  const hasExpressions = !isListing && columns.length > first;
  const expressions = hasExpressions ? names : "null";
  const columnNames = isListing ? names : "null";
  const header =
    version === "v1"
      ? `"columnNames":${columnNames}`
      : `"column_names":${columnNames},"data_types":${hasExpressions ? types : "null"}`;
  return `{"expressions":${expressions},${header},"timestamps":${timestamps},"values":${values}}`;
}

/** A result as IoTDB's `query` lays it out: column-major for v1 and v2, row-major for tables. */
export function restResultJson(result: ResultSet, version: RestVersion): string {
  return version === "table" ? tableJson(result) : treeJson(result, version);
}
