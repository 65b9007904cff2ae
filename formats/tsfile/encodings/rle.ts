import type { ByteReader } from "../bytes.ts";
import { getHigh, getLow, streamOf } from "./bits.ts";

// RLE: runs of one repeated value, alternating with runs of bit-packed groups of eight values.

const GROUP_VALUES = 8;

/** Fills `words` with values of `bits` bits each. */
export function decodeRle(input: ByteReader, words: Int32Array, bits: 32 | 64): void {
  const step = bits / 32;
  const runs = input.part(input.uvarint());
  const width = runs.u8();
  if (width > bits) runs.refuse("holds a broken RLE width");
  for (let filled = 0; filled < words.length; ) {
    const header = runs.uvarint();
    const packed = (header & 1) === 1;
    const groups = header >>> 1;
    const count = packed ? (groups - 1) * GROUP_VALUES + runs.u8() : header >>> 1;
    const stop = filled + count * step;
    if (count < 0 || stop > words.length || (packed && count > groups * GROUP_VALUES)) {
      runs.refuse("holds a broken RLE run");
    }
    if (packed) {
      const stream = streamOf(runs.bytes(groups * width));
      for (let at = 0; filled < stop; at += width) {
        words[filled++] = getLow(stream, at, width);
        if (bits === 64) words[filled++] = getHigh(stream, at, width);
      }
      continue;
    }
    // A repeated value is little-endian at 32 bits and big-endian at 64.
    let low = 0;
    let high = 0;
    for (let shift = 0; shift < width; shift += 8) {
      high = (high << 8) | (low >>> 24);
      low = bits === 32 ? low | (runs.u8() << shift) : (low << 8) | runs.u8();
    }
    while (filled < stop) {
      words[filled++] = low;
      if (bits === 64) words[filled++] = high;
    }
  }
}
