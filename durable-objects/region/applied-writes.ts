/**
 * All that a region remembers in order to know a repeated write: keys, producers' sequences, and
 * the places of pipes that write to it.
 *
 * A write's id is stored in the row of its entry, so it costs no row, and no crash can part the two.
 * A checkpoint copies the latest ids into pages that many share, and notes how far in the log it has
 * got, in one transaction. One precedes every flush, and only flushed log is let go. So after a
 * restart the pages and the log behind the checkpoint hold every id, each exactly once.
 */

import QuickLRU from "quick-lru";
import { KIB, MIB } from "../../core/limits.ts";
import type { WrittenRange } from "../../core/reader.ts";
import type { Held } from "../../core/replication/marks.ts";
import {
  type ClaimedKey,
  isWriteId,
  KEY_LIFETIME_MS,
  type ProducerRun,
  type WriteId,
  type WriteOnce,
} from "../../core/write/once.ts";
import {
  extendHistory,
  findSequences,
  greatestOf,
  NO_HISTORY,
  type ProducerHistory,
  refuseMixed,
  type StoredRun,
  spansSwitch,
} from "../../core/write/producers.ts";
import { uniteRanges } from "../../core/write/receipt.ts";
import {
  decodeHistory,
  decodeIdentified,
  decodeRange,
  encodeHistory,
  encodeRange,
  type IdentifiedWrite,
} from "../../formats/applied-writes.ts";
import { loadDocument, saveDocument } from "../../platform/documents.ts";
import { logFailure } from "../../platform/log.ts";
import { OnceStore } from "../../platform/once.ts";
import { type Expiring, PagedMap } from "../../platform/paged-map.ts";
import type { Writer, WriterBound } from "../../rpc/growth.ts";

/** The part of the region's log that is not in files yet. */
export interface UnflushedLog {
  lastIndex(): number;
  /** The ids in the rows after `index`, as stored and in order. */
  idsAfter(index: number): readonly string[];
  /** Where in the whole log its database got more regions, in order. */
  switchIndexes(): readonly number[];
  /** So many ids call for a checkpoint without a flush. */
  readonly checkpointIds: number;
}

interface Checkpoint {
  /** The pages hold the ids of all entries up to here. */
  readonly index: number;
  readonly producerBytes: number;
}

/** The ids since the last checkpoint. */
interface Recent {
  readonly keys: Map<string, WrittenRange>;
  /** Each run has the greatest sequence up to it, so that a search can stop early. */
  readonly producers: Map<string, (StoredRun & { readonly greatest: number })[]>;
  count: number;
}

const CHECKPOINT = "applied-checkpoint";
const PAGE_BYTES = 64 * KIB;
/** A checkpoint may write a page for each id. Beyond this size, small pages keep that work bounded. */
const PRODUCER_BYTES_HIGH = 32 * MIB;
const SMALL_PAGE_BYTES = 4 * KIB;
/** With the one that it is replacing, about 2 MB. */
const CACHED_PRODUCERS_MAX = 8000;

/** By the time of its claim, so that new keys fill the last page and expired ones empty the first. */
function nameOf({ digest, claimedAt }: ClaimedKey): string {
  // Half of the body's digits, and half of the key's.
  return claimedAt.toString(36).padStart(9, "0") + digest.slice(16, 48);
}

function expiring(value: string, { writtenAt = 0 }: WrittenRange): Expiring {
  return { value, until: writtenAt + KEY_LIFETIME_MS };
}

export class AppliedWrites {
  readonly #storage: DurableObjectStorage;
  readonly #log: UnflushedLog | null;
  /** A row each: pipes, and the keys that release 0.1.0 claimed. */
  readonly #rows: OnceStore<WrittenRange>;
  readonly #keys: PagedMap;
  readonly #producers: PagedMap;
  /** The greatest sequence of a producer in the pages, so that a new one reads none of them. */
  readonly #greatest = new QuickLRU<string, number>({ maxSize: CACHED_PRODUCERS_MAX });
  #loaded: Recent | null = null;

  /** A region that has closed has no log, and all its ids are in pages. */
  constructor(storage: DurableObjectStorage, log: UnflushedLog | null) {
    this.#storage = storage;
    this.#log = log;
    this.#rows = new OnceStore(storage);
    this.#keys = new PagedMap(storage, "applied-keys:");
    this.#producers = new PagedMap(storage, "applied-producers:");
  }

  /** Where the write was stored, or undefined if it is new. It fails where it cannot tell. */
  recall(once: WriteOnce): WrittenRange | undefined {
    if (!isWriteId(once)) return this.#rows.recall(once);
    if (once.kind === "key") {
      const name = nameOf(once);
      const stored = this.#keys.get(name, Date.now());
      return stored === undefined ? this.#recent.keys.get(name) : decodeRange(stored);
    }
    const found = once.runs.flatMap((run) => this.#recallRun(run) ?? []);
    if (found.length === 0) return undefined;
    return found.length === once.runs.length ? found.reduce(uniteRanges) : refuseMixed();
  }

  /** As `recall`, of what lies before the log `index`. */
  recallBefore(once: WriteOnce, index: number): WrittenRange | undefined {
    if (once.kind === "stream") return this.#rows.recallKept(once, ({ last }) => last < index);
    const range = this.recall(once);
    if (!range || range.first > index) return undefined;
    // On the two sides of any switch this region had different devices, so no one answer fits.
    if (once.kind === "producers" && spansSwitch(range, this.#switches)) refuseMixed();
    return range.last < index ? range : undefined;
  }

  /** How far a writer had got before the log `index`, at most. */
  boundBefore({ kind, name }: Writer, index: number): WriterBound {
    if (kind === "stream") return this.#rows.positionKept(name, ({ last }) => last < index) ?? "";
    const { forgotten, runs } = this.#historyOf(name);
    const all = [...runs, ...(this.#recent.producers.get(name) ?? [])];
    return greatestOf({ forgotten, runs: all.filter(({ range }) => range.last < index) });
  }

  checkpointOf(stream: string): Held | null {
    return this.#rows.checkpointOf(stream);
  }

  /** Call it after `recall`, and in the transaction of the entry, whose row must name a `WriteId`. */
  remember(once: WriteOnce, range: WrittenRange): void {
    // A new region may yet ask where a stream stood at its switch.
    const switchIndex = this.#switches.at(-1) ?? 0;
    if (!isWriteId(once)) this.#rows.remember(once, range, ({ last }) => last < switchIndex);
    // If they are not in memory, they will be read from the log.
    else if (this.#loaded) addTo(this.#loaded, once, range);
  }

  /** Whether the ids in memory call for a checkpoint. */
  get isFull(): boolean {
    return (this.#loaded?.count ?? 0) >= (this.#log?.checkpointIds ?? Infinity);
  }

  /** From now on the log is not needed to know any write so far. */
  checkpoint(): void {
    const { keys, producers, count } = this.#recent;
    if (!this.#log || count === 0) return;
    const index = this.#log.lastIndex();
    const switches = this.#switches;
    const now = Date.now();
    this.#storage.transactionSync(() => {
      const keyOf = (name: string): Expiring => {
        const range = keys.get(name) as WrittenRange;
        return expiring(encodeRange(range), range);
      };
      const historyOf = (producer: string, stored: string | undefined): Expiring => {
        const added = producers.get(producer) as StoredRun[];
        const earlier = stored ? decodeHistory(stored) : NO_HISTORY;
        const history = extendHistory(earlier, added, switches);
        this.#greatest.set(producer, greatestOf(history));
        return expiring(encodeHistory(history), added[added.length - 1].range);
      };
      const { producerBytes: before } = this.#lastCheckpoint();
      const pageBytes = before > PRODUCER_BYTES_HIGH ? SMALL_PAGE_BYTES : PAGE_BYTES;
      this.#keys.update(keys.keys(), keyOf, { now, pageBytes: PAGE_BYTES });
      const growth = this.#producers.update(producers.keys(), historyOf, { now, pageBytes });
      saveDocument<Checkpoint>(this.#storage, CHECKPOINT, {
        index,
        producerBytes: before + growth,
      });
    });
    this.#loaded = noIds();
  }

  get #switches(): readonly number[] {
    return this.#log?.switchIndexes() ?? [];
  }

  #lastCheckpoint(): Checkpoint {
    return loadDocument<Checkpoint>(this.#storage, CHECKPOINT) ?? { index: 0, producerBytes: 0 };
  }

  get #recent(): Recent {
    if (this.#loaded) return this.#loaded;
    const recent = noIds();
    for (const ids of this.#log?.idsAfter(this.#lastCheckpoint().index) ?? []) {
      for (const { id, range } of soundOf(ids)) addTo(recent, id, range);
    }
    this.#loaded = recent;
    return recent;
  }

  #recallRun(run: ProducerRun): WrittenRange | undefined {
    const all = this.#recent.producers.get(run.producer) ?? [];
    const recent = all.slice(all.findLastIndex(({ greatest }) => greatest < run.first) + 1);
    const isBeyondPages = run.first > (this.#greatest.get(run.producer) ?? Infinity);
    const { forgotten, runs } = isBeyondPages ? NO_HISTORY : this.#historyOf(run.producer);
    return findSequences({ forgotten, runs: [...runs, ...recent] }, run);
  }

  #historyOf(producer: string): ProducerHistory {
    const stored = this.#producers.get(producer, Date.now());
    const history = stored === undefined ? NO_HISTORY : decodeHistory(stored);
    this.#greatest.set(producer, greatestOf(history));
    return history;
  }
}

/** A damaged row has no other copy to wait for, and must not keep the region from writing. */
function soundOf(ids: string): IdentifiedWrite[] {
  try {
    return decodeIdentified(ids);
  } catch (error) {
    logFailure("write ids lost", error);
    return [];
  }
}

function noIds(): Recent {
  return { keys: new Map(), producers: new Map(), count: 0 };
}

function addTo(recent: Recent, id: WriteId, range: WrittenRange): void {
  if (id.kind === "key") recent.keys.set(nameOf(id), range);
  else {
    for (const { producer, first, last, checksum } of id.runs) {
      const runs = recent.producers.get(producer);
      const greatest = Math.max(last, runs?.at(-1)?.greatest ?? last);
      const run = { first, last, checksum, range, greatest };
      if (!runs?.push(run)) recent.producers.set(producer, [run]);
    }
  }
  recent.count += id.kind === "key" ? 1 : id.runs.length;
}
