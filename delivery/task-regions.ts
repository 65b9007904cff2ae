import { areNested } from "../core/catalog/templates.ts";
import type { Reader } from "../core/reader.ts";
import type { NamedRegion } from "../core/region.ts";
import { listDocuments, saveDocument } from "../platform/documents.ts";
import type { Env } from "../platform/env.ts";
import type { Registration } from "../rpc/catalog.ts";
import { closeLeftOver } from "./succession.ts";

interface Row {
  readonly region: NamedRegion;
  readonly rank: number;
}

const prefixOf = (readerId: string): string => `region:${readerId}/`;

/**
 * The regions in which an owner's readers have tasks, in the order in which they came. Each is a
 * row, so one more costs the same however many there are.
 */
export class TaskRegions {
  readonly #storage: DurableObjectStorage;
  readonly #rows = new Map<string, readonly Row[]>();

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
  }

  of(readerId: string): NamedRegion[] {
    return this.#rowsOf(readerId).map(({ region }) => region);
  }

  add(readerId: string, regions: readonly NamedRegion[]): void {
    const rows = [...this.#rowsOf(readerId)];
    const known = new Set(rows.map(({ region }) => region.id));
    for (const region of regions.filter(({ id }) => !known.has(id))) {
      const row = { region, rank: (rows.at(-1)?.rank ?? 0) + 1 };
      saveDocument<Row>(this.#storage, prefixOf(readerId) + region.id, row);
      rows.push(row);
    }
    this.#rows.set(readerId, rows);
  }

  /**
   * Closes the tasks that the catalog no longer binds, and records the regions that it does, so that
   * dropping the reader finds every task. Gives those of `registration`'s part that have one from now on.
   */
  async follow(
    env: Env,
    reader: Pick<Reader, "id" | "kind">,
    { regions: bound, under }: Registration,
  ): Promise<NamedRegion[]> {
    const had = this.of(reader.id).filter((it) => !under || areNested(it.database, under));
    const regions = await closeLeftOver(env, reader, had, bound);
    const kept = new Set(regions.map(({ id }) => id));
    this.#remove(
      reader.id,
      had.filter(({ id }) => !kept.has(id)),
    );
    this.add(reader.id, regions);
    return regions;
  }

  forget(readerId: string): void {
    this.#remove(readerId, this.of(readerId));
    this.#rows.delete(readerId);
  }

  #remove(readerId: string, regions: readonly NamedRegion[]): void {
    const ids = new Set(regions.map(({ id }) => id));
    for (const id of ids) this.#storage.kv.delete(prefixOf(readerId) + id);
    this.#rows.set(
      readerId,
      this.#rowsOf(readerId).filter(({ region }) => !ids.has(region.id)),
    );
  }

  #rowsOf(readerId: string): readonly Row[] {
    const rows =
      this.#rows.get(readerId) ??
      listDocuments<Row>(this.#storage, prefixOf(readerId))
        .map(([, row]) => row)
        .sort((a, b) => a.rank - b.rank);
    this.#rows.set(readerId, rows);
    return rows;
  }
}
