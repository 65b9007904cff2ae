import { findTable } from "../core/catalog/lookup.ts";
import type { Database } from "../core/catalog/schema.ts";
import type { Deletion } from "../core/deletion.ts";
import { fail } from "../core/errors.ts";
import { groupBy } from "../core/groups.ts";
import type { RegionRef } from "../core/region.ts";
import { regionRef } from "../core/region.ts";
import type { Model, Tablet } from "../core/tablet.ts";
import { byRegion } from "../core/write/partition.ts";
import type { Env } from "../platform/env.ts";
import { changeLog, regionCatalog, schemaCatalog } from "../rpc/catalog.ts";
import { regionAt } from "../rpc/region.ts";
import { openSource } from "../rpc/region-data.ts";
import { keepCurrentCells, keepUnwrittenCells } from "../storage/scan/current-cells.ts";
import { survivorsOf } from "../storage/scan/survivors.ts";

/** A region, and the count of regions that its database has. */
interface Holder {
  readonly region: RegionRef;
  readonly regionCount: number;
}

/** A dropped database's region keeps the schema that it last heard of. */
function knowsSchemaOf({ tables }: Database, tablet: Tablet): boolean {
  if (tablet.model === "tree") return true;
  const known = tables.find(({ name }) => name === tablet.table)?.columns ?? [];
  return tablet.columns.every((column) => known.some(({ name }) => name === column.name));
}

/**
 * What is stored now in place of one region's past, against which something that was parked is
 * made harmless before it is delivered late.
 */
export class CurrentData {
  readonly isDropped: boolean;
  readonly #env: Env;
  readonly #region: RegionRef;
  /** Null once its region is gone too. */
  readonly #database: Database | null;
  readonly #successors: readonly Holder[];
  /** A region hears of a new table or column only when asked, and their cells would count as gone. */
  readonly #catalogVersion: number;

  private constructor(
    env: Env,
    region: RegionRef,
    catalogVersion: number,
    database: Database | null,
    successors: readonly Holder[] | null,
  ) {
    this.isDropped = successors !== null;
    this.#env = env;
    this.#region = region;
    this.#database = database;
    this.#successors = successors ?? [];
    this.#catalogVersion = catalogVersion;
  }

  static async of(env: Env, region: RegionRef, model: Model, name: string): Promise<CurrentData> {
    const databases = await schemaCatalog(env).databases([{ model, name }]);
    const version = await changeLog(env).version();
    const own = databases.find(({ id }) => id === region.databaseId);
    if (own) return new CurrentData(env, region, version, own, null);
    const successors = await Promise.all(
      databases.map(async ({ id, regionCount }) =>
        (await regionCatalog(env).regions(id)).flatMap(({ ref }) =>
          ref.replica ? [] : { region: ref, regionCount },
        ),
      ),
    );
    const last = (await regionAt(env, region).switches(region))?.database ?? null;
    return new CurrentData(env, region, version, last, successors.flat());
  }

  /**
   * Leaves out the cells that have been overwritten or deleted, as far as anything still tells. Those of
   * a device that has moved are given to `passOn`, since only the task in its new region can keep them
   * in order with its later values. That gives false if there is no such task yet.
   */
  async narrow(
    tablets: readonly Tablet[],
    passOn: (region: RegionRef, tablets: Tablet[]) => Promise<boolean>,
  ): Promise<Tablet[]> {
    let rest: Tablet[] = [];
    for (const { region, tablets: some } of this.#byRegion(tablets)) {
      // Nothing is written to a dropped database, so no later value can come between.
      if (region.id === this.#region.id || this.isDropped)
        rest.push(...(await this.#narrowTo(region, some)));
      else if (!(await passOn(region, some))) refuseEarlyTask(region);
    }
    const confirmed: Tablet[] = [];
    for (const successor of this.#successors) {
      const opened = await this.#open(successor);
      if (!opened) continue;
      // What follows a late deletion is the successor's own, and must stay.
      confirmed.push(...(await keepCurrentCells(tablets, opened.source, opened.database)));
      rest = await keepUnwrittenCells(rest, opened.source, opened.database);
    }
    return [...rest, ...confirmed];
  }

  /** What `deletion` would take, if it were applied now, of the points written after it. */
  async *survivorsOf(deletion: Deletion): AsyncGenerator<Tablet> {
    for (const holder of [...this.#holderOf(this.#region), ...this.#successors]) {
      const opened = await this.#open(holder);
      if (opened) yield* survivorsOf(deletion, opened.source, opened.database);
    }
  }

  #byRegion(tablets: readonly Tablet[]): { region: RegionRef; tablets: Tablet[] }[] {
    const database = this.#database;
    if (!database?.earlierCounts) return [{ region: this.#region, tablets: [...tablets] }];
    const parts = tablets.flatMap((tablet): [number, Tablet][] =>
      tablet.model === "tree" || findTable(database, tablet.table)
        ? byRegion(tablet, database)
        : [[this.#region.number, tablet]],
    );
    const { number: own } = this.#region;
    // A row of a table that has been made anew may hash to any region. None holds it, as this one finds.
    const homeOf = ([number]: [number, Tablet]): number =>
      (regionRef(database, number).addedTo ?? 0) > own ? number : own;
    return Array.from(groupBy(parts, homeOf), ([number, some]) => ({
      region: number === own ? this.#region : regionRef(database, number),
      tablets: some.map(([, tablet]) => tablet),
    }));
  }

  async #narrowTo(region: RegionRef, tablets: readonly Tablet[]): Promise<Tablet[]> {
    const [holder] = this.#holderOf(region);
    const own = holder && (await this.#open(holder));
    if (!own) return [...tablets];
    const isKnown = (tablet: Tablet): boolean =>
      !this.isDropped || knowsSchemaOf(own.database, tablet);
    const current = await keepCurrentCells(tablets.filter(isKnown), own.source, own.database);
    return [...tablets.filter((tablet) => !isKnown(tablet)), ...current];
  }

  #holderOf(region: RegionRef): Holder[] {
    return this.#database ? [{ region, regionCount: this.#database.regionCount }] : [];
  }

  #open({ region, regionCount }: Holder): ReturnType<typeof openSource> {
    return openSource(this.#env, region, { version: this.#catalogVersion, regionCount });
  }
}

/** The reader's owner sets that task up right after the switch. */
export function refuseEarlyTask({ id }: RegionRef): never {
  fail("UNAVAILABLE", `Delivery from the new region ${id} is still being set up. Try again.`);
}
