import { crc32 } from "node:zlib";
import { KIB, MIB, SCAN_CACHE_BYTES_MAX, SCAN_CACHE_BYTES_MIN } from "../../core/limits.ts";
import { type Grant, isolateMemory, LEASE_MS, type MemoryBudget } from "../../platform/budget.ts";
import type { FileRecord } from "../files/manifest.ts";

/** A key, its place in the map, and the objects around a value's bytes. */
export const ENTRY_BYTES = 200;
/** Making room for more than one entry at a time spares walks over the map's deleted slots. */
const SHARE_AFTER_EVICTION = 0.97;

/** The part of the cache for lists of files and devices. */
const LIST_BYTES = 5 * MIB;
/** The cache asks the budget for this much at a time. */
const GRANT_STEP_BYTES = 64 * KIB;

export type Key = string | number;

/** Keeps the values that were used last, up to a size. */
export class SizedCache<T> {
  readonly capacity: number;
  /** The least recently used comes first. */
  readonly #entries = new Map<Key, { readonly value: T; readonly bytes: number }>();
  /** Those that go before any other, the oldest first. */
  readonly #demoted = new Set<Key>();
  readonly #onGrowth: () => void;
  #bytes = 0;

  constructor(capacity: number, onGrowth = (): void => {}) {
    this.#onGrowth = onGrowth;
    this.capacity = capacity;
  }

  get bytes(): number {
    return this.#bytes;
  }

  has(key: Key): boolean {
    return this.#entries.has(key);
  }

  get(key: Key): T | undefined {
    const entry = this.#entries.get(key);
    if (!entry) return undefined;
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    if (this.#demoted.size > 0) this.#demoted.delete(key);
    return entry.value;
  }

  /** A value that would push out half of the others is not kept. */
  set(key: Key, value: T, valueBytes: number): void {
    this.#remove(key);
    const bytes = valueBytes + ENTRY_BYTES;
    if (2 * bytes > this.capacity) return;
    this.#entries.set(key, { value, bytes });
    this.#bytes += bytes;
    if (this.#bytes > this.capacity) this.shrinkTo(SHARE_AFTER_EVICTION * this.capacity);
    this.#onGrowth();
  }

  shrinkTo(bytes: number): void {
    for (const keys of [this.#demoted, this.#entries.keys()]) {
      for (const oldest of keys) {
        if (this.#bytes <= bytes) return;
        this.#remove(oldest);
      }
    }
  }

  /** It stays only while there is room to spare, or until it is used again. */
  demote(key: Key): void {
    if (this.#entries.has(key)) this.#demoted.add(key);
  }

  #remove(key: Key): void {
    this.#bytes -= this.#entries.get(key)?.bytes ?? 0;
    this.#demoted.delete(key);
    this.#entries.delete(key);
  }
}

/**
 * What the queries of one isolate share. It holds only plain values that have passed their
 * checksums and never change: no promise, which could not pass between requests, and no result.
 */
export class ScanCache {
  /** Lists of files and of devices, which one long scan must not push out. */
  readonly lists: SizedCache<unknown>;
  /** Chunks, blocks of indexes, and unflushed entries. */
  readonly data: SizedCache<unknown>;
  readonly memory: MemoryBudget;
  readonly #grant: Grant;
  readonly #leastBytes: number;
  #lastSerial = 0;

  /** One that serves a single reader is never released, and lapses after `leaseMs` without growth. */
  constructor({
    listBytes = LIST_BYTES,
    dataBytes = SCAN_CACHE_BYTES_MAX - LIST_BYTES,
    leaseMs = LEASE_MS,
    memory = isolateMemory,
  } = {}) {
    this.lists = new SizedCache(listBytes, () => this.#cover());
    this.data = new SizedCache(dataBytes, () => this.#cover());
    this.memory = memory;
    this.#leastBytes = Number.isFinite(leaseMs) ? 0 : SCAN_CACHE_BYTES_MIN;
    this.#grant = memory.cache(
      "cache",
      (bytes) => this.#shrinkTo(this.#grant.bytes - bytes),
      leaseMs,
    );
  }

  /** What `data` can come to hold, as things stand in the isolate. */
  get dataRoom(): number {
    const room = Math.max(this.#grant.bytes + this.memory.spare, this.#leastBytes);
    return Math.min(this.data.capacity, Math.max(room - this.lists.bytes, room / 2));
  }

  #cover(): void {
    const bytes = this.lists.bytes + this.data.bytes;
    if (bytes <= this.#grant.bytes || this.#grant.tryResize(bytes + GRANT_STEP_BYTES)) return;
    this.#shrinkTo(this.#grant.bytes);
  }

  #shrinkTo(wanted: number): void {
    const bytes = Math.max(wanted, this.#leastBytes);
    const kept = SHARE_AFTER_EVICTION * bytes;
    this.data.shrinkTo(Math.max(kept - this.lists.bytes, kept / 2));
    this.lists.shrinkTo(kept - this.data.bytes);
    this.#grant.force(bytes);
  }

  /** A number for a file that has been opened, which makes far quicker keys than its name. */
  nextSerial(): number {
    return ++this.#lastSerial;
  }
}

const identities = new WeakMap<FileRecord, string>();

/** Names a file's bytes. Its key alone does not: a region that was put back uses it again. */
export function identityOf(file: FileRecord): string {
  const identity = identities.get(file) ?? [file.key, file.sealedAt, crc32(file.checksums)].join();
  identities.set(file, identity);
  return identity;
}
