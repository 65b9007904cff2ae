import { compareDevices, type DeviceId, deviceKey } from "../../core/device.ts";
import { tagNames } from "../../core/device-rows.ts";
import { firstWhere } from "../../core/search.ts";
import type { TsFileReader } from "../../formats/tsfile/index.ts";
import type { IndexEntry } from "../../formats/tsfile/index-reader.ts";
import type { Span } from "../../formats/tsfile/source.ts";
import { hashText } from "../files/watermarks.ts";

/** A device, prepared for being looked up in many files. */
export interface SoughtDevice {
  readonly id: DeviceId;
  readonly key: string;
  readonly hash: number;
}

export function sought(id: DeviceId): SoughtDevice {
  const key = deviceKey(id);
  return { id, key, hash: hashText(key) | 0 };
}

interface Entries {
  /** Every device's key, end to end. No key starts with another. */
  readonly keys: string;
  readonly hashes: Int32Array;
  /** For each device: where its key starts, and where its series start and end in the file. */
  readonly places: Uint32Array;
  /** The rank of the first. */
  readonly first: number;
  /** The device that follows the last; null at the end of the file. */
  readonly next: DeviceId | null;
}

const PLACES = 3;
const FIXED_BYTES = 600;
const TAG_BYTES = 60;

/** Where the index entries of a file's devices lie, or of a run of them, in a few dozen bytes each. */
export class Directory {
  /** The TAG columns of each table, as the file declares them. */
  readonly tags: ReadonlyMap<string, readonly string[]>;
  readonly dataEnd: number;
  readonly #entries: Entries;

  private constructor(entries: Entries, tags: Directory["tags"], dataEnd: number) {
    this.#entries = entries;
    this.tags = tags;
    this.dataEnd = dataEnd;
  }

  /** Of `devices`, which are a run of the file's and by default all of them. */
  static async of(
    reader: TsFileReader,
    declaresTables: boolean,
    devices: readonly IndexEntry<DeviceId>[],
    { first, next }: Pick<Entries, "first" | "next"> = { first: 0, next: null },
  ): Promise<Directory> {
    const keys: string[] = [];
    const places: number[] = [];
    let keyAt = 0;
    for (const entry of devices) {
      const { start, end } = await reader.seriesSpanOf(entry);
      places.push(keyAt, start, end);
      keys.push(deviceKey(entry.key));
      keyAt += keys[keys.length - 1].length;
    }
    const hashes = Int32Array.from(keys, hashText);
    const entries = { keys: keys.join(""), hashes, places: Uint32Array.from(places) };
    const tables = declaresTables ? reader.tables : [];
    const tags = new Map(tables.map(({ name, columns }) => [name, tagNames(columns)]));
    return new Directory({ ...entries, first, next }, tags, reader.footer.dataEnd);
  }

  get bytes(): number {
    const { keys, hashes, places } = this.#entries;
    let bytes = FIXED_BYTES + 2 * keys.length + hashes.byteLength + places.byteLength;
    for (const tags of this.tags.values()) bytes += TAG_BYTES * (2 + tags.length);
    return bytes;
  }

  #keyAt(at: number): string {
    const { keys, places } = this.#entries;
    return keys.slice(places[PLACES * at], places[PLACES * (at + 1)]);
  }

  #compare(at: number, id: DeviceId): number {
    return compareDevices(JSON.parse(this.#keyAt(at)), id);
  }

  /** The device's rank; -1 if the file does not have it, and undefined if this run cannot tell. */
  rankOf({ id, key, hash }: SoughtDevice): number | undefined {
    const { keys, hashes, places, first, next } = this.#entries;
    for (let at = hashes.indexOf(hash); at >= 0; at = hashes.indexOf(hash, at + 1)) {
      if (keys.startsWith(key, places[PLACES * at])) return first + at;
    }
    if (first > 0 && this.#compare(0, id) > 0) return undefined;
    return next && compareDevices(next, id) <= 0 ? undefined : -1;
  }

  /** Undefined for a rank outside this run. */
  seriesOf(rank: number): Span | undefined {
    const { places, first } = this.#entries;
    const at = PLACES * (rank - first);
    return at >= 0 && at < places.length
      ? { start: places[at + 1], end: places[at + 2] }
      : undefined;
  }

  /** Of one that can tell of `id`: a run of about `bytes` that can too, and of those after it. */
  runFrom(id: DeviceId, bytes: number): Directory {
    if (this.bytes <= bytes) return this;
    const { hashes, places } = this.#entries;
    const total = hashes.length;
    const first = Math.max(0, firstWhere(0, total - 1, (at) => this.#compare(at, id) >= 0) - 1);
    const end = Math.min(total, first + 2 + Math.floor((total * bytes) / this.bytes));
    // Joined anew, since a slice of a string keeps all of it.
    const keys = Array.from({ length: end - first }, (_, at) => this.#keyAt(first + at)).join("");
    const own = places.slice(PLACES * first, PLACES * end);
    for (let at = 0; at < own.length; at += PLACES) own[at] -= places[PLACES * first];
    const entries = {
      keys,
      hashes: hashes.slice(first, end),
      places: own,
      first: this.#entries.first + first,
      next: end < total ? JSON.parse(this.#keyAt(end)) : this.#entries.next,
    };
    return new Directory(entries, this.tags, this.dataEnd);
  }
}
