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
import type { TableTablet, Tablet } from "../../core/tablet.ts";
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
const TEXT_CELL_BYTES = 32;
const NO_NUMBERS = new Int32Array(0);

/** The devices of one tablet, in order. They take a few dozen bytes each. */
class FrameDevices {
  /** The table's tags, on which the keys depend. */
  readonly layout: string;
  /** Stands for the tablet in the cache. */
  readonly serial: number;
  readonly count: number;
  readonly first: string;
  /** Their sort keys, end to end. */
  readonly #keys: string;
  /** For each device, where its key starts and where its rows do. */
  readonly #starts: Int32Array;
  /** The tablet's rows by device. Empty when all are of one. */
  readonly #rows: Int32Array;

  constructor(tablet: TableTablet, tags: readonly string[], layout: string, serial: number) {
    // A tag may have the name of a field that has been dropped since.
    const columns = tablet.columns.filter(({ category }) => category === "TAG");
    const devices = Array.from(
      rowsByDevice({ ...tablet, columns }, tags).values(),
      ({ id, picks }) => ({
        key: sortKeyOf(id),
        picks,
      }),
    ).sort((a, b) => (a.key < b.key ? -1 : 1));
    this.layout = layout;
    this.serial = serial;
    this.count = devices.length;
    this.first = devices[0]?.key ?? "";
    this.#keys = devices.map(({ key }) => key).join("");
    const isShared = this.count > 1;
    const starts = isShared ? new Int32Array(2 * (this.count + 1)) : NO_NUMBERS;
    this.#starts = starts;
    this.#rows = isShared ? new Int32Array(tablet.timestamps.length) : NO_NUMBERS;
    for (const [at, { key, picks }] of (isShared ? devices : []).entries()) {
      this.#rows.set(picks, starts[2 * at + 1]);
      starts[2 * at + 2] = starts[2 * at] + key.length;
      starts[2 * at + 3] = starts[2 * at + 1] + picks.length;
    }
  }

  get bytes(): number {
    return 2 * this.#keys.length + this.#starts.byteLength + this.#rows.byteLength;
  }

  keyAt(at: number): string {
    return at === 0 ? this.first : this.#keys.slice(this.#starts[2 * at], this.#starts[2 * at + 2]);
  }

  /** Gives `visit` each wanted device from `from` on, until it answers false. */
  visit(from: string, seek: Seek, visit: (key: string, at: number) => boolean): void {
    const placeOf = (key: string): number =>
      firstWhere(0, this.count - 1, (at) => this.keyAt(at) >= key);
    for (let at = placeOf(from); at < this.count; ) {
      const key = this.keyAt(at);
      const next = seek(key);
      if (next === null) return;
      if (next !== key) at = placeOf(next);
      else if (!visit(key, at++)) return;
    }
  }

  rowsOf(places: readonly number[]): PickedRows {
    return places.map((at) => {
      const id = deviceOfSortKey(this.keyAt(at));
      const rows = this.#rows.subarray(this.#starts[2 * at + 1], this.#starts[2 * at + 3]);
      return [deviceKey(id), { id, picks: Array.from(rows) }];
    });
  }
}

/** Those of a tablet of several lie in the cache, where they are counted, under the number here. */
const frameDevices = new WeakMap<TabletFrame, FrameDevices | number>();

/** One count for all caches, since readers that share none may share a frame. */
let lastSerial = 0;

function devicesOf(
  frame: TabletFrame,
  tags: readonly string[],
  layout: string,
  cache: ScanCache,
): FrameDevices {
  const noted = frameDevices.get(frame);
  const known =
    typeof noted === "number" ? (cache.data.get(`devices ${noted}`) as FrameDevices) : noted;
  if (known?.layout === layout) return known;
  const serial = ++lastSerial;
  const devices = new FrameDevices(decodeTablet(frame) as TableTablet, tags, layout, serial);
  if (devices.count > 1) cache.data.set(`devices ${serial}`, devices, devices.bytes);
  frameDevices.set(frame, devices.count > 1 ? serial : devices);
  return devices;
}

/** A tablet of several devices is kept decoded, since each round and each query takes a few of them. */
function sharedTablet(frame: TabletFrame, { serial }: FrameDevices, cache: ScanCache): Tablet {
  const key = `tablet ${serial}`;
  const known = cache.data.get(key) as Tablet | undefined;
  if (known) return known;
  const tablet = decodeTablet(frame);
  const texts = tablet.columns.filter(({ values }) => Array.isArray(values));
  const bytes = frame.bytes.length + TEXT_CELL_BYTES * texts.length * tablet.timestamps.length;
  cache.data.set(key, tablet, bytes);
  return tablet;
}

/** The next `count` wanted devices. */
interface Round {
  /** For each frame, where they stand among its own. */
  readonly places: readonly (readonly number[])[];
  /** The key of the last. Undefined when none is left after them. */
  readonly last: string | undefined;
}

function roundFrom(
  frames: readonly FrameDevices[],
  from: string,
  seek: Seek,
  count: number,
): Round {
  let least = new Set<string>();
  let last: string | undefined;
  const keepLeast = (): void => {
    const kept = [...least].sort().slice(0, count);
    [least, last] = [new Set(kept), kept[count - 1]];
  };
  const isBeyond = (key: string): boolean => last !== undefined && key > last;
  const found = frames.map((devices) => {
    const places: number[] = [];
    if (isBeyond(devices.first)) return places;
    devices.visit(from, seek, (key, at) => {
      if (isBeyond(key)) return false;
      places.push(at);
      if (least.add(key).size >= 2 * count) keepLeast();
      return true;
    });
    return places;
  });
  if (least.size > count) keepLeast();
  for (const [at, places] of found.entries()) {
    while (places.length > 0 && isBeyond(frames[at].keyAt(places[places.length - 1]))) places.pop();
  }
  return { places: found, last };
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
    const { places, last } = roundFrom(devices, from, seek, count);
    const gatherer = new DeviceGatherer([{ name: table, columns }], deletions);
    for (const [at, [frame, index]] of logged.entries()) {
      const own = devices[at];
      if (places[at].length === 0) continue;
      if (own.count === 1) gatherer.add(decodeTablet(frame), index, 0);
      else gatherer.add(sharedTablet(frame, own, cache), index, 0, own.rowsOf(places[at]));
    }
    yield* gatherer.devices();
    if (last === undefined) return;
    [from, count] = [keyAfter(last), Math.min(ROUND_DEVICES_MAX, count * ROUND_GROWTH)];
  }
}
