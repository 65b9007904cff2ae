import { assert } from "../../core/errors.ts";
import { wordsOf } from "../../core/hot-loops.ts";
import type { TabletFrame } from "../../core/log-entry.ts";
import type { DataType, TabletHeader } from "../../core/tablet.ts";
import { asDecimals, type Floats, scaledOf } from "../decimals.ts";
import { POWERS_OF_TEN } from "../json/decimal.ts";
import { ByteReader, ByteWriter, viewOf } from "../tsfile/bytes.ts";
import { decodeTs2Diff, encodeTs2Diff32, encodeTs2Diff64 } from "../tsfile/encodings/ts2diff.ts";
import { compressLz4, decompressLz4 } from "../tsfile/lz4.ts";
import { readHeader } from "./decode.ts";
import { AT, hasNullMarks, padded, SLOT_BYTES } from "./layout.ts";

// Frames on their way to the log, and at rest in it. Moving, storing and syncing a byte costs far
// more than packing it, and sensors repeat themselves: times step evenly, and a reading is a short
// decimal near the one before it.
//
// Stored for years. Packed and plain frames may follow each other. A packed one starts with "HP", two
// zeros and its own little-endian u32 size, then has the plain frame's header, then runs that give
// the rest of that frame back in order, and is padded to 8 bytes. A run has a u8 method, a varint of
// the size that it gives, a big-endian i32 of its own size, and:
//   copy                the bytes
//   lz4                 an LZ4 block
//   int32, int64        the integers, in TsFile's TS_2DIFF
//   decimal32, 64       a u8 count of decimals, then as int32 the floats times ten to that power

/** "HP", read as a little-endian integer. */
const PACKED_MAGIC = 0x5048;
const PREFIX_BYTES = 8;

const METHOD = { copy: 0, lz4: 1, int32: 2, int64: 3, decimal32: 4, decimal64: 5 } as const;
type Method = (typeof METHOD)[keyof typeof METHOD];

/** For text and BLOB, that of the offsets at which values end. */
const METHOD_OF_SLOTS: Readonly<Record<DataType, Method>> = {
  BOOLEAN: METHOD.lz4,
  INT32: METHOD.int32,
  DATE: METHOD.int32,
  INT64: METHOD.int64,
  TIMESTAMP: METHOD.int64,
  FLOAT: METHOD.decimal32,
  DOUBLE: METHOD.decimal64,
  TEXT: METHOD.int32,
  STRING: METHOD.int32,
  BLOB: METHOD.int32,
};
const HAS_CONTENT: ReadonlySet<DataType> = new Set(["TEXT", "STRING", "BLOB"]);

/** In a shorter frame, setting up each column takes longer than storing it would. */
export const PACKED_ROWS_MIN = 32;
/** A frame that would keep more of its size than this is not worth unpacking at each read. */
const PACKED_SHARE_MAX = 0.75;

/** It is reused, since packing never waits. */
const packed = new ByteWriter();

/** A little-endian u32. No size in a frame reaches its top bit. */
function field(bytes: Uint8Array, at: number): number {
  return bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24);
}

function floatsOf({ buffer, byteOffset, length }: Uint8Array, method: Method): Floats {
  return method === METHOD.decimal32
    ? new Float32Array(buffer, byteOffset, length / 4)
    : new Float64Array(buffer, byteOffset, length / 8);
}

function unscale(scaled: Int32Array, factor: number, into: Floats): void {
  for (let row = 0; row < scaled.length; row++) into[row] = scaled[row] / factor;
}

function writeDecimals(values: Floats): boolean {
  const found = asDecimals(values);
  if (!found) return false;
  packed.u8(found.decimals);
  encodeTs2Diff32(packed, found.scaled);
  return true;
}

/** False when the method does not suit the bytes. */
function writeRun(method: Method, bytes: Uint8Array): boolean {
  packed.u8(method);
  packed.uvarint(bytes.length);
  const sizeAt = packed.claim(4);
  if (method === METHOD.copy) packed.bytes(bytes);
  else if (method === METHOD.lz4) compressLz4(packed, bytes);
  else if (method === METHOD.int32) encodeTs2Diff32(packed, wordsOf(bytes));
  else if (method === METHOD.int64) encodeTs2Diff64(packed, wordsOf(bytes));
  else if (!writeDecimals(floatsOf(bytes, method))) return false;
  packed.view.setInt32(sizeAt, packed.length - sizeAt - 4);
  return true;
}

function readRun(method: Method, run: ByteReader, into: Uint8Array): void {
  if (method === METHOD.copy) into.set(run.buffer);
  else if (method === METHOD.lz4) {
    into.set(decompressLz4(run.buffer, into.length) ?? run.refuse("is not valid LZ4"));
  } else if (method === METHOD.int32) decodeTs2Diff(run, wordsOf(into), 32);
  else if (method === METHOD.int64) decodeTs2Diff(run, wordsOf(into), 64);
  else {
    const values = floatsOf(into, method);
    const factor = POWERS_OF_TEN[run.u8()];
    const scaled = scaledOf(values.length);
    decodeTs2Diff(run, scaled, 32);
    unscale(scaled, factor, values);
  }
}

/** Visits each section of a sound frame in order, without its padding. */
function forEachSection(
  { header, bytes }: TabletFrame,
  visit: (method: Method, start: number, end: number) => void,
): void {
  const rows = header.rowCount;
  let at = field(bytes, AT.headerBytes);
  const section = (method: Method, length: number): number => {
    const end = at + length;
    visit(method, at, end);
    at = padded(end);
    return end;
  };
  section(METHOD.int64, rows * SLOT_BYTES.TIMESTAMP);
  header.columns.forEach(({ type }, index) => {
    if (hasNullMarks(bytes, index)) section(METHOD.lz4, rows);
    const end = section(METHOD_OF_SLOTS[type], rows * SLOT_BYTES[type]);
    if (HAS_CONTENT.has(type)) section(METHOD.lz4, field(bytes, end - 4));
  });
}

/** The frame itself, unless it gains by being packed. */
export function packFrame(frame: TabletFrame): TabletFrame {
  if (frame.header.rowCount < PACKED_ROWS_MIN) return frame;
  const bytes = frame.bytes.byteOffset % 8 === 0 ? frame.bytes : new Uint8Array(frame.bytes);
  let done = field(bytes, AT.headerBytes);
  packed.length = PREFIX_BYTES;
  packed.bytes(bytes.subarray(0, done));
  forEachSection(frame, (method, start, end) => {
    if (start > done) writeRun(METHOD.copy, bytes.subarray(done, start));
    const runAt = packed.length;
    const gains =
      writeRun(method, bytes.subarray(start, end)) && packed.length - runAt < end - start;
    if (!gains) packed.length = runAt;
    done = gains ? end : start;
  });
  if (done < bytes.length) writeRun(METHOD.copy, bytes.subarray(done));
  const size = padded(packed.length);
  if (size > PACKED_SHARE_MAX * bytes.length) return frame;
  packed.view.setUint32(AT.magic, PACKED_MAGIC, true);
  packed.view.setUint32(AT.frameBytes, size, true);
  const result = new Uint8Array(size);
  result.set(packed.written());
  return { ...frame, bytes: result };
}

// What follows takes what `packFrame` gives, joined, which a checksum has vouched for if it was stored.

/** Visits each frame with where it starts, where its header does, and where it ends. */
function forEachFrame(
  bytes: Uint8Array,
  visit: (start: number, headerAt: number, end: number) => void,
): void {
  for (let start = 0; start < bytes.length; ) {
    const end = start + field(bytes, start + AT.frameBytes);
    assert(end > start, "a stored frame has a size");
    const isPacked = field(bytes, start + AT.magic) === PACKED_MAGIC;
    visit(start, isPacked ? start + PREFIX_BYTES : start, end);
    start = end;
  }
}

export function headersOfPacked(bytes: Uint8Array): TabletHeader[] {
  const view = viewOf(bytes);
  const headers: TabletHeader[] = [];
  forEachFrame(bytes, (_, headerAt) => headers.push(readHeader(bytes, view, headerAt)));
  return headers;
}

export function countFrames(bytes: Uint8Array): number {
  let count = 0;
  forEachFrame(bytes, () => count++);
  return count;
}

/** The size of `bytes` themselves when no frame in them is packed. */
export function unpackedSize(bytes: Uint8Array): number {
  let size = 0;
  forEachFrame(bytes, (_, headerAt) => {
    size += field(bytes, headerAt + AT.frameBytes);
  });
  return size;
}

function unpackFrame(from: Uint8Array, into: Uint8Array): void {
  const input = new ByteReader(from, "a packed tablet");
  let at = field(from, AT.headerBytes);
  into.set(input.bytes(at));
  while (at < into.length) {
    const method = input.u8() as Method;
    const end = at + input.uvarint();
    readRun(method, input.part(input.i32()), into.subarray(at, end));
    at = end;
  }
}

/** The very frames that were packed. If any is, `room` gives the place for all, at a multiple of 8. */
export function unpackFrames(bytes: Uint8Array, room?: (size: number) => Uint8Array): Uint8Array {
  const size = unpackedSize(bytes);
  if (size === bytes.length) return bytes;
  const whole = room?.(size) ?? new Uint8Array(size);
  let at = 0;
  forEachFrame(bytes, (start, headerAt, end) => {
    const from = bytes.subarray(headerAt, end);
    const into = whole.subarray(at, at + field(from, AT.frameBytes));
    if (headerAt === start) into.set(from);
    else unpackFrame(from, into);
    at += into.length;
  });
  return whole;
}
