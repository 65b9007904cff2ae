import { deviceKey, treeDeviceId } from "../../core/device.ts";
import { spanOf } from "../../core/rows.ts";
import type { TabletHeader } from "../../core/tablet.ts";
import { intersectRanges, overlaps } from "../../core/time.ts";
import { decodeTablet } from "../../formats/tablet/binary.ts";
import type { Deletions } from "./deletions.ts";
import { DeviceGatherer, type GatheredDevice } from "./devices.ts";
import { Merge, type Part } from "./merge.ts";
import type { Wanted } from "./pieces.ts";
import type { DevicesRequest, RegionView } from "./region-source.ts";
import type { Piece } from "./windows.ts";

/** What the log after a region's files holds of the devices that are asked for, by `deviceKey`. */
export function unflushedDevices(
  { database, unflushed, manifest }: RegionView,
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

export function unflushedPieces(parts: readonly Part[], isTable: boolean, wanted: Wanted): Piece[] {
  const narrowed = parts.map((part) => {
    const { timestamps, stamps } = part.rows;
    const columns = part.rows.columns.filter(({ name }) => wanted.field?.(name) ?? true);
    return { ...part, rows: { timestamps, columns, stamps } };
  });
  const merge = new Merge(
    narrowed.filter(({ rows }) => isTable || rows.columns.length > 0),
    isTable,
    wanted.stamps,
  );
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
