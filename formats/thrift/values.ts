/** Values as IoTDB's clients and pipes spell them: big-endian, and text behind its length. */
import { Buffer } from "node:buffer";
import { fail } from "../../core/errors.ts";
import {
  allocateValues,
  DATA_TYPES,
  type DataType,
  isTextOrBlob,
  type Value,
  type Values,
} from "../../core/tablet.ts";
import { SLOT_BYTES } from "../tablet/layout.ts";
import type { ByteReader } from "../tsfile/bytes.ts";
import { typeCode } from "../tsfile/codes.ts";
import { readUtf8 } from "../utf8.ts";

const TYPES = new Map(DATA_TYPES.map((type) => [typeCode(type), type]));
/** In place of a type: null, null with its type, and the null of a prepared statement. */
const NULL = 0xfe;
const TYPED_NULL = 0xfd;
const UNKNOWN = 7;
/** In place of a type: text whose type the server is to work out. */
const UNTYPED = 0xff;

export function dataTypeOf(code: number): DataType {
  return (
    TYPES.get(code) ??
    fail(
      "NOT_SUPPORTED",
      `The data type with the code ${code} is not supported. Use one of ${DATA_TYPES.join(", ")}.`,
    )
  );
}

function readText(reader: ByteReader): string {
  const start = reader.take(reader.i32());
  return (
    readUtf8(reader.buffer, start, reader.at) ??
    fail("INVALID_VALUE", `A text in ${reader.what} is not UTF-8. Send raw bytes as a BLOB.`)
  );
}

/** A BLOB shares the reader's buffer. */
export function readValue(reader: ByteReader, type: DataType): Value {
  switch (type) {
    case "BOOLEAN":
      return reader.u8() === 0 ? 0 : 1;
    case "INT32":
    case "DATE":
      return reader.i32();
    case "INT64":
    case "TIMESTAMP":
      return reader.i64();
    case "FLOAT":
      return reader.f32();
    case "DOUBLE":
      return reader.f64();
    case "BLOB":
      return reader.bytes(reader.i32());
    case "TEXT":
    case "STRING":
      return readText(reader);
  }
}

export type TypedValue =
  | { readonly type: DataType; readonly value: Value }
  | { readonly type: "untyped"; readonly value: string }
  | null;

export function readTypedValue(reader: ByteReader): TypedValue {
  const code = reader.u8();
  if (code === TYPED_NULL) reader.u8();
  if (code === NULL || code === TYPED_NULL || code === UNKNOWN) return null;
  if (code === UNTYPED) return { type: "untyped", value: readText(reader) };
  const type = dataTypeOf(code);
  return { type, value: readValue(reader, type) };
}

/** A column with a slot for every row. Nothing is allocated for rows that the bytes cannot hold. */
export function readSlots(reader: ByteReader, type: DataType, rows: number): Values {
  if (isTextOrBlob(type)) {
    return reader.list(rows, () => readValue(reader, type)) as Values;
  }
  const bytes = reader.bytes(rows * SLOT_BYTES[type]);
  if (type === "BOOLEAN") return Uint8Array.from(bytes, (byte) => (byte === 0 ? 0 : 1));
  const values = allocateValues(type, rows) as Int32Array;
  const own = Buffer.from(values.buffer);
  own.set(bytes);
  if (SLOT_BYTES[type] === 8) own.swap64();
  else own.swap32();
  return values;
}

/** A tablet's bitmap, lowest bit first, as a byte for each row. Null when no row is null. */
export function nullsOf(bitmap: Uint8Array, rows: number): Uint8Array | null {
  const nulls = new Uint8Array(rows);
  for (let row = 0; row < rows; row++) nulls[row] = (bitmap[row >> 3] >> (row & 7)) & 1;
  return nulls.includes(1) ? nulls : null;
}
