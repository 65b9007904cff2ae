import { fail, quoted } from "../../core/errors.ts";
import type { Column, DataType, Rows, Values } from "../../core/tablet.ts";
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
import { DEFAULT_ENCODINGS, decodeValues, encodeValues, holdsNan } from "./encodings/values.ts";
import { PAGE_ROWS, PAGE_TEXT_BYTES, RECORD_BYTES_MAX } from "./limits.ts";
import { compressLz4, compressLz4Values, decompressLz4 } from "./lz4.ts";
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
  /** The header, and from `pagesAt` the pages. */
  readonly bytes: Uint8Array;
  readonly pagesAt: number;
}

/** The encodings that a device's series have so far. */
type Encodings = ReadonlyMap<string, Encoding>;

/** The values on which both encodings of doubles are tried, if the chunk has four times as many. */
const TRIAL_VALUES = 1024;
/** PLAIN is written and read several times as fast, which is worth this much in size. */
const PLAIN_ALLOWANCE = 1.05;
/** Beyond this, few values have recurred, and GORILLA need not be tried. */
const PLAIN_BYTES_PER_VALUE_MAX = 6;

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

function markerOf({ role }: Series, paged: boolean): number {
  return ROLE[role] | (paged ? MARKER.pagedChunk : MARKER.onePageChunk);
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
  aligned({ timestamps, columns }: Rows, known: Encodings): EncodedChunk[] {
    const ends = pageEnds(
      timestamps.length,
      columns.map((column) => column.values),
    );
    const time = this.#chunk(TIME_SERIES, "TS_2DIFF", ends, (body, start, end) => {
      const times = timestamps.subarray(start, end);
      encodeValues(body, "TS_2DIFF", times);
      return measurePage("VECTOR", times, times[0], times[times.length - 1]);
    });
    const values = columns.map((column) =>
      this.#valueChunk(timestamps, column, ends, known.get(column.name)),
    );
    return [time, ...values];
  }

  /** A chunk for each column that has a value. */
  unaligned({ timestamps, columns }: Rows, known: Encodings): EncodedChunk[] {
    // Columns without nulls mostly share their pages' times, which are then encoded once.
    const sharedTimes = new Map<string, Uint8Array>();
    return columns.flatMap(({ name, type, nulls, values: slots }) => {
      const present = nulls?.includes(1) ? presentRows(nulls) : null;
      if (present?.length === 0) return [];
      const times = present ? gather("TIMESTAMP", timestamps, present) : timestamps;
      const values = present ? gather(type, slots, present) : slots;
      const encoding = this.#choose(type, values, known.get(name));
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
    const { series } = chunk;
    const { type } = series;
    if (chunk.encoding === encoding || type === "VECTOR") return chunk;
    const paged = chunk.bytes[0] === markerOf(series, true);
    const body = this.#body;
    const pages = new ByteReader(chunk.bytes.subarray(chunk.pagesAt), "a chunk");
    this.#pages.length = 0;
    while (pages.remaining > 0) {
      body.length = 0;
      let { statistics } = chunk;
      const size = pages.uvarint();
      if (size > 0) {
        const stored = pages.uvarint();
        if (paged) statistics = readStatistics(pages, type);
        const bytes = decompressLz4(pages.bytes(stored), size) ?? pages.refuse("is not valid LZ4");
        const page = new ByteReader(bytes, "a page");
        page.take(series.role === "alone" ? page.uvarint() : (page.i32() + 7) >>> 3);
        body.bytes(bytes.subarray(0, page.at)); // The times, or the bitmap of nulls.
        encodeValues(body, encoding, decodeValues(page, type, chunk.encoding, statistics.count));
      }
      this.#appendPage(series, encoding, paged ? statistics : null);
    }
    return this.#seal(series, encoding, paged, chunk.statistics);
  }

  #choose(type: DataType, values: Values, known: Encoding | undefined): Encoding {
    const wanted = known ?? (this.#recurs(values) ? "PLAIN" : DEFAULT_ENCODINGS[type]);
    return wanted === "GORILLA" && holdsNan(values) ? "PLAIN" : wanted;
  }

  /**
   * A sensor with few decimals gives the same doubles again and again. GORILLA sees noise in their
   * low bits, while LZ4 over the plain values finds each whole.
   */
  #recurs(values: Values): boolean {
    if (!(values instanceof Float64Array) || values.length < 4 * TRIAL_VALUES) return false;
    const sizeAs = (encoding: Encoding): number => {
      this.#body.length = 0;
      encodeValues(this.#body, encoding, values.subarray(0, TRIAL_VALUES));
      return this.#compress("DOUBLE", encoding).length;
    };
    const plain = sizeAs("PLAIN");
    if (plain > PLAIN_BYTES_PER_VALUE_MAX * TRIAL_VALUES) return false;
    return plain <= PLAIN_ALLOWANCE * sizeAs("GORILLA");
  }

  #valueChunk(
    timestamps: BigInt64Array,
    column: Column,
    ends: readonly number[],
    known: Encoding | undefined,
  ): EncodedChunk {
    const { name, type } = column;
    const series: Series = { name, type, role: "value" };
    const nulls = column.nulls?.includes(1) ? column.nulls : null;
    const dense = nulls ? gather(type, column.values, presentRows(nulls)) : column.values;
    const encoding = this.#choose(type, dense, known);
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
    const paged = ends.length > 1;
    let statistics = NO_STATISTICS;
    this.#pages.length = 0;
    ends.forEach((end, index) => {
      this.#body.length = 0;
      const page = encodePage(this.#body, index === 0 ? 0 : ends[index - 1], end);
      this.#appendPage(series, encoding, paged ? page : null);
      statistics = mergeStatistics(statistics, page);
    });
    return this.#seal(series, encoding, paged, statistics);
  }

  #seal(series: Series, encoding: Encoding, paged: boolean, statistics: Statistics): EncodedChunk {
    const [header, pages] = [this.#header, this.#pages];
    header.length = 0;
    header.u8(markerOf(series, paged));
    header.varText(series.name);
    header.uvarint(pages.length);
    header.u8(typeCode(series.type));
    header.u8(compressionCode("LZ4"));
    header.u8(encodingCode(encoding));
    const bytes = new Uint8Array(header.length + pages.length);
    bytes.set(header.written());
    bytes.set(pages.written(), header.length);
    return { series, encoding, statistics, bytes, pagesAt: header.length };
  }

  #compress(type: SeriesType, encoding: Encoding): ByteWriter {
    const compress = type === "DOUBLE" && encoding === "PLAIN" ? compressLz4Values : compressLz4;
    this.#compressed.length = 0;
    compress(this.#compressed, this.#body.written());
    return this.#compressed;
  }

  #appendPage(series: Series, encoding: Encoding, statistics: Statistics | null): void {
    const [body, pages] = [this.#body, this.#pages];
    pages.uvarint(body.length);
    if (body.length === 0) return;
    const compressed = this.#compress(series.type, encoding);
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
