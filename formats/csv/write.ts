import { formatInstant } from "../../core/calendar.ts";
import { formatValue } from "../../core/convert.ts";
import { KIB } from "../../core/limits.ts";
import type { Column, ColumnSchema, Model } from "../../core/tablet.ts";
import type { Precision } from "../../core/time.ts";
import { headerCell, textCell } from "./text-cell.ts";

export interface CsvStyle {
  readonly precision: Precision;
  readonly times: "iso" | "integer";
  /** Whether the header declares types, and in a table categories. */
  readonly types: boolean;
}

/** What stands in one column of some rows: values, one text for all of them, or nothing. */
export type ColumnContent = Column | { readonly cell: string } | undefined;

/** Wide rows that are nearly empty take far more room as text than they do as columns. */
const PIECE_CHARACTERS = 64 * KIB;

/** `leading` are the columns that have no type: the time, and perhaps the device. */
export function headerLine(
  leading: readonly string[],
  columns: readonly ColumnSchema[],
  model: Model,
  style: CsvStyle,
): string {
  const labels = columns.map(({ name, type, category }) =>
    style.types ? `${name}(${type}${model === "table" ? ` ${category}` : ""})` : name,
  );
  return `${[...leading, ...labels].map(headerCell).join(",")}\n`;
}

function timeCell(time: bigint, { times, precision }: CsvStyle): string {
  return times === "iso" ? formatInstant(time, precision) : time.toString();
}

function cellsOf(content: ColumnContent, style: CsvStyle): (row: number) => string {
  if (!content) return () => "";
  if ("cell" in content) return () => content.cell;
  const { type, values, nulls } = content;
  return (row) => {
    if (nulls?.[row]) return "";
    const value = values[row];
    if (typeof value === "string") return textCell(value);
    return type === "TIMESTAMP" ? timeCell(value as bigint, style) : formatValue(type, value);
  };
}

/** Rows as lines, in pieces of bounded size. Null is an empty cell, and empty text is `""`. */
export function* rowLines(
  timestamps: BigInt64Array,
  contents: readonly ColumnContent[],
  style: CsvStyle,
): Generator<string> {
  const columns = contents.map((content) => cellsOf(content, style));
  let text = "";
  for (let row = 0; row < timestamps.length; row++) {
    text += timeCell(timestamps[row], style);
    for (const cellAt of columns) text += `,${cellAt(row)}`;
    text += "\n";
    if (text.length < PIECE_CHARACTERS) continue;
    yield text;
    text = "";
  }
  if (text !== "") yield text;
}
