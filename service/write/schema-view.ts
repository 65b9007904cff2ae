/**
 * For a write whose text can be read only by its schema: an INSERT, line protocol or a CSV file. It
 * is read by the cached schema, and stored only if its regions accept a plan on that very schema.
 * If they do not, or if anything is refused, it is read again by what the catalog says.
 */
import { databaseOfTarget, findTable } from "../../core/catalog/lookup.ts";
import type { Database } from "../../core/catalog/schema.ts";
import { fail, HeadraceError } from "../../core/errors.ts";
import { isSame } from "../../core/same.ts";
import type { Tablet, Target } from "../../core/tablet.ts";
import type { WritePlan } from "../../core/write/plan.ts";
import type { Written } from "../../core/write/receipt.ts";
import type { Env } from "../../platform/env.ts";
import { type IngestOptions, ingest } from "./ingest.ts";
import { cachedDatabases, freshDatabases } from "./schema-cache.ts";

/** The part of a database by which values for `target` are read. */
function basisOf(database: Database, target: Target): object {
  const { id, regionCount, templates } = database;
  return target.model === "tree"
    ? { id, regionCount, templates }
    : { id, table: findTable(database, target.table) };
}

export class SchemaView {
  readonly env: Env;
  #usesCache: boolean;
  /** What it has given from the cache, and no region has confirmed. */
  readonly #assumed = new Set<Database>();

  constructor(env: Env, source: "cache" | "catalog") {
    this.env = env;
    this.#usesCache = source === "cache";
  }

  get isUnconfirmed(): boolean {
    return this.#assumed.size > 0;
  }

  /** At least those in which `targets` lie. */
  async databasesOf(targets: readonly Target[]): Promise<Database[]> {
    const cached = this.#usesCache && cachedDatabases(targets);
    if (!cached) return freshDatabases(this.env, targets);
    for (const database of cached) this.#assumed.add(database);
    return cached;
  }

  async tableDatabase(database: string): Promise<Database | undefined> {
    return (await this.databasesOf([{ model: "table", database, table: "" }]))[0];
  }

  /** As `ingest`. What has been stored cannot be read again, so later answers come from the catalog. */
  async ingest(tablets: readonly Tablet[], options: IngestOptions): Promise<Written> {
    const isObsolete = async (plan: WritePlan): Promise<boolean> => {
      if (this.#differsFrom(plan)) fail("TYPE_MISMATCH", "It was read by an earlier schema.");
      return false;
    };
    const written = await ingest(this.env, tablets, { ...options, isObsolete });
    this.#assumed.clear();
    this.#usesCache = false;
    return written;
  }

  #differsFrom({ changes, placed }: WritePlan): boolean {
    // The plan's schemas include what it would create, such as a table that has been dropped.
    if (changes.length > 0) return this.isUnconfirmed;
    const assumed = [...this.#assumed];
    return placed.some(({ tablet, database }) => {
      const was = databaseOfTarget(assumed, tablet) ?? database;
      return was !== database && !isSame(basisOf(was, tablet), basisOf(database, tablet));
    });
  }
}

/** `write` reads by the view that it is given and stores through it. It may be called twice. */
export async function writeBySchema<T>(
  env: Env,
  write: (schema: SchemaView) => Promise<T>,
): Promise<T> {
  const cached = new SchemaView(env, "cache");
  try {
    return await write(cached);
  } catch (error) {
    if (!(error instanceof HeadraceError) || error.retryable || !cached.isUnconfirmed) throw error;
    return write(new SchemaView(env, "catalog"));
  }
}
