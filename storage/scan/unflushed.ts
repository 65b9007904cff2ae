import type { Database } from "../../core/catalog/schema.ts";
import type { DataSource, FieldSummary } from "../../core/data-source.ts";
import { deviceKey, treeDeviceId } from "../../core/device.ts";
import type { LogEntry } from "../../core/log-entry.ts";
import { GROUP_CELLS_MAX, spanOf } from "../../core/rows.ts";
import { type Column, isTextOrBlob, type Rows, type TabletHeader } from "../../core/tablet.ts";
import { covers, intersectRanges, overlaps } from "../../core/time.ts";
import { decodeTablet } from "../../formats/tablet/binary.ts";
import { firstDisorder } from "../../formats/tsfile/columns.ts";
import { measurePage, summaryOf } from "../../formats/tsfile/statistics.ts";
import type { Manifest } from "../files/manifest.ts";
import type { Deletions } from "./deletions.ts";
import { DeviceGatherer, type GatheredDevice } from "./devices.ts";
import { Merge, type Part } from "./merge.ts";
import type { Wanted } from "./pieces.ts";
import type { Piece } from "./windows.ts";

export type DevicesRequest = Parameters<DataSource["devices"]>[0];

export interface LoggedRegion {
  readonly manifest: Manifest;
  readonly database: Database;
  /** The log after `manifest.flushedIndex`. The manifest's tombstones cover its deletions. */
  readonly unflushed: readonly LogEntry[];
}

/** What the log after a region's files holds of the devices that are asked for, by `deviceKey` and in order. */
export function unflushedDevices(
  { database, unflushed, manifest }: LoggedRegion,
  deletions: Deletions,
  { table, accepts, range }: DevicesRequest,
): Map<string, GatheredDevice> {
  // A table's tablets matter at any time, since they also make devices and set attributes.
  const matters = (header: TabletHeader): boolean =>
    header.model === "table"
      ? header.table === table
      : table === null && overlaps(header.range, range) && accepts(treeDeviceId(header.device));
  const gatherer = new DeviceGatherer(database.tables, deletions);
  for (const entry of unflushed) {
    if (entry.kind !== "insert" || entry.survivors || entry.index <= manifest.flushedIndex)
      continue;
    for (const frame of entry.frames) {
      if (matters(frame.header)) gatherer.add(decodeTablet(frame), entry.index, 0);
    }
  }
  const devices = gatherer.devices().filter(({ id }) => table === null || accepts(id));
  return new Map(devices.map((device) => [deviceKey(device.id), device]));
}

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
