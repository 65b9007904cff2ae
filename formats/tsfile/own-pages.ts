import type { DataType, Values } from "../../core/tablet.ts";
import { ByteReader } from "./bytes.ts";
import { type Encoding, encodingOf, MARKER, ROLE } from "./codes.ts";
import { decodeValues } from "./encodings/values.ts";
import type { IndexedChunk } from "./index-reader.ts";
import { decompressLz4Into } from "./lz4.ts";
import { NO_STATISTICS, readStatistics, type Statistics } from "./statistics.ts";

// The short way through a chunk that `TsFileWriter` wrote and a checksum has vouched for. Its pages
// are LZ4, its encodings lose nothing, and the chunks of an aligned group are cut at the same rows.
// Any other file goes through chunk-reader.ts.

export interface OwnPage {
  /** Absent in a chunk's only page, which has those of the chunk. */
  readonly statistics?: Statistics;
  readonly encoding: Encoding;
  /** Once decompressed. It is 0 for a page of nulls. */
  readonly size: number;
  readonly stored: Uint8Array;
}

export interface PageContents {
  /** The encoded times of a series that is not aligned, or a bit for each row that has a value. */
  readonly places: Uint8Array;
  /** Without the nulls. */
  readonly values: Values;
}

/** Holds any page of numbers. Decoding never waits, so one serves all. */
const SCRATCH = new Uint8Array(256 * 1024);

function readHeader(input: ByteReader): { marker: number; size: number; encoding: Encoding } {
  const marker = input.u8();
  input.take(input.svarint());
  const size = input.uvarint();
  input.take(2);
  return { marker, size, encoding: encodingOf(input.u8()) };
}

/** The length of the chunk that `bytes` start with. They need to hold only its header. */
export function chunkLength(bytes: Uint8Array): number {
  const input = new ByteReader(bytes, "a chunk");
  return readHeader(input).size + input.at;
}

/** The pages share nothing with `bytes`, which start with the chunk. */
export function splitPages(bytes: Uint8Array, { role, type }: IndexedChunk): OwnPage[] {
  const input = new ByteReader(bytes, "a chunk");
  const { marker, size: length, encoding } = readHeader(input);
  const isPaged = (marker ^ ROLE[role]) === MARKER.pagedChunk;
  const pages: OwnPage[] = [];
  for (const end = input.at + length; input.at < end; ) {
    const size = input.uvarint();
    const storedBytes = size > 0 ? input.uvarint() : 0;
    const statistics =
      size === 0 ? NO_STATISTICS : isPaged ? readStatistics(input, type) : undefined;
    const at = input.take(storedBytes);
    pages.push({ statistics, encoding, size, stored: bytes.slice(at, at + storedBytes) });
  }
  return pages;
}

function bodyOf({ stored, size }: OwnPage): ByteReader {
  const target = size <= SCRATCH.length ? SCRATCH.subarray(0, size) : new Uint8Array(size);
  const body = new ByteReader(target, "a page");
  return decompressLz4Into(stored, target) ? body : body.refuse("is not valid LZ4");
}

export function timesOfPage(page: OwnPage, count: number): BigInt64Array {
  return decodeValues(bodyOf(page), "TIMESTAMP", page.encoding, count) as BigInt64Array;
}

/** `places` is good until the next page is decoded. */
export function contentsOfPage(
  page: OwnPage,
  type: DataType,
  isAligned: boolean,
  count: number,
): PageContents {
  const body = bodyOf(page);
  const places = body.bytes(isAligned ? (body.i32() + 7) >>> 3 : body.uvarint());
  return { places, values: decodeValues(body, type, page.encoding, count) };
}

export function timesOfPlaces(places: Uint8Array, count: number): BigInt64Array {
  const input = new ByteReader(places, "a page");
  return decodeValues(input, "TIMESTAMP", "TS_2DIFF", count) as BigInt64Array;
}

export function rowsOfPlaces(places: Uint8Array, count: number): Int32Array {
  const rows = new Int32Array(count);
  for (let row = 0, found = 0; found < count && row < 8 * places.length; row++) {
    rows[found] = row;
    found += (places[row >>> 3] >>> (~row & 7)) & 1;
  }
  return rows;
}
