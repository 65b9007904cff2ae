import type { Database } from "../../core/catalog/schema.ts";
import { fail, messageOf } from "../../core/errors.ts";
import type { Reader } from "../../core/reader.ts";
import { isConsensus } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import { regionRefs } from "../../core/region.ts";
import { allSettled, withTimeout } from "../../platform/async.ts";
import { listDocuments, loadDocument, saveDocument } from "../../platform/documents.ts";
import type { CopyEnd, ReaderGrowth } from "../../rpc/growth.ts";
import { regionAt } from "../../rpc/region.ts";
import type { Changes } from "./changes.ts";
import type { CatalogParts } from "./parts.ts";

const READER = "growth-reader:";
/** As for a removal: the old regions take no write for this long when one does not answer. */
const FINISH_TIMEOUT_MS = 10_000;

/**
 * The catalog's side of a growth, whose steps `rpc/growth.ts` gives.
 *
 * A reader's task in a new region takes over from its tasks in the old ones, so at the switch those
 * must all exist and select the same. The catalog therefore notes each reader whose owner has begun to
 * set it up or to change it, and switches only when there is none. A reader that is merely stopped or
 * slow is not among them.
 */
export class Growths {
  readonly #parts: CatalogParts;
  readonly #changes: Changes;

  constructor(parts: CatalogParts, changes: Changes) {
    this.#parts = parts;
    this.#changes = changes;
  }

  /** Call it in the transaction that begins a growth. Old regions that were never written come to life. */
  begin(database: Database): void {
    const { notices } = this.#parts;
    for (const region of regionRefs(database, 0, database.regionCount)) notices.sync(region);
    const readers = this.#readersOf(database);
    this.unsettle(readers);
    notices.refresh(readers);
  }

  /** Their owners are about to be told of a change. */
  unsettle(readers: readonly Reader[]): void {
    for (const { id } of readers) this.#save(id, this.#load(id)?.added ?? []);
  }

  /** An owner begins to bring a reader up to date. */
  register(reader: Reader): ReaderGrowth | undefined {
    const { bindings } = this.#parts;
    const known = this.#load(reader.id);
    const growing = this.#changes.schemas.databases.filter(({ growingTo }) => growingTo);
    const isConcerned = growing.some(({ id }) =>
      bindings.leaders(id).some((region) => bindings.isBound(reader.id, region.id)),
    );
    return known || isConcerned ? this.#save(reader.id, known?.added ?? []) : undefined;
  }

  /** Without a token, the reader is dropped. */
  settle(readerId: string, token?: string): void {
    const known = this.#load(readerId);
    if (known && (token ?? known.token) === known.token)
      this.#parts.storage.kv.delete(READER + readerId);
  }

  /** Those that a new region starts with. Their tasks cannot begin before it has asked for them. */
  readersAddedTo({ id }: RegionRef): Reader[] {
    const { storage, bindings } = this.#parts;
    return listDocuments<ReaderGrowth>(storage, READER).flatMap(
      ([readerId, { added }]) => (added.includes(id) && bindings.reader(readerId)) || [],
    );
  }

  /** Does nothing while a region is still copying, since that one will ask for it again. */
  async trySwitch(databaseId: number): Promise<void> {
    const { env, notices } = this.#parts;
    const database = this.#changes.database(databaseId);
    if (!database?.growingTo) return;
    const regions = regionRefs(database, 0, database.regionCount);
    const progress = await allSettled(regions.map((it) => regionAt(env, it).copyProgress(it)));
    if (!progress.every((it) => it?.stage === "waiting")) return;
    const finish = (isFinal: boolean): Promise<(CopyEnd | null)[]> =>
      allSettled(regions.map((it) => regionAt(env, it).finishCopy(it, isFinal)));
    // A registration that came late has no owner who would settle it.
    await notices.run(notices.refresh(this.#unsettledOf(database))).catch((error) => {
      fail("UNAVAILABLE", `A pipe or a subscription of it cannot be set up: ${messageOf(error)}`);
    });
    // Most of what is left goes while writes still do.
    await finish(false);
    await this.#changes.whileFenced(async (store) => {
      if (!this.#isAt(database)) return;
      this.#requireSettled(database);
      const ends = await withTimeout(finish(true), FINISH_TIMEOUT_MS, "Copying the last entries");
      const now = this.#changes.database(databaseId);
      if (!now || !this.#isAt(database)) return;
      if (ends.some((end) => end?.barrierVersion !== now.barrierVersion))
        fail("UNAVAILABLE", "The database was changed during the switch.");
      this.#requireSettled(now);
      const { model, name, regionCount: switchFrom, growingTo: regionCount = 0 } = now;
      const clock = Math.max(...ends.map((end) => end?.clock ?? 0));
      const change = {
        kind: "grow-database",
        model,
        database: name,
        regionCount,
        switchFrom,
      } as const;
      store(change, clock, () => this.#handReadersOver(now, regionCount));
    });
    // Whatever fails here is left to the alarm, and is no failure of the switch.
    const keys = ["sync:", "notify:", "refresh:"].flatMap((kind) => notices.keys(kind));
    await notices.run(keys).catch(() => {});
  }

  #isAt({ id, growingTo }: Database): boolean {
    return this.#changes.database(id)?.growingTo === growingTo;
  }

  #unsettledOf(database: Database): Reader[] {
    return this.#readersOf(database).filter(({ id }) => this.#load(id));
  }

  #requireSettled(database: Database): void {
    const [busy] = this.#unsettledOf(database);
    if (!busy) return;
    fail("UNAVAILABLE", `A ${busy.kind} that reads it is still being set up or altered.`);
  }

  #handReadersOver(database: Database, regionCount: number): void {
    const { bindings, notices } = this.#parts;
    const added = regionRefs(database, database.regionCount, regionCount).map(({ id }) => id);
    const readers = this.#readersOf(database);
    for (const reader of readers) {
      for (const id of added) bindings.bind(reader.id, id);
      this.#save(reader.id, added);
    }
    notices.refresh(readers);
  }

  /** But for a replica's pipe, which reads a new region from its first entry. */
  #readersOf({ id }: Database): Reader[] {
    const { bindings } = this.#parts;
    const all = bindings.leaders(id).flatMap((region) => bindings.readersOf(region.id));
    return [...new Map(all.map((it) => [it.id, it])).values()].filter((it) => !isConsensus(it));
  }

  #load(readerId: string): ReaderGrowth | undefined {
    return loadDocument(this.#parts.storage, READER + readerId);
  }

  #save(readerId: string, added: readonly string[]): ReaderGrowth {
    const growth = { token: crypto.randomUUID(), added };
    saveDocument(this.#parts.storage, READER + readerId, growth);
    return growth;
  }
}
