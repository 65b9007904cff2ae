import { isLess } from "../../../core/hot-loops.ts";
import type { ByteReader, ByteWriter } from "../bytes.ts";
import {
  below,
  emptyStream,
  getBits,
  getHigh,
  getLow,
  putFields,
  putLong,
  takeStream,
  writeStream,
} from "./bits.ts";

// TS_2DIFF: blocks of a first value and bit-packed deltas, less the block's least delta. All
// arithmetic wraps, so every integer survives.

const BLOCK_DELTAS = 128;
const INT32_MAX = 0x7fffffff;
const DELTAS = new Int32Array(BLOCK_DELTAS * 2);

const widthOf = (word: number): number => 32 - Math.clz32(word);
const toByte = (bit: number): number => (bit + 7) & ~7;

export function encodeTs2Diff32(out: ByteWriter, values: Int32Array): void {
  const stream = emptyStream(values.length * 33 + 128);
  const deltas = DELTAS;
  let at = 0;
  for (let first = 0; first < values.length; first += BLOCK_DELTAS + 1) {
    const count = Math.min(BLOCK_DELTAS, values.length - first - 1);
    let least = count > 0 ? (values[first + 1] - values[first]) | 0 : 0x7fffffff;
    let most = least;
    for (let index = 0, before = values[first]; index < count; index++) {
      const value = values[first + index + 1];
      const delta = (value - before) | 0;
      deltas[index] = delta;
      if (delta < least) least = delta;
      if (delta > most) most = delta;
      before = value;
    }
    const width = widthOf(most - least);
    putLong(stream, at, count, width, 64);
    putLong(stream, at + 64, least, values[first], 64);
    at += 128;
    if (width === 0) continue;
    putFields(stream, at, deltas, count, least, width);
    at = toByte(at + count * width);
  }
  writeStream(out, stream, at >>> 3);
}

/** The fast path for the times of a sensor: one high word, and low words that rise by one step. */
function stepsEvenly(words: Int32Array, first: number, last: number): boolean {
  const high = words[first + 1];
  const step = (words[first + 2] >>> 0) - (words[first] >>> 0);
  for (let at = first; at < last; at += 2) {
    if (words[at + 3] !== high || (words[at + 2] >>> 0) - (words[at] >>> 0) !== step) return false;
  }
  return step >= 0;
}

export function encodeTs2Diff64(out: ByteWriter, words: Int32Array): void {
  const stream = emptyStream(words.length * 33 + 192);
  const deltas = DELTAS;
  let at = 0;
  for (let first = 0; first < words.length; first += 2 * (BLOCK_DELTAS + 1)) {
    const end = Math.min(2 * BLOCK_DELTAS, words.length - first - 2);
    if (end > 0 && stepsEvenly(words, first, first + end)) {
      putLong(stream, at, end / 2, 0, 64);
      putLong(stream, at + 64, 0, words[first + 2] - words[first], 64);
      putLong(stream, at + 128, words[first + 1], words[first], 64);
      at += 192;
      continue;
    }
    let leastHigh = INT32_MAX;
    let leastLow = -1;
    for (let index = 0, from = first; index < end; index += 2, from += 2) {
      const low = (words[from + 2] - words[from]) | 0;
      const high = (words[from + 3] - words[from + 1] - below(words[from + 2], words[from])) | 0;
      deltas[index] = low;
      deltas[index + 1] = high;
      if (isLess(high, low, leastHigh, leastLow)) {
        leastHigh = high;
        leastLow = low;
      }
    }
    let seenHigh = 0;
    let seenLow = 0;
    for (let index = 0; index < end; index += 2) {
      deltas[index + 1] -= leastHigh + below(deltas[index], leastLow);
      deltas[index] -= leastLow;
      seenHigh |= deltas[index + 1];
      seenLow |= deltas[index];
    }
    const width = seenHigh === 0 ? widthOf(seenLow) : 32 + widthOf(seenHigh);
    putLong(stream, at, end / 2, width, 64);
    putLong(stream, at + 64, leastHigh, leastLow, 64);
    putLong(stream, at + 128, words[first + 1], words[first], 64);
    at += 192;
    if (width === 0) continue;
    for (let index = 0; index < end; index += 2, at += width) {
      putLong(stream, at, deltas[index + 1], deltas[index], width);
    }
    at = toByte(at);
  }
  writeStream(out, stream, at >>> 3);
}

/** Fills `words` with values of `bits` bits each. */
export function decodeTs2Diff(input: ByteReader, words: Int32Array, bits: 32 | 64): void {
  const [stream, end] = takeStream(input);
  const step = bits / 32;
  for (let at = 0, filled = 0; filled < words.length; ) {
    const count = getBits(stream, at, 32);
    const width = getBits(stream, at + 32, 32);
    const next = at + 64 + 2 * bits + count * width;
    const stop = filled + (count + 1) * step;
    if (count < 0 || width < 0 || width > bits || next > end || stop > words.length) {
      input.refuse("holds a broken TS_2DIFF block");
    }
    (bits === 32 ? decodeBlock32 : decodeBlock64)(stream, at + 64, width, words, filled, stop);
    filled = stop;
    at = toByte(next);
  }
}

interface BlockHeader {
  readonly valueCount: number;
  readonly width: number;
  readonly falls: boolean;
}

/** Passes over one block. */
export function skipBlock(input: ByteReader, bits: 32 | 64): BlockHeader {
  const [count, width] = [input.i32(), input.i32()];
  if (count < 0 || width < 0) input.refuse("holds a broken TS_2DIFF block");
  const least = input.take(bits / 4 + Math.ceil((count * width) / 8));
  return { valueCount: count + 1, width, falls: input.view.getInt8(least) < 0 };
}

/**
 * Up to 2.4, the C++ and Python writers store no deltas for a block in which they span over half the
 * type's range. Such a block looks like one that falls by even steps.
 */
export function mayHaveLostWidth(input: ByteReader, bits: 32 | 64): boolean {
  while (input.remaining > 0) {
    const { width, falls } = skipBlock(input, bits);
    if (width === 0 && falls) return true;
  }
  return false;
}

function decodeBlock32(
  stream: Int32Array,
  start: number,
  width: number,
  values: Int32Array,
  first: number,
  stop: number,
): void {
  const least = getBits(stream, start, 32);
  let value = getBits(stream, start + 32, 32);
  values[first] = value;
  for (let index = first + 1, at = start + 64; index < stop; index++, at += width) {
    value = (value + least + (width > 0 ? getBits(stream, at, width) : 0)) | 0;
    values[index] = value;
  }
}

function decodeBlock64(
  stream: Int32Array,
  start: number,
  width: number,
  words: Int32Array,
  first: number,
  stop: number,
): void {
  const leastHigh = getBits(stream, start, 32);
  const leastLow = getBits(stream, start + 32, 32);
  let high = getBits(stream, start + 64, 32);
  let low = getBits(stream, start + 96, 32);
  words[first] = low;
  words[first + 1] = high;
  // Fast path: the times of a sensor, which step evenly and seldom carry into the high word.
  const lastLow = (low >>> 0) + (leastLow >>> 0) * ((stop - first) / 2);
  if (width === 0 && leastHigh === 0 && lastLow < 2 ** 32) {
    for (let index = first + 2; index < stop; index += 2) {
      low = (low + leastLow) | 0;
      words[index] = low;
      words[index + 1] = high;
    }
    return;
  }
  for (let index = first + 2, at = start + 128; index < stop; index += 2, at += width) {
    low = (low + leastLow) | 0;
    high = (high + leastHigh + below(low, leastLow)) | 0;
    if (width > 0) {
      const field = getLow(stream, at, width);
      low = (low + field) | 0;
      high = (high + getHigh(stream, at, width) + below(low, field)) | 0;
    }
    words[index] = low;
    words[index + 1] = high;
  }
}
