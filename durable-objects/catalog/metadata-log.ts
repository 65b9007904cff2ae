import {
  and,
  asc,
  between,
  eq,
  gt,
  gte,
  inArray,
  isNotNull,
  max,
  type SQL,
  sql,
} from "drizzle-orm";
import { modelOfChange } from "../../core/catalog/change.ts";
import type { Barrier, MetadataEntry, VersionedEntry } from "../../core/catalog/metadata-log.ts";
import type { Change } from "../../core/catalog/schema.ts";
import { READ_BYTES_MAX } from "../../core/limits.ts";
import type { Stamp } from "../../core/stamp.ts";
import type { Db } from "../../platform/database.ts";
import { barriers, metadataLog } from "../../schema/catalog.ts";
import { isRemoving, removalKey } from "../../storage/removals.ts";

/** Every change of schema, data deletion and privilege, in the one order that all agree on. */
export class MetadataLog {
  readonly #db: Db;

  constructor(db: Db) {
    this.#db = db;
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
    return this.after(
      version,
      limit,
      only ? and(eq(removes, only.key), gte(clock, only.clock)) : isNotNull(removes),
    );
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

  /** The tables and views that a database had when the change `version` dropped it. */
  tablesBefore(database: string, version: number): string[] {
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
