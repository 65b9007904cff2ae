/**
 * Finds devices in the log after a region's files. An entry never changes, so each is sorted out by
 * device once, and a query then does work only for the devices that it takes.
 */
import { findTable } from "../../core/catalog/lookup.ts";
import type { Database } from "../../core/catalog/schema.ts";
import { type DeviceId, deviceKey, treeDevicePath } from "../../core/device.ts";
import {
  deviceOfSortKey,
  keyAfter,
  type Seek,
  seekTags,
  sortKeyOf,
} from "../../core/device-order.ts";
import { rowsByDevice, tagNames } from "../../core/device-rows.ts";
import type { LogEntry, TabletFrame } from "../../core/log-entry.ts";
import { firstWhere } from "../../core/search.ts";
import type { TableTablet } from "../../core/tablet.ts";
import { overlaps, type TimeRange } from "../../core/time.ts";
import { decodeTablet } from "../../formats/tablet/binary.ts";
import type { DeviceQuery } from "../files/device-store.ts";
import type { Manifest } from "../files/manifest.ts";
import type { ScanCache } from "./cache.ts";
import type { Deletions } from "./deletions.ts";
import { DeviceGatherer, type GatheredDevice, type PickedRows } from "./devices.ts";

export interface LoggedRegion {
  readonly manifest: Manifest;
  readonly database: Database;
  /** The log after `manifest.flushedIndex`. The manifest's tombstones cover its deletions. */
  readonly unflushed: readonly LogEntry[];
}

type Insert = LogEntry & { readonly kind: "insert" };
type LoggedFrame = readonly [frame: TabletFrame, index: number];

function insertsOf({ unflushed, manifest }: LoggedRegion): Insert[] {
  return unflushed.filter(
    (entry): entry is Insert =>
      entry.kind === "insert" && !entry.survivors && entry.index > manifest.flushedIndex,
  );
}

// The tree model

/** An entry with fewer frames is quicker to go through than to index. */
const INDEXED_FRAMES_MIN = 32;
const framesByPath = new WeakMap<Insert, Map<string, TabletFrame[]>>();

const pathOf = ({ header }: TabletFrame): string => (header.model === "tree" ? header.device : "");

/** Those of `paths`, and perhaps others. Each device's are in order. */
function framesOf(entry: Insert, paths: readonly string[] | undefined): readonly TabletFrame[] {
  if (!paths || entry.frames.length < Math.max(INDEXED_FRAMES_MIN, paths.length))
    return entry.frames;
  const byPath = framesByPath.get(entry) ?? new Map<string, TabletFrame[]>();
  if (byPath.size === 0) {
    for (const frame of entry.frames) {
      if (!byPath.get(pathOf(frame))?.push(frame)) byPath.set(pathOf(frame), [frame]);
    }
    framesByPath.set(entry, byPath);
  }
  return paths.flatMap((path) => byPath.get(path) ?? []);
}

/** Gives what the log has in `range` of a device. If `paths` are given, it must be one of them. */
export function unflushedTreeDevices(
  region: LoggedRegion,
  deletions: Deletions,
  range: TimeRange,
  paths?: readonly string[],
): (id: DeviceId) => GatheredDevice | undefined {
  const byPath = new Map<string, LoggedFrame[]>();
  const distinct = paths && [...new Set(paths)];
  for (const entry of insertsOf(region)) {
    for (const frame of framesOf(entry, distinct)) {
      const logged = [frame, entry.index] as const;
      if (overlaps(frame.header.range, range) && !byPath.get(pathOf(frame))?.push(logged))
        byPath.set(pathOf(frame), [logged]);
    }
  }
  return (id) => {
    const frames = byPath.size > 0 && byPath.get(treeDevicePath(id));
    if (!frames) return undefined;
    const gatherer = new DeviceGatherer([], deletions);
    for (const [frame, index] of frames) gatherer.add(decodeTablet(frame), index, 0);
    return gatherer.devices()[0];
  };
}

// The table model

/** A table's devices are gathered in rounds, so that a query which stops early gathers few. */
const FIRST_ROUND_DEVICES = 16;
const ROUND_GROWTH = 16;
const ROUND_DEVICES_MAX = 4096;
const KEY_BYTES = 40;
const TEXT_CELL_BYTES = 32;

/** The devices of one tablet. */
interface FrameDevices {
  /** The table's tags, on which the keys depend. */
  readonly tags: string;
  /** Their sort keys, in order. */
  readonly keys: readonly string[];
  /** Absent when it has one device, since it is then decoded only if that is wanted. */
  readonly sorted?: {
    readonly tablet: TableTablet;
    /** Its rows by device, and where each device's start among them. */
    readonly rows: Int32Array;
    readonly starts: Int32Array;
  };
}

/** What is too large to be left uncounted lies in the cache, under the key that is given here. */
const frameDevices = new WeakMap<TabletFrame, FrameDevices | string>();

function devicesOf(
  frame: TabletFrame,
  names: readonly string[],
  tags: string,
  cache: ScanCache,
): FrameDevices {
  const noted = frameDevices.get(frame);
  const known = typeof noted === "string" ? (cache.data.get(noted) as FrameDevices) : noted;
  if (known?.tags === tags) return known;
  const tablet = decodeTablet(frame) as TableTablet;
  const devices = Array.from(rowsByDevice(tablet, names).values(), ({ id, picks }) => ({
    key: sortKeyOf(id),
    picks,
  })).sort((a, b) => (a.key < b.key ? -1 : 1));
  const keys = devices.map(({ key }) => key);
  if (keys.length <= 1) {
    frameDevices.set(frame, { tags, keys });
    return { tags, keys };
  }
  const rows = new Int32Array(tablet.timestamps.length);
  const starts = new Int32Array(keys.length + 1);
  let bytes = 2 * frame.bytes.length + rows.byteLength;
  for (const [at, { key, picks }] of devices.entries()) {
    rows.set(picks, starts[at]);
    starts[at + 1] = starts[at] + picks.length;
    bytes += KEY_BYTES + key.length;
  }
  const texts = tablet.columns.filter(({ values }) => Array.isArray(values));
  const found = { tags, keys, sorted: { tablet, rows, starts } };
  const key = `frame ${cache.nextSerial()}`;
  cache.data.set(key, found, bytes + TEXT_CELL_BYTES * texts.length * rows.length);
  frameDevices.set(frame, key);
  return found;
}

/** Gives `visit` the place of each wanted key from `from` on, until it answers false. */
function visitKeys(
  keys: readonly string[],
  from: string,
  seek: Seek,
  visit: (at: number) => boolean,
): void {
  const placeOf = (key: string): number => firstWhere(0, keys.length - 1, (at) => keys[at] >= key);
  for (let at = placeOf(from); at < keys.length; ) {
    const next = seek(keys[at]);
    if (next === null) return;
    if (next !== keys[at]) at = placeOf(next);
    else if (!visit(at++)) return;
  }
}

/** The key of the `count`th wanted device from `from` on. Undefined when no more than those are left. */
function endOfRound(
  frames: readonly FrameDevices[],
  from: string,
  seek: Seek,
  count: number,
): string | undefined {
  let least = new Set<string>();
  let last: string | undefined;
  const keepLeast = (): void => {
    const kept = [...least].sort().slice(0, count);
    [least, last] = [new Set(kept), kept[count - 1]];
  };
  for (const { keys } of frames) {
    if (last !== undefined && keys[0] > last) continue;
    visitKeys(keys, from, seek, (at) => {
      if (last !== undefined && keys[at] > last) return false;
      if (least.add(keys[at]).size >= 2 * count) keepLeast();
      return true;
    });
  }
  if (least.size > count) keepLeast();
  return last;
}

function pickedRows(
  { keys, sorted }: Required<FrameDevices>,
  places: readonly number[],
): PickedRows {
  return places.map((at) => {
    const id = deviceOfSortKey(keys[at]);
    const picks = Array.from(sorted.rows.subarray(sorted.starts[at], sorted.starts[at + 1]));
    return [deviceKey(id), { id, picks }];
  });
}

/** In `compareDevices` order. A table's tablets matter at any time, since they also set attributes. */
export function* unflushedTableDevices(
  region: LoggedRegion,
  deletions: Deletions,
  cache: ScanCache,
  { table, tags: values, from: first }: Pick<DeviceQuery, "table" | "tags" | "from">,
): Generator<GatheredDevice, void> {
  const schema = findTable(region.database, table);
  // The log may know of tags that the region's schema lacks as yet.
  const tags = new Map(
    schema?.columns.flatMap((it) => (it.category === "TAG" ? [[it.name, it]] : [])),
  );
  const logged: LoggedFrame[] = [];
  for (const { frames, index } of insertsOf(region)) {
    for (const frame of deletions.dropsTable(table, index) ? [] : frames) {
      const { header } = frame;
      if (header.model !== "table" || header.table !== table) continue;
      logged.push([frame, index]);
      for (const it of header.columns) if (it.category === "TAG") tags.set(it.name, it);
    }
  }
  const columns = [...tags.values()];
  const names = tagNames(columns);
  const layout = JSON.stringify(names);
  const devices = logged.map(([frame]) => devicesOf(frame, names, layout, cache));
  const seek = seekTags(table, values);
  for (let from = first, count = FIRST_ROUND_DEVICES; logged.length > 0; ) {
    const last = endOfRound(devices, from, seek, count);
    const gatherer = new DeviceGatherer([{ name: table, columns }], deletions);
    for (const [at, [frame, index]] of logged.entries()) {
      const { keys, sorted } = devices[at];
      if (last !== undefined && keys[0] > last) continue;
      const places: number[] = [];
      visitKeys(keys, from, seek, (it) => (last ?? keys[it]) >= keys[it] && places.push(it) > 0);
      if (places.length === 0) continue;
      if (!sorted) gatherer.add(decodeTablet(frame), index, 0);
      else gatherer.add(sorted.tablet, index, 0, pickedRows({ ...devices[at], sorted }, places));
    }
    yield* gatherer.devices();
    if (last === undefined) return;
    [from, count] = [keyAfter(last), Math.min(ROUND_DEVICES_MAX, count * ROUND_GROWTH)];
  }
}
