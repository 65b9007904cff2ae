import type { ByteReader, ByteWriter } from "../bytes.ts";

/** Values of `bits` bits each, big-endian. */
export function encodeFixed(out: ByteWriter, words: Int32Array, bits: 32 | 64): void {
  const at = out.claim(words.length * 4);
  const { view } = out;
  if (bits === 32) {
    for (let word = 0; word < words.length; word++) view.setInt32(at + word * 4, words[word]);
    return;
  }
  for (let word = 0, to = at; word < words.length; word += 2, to += 8) {
    view.setInt32(to, words[word + 1]);
    view.setInt32(to + 4, words[word]);
  }
}

export function decodeFixed(input: ByteReader, words: Int32Array, bits: 32 | 64): void {
  const at = input.take(words.length * 4);
  const { view } = input;
  const swap = bits === 64 ? 1 : 0;
  for (let word = 0; word < words.length; word++) words[word ^ swap] = view.getInt32(at + word * 4);
}

/** Zigzag varints: how PLAIN holds 32-bit integers, and how ZIGZAG holds both widths. */
export function decodeVarints(input: ByteReader, words: Int32Array, bits: 32 | 64): void {
  if (bits === 32) {
    for (let index = 0; index < words.length; index++) words[index] = input.svarint();
    return;
  }
  for (let index = 0; index < words.length; index += 2) {
    let low = 0;
    let high = 0;
    for (let shift = 0, byte = 0x80; byte >= 0x80; shift += 7) {
      if (shift >= 64) input.refuse("holds an overlong number");
      byte = input.u8();
      if (shift < 32) low |= (byte & 0x7f) << shift;
      if (shift === 28) high = (byte & 0x7f) >>> 4;
      if (shift > 32) high |= (byte & 0x7f) << (shift - 32);
    }
    const sign = -(low & 1);
    words[index] = ((low >>> 1) | (high << 31)) ^ sign;
    words[index + 1] = (high >>> 1) ^ sign;
  }
}

export function decodeZigzag(input: ByteReader, words: Int32Array, bits: 32 | 64): void {
  const length = input.uvarint();
  if (input.uvarint() !== words.length / (bits / 32)) input.refuse("holds a wrong ZIGZAG count");
  decodeVarints(input.part(length), words, bits);
}
