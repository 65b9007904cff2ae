import { assert, fail, quoted } from "../../core/errors.ts";
import type { Column, Rows, Values } from "../../core/tablet.ts";
import { ByteReader, ByteWriter } from "./bytes.ts";
import {
  compressionCode,
  type Encoding,
  encodingCode,
  MARKER,
  ROLE,
  type Role,
  type SeriesType,
  typeCode,
} from "./codes.ts";
import { gather, presentRows, sliceValues } from "./columns.ts";
import { chooseEncoding, decodeValues, encodeValues } from "./encodings/values.ts";
import { PAGE_ROWS, PAGE_TEXT_BYTES, RECORD_BYTES_MAX } from "./limits.ts";
import { compressLz4, decompressLz4 } from "./lz4.ts";
import {
  measurePage,
  mergeStatistics,
  NO_STATISTICS,
  readStatistics,
  type Statistics,
  writeStatistics,
} from "./statistics.ts";

export interface Series {
  readonly name: string;
  readonly type: SeriesType;
  readonly role: Role;
}

export interface EncodedChunk {
  readonly series: Series;
  readonly encoding: Encoding;
  readonly statistics: Statistics;
  /** The row at which each page ends. */
  readonly ends: readonly number[];
  /** The header, and from `pagesAt` the pages. */
  readonly bytes: Uint8Array;
  readonly pagesAt: number;
}

const TIME_SERIES: Series = { name: "", type: "VECTOR", role: "time" };

/** The row at which each page ends. Columns that share pages end one when any of them is full. */
function pageEnds(rowCount: number, columns: readonly Values[]): number[] {
  const texts = columns.filter((values) => Array.isArray(values));
  const ends: number[] = [];
  for (let start = 0; start < rowCount; start = ends[ends.length - 1]) {
    let end = Math.min(rowCount, start + PAGE_ROWS);
    for (const values of texts) {
      let row = start;
      for (let size = 0; row < end && size < PAGE_TEXT_BYTES; row++)
        size += values[row]?.length ?? 0;
      end = row;
    }
    ends.push(end);
  }
  return ends;
}

function writePresence(out: ByteWriter, rowCount: number, present: Int32Array | null): void {
  out.i32(rowCount);
  const at = out.claim((rowCount + 7) >>> 3);
  const { buffer } = out;
  buffer.fill(present ? 0 : 0xff, at, out.length);
  if (present) for (const row of present) buffer[at + (row >>> 3)] |= 0x80 >>> (row & 7);
  else buffer[out.length - 1] = 0xff << (-rowCount & 7);
}

/** Turns columns into chunks, through buffers that it reuses. */
export class ChunkEncoder {
  readonly #body = new ByteWriter();
  readonly #compressed = new ByteWriter();
  readonly #pages = new ByteWriter();
  readonly #header = new ByteWriter();

  /** The time chunk, then a chunk for each column. */
  aligned({ timestamps, columns }: Rows): EncodedChunk[] {
    const ends = pageEnds(
      timestamps.length,
      columns.map((column) => column.values),
    );
    const time = this.#chunk(TIME_SERIES, "TS_2DIFF", ends, (body, start, end) => {
      const times = timestamps.subarray(start, end);
      encodeValues(body, "TS_2DIFF", times);
      return measurePage("VECTOR", times, times[0], times[times.length - 1]);
    });
    return [time, ...columns.map((column) => this.#valueChunk(timestamps, column, ends))];
  }

  /** A chunk for each column that has a value. */
  unaligned({ timestamps, columns }: Rows): EncodedChunk[] {
    // Columns without nulls mostly share their pages' times, which are then encoded once.
    const sharedTimes = new Map<string, Uint8Array>();
    return columns.flatMap(({ name, type, nulls, values: slots }) => {
      const present = nulls?.includes(1) ? presentRows(nulls) : null;
      if (present?.length === 0) return [];
      const times = present ? gather("TIMESTAMP", timestamps, present) : timestamps;
      const values = present ? gather(type, slots, present) : slots;
      const encoding = chooseEncoding(type, values);
      const ends = pageEnds(times.length, [values]);
      return this.#chunk({ name, type, role: "alone" }, encoding, ends, (body, start, end) => {
        const key = `${start}-${end}`;
        let timeBytes = present ? undefined : sharedTimes.get(key);
        if (!timeBytes) {
          encodeValues(body, "TS_2DIFF", times.subarray(start, end));
          timeBytes = body.written().slice();
          body.length = 0;
          if (!present) sharedTimes.set(key, timeBytes);
        }
        body.uvarint(timeBytes.length);
        body.bytes(timeBytes);
        const page = sliceValues(values, start, end);
        encodeValues(body, encoding, page);
        return measurePage(type, page, times[start], times[end - 1]);
      });
    });
  }

  /** What stands for an aligned series in a group where it has no value. */
  empty(series: Series, encoding: Encoding): EncodedChunk {
    return this.#chunk(series, encoding, [], () => NO_STATISTICS);
  }

  /** The same pages, with their values in another encoding. */
  recode(chunk: EncodedChunk, encoding: Encoding): EncodedChunk {
    const { series, ends } = chunk;
    const { type } = series;
    if (chunk.encoding === encoding || type === "VECTOR") return chunk;
    const pages = new ByteReader(chunk.bytes.subarray(chunk.pagesAt), "a new chunk");
    return this.#chunk(series, encoding, ends, (body) => {
      const size = pages.uvarint();
      if (size === 0) return NO_STATISTICS;
      const stored = pages.uvarint();
      const statistics = ends.length > 1 ? readStatistics(pages, type) : chunk.statistics;
      const bytes = decompressLz4(pages.bytes(stored), size);
      assert(bytes, "a page that was just compressed decompresses");
      const page = new ByteReader(bytes, "a new page");
      page.take(series.role === "alone" ? page.uvarint() : (page.i32() + 7) >>> 3);
      body.bytes(bytes.subarray(0, page.at)); // The times, or the bitmap of nulls.
      encodeValues(body, encoding, decodeValues(page, type, chunk.encoding, statistics.count));
      return statistics;
    });
  }

  #valueChunk(timestamps: BigInt64Array, column: Column, ends: readonly number[]): EncodedChunk {
    const { name, type } = column;
    const series: Series = { name, type, role: "value" };
    const nulls = column.nulls?.includes(1) ? column.nulls : null;
    const dense = nulls ? gather(type, column.values, presentRows(nulls)) : column.values;
    const encoding = chooseEncoding(type, dense);
    if (dense.length === 0) return this.empty(series, encoding);
    let taken = 0;
    return this.#chunk(series, encoding, ends, (body, start, end) => {
      const present = nulls && presentRows(nulls.subarray(start, end));
      const count = present?.length ?? end - start;
      if (count === 0) return NO_STATISTICS;
      const page = sliceValues(dense, taken, taken + count);
      taken += count;
      writePresence(body, end - start, present);
      encodeValues(body, encoding, page);
      const first = start + (present?.[0] ?? 0);
      const last = start + (present?.[count - 1] ?? count - 1);
      return measurePage(type, page, timestamps[first], timestamps[last]);
    });
  }

  #chunk(
    series: Series,
    encoding: Encoding,
    ends: readonly number[],
    encodePage: (body: ByteWriter, start: number, end: number) => Statistics,
  ): EncodedChunk {
    const pages = this.#pages;
    const paged = ends.length > 1;
    let statistics = NO_STATISTICS;
    pages.length = 0;
    ends.forEach((end, index) => {
      this.#body.length = 0;
      const page = encodePage(this.#body, index === 0 ? 0 : ends[index - 1], end);
      this.#appendPage(series, paged ? page : null);
      statistics = mergeStatistics(statistics, page);
    });

    const header = this.#header;
    header.length = 0;
    header.u8(ROLE[series.role] | (paged ? MARKER.pagedChunk : MARKER.onePageChunk));
    header.varText(series.name);
    header.uvarint(pages.length);
    header.u8(typeCode(series.type));
    header.u8(compressionCode("LZ4"));
    header.u8(encodingCode(encoding));
    const bytes = new Uint8Array(header.length + pages.length);
    bytes.set(header.written());
    bytes.set(pages.written(), header.length);
    return { series, encoding, statistics, ends, bytes, pagesAt: header.length };
  }

  #appendPage(series: Series, statistics: Statistics | null): void {
    const [body, compressed, pages] = [this.#body, this.#compressed, this.#pages];
    pages.uvarint(body.length);
    if (body.length === 0) return;
    compressed.length = 0;
    compressLz4(compressed, body.written());
    if (Math.max(body.length, compressed.length) > RECORD_BYTES_MAX) {
      fail(
        "TOO_LARGE",
        `A value of ${quoted(series.name)} does not fit a page of ${RECORD_BYTES_MAX} bytes. Split it.`,
      );
    }
    pages.uvarint(compressed.length);
    if (statistics) writeStatistics(pages, series.type, statistics);
    pages.bytes(compressed.written());
  }
}
