import { fail, quoted } from "../../core/errors.ts";
import type { NewPipe, Pipe } from "../../delivery/pipes/contract.ts";
import { TaskRegions } from "../../delivery/task-regions.ts";
import { Document, listDocuments, loadDocument, saveDocument } from "../../platform/documents.ts";

export interface PipeRecord extends Omit<Pipe, "regions"> {
  /** While set, the pipe only reserves its name for that creation, and nobody sees it. */
  readonly reservedBy: string | null;
  readonly dropping: boolean;
  /** It was stopped by its receiver and not by an operator, so an ALTER starts it again. */
  readonly isReceiverGone?: boolean;
  /** Of a snapshot, the tasks that have sent everything: regions by id, and null for the metadata task. */
  readonly finished: readonly (string | null)[];
}

const PIPE = "pipe:";

/** One dialect's pipes, a row each. */
export class PipeStore {
  readonly regions: TaskRegions;
  readonly #storage: DurableObjectStorage;
  readonly #lastCreationTime: Document<number>;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
    this.#lastCreationTime = new Document(storage, "last-creation-time", 0);
    this.regions = new TaskRegions(storage);
    // Release 0.1.0 kept a pipe's regions in its row.
    for (const [id, { regions, ...pipe }] of listDocuments<Partial<Pipe>>(storage, PIPE)) {
      if (!regions) continue;
      this.regions.add(id, regions);
      saveDocument(storage, PIPE + id, pipe);
    }
  }

  all(): PipeRecord[] {
    return listDocuments<PipeRecord>(this.#storage, PIPE).map(([, pipe]) => pipe);
  }

  visible(): PipeRecord[] {
    return this.all().filter(({ reservedBy, dropping }) => reservedBy === null && !dropping);
  }

  load(id: string): PipeRecord | undefined {
    return loadDocument(this.#storage, PIPE + id);
  }

  /** Every change raises the revision. */
  update(id: string, changes: Partial<PipeRecord>): PipeRecord | undefined {
    const before = this.load(id);
    const after = before && { ...before, ...changes, revision: before.revision + 1 };
    if (after) saveDocument(this.#storage, PIPE + id, after);
    return after;
  }

  remove(id: string): void {
    this.#storage.kv.delete(PIPE + id);
    this.regions.forget(id);
  }

  /** Clocks stand still between I/O, so times are counted on from the last that was given. */
  nextCreationTime(after = 0): number {
    this.#lastCreationTime.set(Math.max(Date.now(), this.#lastCreationTime.value + 1, after + 1));
    return this.#lastCreationTime.value;
  }

  add(pipe: NewPipe, creationTime: number, reservedBy: string | null): void {
    const fresh = {
      state: pipe.state ?? "RUNNING",
      revision: 0,
      metadataAfter: null,
      dropping: false,
      finished: [],
    } as const;
    saveDocument<PipeRecord>(this.#storage, PIPE + pipe.id, {
      ...pipe,
      ...fresh,
      creationTime,
      reservedBy,
    });
  }

  /**
   * Reserves all the names or none, and may be repeated. A name that is taken is passed over under
   * IF NOT EXISTS. Gives the latest creation time, so that the other dialect's are later still.
   */
  reserve(creation: string, pipes: readonly NewPipe[], after: number): number {
    const existing = this.all().filter(({ dropping }) => !dropping);
    const free = pipes.filter(({ id, name, dialect, ifNotExists }) => {
      const other = existing.find((it) => it.name === name);
      if (!other || other.id === id || ifNotExists) return !other;
      return fail("PIPE_EXISTS", `The ${dialect} pipe ${quoted(name)} already exists.`);
    });
    for (const pipe of free) this.add(pipe, this.nextCreationTime(after), creation);
    return this.#lastCreationTime.value;
  }

  reservedBy(creation: string): PipeRecord[] {
    return this.all().filter(({ reservedBy }) => reservedBy === creation);
  }
}
