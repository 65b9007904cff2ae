import type { FieldSummary } from "../../core/data-source.ts";
import { GROUP_CELLS_MAX, spanOf } from "../../core/rows.ts";
import { type Column, isTextOrBlob, type Rows } from "../../core/tablet.ts";
import { covers, intersectRanges } from "../../core/time.ts";
import { firstDisorder } from "../../formats/tsfile/columns.ts";
import { measurePage, summaryOf } from "../../formats/tsfile/statistics.ts";
import { Merge, type Part } from "./merge.ts";
import type { Wanted } from "./pieces.ts";
import type { Piece } from "./windows.ts";

/** Fewer rows than this are cheaper to merge with their neighbours than to hand on by themselves. */
const PIECE_ROWS_MIN = 128;

/** A tablet of one device in the order of time needs no merge, and is handed on as it was written. */
function isPiece({ rows, picks }: Part): boolean {
  const { length } = rows.timestamps;
  const fits = length >= PIECE_ROWS_MIN && length * rows.columns.length <= GROUP_CELLS_MAX;
  return !picks && fits && firstDisorder(rows.timestamps) < 0;
}

function pieceOfRows(rows: Rows, wanted: Wanted): Piece[] {
  const { timestamps, columns } = rows;
  const span = spanOf(timestamps);
  const range = intersectRanges(span, wanted.range);
  if (range.start > range.end) return [];
  // Measuring plain numbers costs far less than a query's way through their rows.
  const isMeasured =
    covers(range, span) &&
    columns.every((it) => !it.nulls && !isTextOrBlob(it.type) && it.type !== "BOOLEAN");
  const measure = ({ name, type, values }: Column): FieldSummary =>
    summaryOf(name, type, measurePage(type, values, span.start, span.end));
  const summary = isMeasured
    ? { rowCount: timestamps.length, fields: columns.map(measure) }
    : undefined;
  const fields = columns.map(({ name }) => name);
  return [{ range, weight: timestamps.length, fields, origin: 0, summary, read: async () => rows }];
}

/** The winning one last. */
export function unflushedPieces(parts: readonly Part[], isTable: boolean, wanted: Wanted): Piece[] {
  const narrowed = parts.map((part) => {
    const { timestamps, stamps } = part.rows;
    const columns = part.rows.columns.filter(({ name }) => wanted.field?.(name) ?? true);
    return { ...part, rows: { timestamps, columns, stamps } };
  });
  const useful = narrowed.filter(({ rows }) => isTable || rows.columns.length > 0);
  if (useful.every(isPiece)) return useful.flatMap(({ rows }) => pieceOfRows(rows, wanted));
  const merge = new Merge(useful, isTable, wanted.stamps);
  const fields = merge.fieldNames();
  return merge.slices().flatMap(([start, end]) => {
    const range = intersectRanges(spanOf(merge.timestamps.subarray(start, end)), wanted.range);
    if (range.start > range.end) return [];
    return {
      range,
      weight: end - start,
      fields,
      origin: 0,
      read: async () => merge.rows(start, end),
    };
  });
}
