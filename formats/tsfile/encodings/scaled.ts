import { wordsOf } from "../../../core/words.ts";
import type { ByteReader } from "../bytes.ts";

// Under RLE and TS_2DIFF a FLOAT or DOUBLE is held as the integer round(value * 10^digits).
// Where that overflows, a bitmap marks the scaled values and the rest are only rounded; where
// rounding overflows too, a second bitmap marks the values that are held as their own bits.

const ONE_BITMAP = 2 ** 31 - 1;
const TWO_BITMAPS = 2 ** 31 - 2;

export type IntegerDecoder = (input: ByteReader, words: Int32Array, bits: 32 | 64) => void;

const isSet = (bitmap: Uint8Array, index: number): boolean =>
  (bitmap[index >>> 3] & (1 << (index & 7))) !== 0;

export function decodeScaled(
  input: ByteReader,
  values: Float32Array | Float64Array,
  decodeIntegers: IntegerDecoder,
): void {
  let digits = input.uvarint();
  let scaled: Uint8Array | null = null;
  let verbatim: Uint8Array | null = null;
  if (digits === ONE_BITMAP || digits === TWO_BITMAPS) {
    const bitmapBytes = (input.uvarint() >>> 3) + 1;
    scaled = input.bytes(bitmapBytes);
    if (digits === TWO_BITMAPS) verbatim = input.bytes(bitmapBytes);
    digits = input.uvarint();
  }
  const scale = Number(`1e${digits}`);
  const words = wordsOf(values);
  const wide = values instanceof Float64Array;
  decodeIntegers(input, words, wide ? 64 : 32);
  for (let index = 0; index < values.length; index++) {
    if (verbatim && isSet(verbatim, index)) continue;
    const integer = wide ? words[2 * index + 1] * 2 ** 32 + (words[2 * index] >>> 0) : words[index];
    values[index] = scaled && !isSet(scaled, index) ? integer : integer / scale;
  }
}
