import { quoted } from "../../core/errors.ts";
import type { Column, DataType, Values } from "../../core/tablet.ts";
import { ByteReader } from "./bytes.ts";
import type { EncodedChunk } from "./chunk-writer.ts";
import {
  type Compression,
  compressionOf,
  damaged,
  type Encoding,
  encodingOf,
  MARKER,
  ROLE,
  typeCode,
  unsupported,
} from "./codes.ts";
import { decompress } from "./compression.ts";
import { isWritten } from "./encodings/values.ts";
import type { IndexedChunk } from "./index-reader.ts";
import { PAGE_ROWS_MAX, RECORD_BYTES_MAX } from "./limits.ts";
import { readTimes, readUnalignedTimes, readValues } from "./page-values.ts";
import type { WindowedSource } from "./source.ts";
import { readStatistics } from "./statistics.ts";
import { joinCells, type Page, type PlacedValues, ValuePage } from "./value-page.ts";

/** From here on, a chunk and those beside it are most of what was fetched. */
const SHARED_CHUNK_BYTES_MIN = 8 * 1024;

/** A chunk of values, as opposed to the time chunk of an aligned group. */
export interface FieldChunk extends IndexedChunk {
  readonly type: DataType;
}

interface ChunkHeader {
  readonly paged: boolean;
  readonly compression: Compression;
  readonly encoding: Encoding;
  /** Of its pages. */
  readonly start: number;
  readonly end: number;
}

export function fieldColumn(
  { name, type }: { name: string; type: DataType },
  { values, nulls }: Pick<Column, "values" | "nulls">,
): Column {
  return { name, type, category: "FIELD", values, nulls };
}

/** Reads a chunk one page at a time. Calls must not overlap. */
export class PageCursor<Chunk extends IndexedChunk = IndexedChunk> {
  readonly chunk: Chunk;
  readonly #source: WindowedSource;
  readonly #dataEnd: number;
  #header: ChunkHeader | null = null;
  #at = 0;
  #valuesLeft: number;
  /** The page of an aligned value chunk that has values for later time pages. */
  #valuePage: ValuePage | null = null;

  constructor(source: WindowedSource, chunk: Chunk, dataEnd: number) {
    this.chunk = chunk;
    this.#source = source;
    this.#dataEnd = dataEnd;
    this.#valuesLeft = chunk.statistics.count;
  }

  get done(): boolean {
    return this.#valuesLeft === 0 && !this.#valuePage;
  }

  /** The next page of an aligned group's time chunk. */
  async times(): Promise<BigInt64Array> {
    const { body, encoding, statistics } = (await this.#next()) ?? this.refuse("has an empty page");
    return readTimes(body, encoding, statistics);
  }

  /** The next page of a chunk that is not aligned. */
  async points(this: PageCursor<FieldChunk>): Promise<{ times: BigInt64Array; values: Values }> {
    const { body, encoding, statistics } = (await this.#next()) ?? this.refuse("has an empty page");
    const times = readUnalignedTimes(body.part(body.uvarint()), statistics);
    return { times, values: readValues(body, this.chunk.type, encoding, statistics) };
  }

  /** The cells of an aligned value chunk for the next time page of its group. */
  async cells(this: PageCursor<FieldChunk>, times: BigInt64Array): Promise<Column> {
    const { chunk } = this;
    const parts: PlacedValues[] = [];
    for (let from = 0; !this.done; ) {
      while (!this.#valuePage) {
        const page = await this.#next();
        this.#valuePage = page && new ValuePage(page, chunk.type);
      }
      const page = this.#valuePage;
      const part = page.take(times, from);
      if (part) parts.push(part);
      if (!page.done) break;
      this.#valuePage = null;
      if (!page.endsEarly || !part?.rows) break;
      from = part.rows[part.rows.length - 1] + 1;
    }
    return fieldColumn(chunk, joinCells(chunk.type, parts, times.length));
  }

  /** The whole chunk as it is stored, or null unless `TsFileWriter` could have written it so. */
  async encoded(): Promise<EncodedChunk | null> {
    const { name, type, role, offset, statistics } = this.chunk;
    const { compression, encoding, start, end } = await this.#open();
    const isOurs =
      compression === "LZ4" && isWritten(type === "VECTOR" ? "TIMESTAMP" : type, encoding);
    if (!isOurs || end - offset > RECORD_BYTES_MAX) return null;
    const { buffer } = await this.#source.read({ start: offset, end }, "the chunk");
    // A small one is copied, since a view would keep all that was fetched with it.
    const bytes = buffer.length < SHARED_CHUNK_BYTES_MIN ? new Uint8Array(buffer) : buffer;
    return { series: { name, type, role }, encoding, statistics, bytes, pagesAt: start - offset };
  }

  /** Call once an aligned value chunk has been read for every time page. */
  requireDone(): void {
    if (!this.done) this.refuse("has more values than its group has rows");
  }

  refuse(cause: string): never {
    damaged(`the chunk of ${quoted(this.chunk.name)} at byte ${this.chunk.offset} ${cause}`);
  }

  #readHeader(input: ByteReader): ChunkHeader {
    const { offset, name, type, role } = this.chunk;
    const marker = input.u8() ^ ROLE[role];
    const paged = marker === MARKER.pagedChunk;
    if ((!paged && marker !== MARKER.onePageChunk) || input.varText() !== name) {
      this.refuse("is not where the index says");
    }
    const size = input.uvarint();
    if (input.u8() !== typeCode(type)) this.refuse(`is not ${type}, as the index says`);
    const compression = compressionOf(input.u8());
    const encoding = encodingOf(input.u8());
    this.#at = offset + input.at;
    if (this.#at + size > this.#dataEnd) this.refuse("runs past the end of the data");
    return { paged, compression, encoding, start: this.#at, end: this.#at + size };
  }

  async #open(): Promise<ChunkHeader> {
    this.#header ??= await this.#source.parse(
      { start: this.chunk.offset, end: this.#dataEnd },
      "the chunk",
      (input) => this.#readHeader(input),
    );
    return this.#header;
  }

  /** Null for a page whose rows are all null. */
  async #next(): Promise<Page | null> {
    const { chunk } = this;
    const { paged, compression, encoding, end } = await this.#open();
    const start = this.#at;
    const page = await this.#source.parse({ start, end }, "the page", (input) => {
      const size = input.uvarint();
      const stored = size === 0 ? 0 : input.uvarint();
      const statistics = size > 0 && paged ? readStatistics(input, chunk.type) : chunk.statistics;
      return { size, statistics, start: start + input.at, end: start + input.at + stored };
    });
    this.#at = page.end;
    if (page.size === 0) return null;

    const { size, statistics } = page;
    if (page.end > end) this.refuse("has a page that runs past its end");
    if (statistics.count === 0) return null;
    this.#valuesLeft -= statistics.count;
    if (this.#valuesLeft < 0) this.refuse("has more values than the index says");
    if (statistics.count > PAGE_ROWS_MAX || size > RECORD_BYTES_MAX) {
      unsupported(
        `a page of ${statistics.count} values in ${size} bytes`,
        `Write pages of at most ${PAGE_ROWS_MAX} values and ${RECORD_BYTES_MAX} bytes`,
      );
    }
    const stored: ByteReader = await this.#source.read(page, "the page");
    const body =
      decompress(compression, stored.buffer, size) ?? stored.refuse(`is not valid ${compression}`);
    return { body: new ByteReader(body, `the page at byte ${start}`), encoding, statistics };
  }
}
