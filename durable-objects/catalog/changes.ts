import type { AuthChange } from "../../core/auth/change.ts";
import { requireConfinedFiles, type Schemas } from "../../core/catalog/apply.ts";
import { applySchemaChanges } from "../../core/catalog/batch.ts";
import { findTable, requireDatabase } from "../../core/catalog/lookup.ts";
import { settingOf, snapshotSchemas } from "../../core/catalog/metadata-log.ts";
import type { Change, Database } from "../../core/catalog/schema.ts";
import { fail, quoted } from "../../core/errors.ts";
import type { RegionRef } from "../../core/region.ts";
import type { Held } from "../../core/replication/marks.ts";
import { settingsOf } from "../../core/settings.ts";
import { clockAt } from "../../core/stamp.ts";
import type { Db } from "../../platform/database.ts";
import { OnceStore } from "../../platform/once.ts";
import type { CatalogSnapshot, ChangeOptions, RegionView, TableBasis } from "../../rpc/catalog.ts";
import { keepConsensusPipes } from "./bindings.ts";
import { Fences } from "./fences.ts";
import type { IdentityStore } from "./identity.ts";
import type { CatalogParts } from "./parts.ts";
import { loadSchemas, saveSchemas } from "./schemas.ts";
import { ChangeStamps } from "./stamps.ts";
import type { Trimming } from "./trimming.ts";

/** The schemas, and the one way in which they and the log change. `rpc/catalog.ts` gives the steps. */
export class Changes {
  readonly #parts: CatalogParts;
  readonly #db: Db;
  readonly #onGrowth: (database: Database) => void;
  readonly #applied: OnceStore<true>;
  readonly #stamps: ChangeStamps;
  readonly #fences: Fences;
  readonly #trimming: Trimming;
  #schemas: Schemas;

  /** `onGrowth` is called in the transaction in which a database begins to grow. */
  constructor(
    parts: CatalogParts,
    db: Db,
    identity: IdentityStore,
    trimming: Trimming,
    onGrowth: (database: Database) => void,
  ) {
    const { storage, env, log, bindings } = parts;
    this.#parts = parts;
    this.#db = db;
    this.#onGrowth = onGrowth;
    this.#applied = new OnceStore(storage);
    this.#stamps = new ChangeStamps(storage, log, identity, trimming);
    this.#trimming = trimming;
    this.#fences = new Fences(env, this.#stamps.clock, {
      databases: () => this.#schemas.databases,
      leaders: (id) => bindings.leaders(id),
    });
    this.#schemas = this.#load(identity);
  }

  get schemas(): Schemas {
    return this.#schemas;
  }

  /** Null once it is dropped. */
  database(id: number): Database | null {
    return this.#schemas.databases.find((it) => it.id === id) ?? null;
  }

  /** Settles once every region has its barriers. */
  async make(changes: readonly Change[], options: ChangeOptions): Promise<void> {
    const { storage, notices } = this.#parts;
    if (!this.isRepeat(options)) {
      const news = this.#stamps.newsAmong(changes, options, this.#schemas);
      await this.#fences.around(news, options.stamp, (settled) => {
        if (this.isRepeat(options)) return;
        storage.transactionSync(() => this.#apply(settled, options));
      });
    }
    // Pipes are told at once, but nobody waits for them.
    void notices.runAll("notify").catch(() => {});
    // A repeat waits too: the caller's next write must land after the barrier, not before it.
    await notices.runAll("sync");
    if (changes.some((it) => it.kind === "create-database" && it.options.replicas?.length)) {
      await notices.runAll("refresh");
    }
    if (changes.some(({ kind }) => kind === "grow-database"))
      void notices.runAll("refresh").catch(() => {});
  }

  /**
   * For a change whose regions `decide` fences by itself. What it stores is stamped above `clock`,
   * and in one transaction with `alongside`.
   */
  whileFenced(
    decide: (
      store: (change: Change, clock: number, alongside: () => void) => void,
    ) => Promise<void>,
  ): Promise<void> {
    return this.#fences.exclusively(() =>
      decide((change, clock, alongside) => {
        this.#stamps.clock.observe(clock);
        this.#parts.storage.transactionSync(() => {
          alongside();
          this.#apply([change], {});
        });
      }),
    );
  }

  isRepeat({ once }: ChangeOptions): boolean {
    return once !== undefined && this.#applied.recall(once) === true;
  }

  isUnapplied(options: ChangeOptions): boolean {
    return !this.isRepeat(options) && !this.#stamps.isOutdated(options);
  }

  checkpointOf(stream: string): Held | null {
    return this.#applied.checkpointOf(stream);
  }

  /** Stamps and logs changes, and records whom to tell. Gives false if they have lost to later ones. */
  append(
    applied: readonly { change: Change | AuthChange; barred: readonly number[] }[],
    options: ChangeOptions,
  ): boolean {
    const { log, bindings, notices } = this.#parts;
    if (options.once) this.#applied.remember(options.once, true);
    if (this.#stamps.isOutdated(options)) return false;
    const changes = applied.map(({ change }) => change);
    const readers = bindings.allReaders();
    const firstVersion = log.version + 1;
    for (const [at, entry] of this.#stamps.entriesFor(changes, options, readers).entries()) {
      const barred = applied[at]?.barred ?? [];
      const regions = barred.flatMap((id) => bindings.leaders(id));
      log.append(firstVersion + at, { ...entry, regions: regions.map(({ id }) => id) }, barred);
      // No pipe lines up in a region that is being filled, but it passes the barrier all the same.
      for (const region of [...regions, ...barred.flatMap((id) => bindings.filling(id))])
        notices.sync(region);
    }
    notices.notify(readers);
    this.#trimming.noteGrowth(firstVersion - 1);
    return true;
  }

  async viewFor(region: RegionRef, barrierVersion: number, isFenced: boolean): Promise<RegionView> {
    if (isFenced) await this.#fences.decided();
    return {
      database: this.database(region.databaseId),
      barriers: this.#parts.log.barriersAfter(region.databaseId, barrierVersion),
    };
  }

  snapshot(): CatalogSnapshot {
    const { version, clock } = this.#parts.log;
    const changes = snapshotSchemas(this.#schemas);
    const settings = changes.flatMap((change) => {
      const stamp = this.#stamps.ofSetting(change);
      return stamp ? [[settingOf(change), stamp] as const] : [];
    });
    return { version, clock, changes, settings: new Map(settings) };
  }

  /** Everything that release 0.1.0 had stored is older than the moment of the upgrade. */
  #load(identity: IdentityStore): Schemas {
    const { storage, log } = this.#parts;
    const schemas = loadSchemas(this.#db, storage);
    const isUpgrade = identity.upgradedAt === 0 && log.clock === 0 && log.version > 0;
    if (isUpgrade) identity.noteUpgrade(clockAt(Date.now()));
    const { upgradedAt } = identity;
    this.#stamps.clock.observe(upgradedAt);
    return { ...schemas, databases: schemas.databases.map((it) => ({ clock: upgradedAt, ...it })) };
  }

  /** Runs in a transaction, and so changes memory last. */
  #apply(changes: readonly Change[], options: ChangeOptions): void {
    const { storage, env, log, bindings, notices } = this.#parts;
    const before = this.#schemas;
    for (const basis of options.basis ?? []) requireBasis(before, basis);
    const lastVersion = log.version;
    const news = this.#stamps.newsAmong(changes, options, before);
    const { schemas: after, applied } = applySchemaChanges(before, lastVersion, news, options);
    for (const { change } of applied) {
      if (change.kind !== "create-database") continue;
      requireConfinedFiles(change.options, settingsOf(env).filesJurisdiction);
    }
    this.append(applied, options);
    const { reading: clock } = this.#stamps.clock;
    const databases = after.databases.map((it) =>
      it.version > lastVersion ? { ...it, clock } : it,
    );
    const schemas = { ...after, databases };
    saveSchemas(this.#db, storage, before, schemas);
    notices.refresh(keepConsensusPipes(bindings, before.databases, databases));
    for (const database of databases) {
      if (database.growingTo && !this.database(database.id)?.growingTo) this.#onGrowth(database);
    }
    this.#schemas = schemas;
  }
}

function requireBasis({ databases }: Schemas, { database, table, schema }: TableBasis): void {
  const now = findTable(requireDatabase(databases, "table", database), table) ?? null;
  if (JSON.stringify(now) === JSON.stringify(schema)) return;
  const name = quoted(`${database}.${table}`);
  if (!schema) fail("TABLE_EXISTS", `Table ${name} already exists.`);
  fail("UNAVAILABLE", `${name} was changed meanwhile. Try again.`);
}
