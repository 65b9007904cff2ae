import { assert } from "../../core/errors.ts";
import type { DataType } from "../../core/tablet.ts";
import { POWERS_OF_TEN } from "../json/decimal.ts";
import { ByteReader, ByteWriter, viewOf } from "../tsfile/bytes.ts";
import { decodeTs2Diff, encodeTs2Diff32, encodeTs2Diff64 } from "../tsfile/encodings/ts2diff.ts";
import { compressLz4, decompressLz4 } from "../tsfile/lz4.ts";
import { AT, DESCRIPTOR_BYTES, padded, SLOT_BYTES, TYPE_OF_CODE } from "./layout.ts";

// Frames at rest. Storing and syncing a byte costs far more than packing it, and sensors repeat
// themselves: times step evenly, and a reading is a short decimal near the one before it.
//
// Stored for years. A varint of the whole size, and then runs that give the bytes back in order.
// Each has a u8 method, a varint of the size that it gives, a big-endian i32 of its own size, and:
//   copy                the bytes
//   lz4                 an LZ4 block
//   int32, int64        the integers, in TsFile's TS_2DIFF
//   decimal32, 64       a u8 count of decimals, then as int32 the floats times ten to that power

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
const ROWS_MIN = 32;
/** More would leave no digit before the point in a 32-bit integer. */
const DECIMALS_MAX = 9;

type Floats = Float32Array | Float64Array;

/** Both are reused, since packing never waits. */
const packed = new ByteWriter();
let scaledScratch = new Int32Array(0);

function scaledOf(count: number): Int32Array {
  if (count > scaledScratch.length) scaledScratch = new Int32Array(count);
  return scaledScratch.subarray(0, count);
}

function floatsOf({ buffer, byteOffset, length }: Uint8Array, method: Method): Floats {
  return method === METHOD.decimal32
    ? new Float32Array(buffer, byteOffset, length / 4)
    : new Float64Array(buffer, byteOffset, length / 8);
}

function wordsIn({ buffer, byteOffset, length }: Uint8Array): Int32Array {
  return new Int32Array(buffer, byteOffset, length / 4);
}

/** False at the first value that `unscale` would not give back to the bit, such as -0 or a NaN. */
function scale(values: Floats, factor: number, into: Int32Array): boolean {
  const isSingle = values instanceof Float32Array;
  for (let row = 0; row < values.length; row++) {
    const value = values[row];
    const whole = Math.floor(value * factor + 0.5) | 0;
    const back = isSingle ? Math.fround(whole / factor) : whole / factor;
    if (back !== value || (whole === 0 && 1 / value < 0)) return false;
    into[row] = whole;
  }
  return true;
}

function unscale(scaled: Int32Array, factor: number, into: Floats): void {
  for (let row = 0; row < scaled.length; row++) into[row] = scaled[row] / factor;
}

function writeDecimals(values: Floats): boolean {
  const scaled = scaledOf(values.length);
  for (let decimals = 0; decimals <= DECIMALS_MAX; decimals++) {
    if (!scale(values, POWERS_OF_TEN[decimals], scaled)) continue;
    packed.u8(decimals);
    encodeTs2Diff32(packed, scaled);
    return true;
  }
  return false;
}

/** False when the method does not suit the bytes. */
function writeRun(method: Method, bytes: Uint8Array): boolean {
  packed.u8(method);
  packed.uvarint(bytes.length);
  const sizeAt = packed.claim(4);
  if (method === METHOD.copy) packed.bytes(bytes);
  else if (method === METHOD.lz4) compressLz4(packed, bytes);
  else if (method === METHOD.int32) encodeTs2Diff32(packed, wordsIn(bytes));
  else if (method === METHOD.int64) encodeTs2Diff64(packed, wordsIn(bytes));
  else if (!writeDecimals(floatsOf(bytes, method))) return false;
  packed.view.setInt32(sizeAt, packed.length - sizeAt - 4);
  return true;
}

function readRun(method: Method, run: ByteReader, into: Uint8Array): void {
  if (method === METHOD.copy) into.set(run.buffer);
  else if (method === METHOD.lz4) {
    into.set(decompressLz4(run.buffer, into.length) ?? run.refuse("is not valid LZ4"));
  } else if (method === METHOD.int32) decodeTs2Diff(run, wordsIn(into), 32);
  else if (method === METHOD.int64) decodeTs2Diff(run, wordsIn(into), 64);
  else {
    const values = floatsOf(into, method);
    const factor = POWERS_OF_TEN[run.u8()];
    const scaled = scaledOf(values.length);
    decodeTs2Diff(run, scaled, 32);
    unscale(scaled, factor, values);
  }
}

/** Visits each section of the frames that are worth packing, in order, and reads no name. */
function forEachSection(
  bytes: Uint8Array,
  framesAt: number,
  visit: (method: Method, start: number, end: number) => void,
): void {
  const view = viewOf(bytes);
  const field = (at: number): number => view.getUint32(at, true);
  let at = 0;
  const section = (method: Method, length: number): number => {
    const end = at + length;
    visit(method, at, end);
    at = padded(end);
    return end;
  };
  for (let frame = framesAt; frame < bytes.length; frame += field(frame + AT.frameBytes)) {
    const rows = field(frame + AT.rows);
    if (rows < ROWS_MIN) continue;
    at = frame + field(frame + AT.headerBytes);
    section(METHOD.int64, rows * SLOT_BYTES.TIMESTAMP);
    for (let column = 0; column < field(frame + AT.columns); column++) {
      const descriptor = frame + AT.descriptors + DESCRIPTOR_BYTES * column;
      const type = TYPE_OF_CODE[bytes[descriptor]];
      assert(type, "a frame is checked before it is stored");
      if (bytes[descriptor + 2] === 1) section(METHOD.lz4, rows);
      const end = section(METHOD_OF_SLOTS[type], rows * SLOT_BYTES[type]);
      if (HAS_CONTENT.has(type)) section(METHOD.lz4, field(end - 4));
    }
  }
}

/**
 * Packs `given`, which holds sound frames from `framesAt`, a multiple of 8, to its end. Null when
 * all of them are short. The result is good until the next call.
 */
export function packFrames(given: Uint8Array, framesAt: number): Uint8Array | null {
  const bytes = given.byteOffset % 8 === 0 ? given : new Uint8Array(given);
  packed.length = 0;
  packed.uvarint(bytes.length);
  let done = 0;
  forEachSection(bytes, framesAt, (method, start, end) => {
    if (start > done) writeRun(METHOD.copy, bytes.subarray(done, start));
    const runAt = packed.length;
    const gains =
      writeRun(method, bytes.subarray(start, end)) && packed.length - runAt < end - start;
    if (!gains) packed.length = runAt;
    done = gains ? end : start;
  });
  if (done === 0) return null;
  if (done < bytes.length) writeRun(METHOD.copy, bytes.subarray(done));
  return packed.written();
}

/** Gives back the very bytes that were packed. Its caller has checked `bytes` against a checksum. */
export function unpackFrames(bytes: Uint8Array): Uint8Array {
  const input = new ByteReader(bytes, "a packed entry");
  const whole = new Uint8Array(input.uvarint());
  for (let at = 0; at < whole.length; ) {
    const method = input.u8() as Method;
    const end = at + input.uvarint();
    readRun(method, input.part(input.i32()), whole.subarray(at, end));
    at = end;
  }
  return whole;
}
