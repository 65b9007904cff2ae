import { eq, sql } from "drizzle-orm";
import type { Db } from "../../platform/database.ts";
import { filePins, fileState, tombstones } from "../../schema/region-files.ts";
import { DeviceStore } from "./device-store.ts";
import { FileTable } from "./file-table.ts";
import type { FileState, FileStore, Pin, TombstoneEntry } from "./store.ts";
import type { StoredMarks, WatermarkRow } from "./watermarks.ts";

export class SqliteFileStore implements FileStore {
  readonly files: FileTable;
  readonly devices: DeviceStore;
  readonly #db: Db;
  readonly #sql: SqlStorage;

  constructor(db: Db) {
    this.#db = db;
    this.#sql = db.$client.sql;
    this.files = new FileTable(this.#sql);
    this.devices = new DeviceStore(this.#sql);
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

  watermarks(bucket: number, partition: string): StoredMarks | undefined {
    const query = "SELECT marks FROM watermarks WHERE bucket = ? AND partition = ?";
    return this.#sql.exec<{ marks: StoredMarks }>(query, bucket, partition).toArray()[0]?.marks;
  }

  putWatermarks({ bucket, partition, marks }: WatermarkRow): void {
    this.#sql.exec(
      "INSERT INTO watermarks VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET marks = excluded.marks",
      bucket,
      partition,
      marks,
    );
  }
}
