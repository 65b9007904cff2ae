import type { Database } from "../../core/catalog/schema.ts";
import { fail, quoted } from "../../core/errors.ts";
import { isOutdated, type Reader } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import { topmostOver } from "../../delivery/succession.ts";
import { loadDocument, saveDocument } from "../../platform/documents.ts";
import type { DiscoveredList, Registration, RegistrationOptions } from "../../rpc/catalog.ts";
import { keepConsensusPipes } from "./bindings.ts";
import type { Changes } from "./changes.ts";
import type { Growths } from "./growths.ts";
import type { CatalogParts } from "./parts.ts";
import type { Topics } from "./topics.ts";

const NAMES = "names:";

/** Registers regions and readers as they come and go, and tells whom that concerns. */
export class Registrations {
  readonly #parts: CatalogParts;
  readonly #changes: Changes;
  readonly #topics: Topics;
  readonly #growths: Growths;

  constructor(parts: CatalogParts, changes: Changes, topics: Topics, growths: Growths) {
    this.#growths = growths;
    this.#parts = parts;
    this.#changes = changes;
    this.#topics = topics;
  }

  /** Gives the readers that it starts with. */
  async openRegion(region: RegionRef, database: Database): Promise<Reader[]> {
    const { bindings, notices } = this.#parts;
    const bound = bindings.addRegion(region, database);
    notices.refresh(bound, database.name);
    if (database.growingTo) this.#growths.unsettle(bound);
    const readers = bindings.readersOf(region.id).filter(({ followsLog }) => followsLog);
    await notices.arm();
    return readers;
  }

  async announce({ id }: RegionRef): Promise<void> {
    const { bindings, notices } = this.#parts;
    const region = bindings.region(id);
    if (region) await notices.runRefreshes(bindings.readersOf(id), region.database);
  }

  async closeRegion(region: RegionRef): Promise<void> {
    const { bindings, notices } = this.#parts;
    const { databases } = this.#changes.schemas;
    const database = bindings.region(region.id)?.database;
    notices.refresh(bindings.removeRegion(region.id), database);
    notices.refresh(keepConsensusPipes(bindings, databases, databases));
    await notices.arm();
  }

  locateRegions(ids: readonly string[]): Map<string, RegionRef | "dropped"> {
    const { bindings, log } = this.#parts;
    return new Map(
      ids.flatMap((id): [string, RegionRef | "dropped"][] => {
        const found = log.hasDropped(Number.parseInt(id, 10) || 0)
          ? "dropped"
          : bindings.region(id);
        return found ? [[id, found]] : [];
      }),
    );
  }

  putReader(reader: Reader, { topicId, database }: RegistrationOptions): Registration {
    const { bindings } = this.#parts;
    const known = bindings.reader(reader.id);
    if (reader.kind === "subscription" && this.#topics.require(reader.topic).id !== topicId) {
      fail("TOPIC_NOT_FOUND", `Topic ${quoted(reader.topic)} was dropped meanwhile. Try again.`);
    }
    const isNews = JSON.stringify(known) !== JSON.stringify(reader);
    if (known !== null && isNews && !isOutdated(reader, known)) {
      bindings.putReader(reader, this.#changes.schemas.databases);
    }
    const { discovery } = reader;
    const growth = this.#growths.register(reader);
    // A growth must know that all of the reader's tasks are up to date.
    const isPartial = database !== undefined && !growth;
    const under = isPartial ? topmostOver(database, bindings.regions()) : undefined;
    return {
      isDropped: known === null,
      regions: bindings.regionsOf(reader.id, under),
      under,
      growth,
      names: discovery === null ? null : (this.#listOf(discovery)?.names ?? []),
    };
  }

  async removeReader(readerId: string): Promise<void> {
    const { bindings, notices } = this.#parts;
    this.#growths.settle(readerId);
    await notices.run(notices.detach(readerId, bindings.removeReader(readerId)));
  }

  async setNames(discovery: string, list: DiscoveredList): Promise<void> {
    const { storage, bindings, notices } = this.#parts;
    if (isOutdated(list, this.#listOf(discovery))) return;
    if (list.names) saveDocument(storage, NAMES + discovery, list);
    else storage.kv.delete(NAMES + discovery);
    await notices.run(
      notices.refresh(bindings.allReaders().filter((it) => it.discovery === discovery)),
    );
  }

  /** Nobody waits for the pipes, since the caller may be one of them. */
  async tellPipesIf(hasNews: boolean): Promise<void> {
    const { bindings, notices } = this.#parts;
    // A repeat has no news, but the first call may have stopped before it set the alarm.
    if (!hasNews) return notices.arm();
    const keys = notices.refresh(
      bindings.allReaders().filter((it) => it.kind === "pipe" && !it.replica),
    );
    void notices.run(keys).catch(() => {});
    await notices.arm();
  }

  #listOf(discovery: string): DiscoveredList | undefined {
    return loadDocument(this.#parts.storage, NAMES + discovery);
  }
}
