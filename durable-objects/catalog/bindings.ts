import { eq, isNotNull } from "drizzle-orm";
import type { Database } from "../../core/catalog/schema.ts";
import { scopeOf } from "../../core/pattern/scope.ts";
import type { Reader } from "../../core/reader.ts";
import type { NamedRegion, RegionRef } from "../../core/region.ts";
import { consensusReader } from "../../delivery/pipes/consensus.ts";
import type { Db } from "../../platform/database.ts";
import type { LiveRegion } from "../../rpc/catalog.ts";
import { readers, regions } from "../../schema/catalog.ts";

export interface BoundReader {
  readonly reader: Reader;
  readonly regions: readonly string[];
}

function selects(reader: Reader): (database: Database) => boolean {
  const replica = reader.kind === "pipe" ? reader.replica : undefined;
  const scope = scopeOf(reader.selection);
  return ({ id, model, name }) =>
    replica ? replica.databaseId === id : scope.mayTouch(model, name);
}

/**
 * Which readers read which regions. Both are registered here and nowhere else, so whichever comes
 * second finds the other: no region takes a write that a reader could miss.
 */
export class Bindings {
  readonly #db: Db;

  constructor(db: Db) {
    this.#db = db;
  }

  regions(databaseId?: number): LiveRegion[] {
    const within = databaseId === undefined ? undefined : eq(regions.databaseId, databaseId);
    return this.#db.select().from(regions).where(within).all();
  }

  /** A database's regions, without their replicas. */
  leaders(databaseId: number): RegionRef[] {
    return this.regions(databaseId).flatMap(({ ref }) => (ref.replica ? [] : ref));
  }

  refsOf(ids: readonly string[]): NamedRegion[] {
    return ids.flatMap((id) => {
      const region = this.#region(id);
      return region ? { ...region.ref, database: region.database } : [];
    });
  }

  readers(): BoundReader[] {
    const rows = this.#db.select().from(readers).where(isNotNull(readers.reader)).all();
    return rows.flatMap(({ reader, regions }) => (reader ? { reader, regions } : []));
  }

  allReaders(): Reader[] {
    return this.readers().map(({ reader }) => reader);
  }

  /** Null for a reader that was dropped, and undefined for one that never was. */
  reader(id: string): BoundReader | null | undefined {
    const row = this.#db.select().from(readers).where(eq(readers.id, id)).get();
    return row?.reader && { reader: row.reader, regions: row.regions };
  }

  readersOf(regionId: string): Reader[] {
    return this.readers().flatMap(({ reader, regions }) =>
      regions.includes(regionId) ? reader : [],
    );
  }

  /** Gives the readers that it is newly bound to: none when it is known already. */
  addRegion(ref: RegionRef, database: Database): Reader[] {
    const { id: databaseId, model, name } = database;
    if (this.#region(ref.id)) return [];
    this.#db.insert(regions).values({ id: ref.id, databaseId, model, database: name, ref }).run();
    if (ref.replica) return [];
    return this.readers().flatMap(({ reader, regions }) => {
      if (!reader.followsLog || !selects(reader)(database)) return [];
      this.#save(reader.id, reader, [...regions, ref.id]);
      return reader;
    });
  }

  /** Gives the readers that were bound to it. */
  removeRegion(id: string): Reader[] {
    this.#db.delete(regions).where(eq(regions.id, id)).run();
    return this.readers().flatMap(({ reader, regions }) => {
      if (!regions.includes(id)) return [];
      this.#save(
        reader.id,
        reader,
        regions.filter((other) => other !== id),
      );
      return reader;
    });
  }

  /** Binds it to each region of `databases` that it may select from. It keeps those that it has. */
  putReader(reader: Reader, databases: readonly Database[]): void {
    const selected = databases
      .filter(selects(reader))
      .flatMap(({ id }) => this.regions(id))
      .flatMap(({ id, ref }) => (ref.replica ? [] : id));
    const had = this.reader(reader.id)?.regions ?? [];
    this.#save(reader.id, reader, [...new Set([...had, ...selected])]);
  }

  /** Gives the regions that it was bound to. */
  removeReader(id: string): RegionRef[] {
    const had = this.refsOf(this.reader(id)?.regions ?? []);
    this.#save(id, null, []);
    return had;
  }

  #region(id: string): LiveRegion | undefined {
    return this.#db.select().from(regions).where(eq(regions.id, id)).get();
  }

  #save(id: string, reader: Reader | null, regions: readonly string[]): void {
    this.#db
      .insert(readers)
      .values({ id, reader, regions })
      .onConflictDoUpdate({ target: readers.id, set: { reader, regions } })
      .run();
  }
}

/**
 * A replica's pipe is made with its database, and goes when a dropped one's regions have drained.
 * Gives the readers that came or went.
 */
export function keepConsensusPipes(
  bindings: Bindings,
  before: readonly Database[],
  after: readonly Database[],
): Reader[] {
  const made = after
    .filter(({ id, replicas }) => replicas.length > 0 && !isAmong(before, id))
    .flatMap((database) =>
      database.replicas.map((location) => consensusReader(crypto.randomUUID(), database, location)),
    );
  for (const reader of made) bindings.putReader(reader, []);
  const drained = bindings.readers().flatMap(({ reader, regions }) => {
    const replica = reader.kind === "pipe" ? reader.replica : undefined;
    return replica && regions.length === 0 && !isAmong(after, replica.databaseId) ? reader : [];
  });
  for (const { id } of drained) bindings.removeReader(id);
  return [...made, ...drained];
}

function isAmong(databases: readonly Database[], id: number): boolean {
  return databases.some((database) => database.id === id);
}
