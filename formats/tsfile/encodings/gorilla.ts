import type { ByteReader, ByteWriter } from "../bytes.ts";
import { emptyStream, getBits, getLow, putBits, putLong, takeStream, writeStream } from "./bits.ts";

// GORILLA: each value's XOR with the one before, as `0` (equal), `10` and the bits inside the last
// window, or `11`, a new window and the bits inside it. Other readers stop at a NaN, which the
// encoders append, so the values must hold none. The decoders go by count and so read past one.

const FLOAT_NAN = 0x7fc00000;
const DOUBLE_NAN_HIGH = 0x7ff80000;

const trailingZeros = (word: number): number => 31 - Math.clz32(word & -word);

export function encodeGorilla32(out: ByteWriter, words: Int32Array): void {
  const stream = emptyStream((words.length + 1) * 44);
  putBits(stream, 0, words[0], 32);
  let at = 32;
  let leading = 32;
  let trailing = 0;
  for (let index = 1; index <= words.length; index++) {
    const xor = words[index - 1] ^ (index < words.length ? words[index] : FLOAT_NAN);
    if (xor === 0) {
      putBits(stream, at++, 0, 1);
      continue;
    }
    if (Math.clz32(xor) >= leading && trailingZeros(xor) >= trailing) {
      putBits(stream, at, 0b10, 2);
      at += 2;
    } else {
      leading = Math.clz32(xor);
      trailing = trailingZeros(xor);
      putBits(stream, at, (0b11 << 10) | (leading << 5) | (31 - leading - trailing), 12);
      at += 12;
    }
    putBits(stream, at, xor >> trailing, 32 - leading - trailing);
    at += 32 - leading - trailing;
  }
  writeStream(out, stream, (at >>> 3) + 1);
}

export function encodeGorilla64(out: ByteWriter, words: Int32Array): void {
  const stream = emptyStream((words.length + 2) * 39);
  putLong(stream, 0, words[1], words[0], 64);
  let at = 64;
  let leading = 64;
  let trailing = 0;
  for (let index = 2; index <= words.length; index += 2) {
    const low = words[index - 2] ^ (index < words.length ? words[index] : 0);
    const high = words[index - 1] ^ (index < words.length ? words[index + 1] : DOUBLE_NAN_HIGH);
    if ((low | high) === 0) {
      putBits(stream, at++, 0, 1);
      continue;
    }
    const before = high !== 0 ? Math.clz32(high) : 32 + Math.clz32(low);
    const after = low !== 0 ? trailingZeros(low) : 32 + trailingZeros(high);
    if (before >= leading && after >= trailing) {
      putBits(stream, at, 0b10, 2);
      at += 2;
    } else {
      leading = before;
      trailing = after;
      putBits(stream, at, (0b11 << 12) | (leading << 6) | (63 - leading - trailing), 14);
      at += 14;
    }
    // The window's share of the high word, then of the low word.
    if (leading < 32) {
      const skipped = Math.max(0, trailing - 32);
      putBits(stream, at, high >> skipped, 32 - leading - skipped);
      at += 32 - leading - skipped;
    }
    if (trailing < 32) {
      const count = 32 - trailing - Math.max(0, leading - 32);
      putBits(stream, at, low >> trailing, count);
      at += count;
    }
  }
  writeStream(out, stream, (at >>> 3) + 1);
}

function decodeGorilla32(input: ByteReader, words: Int32Array): void {
  const [stream, end] = takeStream(input);
  let value = getBits(stream, 0, 32);
  words[0] = value;
  let at = 32;
  let width = 0;
  let trailing = 0;
  for (let index = 1; index < words.length && at <= end; index++) {
    const control = getBits(stream, at, 12);
    if (control < 0b10 << 10) at += 1;
    else {
      if (control < 0b11 << 10) at += 2;
      else {
        width = (control & 31) + 1;
        trailing = 32 - ((control >> 5) & 31) - width;
        if (trailing < 0) input.refuse("holds a broken GORILLA window");
        at += 12;
      }
      value ^= getLow(stream, at, width) << trailing;
      at += width;
    }
    words[index] = value;
  }
  if (at > end) input.refuse("is cut short");
}

/** The bits of a word from `first`, counted from the highest, up to but not including `end`. */
function maskOf(first: number, end: number): number {
  const from = first <= 0 ? -1 : first >= 32 ? 0 : -1 >>> first;
  const beyond = end <= 0 ? -1 : end >= 32 ? 0 : -1 >>> end;
  return from & ~beyond;
}

/** A value's bits are read where they belong, as the 64 around them under the window's mask. */
function decodeGorilla64(input: ByteReader, words: Int32Array): void {
  const [stream, end] = takeStream(input);
  let high = stream[0];
  let low = stream[1];
  words[0] = low;
  words[1] = high;
  let at = 64;
  let leading = 0;
  let width = 0;
  let highMask = 0;
  let lowMask = 0;
  for (let index = 2; index < words.length && at <= end; index += 2) {
    const control = (stream[at >>> 5] << at) | ((stream[(at >>> 5) + 1] >>> 1) >>> ~at);
    if (control >= 0) at += 1;
    else {
      if ((control & (1 << 30)) === 0) at += 2;
      else {
        leading = (control >> 24) & 63;
        width = ((control >> 18) & 63) + 1;
        if (leading + width > 64) input.refuse("holds a broken GORILLA window");
        highMask = maskOf(leading, leading + width);
        lowMask = maskOf(leading - 32, leading + width - 32);
        at += 14;
      }
      // A shift takes its count modulo 32, so `~from` is 31 less the place in the word.
      const from = at - leading;
      const word = from >>> 5;
      const middle = stream[word + 1];
      high ^= ((stream[word] << from) | ((middle >>> 1) >>> ~from)) & highMask;
      low ^= ((middle << from) | ((stream[word + 2] >>> 1) >>> ~from)) & lowMask;
      at += width;
    }
    words[index] = low;
    words[index + 1] = high;
  }
  if (at > end) input.refuse("is cut short");
}

/** Fills `words` with values of `bits` bits each. */
export function decodeGorilla(input: ByteReader, words: Int32Array, bits: 32 | 64): void {
  (bits === 32 ? decodeGorilla32 : decodeGorilla64)(input, words);
}
