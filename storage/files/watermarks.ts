import { type DeviceId, deviceKey } from "../../core/device.ts";
import { lowerBound } from "../../core/rows.ts";
import { firstWhere } from "../../core/search.ts";
import { filterRows, type Rows } from "../../core/tablet.ts";
import { type Precision, ticksOf } from "../../core/time.ts";

// Devices or partitions that share a watermark are safe: a mark that is too high only sends rows
// to an unsequence file. So every bound here is met by sharing.

const PARTITION_MS = 7 * 86_400_000;
/** Partitions 78 years apart share rows, so that scattered times cannot make a row per point. */
const PARTITIONS = 4096n;
/** The most rows that a flush writes for one partition. */
const BUCKETS = 16;
/** Bounds the memory of a partition's marks. Further devices of the bucket share one mark. */
const MARKS_PER_ROW_MAX = 50_000;
/** In place of a device's hash: the mark of all that have none of their own. */
const SHARED = 0;
const TIME_BYTES = BigInt64Array.BYTES_PER_ELEMENT;
const MARK_BYTES = TIME_BYTES + Uint32Array.BYTES_PER_ELEMENT;

/** Times, and then their devices' hashes in ascending order. Release 0.1.0 stored JSON pairs. */
export type StoredMarks = ArrayBuffer | string;

export interface WatermarkRow {
  readonly bucket: number;
  readonly partition: string;
  readonly marks: ArrayBuffer;
}

/** One row's marks. They are used as they are stored, since a million as objects fill an isolate. */
class Marks {
  readonly buffer: ArrayBuffer;
  readonly #times: BigInt64Array;
  readonly #hashes: Uint32Array;

  constructor(buffer = new ArrayBuffer(0)) {
    const count = buffer.byteLength / MARK_BYTES;
    this.buffer = buffer;
    this.#times = new BigInt64Array(buffer, 0, count);
    this.#hashes = new Uint32Array(buffer, count * TIME_BYTES, count);
  }

  static load(stored: StoredMarks | undefined): Marks {
    if (typeof stored !== "string") return new Marks(stored);
    const pairs: [name: string, time: string][] = JSON.parse(stored);
    return new Marks().raisedTo(
      pairs.map(([name, time]) => [
        name === "*" ? SHARED : Number.parseInt(name, 36),
        BigInt(time),
      ]),
    );
  }

  #placeOf(hash: number): number {
    return firstWhere(0, this.#hashes.length - 1, (at) => this.#hashes[at] >= hash);
  }

  #own(hash: number): bigint | undefined {
    const at = this.#placeOf(hash);
    return this.#hashes[at] === hash ? this.#times[at] : undefined;
  }

  of(hash: number): bigint | undefined {
    return this.#own(hash) ?? this.#own(SHARED);
  }

  raisedTo(raised: Iterable<readonly [hash: number, time: bigint]>): Marks {
    const changed = new Map<number, bigint>();
    let count = this.#hashes.length;
    for (const [device, time] of raised) {
      const hash = count < MARKS_PER_ROW_MAX || this.#own(device) !== undefined ? device : SHARED;
      const before = changed.get(hash) ?? this.#own(hash);
      if (before === undefined) count++;
      if (time >= (before ?? time)) changed.set(hash, time);
    }
    const marks = new Marks(new ArrayBuffer(count * MARK_BYTES));
    let [from, to] = [0, 0];
    const copyUpTo = (end: number): void => {
      marks.#hashes.set(this.#hashes.subarray(from, end), to);
      marks.#times.set(this.#times.subarray(from, end), to);
      [from, to] = [end, to + end - from];
    };
    for (const hash of Uint32Array.from(changed.keys()).sort()) {
      copyUpTo(this.#placeOf(hash));
      if (this.#hashes[from] === hash) from++;
      marks.#hashes[to] = hash;
      marks.#times[to++] = changed.get(hash) as bigint;
    }
    copyUpTo(this.#hashes.length);
    return marks;
  }
}

interface LoadedRow {
  readonly bucket: number;
  readonly partition: string;
  readonly stored: Marks;
  readonly raised: Map<number, bigint>;
}

type Load = (bucket: number, partition: string) => StoredMarks | undefined;

/** FNV-1a. What is stored depends on it, so it never changes. */
export function hashText(text: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return hash >>> 0;
}

function partitionOf(time: bigint, ticks: bigint): bigint {
  return time / ticks - (time % ticks < 0n ? 1n : 0n);
}

/** The greatest time flushed for each device and time partition, as one flush sees and raises it. */
export class Watermarks {
  readonly #load: Load;
  readonly #partitionTicks: bigint;
  readonly #rows = new Map<string, LoadedRow>();

  constructor(precision: Precision, load: Load) {
    this.#load = load;
    this.#partitionTicks = ticksOf(PARTITION_MS, precision);
  }

  /** Of ascending rows, those later than all that earlier flushes wrote are in sequence. */
  split(device: DeviceId, rows: Rows): { sequence: boolean; rows: Rows }[] {
    const hash = hashText(deviceKey(device));
    const { timestamps } = rows;
    const ticks = this.#partitionTicks;
    let late: Uint8Array | undefined;
    for (let start = 0; start < timestamps.length; ) {
      const time = timestamps[start];
      const partition = partitionOf(time, ticks);
      const end = lowerBound(timestamps, (partition + 1n) * ticks, start);
      const row = this.#row(hash % BUCKETS, partition);
      const mark = row.stored.of(hash);
      const fresh = mark === undefined ? start : lowerBound(timestamps, mark + 1n, start, end);
      if (fresh > start) late = (late ?? new Uint8Array(timestamps.length)).fill(1, start, fresh);
      const last = timestamps[end - 1];
      if (fresh < end && last >= (row.raised.get(hash) ?? last)) row.raised.set(hash, last);
      start = end;
    }
    if (!late) return [{ sequence: true, rows }];
    return [true, false].map((sequence) => ({
      sequence,
      rows: filterRows(rows, (row) => (late[row] === 0) === sequence),
    }));
  }

  /** False when every one of `times` is later than all that was flushed for the device. */
  mayHold(device: DeviceId, times: Iterable<bigint>): boolean {
    const hash = hashText(deviceKey(device));
    const ticks = this.#partitionTicks;
    let free = { start: 0n, end: -1n };
    for (const time of times) {
      if (free.start <= time && time <= free.end) continue;
      const partition = partitionOf(time, ticks);
      const mark = this.#row(hash % BUCKETS, partition).stored.of(hash);
      if (mark !== undefined && time <= mark) return true;
      free = { start: time, end: (partition + 1n) * ticks - 1n };
    }
    return false;
  }

  #row(bucket: number, number: bigint): LoadedRow {
    const partition = (((number % PARTITIONS) + PARTITIONS) % PARTITIONS).toString();
    const key = `${bucket}/${partition}`;
    let row = this.#rows.get(key);
    if (!row) {
      row = {
        bucket,
        partition,
        stored: Marks.load(this.#load(bucket, partition)),
        raised: new Map(),
      };
      this.#rows.set(key, row);
    }
    return row;
  }

  /** The rows to store along with the flush's files. */
  *changedRows(): Generator<WatermarkRow> {
    for (const { bucket, partition, stored, raised } of this.#rows.values()) {
      if (raised.size > 0) yield { bucket, partition, marks: stored.raisedTo(raised).buffer };
    }
  }
}
