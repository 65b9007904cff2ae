/** A tablet as Java's `Tablet.deserialize` reads it, followed by what a pipe adds. */
import type { Column, Tablet } from "../../core/tablet.ts";
import { ByteWriter, viewOf } from "../tsfile/bytes.ts";
import { categoryCode, compressionCode, encodingCode, typeCode } from "../tsfile/codes.ts";
import { writeBinary, writeText } from "./buffers.ts";

/** Java writes a byte before everything that could be null. */
const PRESENT = 1;
const NULL_TEXT = -1;
/** The receiver parses the slot of a null DATE too, so that must hold a real day. */
const DATE_FILLER = 1000_01_01;
const NO_BYTES = new Uint8Array(0);

/** Turns the byte order of whole words, which needs no BigInt and keeps the bits of every NaN. */
function writeNumbers(
  out: ByteWriter,
  values: Int32Array | Float32Array | Float64Array | BigInt64Array,
): number {
  const from = viewOf(new Uint8Array(values.buffer, values.byteOffset, values.byteLength));
  const start = out.claim(values.byteLength);
  const otherHalf = values.BYTES_PER_ELEMENT === 8 ? 4 : 0;
  const { view } = out;
  for (let at = 0; at < values.byteLength; at += 4) {
    view.setInt32(start + (at ^ otherHalf), from.getInt32(at, true));
  }
  return start;
}

function writeValues(out: ByteWriter, { type, values, nulls }: Column): void {
  out.u8(PRESENT);
  if (values instanceof Uint8Array) out.bytes(values);
  else if (Array.isArray(values)) {
    for (let row = 0; row < values.length; row++) {
      const value = nulls?.[row] ? NO_BYTES : values[row];
      out.u8(PRESENT);
      if (typeof value === "string") writeText(out, value);
      else writeBinary(out, value);
    }
  } else {
    const start = writeNumbers(out, values);
    if (type !== "DATE" || !nulls) return;
    for (let row = 0; row < nulls.length; row++) {
      if (nulls[row]) out.view.setInt32(start + 4 * row, DATE_FILLER);
    }
  }
}

function writeNulls(out: ByteWriter, { nulls }: Column): void {
  if (!nulls?.includes(1)) {
    out.u8(0);
    return;
  }
  const bitmap = new Uint8Array((nulls.length >> 3) + 1);
  for (let row = 0; row < nulls.length; row++) bitmap[row >> 3] |= nulls[row] << (row & 7);
  out.u8(PRESENT);
  out.i32(nulls.length);
  writeBinary(out, bitmap);
}

export function writeTablet(out: ByteWriter, tablet: Tablet): void {
  const { timestamps, columns } = tablet;
  out.text(tablet.model === "tree" ? tablet.device : tablet.table);
  out.i32(timestamps.length);

  out.u8(PRESENT);
  out.i32(columns.length);
  for (const { name, type, category } of columns) {
    out.u8(PRESENT);
    out.text(name);
    // The receiver takes the type alone, and stores with its own encoding and compression.
    out.bytes(Uint8Array.of(typeCode(type), encodingCode("PLAIN"), compressionCode("LZ4")));
    out.i32(0);
    out.u8(categoryCode(category));
  }

  out.u8(PRESENT);
  writeNumbers(out, timestamps);
  out.u8(PRESENT);
  for (const column of columns) writeNulls(out, column);
  out.u8(PRESENT);
  for (const column of columns) writeValues(out, column);
}

/** Of rows that share a device and a time the receiver keeps only one, so settle them first. */
export function serializeTablet(tablet: Tablet): Uint8Array {
  const out = new ByteWriter(256 + tablet.timestamps.byteLength * (1 + tablet.columns.length));
  writeTablet(out, tablet);
  out.u8(Number(tablet.model === "table" || tablet.aligned));
  if (tablet.model === "table") out.text(tablet.database);
  else out.i32(NULL_TEXT);
  return out.written();
}
