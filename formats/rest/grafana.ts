/** Results as Grafana's IoTDB plugin reads them. */
import { formatValue, valueText } from "../../core/convert.ts";
import type { ResultSet } from "../../core/result.ts";
import type { DataType, Value } from "../../core/tablet.ts";
import { isFloatType, isNumberType } from "../../core/value-rule.ts";

type Cell = Value | null;

/**
 * The plugin takes a column's type from its first cell, and crashes on a later cell of another. So
 * text has no nulls, a boolean column with nulls is one of numbers, and no number is a string.
 */
function plotted(
  type: DataType,
  cells: readonly Cell[],
): { type: DataType; cells: readonly Cell[] } {
  if (isFloatType(type))
    return { type, cells: cells.map((it) => (Number.isFinite(it) ? it : null)) };
  if (isNumberType(type) || !cells.includes(null)) return { type, cells };
  if (type === "BOOLEAN") return { type: "INT32", cells };
  return { type: "TEXT", cells: cells.map((it) => (it === null ? "" : formatValue(type, it))) };
}

/** With times in milliseconds, and columns that the plugin can read. */
export function forPanel(result: ResultSet, ticksPerMs: bigint): ResultSet {
  const { shape, columns, rows } = result;
  const hasTimes = shape === "series" || shape === "last";
  const plots = columns.map(({ type }, at) => {
    const cells = rows.map((row) => row[at]);
    if (at > 0 || !hasTimes) return plotted(type, cells);
    return { type, cells: cells.map((time) => (time as bigint) / ticksPerMs) };
  });
  return {
    shape,
    columns: columns.map(({ name }, at) => ({ name, type: plots[at].type })),
    rows: rows.map((_, row) => plots.map(({ cells }) => cells[row])),
  };
}

/** The first column that is not the time, as text and without its nulls. */
export function choicesOf({ shape, columns, rows }: ResultSet): string[] {
  const at = shape === "series" || shape === "last" ? 1 : 0;
  const type = columns[at]?.type;
  return (type ? rows : []).flatMap((row) => {
    const cell = row[at];
    if (cell === null) return [];
    return valueText(cell, type);
  });
}
