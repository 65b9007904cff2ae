import { crc32 } from "node:zlib";
import { MIB } from "../../core/limits.ts";
import { ByteBudget } from "../../platform/budget.ts";
import type { FileRecord } from "../files/manifest.ts";

/** A key, its place in the map, and the objects around a value's bytes. */
export const ENTRY_BYTES = 200;
/** Making room for more than one entry at a time spares walks over the map's deleted slots. */
const SHARE_AFTER_EVICTION = 0.97;

export type Key = string | number;

/** Keeps the values that were used last, up to a size. */
export class SizedCache<T> {
  readonly capacity: number;
  /** The least recently used comes first. */
  readonly #entries = new Map<Key, { readonly value: T; readonly bytes: number }>();
  /** Those that go before any other, the oldest first. */
  readonly #demoted = new Set<Key>();
  #bytes = 0;

  constructor(capacity: number) {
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
    if (this.#bytes <= this.capacity) return;
    for (const keys of [this.#demoted, this.#entries.keys()]) {
      for (const oldest of keys) {
        if (this.#bytes <= SHARE_AFTER_EVICTION * this.capacity) return;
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
  /** For gets that bring more than has been asked for so far. */
  readonly readAhead: ByteBudget;
  #lastSerial = 0;

  constructor({ listBytes = 5 * MIB, dataBytes = 25 * MIB, readAheadBytes = 6 * MIB } = {}) {
    this.lists = new SizedCache(listBytes);
    this.data = new SizedCache(dataBytes);
    this.readAhead = new ByteBudget(readAheadBytes);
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
