import {
  and,
  asc,
  between,
  eq,
  gt,
  gte,
  inArray,
  isNotNull,
  lt,
  lte,
  max,
  min,
  type SQL,
  sql,
} from "drizzle-orm";
import { modelOfChange } from "../../core/catalog/change.ts";
import type { Barrier, MetadataEntry, VersionedEntry } from "../../core/catalog/metadata-log.ts";
import type { Change } from "../../core/catalog/schema.ts";
import { READ_BYTES_MAX } from "../../core/limits.ts";
import type { Stamp } from "../../core/stamp.ts";
import { TIME_MIN } from "../../core/time.ts";
import type { Db } from "../../platform/database.ts";
import { loadLongText, saveLongText } from "../../platform/documents.ts";
import { barriers, metadataLog } from "../../schema/catalog.ts";
import { hashText } from "../../storage/files/watermarks.ts";
import { isRemoving, removalKey } from "../../storage/removals.ts";
import type { Subject } from "./subjects.ts";

const DROPPED_TABLES = "dropped-tables:";
const TIME_DIGITS = 16;

// A subject's key is a hash of each step of its path, a full stop, and the two ends of its range, all
// in hex of a fixed width. So keys sort by path and then by start. A chance match costs only time.

const keyOfPath = (path: readonly string[]): string =>
  path.map((step) => hashText(step).toString(16).padStart(8, "0")).join("");
const keyOfTime = (time: bigint): string =>
  (time - TIME_MIN).toString(16).padStart(TIME_DIGITS, "0");
/** Above every hex digit. */
const LAST = "g";
const START_KEY = sql`substr(${metadataLog.subject}, ${-2 * TIME_DIGITS}, ${TIME_DIGITS})`;
const END_KEY = sql`substr(${metadataLog.subject}, ${-TIME_DIGITS})`;

/**
 * The changes of schema, data deletions and privileges, in the one order that all agree on. Trimming
 * leaves gaps among the versions, and never takes the last entry or the greatest stamp.
 */
export class MetadataLog {
  readonly #db: Db;
  readonly #storage: DurableObjectStorage;

  constructor(db: Db, storage: DurableObjectStorage) {
    this.#db = db;
    this.#storage = storage;
  }

  get version(): number {
    const last = this.#db
      .select({ version: max(metadataLog.version) })
      .from(metadataLog)
      .get();
    return last?.version ?? 0;
  }

  /** The greatest stamp clock of any entry. */
  get clock(): number {
    return (
      this.#db
        .select({ clock: max(metadataLog.clock) })
        .from(metadataLog)
        .get()?.clock ?? 0
    );
  }

  stamped([clock, node]: Stamp): MetadataEntry[] {
    const rows = this.#db.select().from(metadataLog).where(eq(metadataLog.clock, clock)).all();
    return rows.flatMap(({ entry }) => (entry.stamp?.[1] === node ? entry : []));
  }

  /** As `after`, of the removals that are remembered: all, or those under one key from a clock on. */
  removalsAfter(
    version: number,
    limit: number,
    only?: { key: string; clock: number },
  ): VersionedEntry[] {
    const { removes, clock } = metadataLog;
    if (!only) return this.after(version, limit, isNotNull(removes));
    const from = version > 0 ? version : this.#lastVersionBefore(only.clock);
    return this.after(from, limit, and(eq(removes, only.key), gte(clock, only.clock)));
  }

  /** No entry up to this version has reached `clock`. A live pipe asks about the last few only. */
  #lastVersionBefore(clock: number): number {
    // The plus makes SQLite go by the index of clocks, and not through the versions from the first.
    const first = this.#db
      .select({ version: min(sql`+${metadataLog.version}`).mapWith(Number) })
      .from(metadataLog)
      .where(gte(metadataLog.clock, clock))
      .get()?.version;
    return first ? first - 1 : this.version;
  }

  /** Whether the database that had this id has been dropped. */
  hasDropped(databaseId: number): boolean {
    const last = this.#db
      .select({ version: max(barriers.version) })
      .from(barriers)
      .where(eq(barriers.databaseId, databaseId))
      .get();
    return (
      this.barriersAfter(databaseId, (last?.version ?? 1) - 1)[0]?.change.kind === "drop-database"
    );
  }

  /** `barrierIn` are the ids of the databases whose regions must log it too. */
  append(version: number, entry: MetadataEntry, barrierIn: readonly number[]): void {
    const { change, stamp, removal } = entry;
    const removes =
      removal && isRemoving(change) ? removalKey(modelOfChange(change), change.database) : null;
    this.#db.insert(metadataLog).values({ version, entry, clock: stamp?.[0], removes }).run();
    for (const databaseId of barrierIn) {
      this.#db.insert(barriers).values({ databaseId, version }).run();
    }
  }

  file(version: number, { path, range }: Subject): void {
    const subject = `${keyOfPath(path)}.${keyOfTime(range.start)}${keyOfTime(range.end)}`;
    this.#db.update(metadataLog).set({ subject }).where(eq(metadataLog.version, version)).run();
  }

  /** The filed entries whose subjects may lie within this one. */
  *filedUnder({ path, range }: Subject): Generator<VersionedEntry> {
    const [key, start, end] = [keyOfPath(path), keyOfTime(range.start), keyOfTime(range.end)];
    const isWithin = and(gte(START_KEY, start), lte(END_KEY, end));
    yield* this.#filed(`${key}.${start}`, `${key}.${end}${LAST}`, isWithin);
    yield* this.#filed(`${key}0`, key + LAST, isWithin);
  }

  /** The filed entries whose subjects may hold this one. */
  filedOver({ path, range }: Subject): VersionedEntry[] {
    const [start, end] = [keyOfTime(range.start), keyOfTime(range.end)];
    return path.flatMap((_, at) => {
      const key = keyOfPath(path.slice(0, at + 1));
      return [...this.#filed(`${key}.`, `${key}.${start}${LAST}`, gte(END_KEY, end))];
    });
  }

  *#filed(from: string, to: string, among: SQL | undefined): Generator<VersionedEntry> {
    const { subject, version } = metadataLog;
    const inKeys = and(gte(subject, from), lt(subject, to), among);
    for (const found of this.#db.select({ version }).from(metadataLog).where(inKeys).all()) {
      const row = this.#db.select().from(metadataLog).where(eq(version, found.version)).get();
      if (row) yield { ...row.entry, version: row.version };
    }
  }

  remove(version: number): void {
    this.#db.delete(metadataLog).where(eq(metadataLog.version, version)).run();
    this.#db.delete(barriers).where(eq(barriers.version, version)).run();
  }

  /** At most `limit`, and few enough for one call. */
  after(version: number, limit: number, among?: SQL): VersionedEntry[] {
    const later = and(gt(metadataLog.version, version), among);
    const sizes = this.#db
      .select({ bytes: sql<number>`length(cast(${metadataLog.entry} as blob))` })
      .from(metadataLog)
      .where(later)
      .orderBy(asc(metadataLog.version))
      .limit(limit)
      .all();
    let count = 0;
    for (let bytes = 0; count < sizes.length && bytes < READ_BYTES_MAX; count++)
      bytes += sizes[count].bytes;
    if (count === 0) return [];
    const rows = this.#db
      .select()
      .from(metadataLog)
      .where(later)
      .orderBy(asc(metadataLog.version))
      .limit(count)
      .all();
    return rows.map(({ version, entry }) => ({ ...entry, version }));
  }

  /** Call it before the entries that tell them are removed. */
  keepTablesBefore(database: string, version: number): void {
    const tables = JSON.stringify(this.tablesBefore(database, version));
    saveLongText(this.#storage, DROPPED_TABLES + version, tables);
  }

  /** The tables and views that a database had when the change `version` dropped it. */
  tablesBefore(database: string, version: number): string[] {
    const kept = loadLongText(this.#storage, DROPPED_TABLES + version);
    if (kept !== null) return JSON.parse(kept);
    const dropped = this.#db.select().from(barriers).where(eq(barriers.version, version)).get();
    const field = (path: string): SQL<string> =>
      sql`json_extract(${metadataLog.entry}, ${`$.change.${path}`})`;
    // A database's id is the version that created it.
    const life = between(metadataLog.version, dropped?.databaseId ?? version, version);
    // Another site's drop is on record also where newer cells kept the table.
    const tookEffect = sql`json_extract(${metadataLog.entry}, '$.isInert') is null`;
    const rows = this.#db
      .select({ created: field("schema.name"), named: field("table") })
      .from(metadataLog)
      .where(
        and(
          life,
          eq(field("database"), database),
          inArray(field("kind"), ["create-table", "drop-table", "set-view"]),
          tookEffect,
        ),
      )
      .orderBy(asc(metadataLog.version))
      .all();
    const tables = new Set<string>();
    for (const { created, named } of rows) {
      if (created) tables.add(created);
      else tables.delete(named);
    }
    return [...tables];
  }

  barriersAfter(databaseId: number, version: number): Barrier[] {
    const rows = this.#db
      .select({ version: barriers.version, entry: metadataLog.entry })
      .from(barriers)
      .innerJoin(metadataLog, eq(metadataLog.version, barriers.version))
      .where(and(eq(barriers.databaseId, databaseId), gt(barriers.version, version)))
      .orderBy(asc(barriers.version))
      .all();
    return rows.map(({ version, entry }) => ({
      version,
      change: entry.change as Change,
      origin: entry.origin,
      stamp: entry.stamp,
    }));
  }
}
