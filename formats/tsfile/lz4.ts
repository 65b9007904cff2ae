import { type ByteWriter, viewOf } from "./bytes.ts";

// The LZ4 block format: sequences of a token, literal bytes, and a match to copy from earlier output.

const MATCH_BYTES_MIN = 4;
const DISTANCE_MAX = 0xffff;
/** The format has a block end in five literals, and its last match start twelve bytes early. */
const LAST_LITERALS = 5;
const LAST_MATCH_MARGIN = 12;
/** A token's length field at this value goes on in further bytes. */
const LENGTH_ESCAPE = 15;
/** The search takes longer steps after every 64 misses, so that noise passes quickly. */
const SKIP_SHIFT = 6;
/** From this length on, a native copy beats a loop. */
const NATIVE_COPY_BYTES = 48;
const HASH_BITS_MAX = 13;
const positions = new Int32Array(1 << HASH_BITS_MAX);

function putLength(target: Uint8Array, start: number, length: number): number {
  let at = start;
  let rest = length - LENGTH_ESCAPE;
  for (; rest >= 255; rest -= 255) target[at++] = 255;
  if (rest >= 0) target[at++] = rest;
  return at;
}

function copy(source: Uint8Array, from: number, target: Uint8Array, to: number, n: number): void {
  if (n >= NATIVE_COPY_BYTES) target.set(source.subarray(from, from + n), to);
  else for (let index = 0; index < n; index++) target[to + index] = source[from + index];
}

/**
 * Encoded readings give short matches between short literals, a few per value, so both are handled
 * a word at a time and the loop reads only locals: a bundler makes a module's constants variables.
 */
export function compressLz4(out: ByteWriter, source: Uint8Array): void {
  let to = out.claim(source.length + Math.ceil(source.length / 255) + 16);
  const { buffer: target, view: targetView } = out;
  const view = viewOf(source);
  // A small block clears only as much of the table as it can use.
  const hashBits = Math.min(HASH_BITS_MAX, 32 - Math.clz32(source.length | 16));
  const table = positions.fill(0, 0, 1 << hashBits);
  const hashShift = 32 - hashBits;
  const searchEnd = source.length - LAST_MATCH_MARGIN;
  const lastWord = source.length - LAST_LITERALS - 4;
  const [distanceMax, skipShift, longFrom] = [DISTANCE_MAX, SKIP_SHIFT, LENGTH_ESCAPE];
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
    const literals = at - anchor;
    const extra = end - at - 4;
    target[to++] = (Math.min(literals, longFrom) << 4) | Math.min(extra, longFrom);
    if (literals >= longFrom) to = putLength(target, to, literals);
    // It may copy past the literals: the source has its margin, and the target is overwritten.
    targetView.setInt32(to, view.getInt32(anchor, true), true);
    targetView.setInt32(to + 4, view.getInt32(anchor + 4, true), true);
    for (let done = 8; done < literals; done += 4) {
      targetView.setInt32(to + done, view.getInt32(anchor + done, true), true);
    }
    to += literals;
    targetView.setUint16(to, distance, true);
    to = extra < longFrom ? to + 2 : putLength(target, to + 2, extra);
    anchor = end;
    at = end;
    misses = 0;
  }
  const literals = source.length - anchor;
  target[to] = Math.min(literals, LENGTH_ESCAPE) << 4;
  to = putLength(target, to + 1, literals);
  copy(source, anchor, target, to, literals);
  out.length = to + literals;
}

/** Null unless `source` is a well-formed block of exactly `size` bytes. */
export function decompressLz4(source: Uint8Array, size: number): Uint8Array | null {
  const target = new Uint8Array(size);
  let to = 0;
  for (let at = 0; at < source.length; ) {
    const token = source[at++];
    let literals = token >> 4;
    for (let more = literals === LENGTH_ESCAPE; more && at < source.length; at++) {
      literals += source[at];
      more = source[at] === 255;
    }
    if (at + literals > source.length || to + literals > size) return null;
    copy(source, at, target, to, literals);
    at += literals;
    to += literals;
    if (at + 2 > source.length) return at === source.length && to === size ? target : null;
    const distance = source[at] | (source[at + 1] << 8);
    at += 2;
    let end = to + (token & 15) + MATCH_BYTES_MIN;
    for (let more = (token & 15) === LENGTH_ESCAPE; more && at < source.length; at++) {
      end += source[at];
      more = source[at] === 255;
    }
    if (distance === 0 || distance > to || end > size) return null;
    if (end - to >= NATIVE_COPY_BYTES && distance >= end - to) {
      target.copyWithin(to, to - distance, end - distance);
      to = end;
    } else for (; to < end; to++) target[to] = target[to - distance];
  }
  return null;
}
