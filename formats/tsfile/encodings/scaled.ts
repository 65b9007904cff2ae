import { wordsOf } from "../../../core/hot-loops.ts";
import type { ByteReader } from "../bytes.ts";
import { bitsOf } from "./bits.ts";
import { decodeRle } from "./rle.ts";
import { decodeTs2Diff, skipBlock } from "./ts2diff.ts";

// Under RLE and TS_2DIFF a FLOAT or DOUBLE is held as the integer round(value * 10^digits).
// Where that overflows, a bitmap marks the scaled values and the rest are only rounded; where
// rounding overflows too, a second bitmap marks the values that are held as their own bits.

const ONE_BITMAP = 2 ** 31 - 1;
const TWO_BITMAPS = 2 ** 31 - 2;

const isSet = (bitmap: Uint8Array, index: number): boolean =>
  (bitmap[index >>> 3] & (1 << (index & 7))) !== 0;

type Floats = Float32Array | Float64Array;

interface Scaling {
  readonly scale: number;
  readonly scaled: Uint8Array | null;
  readonly verbatim: Uint8Array | null;
}

export function readScaling(input: ByteReader): Scaling {
  let digits = input.uvarint();
  let scaled: Uint8Array | null = null;
  let verbatim: Uint8Array | null = null;
  if (digits === ONE_BITMAP || digits === TWO_BITMAPS) {
    const bitmapBytes = (input.uvarint() >>> 3) + 1;
    scaled = input.bytes(bitmapBytes);
    if (digits === TWO_BITMAPS) verbatim = input.bytes(bitmapBytes);
    digits = input.uvarint();
  }
  return { scale: Number(`1e${digits}`), scaled, verbatim };
}

/** Turns the integers that lie in `values` into the values that they stand for. */
function unscale(values: Floats, { scale, scaled, verbatim }: Scaling): void {
  const words = wordsOf(values);
  const wide = values instanceof Float64Array;
  for (let index = 0; index < values.length; index++) {
    if (verbatim && isSet(verbatim, index)) continue;
    const integer = wide ? words[2 * index + 1] * 2 ** 32 + (words[2 * index] >>> 0) : words[index];
    values[index] = scaled && !isSet(scaled, index) ? integer : integer / scale;
  }
}

export function decodeFloatingRle(input: ByteReader, values: Floats): void {
  const scaling = readScaling(input);
  decodeRle(input, wordsOf(values), bitsOf(values));
  unscale(values, scaling);
}

/**
 * Python up to 2.3 scales nothing: its page is the values' own bits, and opens with a block. A block
 * opens with its count of deltas in four bytes, which a scale of no decimals would push one byte on.
 */
function isUnscaled(input: ByteReader, values: Floats): boolean {
  const opening = input.rest().i32();
  if (values.length > 1) return opening > 0 && opening < 256;
  return input.remaining === 8 + 2 * values.BYTES_PER_ELEMENT;
}

export function decodeFloatingTs2Diff(input: ByteReader, values: Floats): void {
  if (isUnscaled(input, values)) {
    decodeTs2Diff(input, wordsOf(values), bitsOf(values));
    return;
  }
  // Python 2.4 states a scaling, never one of no decimals, before each block. Others state one.
  for (let done = 0; done < values.length; ) {
    const scaling = readScaling(input);
    const blocks = input.rest();
    let end = done;
    do end += skipBlock(blocks, bitsOf(values)).valueCount;
    while (blocks.buffer[blocks.at] === 0);
    const part = values.subarray(done, end);
    decodeTs2Diff(input.part(blocks.at), wordsOf(part), bitsOf(values));
    unscale(part, scaling);
    done = end;
  }
}
