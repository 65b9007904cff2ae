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
const HASH_BITS_MAX = 12;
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

export function compressLz4(out: ByteWriter, source: Uint8Array): void {
  let to = out.claim(source.length + Math.ceil(source.length / 255) + 16);
  const target = out.buffer;
  const view = viewOf(source);
  // A small block clears only as much of the table as it can use.
  const hashBits = Math.min(HASH_BITS_MAX, 32 - Math.clz32(source.length | 16));
  positions.fill(0, 0, 1 << hashBits);
  const searchEnd = source.length - LAST_MATCH_MARGIN;
  const matchEnd = source.length - LAST_LITERALS;
  let anchor = 0;
  for (let at = 1, misses = 0; at < searchEnd; ) {
    const word = view.getInt32(at, true);
    const slot = Math.imul(word, 0x9e3779b1) >>> (32 - hashBits);
    const distance = at - positions[slot];
    positions[slot] = at;
    if (distance > DISTANCE_MAX || view.getInt32(at - distance, true) !== word) {
      at += 1 + (misses++ >> SKIP_SHIFT);
      continue;
    }
    let end = at + MATCH_BYTES_MIN;
    while (end < matchEnd && source[end] === source[end - distance]) end++;
    while (at > anchor && at > distance && source[at - 1] === source[at - 1 - distance]) at--;
    const literals = at - anchor;
    const extra = end - at - MATCH_BYTES_MIN;
    target[to] = (Math.min(literals, LENGTH_ESCAPE) << 4) | Math.min(extra, LENGTH_ESCAPE);
    to = putLength(target, to + 1, literals);
    copy(source, anchor, target, to, literals);
    to += literals;
    target[to] = distance;
    target[to + 1] = distance >> 8;
    to = putLength(target, to + 2, extra);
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
