import { quoted } from "../../core/errors.ts";
import { allocateValues, type Column, type DataType, type Values } from "../../core/tablet.ts";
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
import { firstDisorder, scatter } from "./columns.ts";
import { decompress } from "./compression.ts";
import { decodeValues, isWritten } from "./encodings/values.ts";
import type { IndexedChunk } from "./index-reader.ts";
import { PAGE_ROWS_MAX, RECORD_BYTES_MAX } from "./limits.ts";
import type { WindowedSource } from "./source.ts";
import { readStatistics, type Statistics } from "./statistics.ts";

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

interface Page {
  readonly body: ByteReader;
  readonly encoding: Encoding;
  readonly statistics: Statistics;
}

export function fieldColumn(
  { name, type }: { name: string; type: DataType },
  { values, nulls }: Pick<Column, "values" | "nulls">,
): Column {
  return { name, type, category: "FIELD", values, nulls };
}

/** The file has no checksums, but its statistics repeat the times at a page's ends. */
function decodeTimes(input: ByteReader, encoding: Encoding, statistics: Statistics): BigInt64Array {
  const times = decodeValues(input, "TIMESTAMP", encoding, statistics.count) as BigInt64Array;
  if (times[0] !== statistics.start || times[times.length - 1] !== statistics.end) {
    input.refuse("holds times that differ from its statistics");
  }
  if (firstDisorder(times) >= 0) input.refuse("holds times out of order");
  return times;
}

function readPresence(input: ByteReader, rowCount: number, count: number): Int32Array | null {
  if (input.i32() !== rowCount) input.refuse("does not have the rows of its time page");
  const bitmap = input.bytes((rowCount + 7) >>> 3);
  if (count === rowCount) return null;
  const rows = new Int32Array(count);
  let found = 0;
  for (let row = 0; row < rowCount; row++) {
    if (bitmap[row >>> 3] & (0x80 >>> (row & 7))) rows[found++] = row;
  }
  return found === count ? rows : input.refuse("holds nulls that differ from its statistics");
}

/** Reads a chunk one page at a time. Calls must not overlap. */
export class PageCursor<Chunk extends IndexedChunk = IndexedChunk> {
  readonly chunk: Chunk;
  readonly #source: WindowedSource;
  readonly #dataEnd: number;
  #header: ChunkHeader | null = null;
  #at = 0;
  #valuesLeft: number;

  constructor(source: WindowedSource, chunk: Chunk, dataEnd: number) {
    this.chunk = chunk;
    this.#source = source;
    this.#dataEnd = dataEnd;
    this.#valuesLeft = chunk.statistics.count;
  }

  get done(): boolean {
    return this.#valuesLeft === 0;
  }

  /** The next page of an aligned group's time chunk. */
  async times(): Promise<BigInt64Array> {
    const { body, encoding, statistics } = (await this.#next()) ?? this.refuse("has an empty page");
    return decodeTimes(body, encoding, statistics);
  }

  /** The next page of a chunk that is not aligned. */
  async points(this: PageCursor<FieldChunk>): Promise<{ times: BigInt64Array; values: Values }> {
    const { body, encoding, statistics } = (await this.#next()) ?? this.refuse("has an empty page");
    // The encoding of these times is a setting of the writer that the file does not record.
    const times = decodeTimes(body.part(body.uvarint()), "TS_2DIFF", statistics);
    return { times, values: decodeValues(body, this.chunk.type, encoding, statistics.count) };
  }

  /** The next page of an aligned value chunk, whose time page has `rowCount` rows. */
  async cells(this: PageCursor<FieldChunk>, rowCount: number): Promise<Column> {
    const { chunk } = this;
    const page = this.done ? null : await this.#next();
    if (!page) {
      const nulls = new Uint8Array(rowCount).fill(1);
      return fieldColumn(chunk, { values: allocateValues(chunk.type, rowCount), nulls });
    }
    const rows = readPresence(page.body, rowCount, page.statistics.count);
    const values = decodeValues(page.body, chunk.type, page.encoding, page.statistics.count);
    return fieldColumn(
      chunk,
      rows ? scatter(chunk.type, values, rows, rowCount) : { values, nulls: null },
    );
  }

  /** The whole chunk as it is stored, or null unless `TsFileWriter` could have written it so. */
  async encoded(): Promise<EncodedChunk | null> {
    const { name, type, role, offset, statistics } = this.chunk;
    const { compression, encoding, start, end } = await this.#open();
    const isOurs =
      compression === "LZ4" && isWritten(type === "VECTOR" ? "TIMESTAMP" : type, encoding);
    if (!isOurs || end - offset > RECORD_BYTES_MAX) return null;
    const { buffer } = await this.#source.read({ start: offset, end }, "the chunk");
    // A copy, since a view would keep all that was fetched with it.
    const bytes = new Uint8Array(buffer);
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
