import { type ByteWriter, viewOf } from "./bytes.ts";

// The LZ4 block format: sequences of a token, literal bytes, and a match to copy from earlier output.
// A token holds the count of literals and the match's length less 4, in four bits each. At 15, a
// length goes on in further bytes.

const DISTANCE_MAX = 0xffff;
/** The format has a block end in five literals, and its last match start twelve bytes early. */
const LAST_LITERALS = 5;
const LAST_MATCH_MARGIN = 12;
/** The search takes longer steps after every 64 misses, so that noise passes quickly. */
const SKIP_SHIFT = 6;
/** From this length on, a native copy beats a loop. */
const NATIVE_COPY_BYTES = 48;
const HASH_BITS_MAX = 13;
const positions = new Int32Array(1 << HASH_BITS_MAX);

function putLength(target: Uint8Array, start: number, length: number): number {
  let at = start;
  let rest = length - 15;
  for (; rest >= 255; rest -= 255) target[at++] = 255;
  if (rest >= 0) target[at++] = rest;
  return at;
}

function copy(source: Uint8Array, from: number, target: Uint8Array, to: number, n: number): void {
  if (n >= NATIVE_COPY_BYTES) target.set(source.subarray(from, from + n), to);
  else for (let index = 0; index < n; index++) target[to + index] = source[from + index];
}

function copyEight(source: DataView, from: number, target: DataView, to: number): void {
  target.setInt32(to, source.getInt32(from, true), true);
  target.setInt32(to + 4, source.getInt32(from + 4, true), true);
}

/** Claims room for `source` at its least compressible, and gives where that starts. */
function claimBlock(out: ByteWriter, source: Uint8Array): number {
  return out.claim(source.length + Math.ceil(source.length / 255) + 16);
}

/** A small block clears only as much of `positions` as it can use. Gives the shift of a hash. */
function clearPositions(source: Uint8Array): number {
  const hashBits = Math.min(HASH_BITS_MAX, 32 - Math.clz32(source.length | 16));
  positions.fill(0, 0, 1 << hashBits);
  return 32 - hashBits;
}

/** Writes the literals from `anchor` and the match from `at` to `end`. Gives the new `start`. */
function putSequence(
  out: ByteWriter,
  start: number,
  source: DataView,
  anchor: number,
  at: number,
  end: number,
  distance: number,
): number {
  const { buffer: target, view } = out;
  const literals = at - anchor;
  const extra = end - at - 4;
  let to = start;
  target[to++] = (Math.min(literals, 15) << 4) | Math.min(extra, 15);
  if (literals >= 15) to = putLength(target, to, literals);
  // It may copy past the literals: the source has its margin, and the target is overwritten.
  copyEight(source, anchor, view, to);
  for (let done = 8; done < literals; done += 4) {
    view.setInt32(to + done, source.getInt32(anchor + done, true), true);
  }
  to += literals;
  view.setUint16(to, distance, true);
  return extra < 15 ? to + 2 : putLength(target, to + 2, extra);
}

function endBlock(out: ByteWriter, start: number, source: Uint8Array, anchor: number): void {
  const literals = source.length - anchor;
  out.buffer[start] = Math.min(literals, 15) << 4;
  const to = putLength(out.buffer, start + 1, literals);
  copy(source, anchor, out.buffer, to, literals);
  out.length = to + literals;
}

/**
 * Encoded readings give short matches between short literals, a few per value, so both are handled
 * a word at a time and the loops read only locals: a bundler makes a module's constants variables.
 */
export function compressLz4(out: ByteWriter, source: Uint8Array): void {
  let to = claimBlock(out, source);
  const view = viewOf(source);
  const hashShift = clearPositions(source);
  const searchEnd = source.length - LAST_MATCH_MARGIN;
  const lastWord = source.length - LAST_LITERALS - 4;
  const [table, distanceMax, skipShift] = [positions, DISTANCE_MAX, SKIP_SHIFT];
  let anchor = 0;
  for (let at = 1, misses = 0; at < searchEnd; ) {
    const word = view.getInt32(at, true);
    const slot = Math.imul(word, 0x9e3779b1) >>> hashShift;
    const distance = at - table[slot];
    table[slot] = at;
    if (distance > distanceMax || view.getInt32(at - distance, true) !== word) {
      at += 1 + (misses++ >> skipShift);
      continue;
    }
    let end = at + 4;
    while (end <= lastWord) {
      const differing = view.getInt32(end, true) ^ view.getInt32(end - distance, true);
      if (differing !== 0) {
        end += (31 - Math.clz32(differing & -differing)) >> 3;
        break;
      }
      end += 4;
    }
    while (at > anchor && at > distance && source[at - 1] === source[at - 1 - distance]) at--;
    to = putSequence(out, to, view, anchor, at, end, distance);
    anchor = end;
    at = end;
    misses = 0;
  }
  endBlock(out, to, source, anchor);
}

/**
 * The fast path for a block that ends in 8-byte values. It matches only whole values, so it takes
 * one step for each, and a value that has come before costs three bytes.
 */
export function compressLz4Values(out: ByteWriter, source: Uint8Array): void {
  let to = claimBlock(out, source);
  const { view: target } = out;
  const view = viewOf(source);
  const hashShift = clearPositions(source);
  const searchEnd = source.length - LAST_MATCH_MARGIN;
  const lastValue = source.length - LAST_LITERALS - 8;
  const table = positions;
  const distanceMax = DISTANCE_MAX;
  let anchor = 0;
  for (let at = source.length % 8 || 8; at < searchEnd; ) {
    const first = view.getInt32(at, true);
    const second = view.getInt32(at + 4, true);
    const slot = Math.imul(first ^ Math.imul(second, 0x85ebca6b), 0x9e3779b1) >>> hashShift;
    const earlier = table[slot];
    const distance = at - earlier;
    table[slot] = at;
    const differing =
      (view.getInt32(earlier, true) ^ first) | (view.getInt32(earlier + 4, true) ^ second);
    let end = at + 8;
    if (differing === 0 && distance <= distanceMax) {
      while (
        end <= lastValue &&
        view.getInt32(end + 4, true) === view.getInt32(end + 4 - distance, true) &&
        view.getInt32(end, true) === view.getInt32(end - distance, true)
      ) {
        end += 8;
      }
      if (at === anchor && end - at <= 16) {
        target.setInt32(to, (end - at - 4) | (distance << 8), true); // A token and a distance.
        to += 3;
      } else to = putSequence(out, to, view, anchor, at, end, distance);
      anchor = end;
    }
    at = end;
  }
  endBlock(out, to, source, anchor);
}

/** Null unless `source` is a well-formed block of exactly `size` bytes. */
export function decompressLz4(source: Uint8Array, size: number): Uint8Array | null {
  const target = new Uint8Array(size);
  return decompressLz4Into(source, target) ? target : null;
}

/** False unless `source` is a well-formed block that fills `target` exactly. */
export function decompressLz4Into(source: Uint8Array, target: Uint8Array): boolean {
  const size = target.length;
  const [from, view] = [viewOf(source), viewOf(target)];
  const { length } = source;
  let to = 0;
  for (let at = 0; at < length; ) {
    const token = source[at++];
    let literals = token >> 4;
    // Fast path: short literals and a short match, far from both ends. Their lengths are as good as
    // random, so it copies the most that they can be and does not branch on them.
    if (literals < 15 && (token & 15) <= 4 && at + 16 < length && to + 24 < size) {
      const distance = from.getUint16(at + literals, true);
      if (distance >= 4 && distance <= to + literals) {
        view.setInt32(to, from.getInt32(at, true), true);
        view.setInt32(to + 4, from.getInt32(at + 4, true), true);
        view.setInt32(to + 8, from.getInt32(at + 8, true), true);
        view.setInt32(to + 12, from.getInt32(at + 12, true), true);
        to += literals;
        view.setInt32(to, view.getInt32(to - distance, true), true);
        view.setInt32(to + 4, view.getInt32(to + 4 - distance, true), true);
        to += (token & 15) + 4;
        at += literals + 2;
        continue;
      }
    }
    for (let more = literals === 15; more && at < length; at++) {
      literals += source[at];
      more = source[at] === 255;
    }
    if (at + literals > length || to + literals > size) return false;
    // Eight bytes move at once, and what follows overwrites any excess.
    if (literals < NATIVE_COPY_BYTES && at + literals + 8 <= length && to + literals + 8 <= size) {
      for (let done = 0; done < literals; done += 8) copyEight(from, at + done, view, to + done);
    } else copy(source, at, target, to, literals);
    at += literals;
    to += literals;
    if (at + 2 > length) return at === length && to === size;
    const distance = from.getUint16(at, true);
    at += 2;
    let end = to + (token & 15) + 4;
    for (let more = (token & 15) === 15; more && at < length; at++) {
      end += source[at];
      more = source[at] === 255;
    }
    if (distance === 0 || distance > to || end > size) return false;
    if (distance >= 4 && end + 8 <= size) {
      for (; to < end; to += 8) copyEight(view, to - distance, view, to);
    } else for (; to < end; to++) target[to] = target[to - distance];
    to = end;
  }
  return false;
}
