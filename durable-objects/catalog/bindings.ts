import { and, eq, isNotNull, type SQL } from "drizzle-orm";
import type { Database } from "../../core/catalog/schema.ts";
import { isUnder } from "../../core/path.ts";
import { scopeOf } from "../../core/pattern/scope.ts";
import type { Reader } from "../../core/reader.ts";
import { isConsensus } from "../../core/reader.ts";
import type { NamedRegion, RegionRef } from "../../core/region.ts";
import { consensusReader } from "../../delivery/pipes/consensus.ts";
import type { Db } from "../../platform/database.ts";
import type { LiveRegion } from "../../rpc/catalog.ts";
import { bindings, readers, regions } from "../../schema/catalog.ts";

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
  /** By id. Regions come and go in no transaction that could be rolled back. */
  readonly #regions: Map<string, LiveRegion>;
  readonly #isFilling: (region: RegionRef) => boolean;

  /** `regionCountOf` gives undefined for a database that is dropped. */
  constructor(db: Db, regionCountOf: (databaseId: number) => number | undefined) {
    this.#db = db;
    const rows = db.select().from(regions).all();
    this.#regions = new Map(rows.map((region) => [region.id, region]));
    this.#isFilling = ({ addedTo, databaseId, number }) =>
      addedTo !== undefined && number >= (regionCountOf(databaseId) ?? Number.POSITIVE_INFINITY);
  }

  /** Those that serve. One that a growth is still filling is for nobody to find. */
  regions(databaseId?: number): LiveRegion[] {
    return this.#registered(databaseId).filter(({ ref }) => !this.#isFilling(ref));
  }

  /** The leaders that a growth is still filling. */
  filling(databaseId: number): RegionRef[] {
    return this.#registered(databaseId).flatMap(({ ref }) =>
      !ref.replica && this.#isFilling(ref) ? ref : [],
    );
  }

  #registered(databaseId?: number): LiveRegion[] {
    const all = [...this.#regions.values()];
    return databaseId === undefined ? all : all.filter((it) => it.databaseId === databaseId);
  }

  region(id: string): NamedRegion | undefined {
    const region = this.#regions.get(id);
    return region && named(region);
  }

  /** A database's regions, without their replicas. */
  leaders(databaseId: number): RegionRef[] {
    return this.regions(databaseId).flatMap(({ ref }) => (ref.replica ? [] : ref));
  }

  allReaders(): Reader[] {
    const rows = this.#db.select().from(readers).where(isNotNull(readers.reader)).all();
    return rows.flatMap(({ reader }) => reader ?? []);
  }

  /** Null for a reader that was dropped, and undefined for one that never was. */
  reader(id: string): Reader | null | undefined {
    return this.#db.select().from(readers).where(eq(readers.id, id)).get()?.reader;
  }

  isBound(readerId: string, regionId: string): boolean {
    return this.#db.select().from(bindings).where(isRow(readerId, regionId)).get() !== undefined;
  }

  /** All that it reads, or those of the databases at or `under` a name. */
  regionsOf(readerId: string, under?: string): NamedRegion[] {
    if (under !== undefined) {
      const near = this.#registered().filter(({ database }) => isUnder(database, under));
      return near.filter(({ id }) => this.isBound(readerId, id)).map(named);
    }
    const rows = this.#db.select().from(bindings).where(eq(bindings.readerId, readerId)).all();
    const bound = new Set(rows.map(({ regionId }) => regionId));
    return this.#registered().flatMap((it) => (bound.has(it.id) ? named(it) : []));
  }

  readersOf(regionId: string): Reader[] {
    const rows = this.#db.select().from(bindings).where(eq(bindings.regionId, regionId)).all();
    return rows.flatMap(({ readerId }) => this.reader(readerId) ?? []);
  }

  /** Gives the readers that it is newly bound to: none when it is known already. */
  addRegion(ref: RegionRef, database: Database): Reader[] {
    const { id: databaseId, model, name } = database;
    if (this.#regions.has(ref.id)) return [];
    const region = { id: ref.id, databaseId, model, database: name, ref };
    this.#db.insert(regions).values(region).run();
    this.#regions.set(ref.id, region);
    if (ref.replica) return [];
    const isFilling = this.#isFilling(ref);
    const bound = this.allReaders().filter(
      (it) => it.followsLog && selects(it)(database) && (!isFilling || isConsensus(it)),
    );
    for (const { id } of bound) this.bind(id, ref.id);
    return bound;
  }

  /** Gives the readers that were bound to it. */
  removeRegion(id: string): Reader[] {
    const bound = this.readersOf(id);
    this.#db.delete(regions).where(eq(regions.id, id)).run();
    this.#db.delete(bindings).where(eq(bindings.regionId, id)).run();
    this.#regions.delete(id);
    return bound;
  }

  /** Binds it to each region of `databases` that it may select from. It keeps those that it has. */
  putReader(reader: Reader, databases: readonly Database[]): void {
    this.#save(reader.id, reader);
    const selected = new Set(databases.filter(selects(reader)).map(({ id }) => id));
    for (const { id, databaseId, ref } of this.regions()) {
      if (!ref.replica && selected.has(databaseId)) this.bind(reader.id, id);
    }
  }

  /** Gives the regions that it was bound to. */
  removeReader(id: string): RegionRef[] {
    const had = this.regionsOf(id);
    this.#save(id, null);
    this.#db.delete(bindings).where(eq(bindings.readerId, id)).run();
    return had;
  }

  bind(readerId: string, regionId: string): void {
    this.#db.insert(bindings).values({ regionId, readerId }).onConflictDoNothing().run();
  }

  #save(id: string, reader: Reader | null): void {
    this.#db
      .insert(readers)
      .values({ id, reader })
      .onConflictDoUpdate({ target: readers.id, set: { reader } })
      .run();
  }
}

function named({ ref, database }: LiveRegion): NamedRegion {
  return { ...ref, database };
}

function isRow(readerId: string, regionId: string): SQL | undefined {
  return and(eq(bindings.regionId, regionId), eq(bindings.readerId, readerId));
}

/**
 * A replica's pipe is made with its database, and goes when a dropped one's regions have drained.
 * Gives the readers that came or went.
 */
export function keepConsensusPipes(
  registered: Bindings,
  before: readonly Database[],
  after: readonly Database[],
): Reader[] {
  const made = after
    .filter(({ id, replicas }) => replicas.length > 0 && !isAmong(before, id))
    .flatMap((database) =>
      database.replicas.map((location) => consensusReader(crypto.randomUUID(), database, location)),
    );
  for (const reader of made) registered.putReader(reader, []);
  const drained = registered.allReaders().filter((reader) => {
    const replica = reader.kind === "pipe" ? reader.replica : undefined;
    if (!replica || isAmong(after, replica.databaseId)) return false;
    return registered.leaders(replica.databaseId).length === 0;
  });
  for (const { id } of drained) registered.removeReader(id);
  return [...made, ...drained];
}

function isAmong(databases: readonly Database[], id: number): boolean {
  return databases.some((database) => database.id === id);
}
