import { Mutex } from "async-mutex";
import { KIB } from "../../core/limits.ts";
import { overlaps, type TimeRange } from "../../core/time.ts";
import { chunksOf, rangeOf, spanOfChunk } from "../../formats/tsfile/groups.ts";
import type { IndexedChunk } from "../../formats/tsfile/index-reader.ts";
import { chunkLength } from "../../formats/tsfile/own-pages.ts";
import type { FileRecord } from "../files/manifest.ts";
import { readSpan } from "./blocks.ts";
import { ENTRY_BYTES, type Key } from "./cache.ts";
import type { FieldFilter, FileIndex } from "./file-index.ts";
import { KeptChunk } from "./kept-chunk.ts";
import type { ScanContext } from "./scan-context.ts";

/** R2 sends about this much in the time that a further get would take. */
const GAP_BYTES_MAX = 512 * KIB;
const AHEAD_SPAN_BYTES_MAX = 1536 * KIB;
/** A scan may answer this many devices in a row from their summaries, and still be going in order. */
const SKIPPED_DEVICES_MAX = 4;
const AHEAD_GROWTH = 4;
/** Far beyond any file of a region, and leaves room in a number for 30 million serials. */
const FILE_BYTES_MAX = 2 ** 28;

/** Where in a scan some chunks are wanted, which tells what it will want next. */
export interface Place {
  readonly rank: number;
  readonly field: FieldFilter;
  readonly range: TimeRange;
}

/** Chunks that one get brings. */
interface Run {
  readonly start: number;
  end: number;
  readonly chunks: IndexedChunk[];
}

/**
 * One query's way to the chunks of one file. A device has little in each file, so a scan that goes
 * from one to the next gets the same fields of more and more devices at a time, into the cache.
 */
export class FileChunks {
  readonly #record: FileRecord;
  readonly #index: FileIndex;
  readonly #context: ScanContext;
  /** One get at a time, since it may well bring what the next would ask for. */
  readonly #turns = new Mutex();
  /** The devices that the last get was for. */
  #first = Number.NEGATIVE_INFINITY;
  #last = Number.NEGATIVE_INFINITY;

  constructor(record: FileRecord, index: FileIndex, context: ScanContext) {
    this.#record = record;
    this.#index = index;
    this.#context = context;
  }

  #keyOf({ offset }: IndexedChunk): Key {
    const key = this.#index.serial * FILE_BYTES_MAX + offset;
    const isExact = offset < FILE_BYTES_MAX && Number.isSafeInteger(key);
    return isExact ? key : `chunk ${offset}/${this.#index.serial}`;
  }

  #kept(chunk: IndexedChunk): KeptChunk | undefined {
    return this.#context.cache.data.get(this.#keyOf(chunk)) as KeptChunk | undefined;
  }

  #keep(chunk: IndexedChunk, kept: KeptChunk): void {
    this.#context.cache.data.set(this.#keyOf(chunk), kept, kept.bytes);
  }

  /** Gives what `use` makes of the chunks, and tells it whether they stay in the cache, where it may shrink them. */
  async with<T>(
    chunks: readonly IndexedChunk[],
    place: Place,
    use: (kept: readonly KeptChunk[], stays: boolean) => T,
  ): Promise<T> {
    const found = chunks.map((chunk) => this.#kept(chunk));
    const kept = found.every((it) => it !== undefined)
      ? found
      : await this.#turns.runExclusive(() => this.#fetch(chunks, place));
    const context = this.#context;
    const stays = !context.outgrowsCache;
    const sizes = kept.map(({ bytes }) => bytes);
    const result = use(kept, stays);
    for (let at = 0; at < kept.length; at++) {
      context.reads.fileBytes += kept[at].storedBytes;
      context.cachedBytes += kept[at].bytes + ENTRY_BYTES;
      if (!stays) context.cache.data.demote(this.#keyOf(chunks[at]));
      else if (kept[at].bytes !== sizes[at]) this.#keep(chunks[at], kept[at]);
    }
    return result;
  }

  async #fetch(chunks: readonly IndexedChunk[], place: Place): Promise<KeptChunk[]> {
    const found = new Map(chunks.map((chunk) => [chunk, this.#kept(chunk)]));
    const runs: Run[] = [];
    for (const chunk of chunks.filter((it) => !found.get(it)).sort((a, b) => a.offset - b.offset)) {
      const { start, end } = spanOfChunk(chunk, this.#record.bytes);
      const last = runs.at(-1);
      if (last && start - last.end <= GAP_BYTES_MAX) this.#extend(last, chunk);
      else runs.push({ start, end, chunks: [chunk] });
    }
    const { gets, cache } = this.#context;
    const get = async (run: Run): Promise<void> => {
      const grant = cache.memory.grant("optional");
      try {
        if (run === runs.at(-1) && grant.tryResize(AHEAD_SPAN_BYTES_MAX))
          this.#readAhead(run, place);
        await this.#get(run, found);
      } finally {
        grant.release();
      }
    };
    await Promise.all(runs.map((run) => gets.runExclusive(() => get(run))));
    return chunks.map((chunk) => found.get(chunk) as KeptChunk);
  }

  #extend(run: Run, chunk: IndexedChunk): void {
    run.end = Math.max(run.end, spanOfChunk(chunk, this.#record.bytes).end);
    run.chunks.push(chunk);
  }

  #readAhead(run: Run, { rank, field, range }: Place): void {
    const follows = rank > this.#first && rank <= this.#last + 1 + SKIPPED_DEVICES_MAX;
    const devices = follows ? AHEAD_GROWTH * Math.max(1, this.#last - this.#first + 1) : 0;
    this.#first = rank;
    this.#last = rank;
    let room = this.#context.aheadBytes;
    for (; this.#last < rank + devices; this.#last++) {
      const groups = this.#index.peek(this.#last + 1, field);
      if (!groups) return;
      const chunks = groups
        .flatMap((group) => (overlaps(rangeOf(group), range) ? chunksOf(group) : []))
        .filter((chunk) => !this.#context.cache.data.has(this.#keyOf(chunk)));
      for (const chunk of chunks) {
        const { start, end } = spanOfChunk(chunk, this.#record.bytes);
        room -= this.#sizeGuess(chunk, end - start);
        if (room < 0 || start - run.end > GAP_BYTES_MAX || end - run.start > AHEAD_SPAN_BYTES_MAX)
          return;
      }
      for (const chunk of chunks) this.#extend(run, chunk);
    }
  }

  /** What a chunk will take in the cache, if it is like the others of its file. */
  #sizeGuess({ role, statistics }: IndexedChunk, most: number): number {
    const { bytes, points } = this.#record;
    const values = role === "time" ? 0 : (statistics.count * bytes) / Math.max(1, points);
    return Math.min(most, values) + KIB / 2;
  }

  /** Those of the run's chunks that are keys of `wanted` get their value there. */
  async #get(
    { start, end, chunks }: Run,
    wanted: Map<IndexedChunk, KeptChunk | undefined>,
  ): Promise<void> {
    const { blocks } = this.#context;
    const { bucket } = blocks;
    // A small file has come whole with its index.
    const fetched =
      blocks.peek(this.#record, start, end - start) ??
      (await readSpan(bucket, this.#record, start, end));
    for (const chunk of chunks) {
      const at = chunk.offset - start;
      const length = chunkLength(fetched.subarray(at));
      const isCut = at + length > fetched.length;
      if (isCut && !wanted.has(chunk)) continue;
      const bytes = isCut
        ? await readSpan(bucket, this.#record, chunk.offset, chunk.offset + length)
        : fetched.subarray(at);
      const kept = new KeptChunk(bytes.subarray(0, length), chunk);
      this.#keep(chunk, kept);
      if (wanted.has(chunk)) wanted.set(chunk, kept);
    }
  }
}
