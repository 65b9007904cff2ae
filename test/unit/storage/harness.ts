import { readdirSync, readFileSync } from "node:fs";
import { drizzle } from "drizzle-orm/durable-sqlite";
import {
  compareDevices,
  deviceKey,
  tableDeviceId,
  treeDeviceId,
  treeDevicePath,
} from "../../../core/device.ts";
import { DEFAULT_TUNING } from "../../../core/settings.ts";
import { cellAt, columnOf } from "../../../core/tablet.ts";
import { ALL_TIME } from "../../../core/time.ts";
import { decodeDeviceList } from "../../../formats/device-list.ts";
import { encodeTablet } from "../../../formats/tablet/binary.ts";
import { bytesSource, TsFileReader } from "../../../formats/tsfile/index.ts";
import { MemoryBudget } from "../../../platform/budget.ts";
import { RegionFiles } from "../../../storage/files/region-files.ts";
import { SqliteFileStore } from "../../../storage/files/sqlite-store.ts";
import { readFilePart } from "../../../storage/scan/file-part.ts";
import { RegionSource } from "../../../storage/scan/region-source.ts";
import { Sqlite } from "../../sim/platform/sqlite.ts";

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

const MIGRATIONS = new URL("../../../schema/migrations/region/", import.meta.url);

/** The statements of each of a region's migrations. */
export function regionMigrations() {
  const names = readdirSync(MIGRATIONS).filter((name) => name.endsWith(".sql"));
  return names
    .sort()
    .map((name) =>
      readFileSync(new URL(name, MIGRATIONS), "utf8").split("--> statement-breakpoint"),
    );
}

/** A region's tables in real SQLite. `statements` lists what has been run on them since. */
export function regionDatabase(migrations = regionMigrations()) {
  const sqlite = new Sqlite();
  for (const statement of migrations.flat()) sqlite.exec(statement);
  const statements = [];
  const exec = (query, ...values) => {
    statements.push(query);
    return sqlite.exec(query, ...values);
  };
  const db = drizzle({ sql: { exec }, transactionSync: (work) => sqlite.transaction(work) });
  return { sqlite, db, statements };
}

/** A log, a clock and a bucket around the real keeper of files. */
export class TestRegion {
  bucket = new MemoryBucket();
  tables = regionDatabase();
  store = new SqliteFileStore(this.tables.db);
  memory = new MemoryBudget();
  log = [];
  now = 1_000_000;

  constructor(model, tables = [], tuning = {}) {
    this.tuning = tuning;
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
        tuning: { ...DEFAULT_TUNING, ...this.tuning },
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

  /** Given a `pageLimit`, it reads files and devices in pages of so many. */
  source(context) {
    const { files } = this;
    const manifest = files.manifest(this.pageLimit && 0);
    const headers = this.log.flatMap(({ frames = [] }) => frames.map(({ header }) => header));
    return new RegionSource({
      ...this.context,
      manifest,
      unflushed: this.log.slice(manifest.flushedIndex),
      context,
      filePage: async (query) => files.page({ ...query, limit: this.pageLimit ?? query.limit }),
      devicePage: async (query) =>
        files.devices({ ...query, limit: this.pageLimit ?? query.limit }),
      treeDevices: () =>
        [...new Map(headers.map((it) => [it.device, it])).values()].sort((a, b) =>
          compareDevices(treeDeviceId(a.device), treeDeviceId(b.device)),
        ),
    });
  }

  /** Those that have been flushed. */
  devicesOf(table) {
    return [...decodeDeviceList(this.files.devices({ table, from: "", stamps: true }).devices)];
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
      attributes: async (devices) => this.files.attributes(devices),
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
