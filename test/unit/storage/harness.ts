import { deviceKey, tableDeviceId, treeDevicePath } from "../../../core/device.ts";
import { DEFAULT_TUNING } from "../../../core/settings.ts";
import { cellAt, columnOf } from "../../../core/tablet.ts";
import { ALL_TIME } from "../../../core/time.ts";
import { encodeTablet } from "../../../formats/tablet/binary.ts";
import { bytesSource, TsFileReader } from "../../../formats/tsfile/index.ts";
import { MemoryBudget } from "../../../platform/budget.ts";
import { RegionFiles } from "../../../storage/files/region-files.ts";
import { readFilePart } from "../../../storage/scan/file-part.ts";
import { RegionSource } from "../../../storage/scan/region-source.ts";

export const EVERYTHING = { mayTouch: () => true, hasSeries: () => true, hasTable: () => true };

/** The part of R2 that storage uses. `onPut` runs before and after each put, and may throw. */
export class MemoryBucket {
  objects = new Map();
  everPut = new Set();
  gets = 0;
  bytesPut = 0;
  onPut = () => {};

  async put(key, bytes) {
    if (this.everPut.has(key)) throw new Error(`The key ${key} is used again.`);
    this.everPut.add(key);
    await this.onPut();
    this.objects.set(key, bytes.slice());
    this.bytesPut += bytes.length;
    await this.onPut();
  }

  async get(key, { range }) {
    this.gets++;
    const bytes = this.objects.get(key)?.slice(range.offset, range.offset + range.length);
    return bytes ? { arrayBuffer: async () => bytes.buffer } : null;
  }

  async delete(keys) {
    for (const key of keys) this.objects.delete(key);
  }

  /** Pages are short, as R2's may be. */
  async list({ prefix, cursor = "" }) {
    const keys = [...this.objects.keys()].filter((key) => key.startsWith(prefix) && key > cursor);
    const page = keys.sort().slice(0, 2);
    return { objects: page.map((key) => ({ key })), truncated: keys.length > 2, cursor: page[1] };
  }
}

/** Rows are JSON, as in SQLite, and a transaction that throws is undone. */
class MemoryStore {
  rows = new Map();
  writes = [];

  #put(key, value) {
    this.writes.push(key);
    this.rows.set(key, JSON.stringify(value));
  }
  #get = (key) => (this.rows.has(key) ? JSON.parse(this.rows.get(key)) : undefined);
  #keys = (prefix) => [...this.rows.keys()].filter((key) => key.startsWith(prefix));
  #all = (prefix) => this.#keys(prefix).map(this.#get);

  transaction(work) {
    const before = new Map(this.rows);
    try {
      return work();
    } catch (error) {
      this.rows = before;
      throw error;
    }
  }
  state = () => this.#get("state");
  putState = (state) => this.#put("state", state);
  files = () => this.#all("file/");
  putFile = (entry) => this.#put(`file/${entry.id}`, entry);
  deleteFile = (id) => this.rows.delete(`file/${id}`);
  tombstones = () => this.#all("tombstone/");
  oldestTombstone = () => this.tombstones().find(({ removed }) => removed === undefined);
  putTombstone = (entry) => this.#put(`tombstone/${entry.tombstone.index}`, entry);
  deleteTombstone = (index) => this.rows.delete(`tombstone/${index}`);
  pins = () => this.#all("pin/");
  putPin = (pin) => this.#put(`pin/${pin.id}`, pin);
  deletePin = (id) => this.rows.delete(`pin/${id}`);
  watermarks = (bucket, partition) => this.#get(`marks/${bucket}/${partition}`) ?? [];
  putWatermarks = (row) => this.#put(`marks/${row.bucket}/${row.partition}`, row.marks);
  device = (id) => this.#get(`device/${id[0]}/${deviceKey(id)}`);
  devices = (table) => this.#all(`device/${table}/`);
  putDevice = (row) => this.#put(`device/${row.device[0]}/${deviceKey(row.device)}`, row);
  attributeStamps = (bucket) => this.#get(`attribute-stamps/${bucket}`) ?? [];
  putAttributeStamps = (bucket, stamps) => this.#put(`attribute-stamps/${bucket}`, stamps);
  deleteDevice = (id) => this.rows.delete(`device/${id[0]}/${deviceKey(id)}`);
  deleteDevices(table) {
    for (const key of this.#keys(`device/${table}/`)) this.rows.delete(key);
  }
}

/** A log, a clock and a bucket around the real keeper of files. */
export class TestRegion {
  bucket = new MemoryBucket();
  store = new MemoryStore();
  memory = new MemoryBudget();
  log = [];
  now = 1_000_000;

  constructor(model, tables = []) {
    const name = model === "tree" ? "root.db" : "db";
    this.database = { model, name, ttlMs: null, ttlRules: [], tables, version: 1 };
    this.restart();
  }

  restart() {
    this.files = new RegionFiles(
      {
        bucket: this.bucket,
        prefix: "region/",
        precision: "ms",
        tuning: DEFAULT_TUNING,
        database: () => this.database,
        logBytes: (from, through) =>
          this.log
            .slice(from - 1, through)
            .reduce((sum, entry) => sum + (entry.frames?.[0].bytes.length ?? 0), 0),
        readLog: (from, maxBytes) => {
          let room = maxBytes;
          return this.log.slice(from - 1).filter((entry, at) => {
            room -= entry.frames?.[0].bytes.length ?? 0;
            return at === 0 || room >= 0;
          });
        },
      },
      {
        store: this.store,
        memory: this.memory,
        now: () => this.now,
        sleep: async (ms) => {
          this.now += ms;
        },
      },
    );
  }

  alter(changes) {
    this.database = { ...this.database, ...changes, version: this.database.version + 1 };
  }

  write(tablet, origin = []) {
    const index = this.log.length + 1;
    this.log.push({ kind: "insert", index, origin, frames: [encodeTablet(tablet)] });
  }

  delete(deletion) {
    const index = this.log.length + 1;
    this.log.push({ kind: "delete", index, origin: [] });
    this.files.recordDeletion({ index, deletion, origin: [] });
  }

  flush() {
    return this.files.flush(this.log.length);
  }

  /** Follows the alarm until there is none. */
  async settle() {
    for (let steps = 0; this.files.dueAt() !== null; steps++) {
      if (steps > 500) throw new Error("The region does not go quiet.");
      this.now = Math.max(this.now, this.files.dueAt());
      await this.files.maintain();
    }
  }

  get context() {
    return { bucket: this.bucket, database: this.database, precision: "ms", now: this.now };
  }

  source(context) {
    const manifest = this.files.manifest();
    const unflushed = this.log.slice(manifest.flushedIndex);
    const attributes = async (table) => this.files.attributes(table, null);
    return new RegionSource({ ...this.context, manifest, unflushed, attributes, context });
  }

  fileRequest(file, changes = {}) {
    return {
      ...this.context,
      file,
      tombstones: this.files.manifest().tombstones,
      scope: EVERYTHING,
      range: ALL_TIME,
      from: null,
      maxBytes: 1 << 20,
      attributes: async (table, devices) => this.files.attributes(table, devices),
      ...changes,
    };
  }

  async parts(file, changes) {
    const parts = [];
    let from = null;
    do {
      const part = await readFilePart(this.fileRequest(file, { ...changes, from }));
      parts.push({ ...part, from });
      from = part.next;
    } while (from);
    return parts;
  }

  async stretches({ table = null, fields = null, range = ALL_TIME, descending = false } = {}) {
    const found = [];
    for await (const device of this.source().devices({ table, accepts: () => true, range })) {
      for await (const stretch of device.stretches({ fields, range, descending })) {
        found.push({ device, ...stretch, rows: await stretch.read() });
      }
    }
    return found;
  }

  async cells(request = {}) {
    const cells = {};
    for (const { device, rows } of await this.stretches(request)) {
      addRows(cells, request.table ? deviceKey(device.id) : treeDevicePath(device.id), rows);
    }
    return cells;
  }
}

/** Cells are keyed `device|time|field`. A table's row also has a cell with no field name. */
function addRow(cells, device, rows, row) {
  const prefix = `${device}|${rows.timestamps[row]}|`;
  if (device.startsWith("[")) cells[prefix] = "row";
  for (const column of rows.columns) {
    const value = cellAt(column, row);
    if (column.category === "FIELD" && value !== null) cells[prefix + column.name] = value;
  }
}

function addRows(cells, device, rows) {
  for (let row = 0; row < rows.timestamps.length; row++) addRow(cells, device, rows, row);
}

export function deviceOfRow(tablet, row, tags = ["t1", "t2", "t3"]) {
  if (tablet.model === "tree") return tablet.device;
  const columns = tags.map((name) => tablet.columns.find((column) => column.name === name));
  const values = columns.map((column) => (column ? cellAt(column, row) : null));
  return deviceKey(tableDeviceId(tablet.table, values));
}

export function cellsOfTablets(tablets, cells = {}) {
  for (const tablet of tablets) {
    for (const row of tablet.timestamps.keys())
      addRow(cells, deviceOfRow(tablet, row), tablet, row);
  }
  return cells;
}

export async function cellsOfTsFile(bytes, cells = {}) {
  if (!bytes) return cells;
  const reader = await TsFileReader.open(bytesSource(bytes));
  for await (const { id, describe } of reader.devices()) {
    const name = id[0].startsWith("root") ? treeDevicePath(id) : deviceKey(id);
    for (const group of (await describe()).groups) addRows(cells, name, await group.read(null));
  }
  return cells;
}

/** `fields` maps a name to its DOUBLE or TEXT values. */
export function treeTablet(device, times, fields) {
  const columns = Object.entries(fields).map(([name, cells]) => {
    const type = cells.some((cell) => typeof cell === "string") ? "TEXT" : "DOUBLE";
    return columnOf({ name, type, category: "FIELD" }, cells);
  });
  const timestamps = BigInt64Array.from(times, BigInt);
  return { model: "tree", device: `root.db.${device}`, aligned: false, timestamps, columns };
}
