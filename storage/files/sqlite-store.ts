import { and, eq, gte, lt, sql } from "drizzle-orm";
import type { DeviceAttributes } from "../../core/device.ts";
import { type DeviceId, deviceKey } from "../../core/device.ts";
import { SQLITE_ROW_BYTES_MAX } from "../../core/limits.ts";
import type { Db } from "../../platform/database.ts";
import {
  attributeStamps,
  filePins,
  fileState,
  files,
  tableDevices,
  tombstones,
  watermarks,
} from "../../schema/region-files.ts";
import type {
  AttributeStamps,
  FileEntry,
  FileState,
  FileStore,
  Pin,
  TombstoneEntry,
} from "./store.ts";
import type { Marks, WatermarkRow } from "./watermarks.ts";

/** At three bytes a character, this leaves half of a row for the device's key. */
const ROW_CHARACTERS_MAX = Math.floor(SQLITE_ROW_BYTES_MAX / 6);

/** Text in lengths that fit a row, never cut inside a surrogate pair. */
function cutToRows(text: string): string[] {
  const parts: string[] = [];
  for (let start = 0; start < text.length; ) {
    const limit = start + ROW_CHARACTERS_MAX;
    const end = (text.codePointAt(limit - 1) ?? 0) > 0xffff ? limit - 1 : limit;
    parts.push(text.slice(start, end));
    start = end;
  }
  return parts;
}

/**
 * A device is nearly always one row. Attributes too long for that go on in rows whose keys add a
 * number to the device's, and so sort right after it.
 */
function joinDeviceRows(
  rows: readonly { device: string; attributes: string }[],
): DeviceAttributes[] {
  const texts = new Map<string, string>();
  for (const { device, attributes } of rows) {
    const key = device.slice(0, device.lastIndexOf("]") + 1);
    texts.set(key, (texts.get(key) ?? "") + attributes);
  }
  return [...texts].map(([key, text]) => ({ device: JSON.parse(key), values: JSON.parse(text) }));
}

const ofOneDevice = and(
  eq(tableDevices.tableName, sql.placeholder("table")),
  gte(tableDevices.device, sql.placeholder("key")),
  lt(tableDevices.device, sql.placeholder("end")),
);

/** A flush runs these for every device, and the query builder costs eight times the query. */
function prepareDeviceStatements(db: Db) {
  return {
    select: db
      .select()
      .from(tableDevices)
      .where(ofOneDevice)
      .orderBy(tableDevices.device)
      .prepare(),
    remove: db.delete(tableDevices).where(ofOneDevice).prepare(),
    insert: db
      .insert(tableDevices)
      .values({
        tableName: sql.placeholder("table"),
        device: sql.placeholder("key"),
        attributes: sql.placeholder("text"),
      })
      .prepare(),
  };
}

function prepareWatermarkStatements(db: Db) {
  const [bucket, partition, marks] = ["bucket", "partition", "marks"].map(sql.placeholder);
  const matches = and(eq(watermarks.bucket, bucket), eq(watermarks.partition, partition));
  const target = [watermarks.bucket, watermarks.partition];
  return {
    select: db.select().from(watermarks).where(matches).prepare(),
    put: db
      .insert(watermarks)
      .values({ bucket, partition, marks })
      .onConflictDoUpdate({ target, set: { marks: sql`${marks}` } })
      .prepare(),
  };
}

function boundsOf(device: DeviceId): { table: string; key: string; end: string } {
  const key = deviceKey(device);
  return { table: device[0] as string, key, end: `${key}~` };
}

export class SqliteFileStore implements FileStore {
  readonly #db: Db;
  readonly #device: ReturnType<typeof prepareDeviceStatements>;
  readonly #watermarks: ReturnType<typeof prepareWatermarkStatements>;

  constructor(db: Db) {
    this.#db = db;
    this.#device = prepareDeviceStatements(db);
    this.#watermarks = prepareWatermarkStatements(db);
  }

  transaction<T>(work: () => T): T {
    let result: T | undefined;
    this.#db.transaction(() => {
      result = work();
    });
    return result as T;
  }

  state(): FileState | undefined {
    const [row] = this.#db.select().from(fileState).all();
    return row && JSON.parse(row.state);
  }

  putState(state: FileState): void {
    const set = { state: JSON.stringify(state) };
    const insert = this.#db.insert(fileState).values({ id: 1, ...set });
    insert.onConflictDoUpdate({ target: fileState.id, set }).run();
  }

  files(): FileEntry[] {
    const rows = this.#db.select().from(files).all();
    return rows.map(({ entry }) => JSON.parse(entry));
  }

  putFile(entry: FileEntry): void {
    const set = { entry: JSON.stringify(entry) };
    const insert = this.#db.insert(files).values({ id: entry.id, ...set });
    insert.onConflictDoUpdate({ target: files.id, set }).run();
  }

  deleteFile(id: number): void {
    this.#db.delete(files).where(eq(files.id, id)).run();
  }

  tombstones(): TombstoneEntry[] {
    const rows = this.#db.select().from(tombstones).orderBy(tombstones.logIndex).all();
    return rows.map(({ entry }) => JSON.parse(entry));
  }

  oldestTombstone(): TombstoneEntry | undefined {
    const isCurrent = sql`json_extract(${tombstones.entry}, '$.removed') is null`;
    const current = this.#db.select().from(tombstones).where(isCurrent);
    const row = current.orderBy(tombstones.logIndex).limit(1).get();
    return row && JSON.parse(row.entry);
  }

  putTombstone(entry: TombstoneEntry): void {
    const set = { entry: JSON.stringify(entry) };
    const insert = this.#db.insert(tombstones).values({ logIndex: entry.tombstone.index, ...set });
    insert.onConflictDoUpdate({ target: tombstones.logIndex, set }).run();
  }

  deleteTombstone(index: number): void {
    this.#db.delete(tombstones).where(eq(tombstones.logIndex, index)).run();
  }

  pins(): Pin[] {
    return this.#db.select().from(filePins).all();
  }

  putPin(pin: Pin): void {
    this.#db.insert(filePins).values(pin).run();
  }

  deletePin(id: string): void {
    this.#db.delete(filePins).where(eq(filePins.id, id)).run();
  }

  watermarks(bucket: number, partition: string): Marks {
    const [row] = this.#watermarks.select.all({ bucket, partition });
    return row ? JSON.parse(row.marks) : [];
  }

  putWatermarks({ bucket, partition, marks }: WatermarkRow): void {
    this.#watermarks.put.run({ bucket, partition, marks: JSON.stringify(marks) });
  }

  device(device: DeviceId): DeviceAttributes | undefined {
    return joinDeviceRows(this.#device.select.all(boundsOf(device)))[0];
  }

  devices(table: string): DeviceAttributes[] {
    const rows = this.#db.select().from(tableDevices).where(eq(tableDevices.tableName, table));
    return joinDeviceRows(rows.orderBy(tableDevices.device).all());
  }

  putDevice({ device, values }: DeviceAttributes): void {
    const bounds = boundsOf(device);
    this.#device.remove.run(bounds);
    for (const [at, text] of cutToRows(JSON.stringify(values)).entries()) {
      const key = at === 0 ? bounds.key : `${bounds.key}${String(at).padStart(6, "0")}`;
      this.#device.insert.run({ table: bounds.table, key, text });
    }
  }

  attributeStamps(bucket: number): AttributeStamps {
    const row = this.#db
      .select()
      .from(attributeStamps)
      .where(eq(attributeStamps.bucket, bucket))
      .get();
    return row ? JSON.parse(row.stamps) : [];
  }

  putAttributeStamps(bucket: number, stamps: AttributeStamps): void {
    const set = { stamps: JSON.stringify(stamps) };
    const insert = this.#db.insert(attributeStamps).values({ bucket, ...set });
    insert.onConflictDoUpdate({ target: attributeStamps.bucket, set }).run();
  }

  deleteDevice(device: DeviceId): void {
    this.#device.remove.run(boundsOf(device));
  }

  deleteDevices(table: string): void {
    this.#db.delete(tableDevices).where(eq(tableDevices.tableName, table)).run();
  }
}
