/**
 * Rows as IoTDB's TsBlock: the types, the row count, the encodings, the time column, and the others.
 * A column is a flag, the bits of its nulls if the flag is set, and its values that are not null.
 * Bits come highest first.
 */
import type { ColumnBatch } from "../../core/result.ts";
import type { DataType, Value } from "../../core/tablet.ts";
import { joinBytes } from "../text/pieces.ts";
import { ByteReader, type ByteWriter } from "../tsfile/bytes.ts";
import { typeCode } from "../tsfile/codes.ts";
import { writeBinary, writeText } from "./buffers.ts";
import type { Result } from "./service.ts";

type Cells = readonly (Value | null)[];

const ENCODING = { bits: 0, int32: 1, int64: 2, binary: 3 };

/** Python refuses the codes of TIMESTAMP, BLOB and STRING, so a block has only the older types. */
const LAYOUTS: Record<DataType, readonly [type: DataType, encoding: number]> = {
  BOOLEAN: ["BOOLEAN", ENCODING.bits],
  INT32: ["INT32", ENCODING.int32],
  DATE: ["INT32", ENCODING.int32],
  FLOAT: ["FLOAT", ENCODING.int32],
  INT64: ["INT64", ENCODING.int64],
  TIMESTAMP: ["INT64", ENCODING.int64],
  DOUBLE: ["DOUBLE", ENCODING.int64],
  TEXT: ["TEXT", ENCODING.binary],
  STRING: ["TEXT", ENCODING.binary],
  BLOB: ["TEXT", ENCODING.binary],
};

function bitsOf(count: number, isSet: (row: number) => boolean): Uint8Array {
  const bits = new Uint8Array(Math.ceil(count / 8));
  for (let row = 0; row < count; row++) if (isSet(row)) bits[row >> 3] |= 0x80 >> (row & 7);
  return bits;
}

function bitAt(bits: Uint8Array, row: number): boolean {
  return (bits[row >> 3] & (0x80 >> (row & 7))) !== 0;
}

function writeColumn(out: ByteWriter, type: DataType, cells: Cells): void {
  const hasNulls = cells.includes(null);
  out.u8(Number(hasNulls));
  if (hasNulls) out.bytes(bitsOf(cells.length, (row) => cells[row] === null));
  if (type === "BOOLEAN") {
    out.bytes(bitsOf(cells.length, (row) => Boolean(cells[row])));
    return;
  }
  for (const cell of cells) {
    if (cell === null) continue;
    if (type === "DOUBLE") out.f64(cell as number);
    else if (type === "INT64") out.i64(cell as bigint);
    else if (type === "FLOAT") out.f32(cell as number);
    else if (type === "INT32") out.i32(cell as number);
    else if (typeof cell === "string") writeText(out, cell);
    else writeBinary(out, cell as Uint8Array);
  }
}

/** With `hasTime` the first column is the block's time. Without, that is zeros, which clients ignore. */
export function writeBlock(
  out: ByteWriter,
  types: readonly DataType[],
  batch: ColumnBatch,
  hasTime: boolean,
): void {
  const rows = batch[0].length;
  const layouts = types.slice(Number(hasTime)).map((type) => LAYOUTS[type]);
  out.i32(layouts.length);
  for (const [type] of layouts) out.u8(typeCode(type));
  out.i32(rows);
  out.u8(ENCODING.int64);
  for (const [, encoding] of layouts) out.u8(encoding);
  if (hasTime) writeColumn(out, "INT64", batch[0]);
  else out.bytes(new Uint8Array(1 + 8 * rows));
  for (const [at, [type]] of layouts.entries()) writeColumn(out, type, batch[at + Number(hasTime)]);
}

/** Leaves `reader` after the row count. */
function readSize(reader: ByteReader): { columns: number; rows: number } {
  const columns = reader.i32();
  reader.take(columns);
  return { columns, rows: reader.i32() };
}

export function rowsIn(block: Uint8Array): number {
  return readSize(new ByteReader(block, "a block")).rows;
}

function readColumn(
  reader: ByteReader,
  encoding: number,
  rows: number,
): { present: boolean[]; values: Uint8Array } {
  const bitBytes = Math.ceil(rows / 8);
  const nulls = reader.u8() === 0 ? null : reader.bytes(bitBytes);
  const present = Array.from({ length: rows }, (_, row) => !nulls || !bitAt(nulls, row));
  if (encoding === ENCODING.bits) {
    const bits = reader.bytes(bitBytes);
    return {
      present,
      values: Uint8Array.from(present.flatMap((is, row) => (is ? Number(bitAt(bits, row)) : []))),
    };
  }
  const start = reader.at;
  for (const is of present)
    if (is) reader.take(encoding === ENCODING.binary ? reader.i32() : 4 * encoding);
  return { present, values: reader.buffer.subarray(start, reader.at) };
}

/** The same rows for the calls without `V2`, where a set bit marks a value and a boolean takes a byte. */
export function dataSetOf(
  blocks: readonly Uint8Array[],
  columnCount: number,
): NonNullable<Result<"executeStatement">["queryDataSet"]> {
  const read = blocks.map((block) => {
    const reader = new ByteReader(block, "a block");
    const { columns, rows } = readSize(reader);
    return Array.from(reader.bytes(1 + columns), (encoding) => readColumn(reader, encoding, rows));
  });
  const [time, ...columns] = Array.from({ length: 1 + columnCount }, (_, at) => {
    const present = read.flatMap((block) => block[at].present);
    return {
      values: joinBytes(read.map((block) => block[at].values)),
      bits: bitsOf(present.length, (row) => present[row]),
    };
  });
  return {
    time: time.values,
    valueList: columns.map(({ values }) => values),
    bitmapList: columns.map(({ bits }) => bits),
  };
}
