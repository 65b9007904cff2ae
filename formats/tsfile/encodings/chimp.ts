import type { ByteReader } from "../bytes.ts";
import { BitReader, putInteger } from "./bit-reader.ts";

// CHIMP: each value is the XOR of some bits with one of the 64 (at 64 bits, 128) values before it.
// Two bits tell how:
//   00  the slot of an equal value
//   01  a slot, a code for the leading zeros, a width, and the bits between the zeros
//   10  the bits that follow the same leading zeros as last time, against the latest value
//   11  as 10, with a new code for the leading zeros

export const LEADING_ZEROS = [0, 8, 12, 16, 18, 20, 22, 24];

/** Fills `words` with values of `bits` bits each. */
export function decodeChimp(input: ByteReader, words: Int32Array, bits: 32 | 64): void {
  const fields = new BitReader(input);
  const widthBits = Math.log2(bits);
  const slotBits = widthBits + 1;
  const recent = new BigUint64Array(1 << slotBits);
  let value = fields.bigint(bits);
  let leading = 0;
  for (let index = 0, at = putInteger(words, 0, value, bits); at < words.length; index++) {
    recent[index % recent.length] = value;
    const kind = fields.number(2);
    if (kind >= 0b10) {
      if (kind === 0b11) leading = LEADING_ZEROS[fields.number(3)];
      value ^= fields.bigint(bits - leading);
    } else value = recent[fields.number(slotBits)];
    if (kind === 0b01) {
      const rest = bits - LEADING_ZEROS[fields.number(3)];
      const width = fields.number(widthBits);
      if (width > rest) input.refuse("holds a broken CHIMP window");
      value ^= fields.bigint(width) << BigInt(rest - width);
    }
    at = putInteger(words, at, value, bits);
  }
}
