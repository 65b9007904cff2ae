import type { Database } from "../../core/catalog/schema.ts";
import { expiryOf } from "../../core/catalog/ttl.ts";
import type { DataSource, DeviceScan, StoredDevice, Stretch } from "../../core/data-source.ts";
import {
  compareDevices,
  type DeviceAttributes,
  type DeviceId,
  treeDeviceId,
} from "../../core/device.ts";
import { MIB } from "../../core/limits.ts";
import type { LogEntry } from "../../core/log-entry.ts";
import { spanOf } from "../../core/rows.ts";
import type { TabletHeader } from "../../core/tablet.ts";
import {
  covers,
  intersectRanges,
  loadRange,
  overlaps,
  type Precision,
  type TimeRange,
} from "../../core/time.ts";
import { decodeTablet } from "../../formats/tablet/binary.ts";
import { survivingDevices } from "../files/attributes.ts";
import { inFlushOrder, type Manifest, mayHoldTable } from "../files/manifest.ts";
import { BlockReader } from "./blocks.ts";
import { Deletions } from "./deletions.ts";
import { DeviceWalk, mapFewAtOnce, nextDevice, takeDevice } from "./device-walk.ts";
import { DeviceGatherer, type GatheredDevice } from "./devices.ts";
import { Merge, type Part } from "./merge.ts";
import {
  aliveRange,
  devicesInBatches,
  type FileDevice,
  StoredFile,
  type Wanted,
} from "./stored-file.ts";
import { type Piece, planWindows, WindowReader } from "./windows.ts";

/** Enough for an index block and a data block of each of some sixty files. */
const KEPT_BLOCK_BYTES = 8 * MIB;
/** An open file holds up to 256 KiB of index. Past this many, none is held open. */
const OPEN_FILES_MAX = 48;
/** Index entries held instead, over all the files. */
const DESCRIBED_DEVICES_MAX = 4000;

export interface RegionView {
  readonly bucket: R2Bucket;
  readonly manifest: Manifest;
  readonly database: Database;
  readonly precision: Precision;
  readonly now: number;
  /** The log after `manifest.flushedIndex`. The manifest's tombstones cover its deletions. */
  readonly unflushed: readonly LogEntry[];
  attributes(table: string): Promise<readonly DeviceAttributes[]>;
  /** Whether rows come with their stamps. */
  readonly stamps?: boolean;
  onReadFailure?(error: unknown): Promise<void>;
}

type DevicesRequest = Parameters<DataSource["devices"]>[0];

/** One consistent view of a region's files and unflushed log, for one request. */
export function regionSource(view: RegionView): DataSource {
  const blocks = new BlockReader(view.bucket, KEPT_BLOCK_BYTES);
  blocks.onFailure = view.onReadFailure;
  const deletions = new Deletions(view.manifest.tombstones);
  const expiry = expiryOf(view.database, view.now, view.precision);
  const { model } = view.database;

  async function* devices(request: DevicesRequest): AsyncGenerator<StoredDevice> {
    const { table, accepts } = request;
    const range =
      table === null ? request.range : aliveRange(request.range, expiry, model, [table]);
    const records = inFlushOrder(view.manifest.files).filter(
      (file) =>
        overlaps(loadRange(file.range), range) && (table === null || mayHoldTable(file, table)),
    );
    const filter = { table: table ?? undefined, accepts };
    const batch = Math.ceil(DESCRIBED_DEVICES_MAX / records.length);
    const inFiles = await mapFewAtOnce(records, async (record) => {
      const inOrder =
        records.length > OPEN_FILES_MAX
          ? devicesInBatches(blocks, record, deletions, filter, batch)
          : (await StoredFile.open(blocks, record)).devices(deletions, filter);
      return new DeviceWalk(inOrder);
    });
    const inLog = new DeviceWalk(unflushedDevices(view, deletions, request).values());
    const known = new DeviceWalk((await knownDevices(view, deletions, request)).values());
    const walks = [...inFiles, inLog, known];
    for (let id = await nextDevice(walks); id; id = await nextDevice(walks)) {
      const stored = await takeDevice(inFiles, id);
      const logged = await inLog.take(id);
      const flushed = await known.take(id);
      const isDropped = ({ tags, file }: FileDevice): boolean =>
        tags !== null && deletions.dropsDevice(id, tags, file.deletionsThrough);
      if (!logged && !flushed && stored.every(isDropped)) continue;
      const flushedAttributes = flushed?.values ?? [];
      const alive = aliveRange(range, expiry, model, id);
      const aligned = table !== null || (await treeAlignment(stored, logged, alive));
      if (aligned === undefined) continue;
      const attributes = [...flushedAttributes, ...(logged?.attributes?.values() ?? [])];
      const { stamps } = view;
      yield {
        id,
        aligned,
        attributes: new Map(attributes.map(([name, value]) => [name, value])),
        stampedAttributes: stamps
          ? [...new Map(attributes.map((it) => [it[0], it])).values()]
          : undefined,
        stretches: (scan) =>
          stretches(stored, logged?.parts ?? [], table !== null, { range: alive, stamps }, scan),
      };
    }
  }
  return { devices };
}

function unflushedDevices(
  { database, unflushed, manifest }: RegionView,
  deletions: Deletions,
  { table, accepts, range }: DevicesRequest,
): GatheredDevice[] {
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
  return gatherer.devices().filter(({ id }) => table === null || accepts(id));
}

async function knownDevices(
  view: RegionView,
  deletions: Deletions,
  { table, accepts }: DevicesRequest,
): Promise<{ id: DeviceId; values: DeviceAttributes["values"] }[]> {
  if (table === null) return [];
  const accepted = (await view.attributes(table)).filter(({ device }) => accepts(device));
  return survivingDevices(view.database, accepted, deletions, view.manifest.flushedIndex)
    .map(({ device, values }) => ({ id: device, values }))
    .sort((a, b) => compareDevices(a.id, b.id));
}

/** Undefined when nothing is left in `range`. Deleted series may have had another alignment. */
async function treeAlignment(
  stored: readonly FileDevice[],
  logged: GatheredDevice | undefined,
  range: TimeRange,
): Promise<boolean | undefined> {
  if (logged?.parts.length) return logged.aligned;
  for (const device of stored.toReversed()) {
    if ((await device.pieces({ range })).length > 0) return (await device.describe()).aligned;
  }
  return undefined;
}

function unflushedPieces(parts: readonly Part[], isTable: boolean, wanted: Wanted): Piece[] {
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

async function* stretches(
  stored: readonly FileDevice[],
  unflushed: readonly Part[],
  isTable: boolean,
  { range: alive, stamps }: Wanted,
  { fields, range, descending }: Parameters<DeviceScan["stretches"]>[0],
): AsyncGenerator<Stretch> {
  const names = fields && new Set(fields);
  const wanted: Wanted = {
    range: intersectRanges(range, alive),
    field: names ? (name) => names.has(name) : undefined,
    stamps,
  };
  const ofFiles = await mapFewAtOnce(stored, (device) => device.pieces(wanted));
  const windows = planWindows([...ofFiles.flat(), ...unflushedPieces(unflushed, isTable, wanted)]);
  const reader = new WindowReader(isTable, stamps);
  for (const window of descending ? windows.reverse() : windows) {
    const [piece] = window.pieces;
    const alone = window.pieces.length === 1 && covers(window.range, piece.range);
    yield {
      range: window.range,
      summary: alone ? piece.summary : undefined,
      read: async () => (await reader.merge(window)).rows(),
    };
  }
}
