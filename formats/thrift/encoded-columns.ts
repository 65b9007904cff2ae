/**
 * The columns of a tablet that Java's client has encoded. They follow each other without lengths,
 * and some of TsFile's decoders take all that they are given, so those columns are measured first.
 */
import { fail } from "../../core/errors.ts";
import type { DataType, Values } from "../../core/tablet.ts";
import { isFloatType } from "../../core/value-rule.ts";
import { SLOT_BYTES } from "../tablet/layout.ts";
import type { ByteReader } from "../tsfile/bytes.ts";
import type { Encoding } from "../tsfile/codes.ts";
import { LEADING_ZEROS } from "../tsfile/encodings/chimp.ts";
import { readScaling } from "../tsfile/encodings/scaled.ts";
import { skipBlock } from "../tsfile/encodings/ts2diff.ts";
import { decodeValues } from "../tsfile/encodings/values.ts";
import { readSlots } from "./values.ts";

type Bits = 32 | 64;

/** The 16 bits at bit `at`, and zeros past the end. */
function peek(bytes: Uint8Array, at: number): number {
  const first = at >>> 3;
  return (
    (((bytes[first] << 16) | (bytes[first + 1] << 8) | bytes[first + 2]) >>> (8 - (at & 7))) &
    0xffff
  );
}

// Both XOR encoders add a value that marks the end, and then write the byte that is open, even if
// it is empty. So after the first value there are `rows` more.

function gorillaLength({ buffer }: ByteReader, rows: number, bits: Bits): number {
  const fieldBits = Math.log2(bits);
  let at: number = bits;
  let width = 0;
  for (let row = 0; row < rows; row++) {
    const control = peek(buffer, at);
    if (control < 0x8000) at += 1;
    else if (control < 0xc000) at += 2 + width;
    else {
      width = ((control >>> (14 - 2 * fieldBits)) & (bits - 1)) + 1;
      at += 2 + 2 * fieldBits + width;
    }
  }
  return (at >>> 3) + 1;
}

function chimpLength({ buffer }: ByteReader, rows: number, bits: Bits): number {
  const widthBits = Math.log2(bits);
  const slotBits = widthBits + 1;
  let at: number = bits;
  let leading = 0;
  for (let row = 0; row < rows; row++) {
    const control = peek(buffer, at);
    const kind = control >>> 14;
    if (kind === 0b11) leading = LEADING_ZEROS[(control >>> 11) & 7];
    if (kind >= 0b10) at += (kind === 0b11 ? 5 : 2) + bits - leading;
    else at += 2 + slotBits;
    if (kind === 0b01) at += 3 + widthBits + (peek(buffer, at + 3) >>> (16 - widthBits));
  }
  return (at >>> 3) + 1;
}

function ts2DiffLength(reader: ByteReader, rows: number, bits: Bits, type: DataType): number {
  if (isFloatType(type)) readScaling(reader);
  for (let seen = 0; seen < rows; ) seen += skipBlock(reader, bits).valueCount;
  return reader.at;
}

const LENGTHS: Partial<Record<Encoding, typeof ts2DiffLength>> = {
  GORILLA: gorillaLength,
  CHIMP: chimpLength,
  TS_2DIFF: ts2DiffLength,
};

/** These state their own length. */
const DELIMITED: readonly Encoding[] = ["RLE", "ZIGZAG", "DICTIONARY"];

/** `rows` is one or more, and has been checked against the limit on a write. */
export function readColumn(
  reader: ByteReader,
  type: DataType,
  encoding: Encoding,
  rows: number,
): Values {
  if (encoding === "PLAIN") return readSlots(reader, type, rows);
  if (DELIMITED.includes(encoding)) return decodeValues(reader, type, encoding, rows);
  const lengthOf =
    LENGTHS[encoding] ??
    fail(
      "NOT_SUPPORTED",
      `A tablet cannot be sent in the encoding ${encoding}. Use PLAIN, ${[...Object.keys(LENGTHS), ...DELIMITED].join(", ")}.`,
    );
  const length = lengthOf(reader.rest(), rows, SLOT_BYTES[type] === 8 ? 64 : 32, type);
  return decodeValues(reader.part(length), type, encoding, rows);
}
