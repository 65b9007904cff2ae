import type { LogEntry } from "../../core/log-entry.ts";
import { judgeHeader } from "../../core/pattern/filter.ts";
import { scopeOf } from "../../core/pattern/scope.ts";
import type { EntryId, Reader } from "../../core/reader.ts";
import { loadRange } from "../../core/time.ts";
import { listDocuments, loadDocument, saveDocument } from "../../platform/documents.ts";
import type { Start } from "../../rpc/region.ts";

export interface ReaderRecord {
  readonly reader: Reader;
  /** Null while its history is being pinned. */
  readonly start: Start | null;
  /** It needs nothing up to here. */
  readonly index: number;
  /** Rises with each seek, so that a late report from before one cannot undo it. */
  readonly epoch: number;
  /** Stored, since this object may sleep while the reader waits. */
  readonly watching: boolean;
}

const READER = "reader:";
const DEPARTED = "departed:";

/** A region's readers and how far each has got. */
export class RegionReaders {
  readonly #storage: DurableObjectStorage;
  readonly #records: Map<string, ReaderRecord>;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
    this.#records = new Map(listDocuments<ReaderRecord>(storage, READER));
  }

  all(): ReaderRecord[] {
    return [...this.#records.values()];
  }

  /** Those that hold the log. */
  following(): ReaderRecord[] {
    return this.all().filter(({ reader }) => reader.followsLog);
  }

  find(id: string): ReaderRecord | undefined {
    return this.#records.get(id);
  }

  hasDeparted(id: string): boolean {
    return loadDocument<boolean>(this.#storage, DEPARTED + id) ?? false;
  }

  save(record: ReaderRecord): void {
    saveDocument(this.#storage, READER + record.reader.id, record);
    this.#records.set(record.reader.id, record);
  }

  /** For readers that were there before the region served, and so have no history in it. */
  startAfter(
    { index, writtenAt }: EntryId,
    readers: readonly Reader[],
    database: string,
    catalogVersion: number,
  ): void {
    const start = {
      next: index + 1,
      previousAt: writtenAt,
      hasHistory: false,
      heldIndex: index,
      database,
      catalogVersion,
    };
    for (const reader of readers.filter(({ id }) => !this.hasDeparted(id)))
      this.save({ reader, start, index, epoch: 0, watching: false });
  }

  setWatching(id: string, watching: boolean): void {
    const record = this.find(id);
    if (record && record.watching !== watching) this.save({ ...record, watching });
  }

  /** Progress only rises within an epoch, so reports may come late, twice or out of order. */
  report(id: string, epoch: number, index: number): void {
    const record = this.find(id);
    if (!record || epoch < record.epoch || index <= record.index) return;
    this.save({ ...record, epoch, index });
  }

  /** Records the drop, so that a late attach cannot bring back a reader that would hold the log. */
  remove(id: string): void {
    saveDocument(this.#storage, DEPARTED + id, true);
    this.#storage.kv.delete(READER + id);
    this.#records.delete(id);
  }
}

/** Tells by headers alone whether an entry may concern a reader. It may err towards true. */
export function mayConcern(reader: Reader): (entry: LogEntry) => boolean {
  const scope = scopeOf(reader.selection);
  const range = loadRange(reader.selection.range);
  return (entry) => {
    if (entry.kind === "insert") {
      return entry.frames.some(({ header }) => judgeHeader(header, scope, range) !== "none");
    }
    return reader.kind === "pipe" || (reader.takesDeletions && entry.kind === "delete");
  };
}
