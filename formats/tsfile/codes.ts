import { fail } from "../../core/errors.ts";
import type { Category, DataType } from "../../core/tablet.ts";

export const MAGIC = Uint8Array.from("TsFile", (letter) => letter.charCodeAt(0));
export const WRITTEN_VERSION = 4;
/** The magic and the version byte. */
export const HEAD_BYTES = MAGIC.length + 1;

export const MARKER = { group: 0, pagedChunk: 1, index: 2, onePageChunk: 5 } as const;
/** Set in a chunk's marker and in the kind byte of its series. */
export const ROLE = { alone: 0, value: 0x40, time: 0x80 } as const;
export type Role = keyof typeof ROLE;
export const SEVERAL_CHUNKS = 1;

export const NODE = { innerDevice: 0, leafDevice: 1, innerSeries: 2, leafSeries: 3 } as const;

/** VECTOR is the type of an aligned device's time column. */
export type SeriesType = DataType | "VECTOR";

// In each list, a name's position is its code.
const TYPES = [
  "BOOLEAN",
  "INT32",
  "INT64",
  "FLOAT",
  "DOUBLE",
  "TEXT",
  "VECTOR",
  "UNKNOWN",
  "TIMESTAMP",
  "DATE",
  "BLOB",
  "STRING",
  "OBJECT",
] as const;
const ENCODINGS = [
  "PLAIN",
  "DICTIONARY",
  "RLE",
  "DIFF",
  "TS_2DIFF",
  "BITMAP",
  "GORILLA_V1",
  "REGULAR",
  "GORILLA",
  "ZIGZAG",
  "FREQ",
  "CHIMP",
  "SPRINTZ",
  "RLBE",
  "CAMEL",
] as const;
const COMPRESSIONS = [
  "UNCOMPRESSED",
  "SNAPPY",
  "GZIP",
  "LZO",
  "SDT",
  "PAA",
  "PLA",
  "LZ4",
  "ZSTD",
  "LZMA2",
] as const;
const CATEGORIES = ["TAG", "FIELD", "ATTRIBUTE", "TIME"] as const;

export type Encoding = (typeof ENCODINGS)[number];
export type Compression = (typeof COMPRESSIONS)[number];

export function damaged(cause: string): never {
  fail("INVALID_FILE", `The TsFile is damaged: ${cause}. Copy or write it again.`);
}

export function unsupported(what: string, remedy: string): never {
  fail("NOT_SUPPORTED", `The TsFile uses ${what}, which is not supported. ${remedy}.`);
}

export const typeCode = (type: SeriesType): number => TYPES.indexOf(type);
export const encodingCode = (encoding: Encoding): number => ENCODINGS.indexOf(encoding);
export const compressionCode = (name: Compression): number => COMPRESSIONS.indexOf(name);
export const categoryCode = (category: Category): number => CATEGORIES.indexOf(category);

export function typeOf(code: number): SeriesType {
  const type = TYPES[code] ?? damaged(`${code} is not a data type`);
  if (type === "UNKNOWN" || type === "OBJECT") {
    unsupported(`the data type ${type}`, "Write the file without such columns");
  }
  return type;
}

export function encodingOf(code: number): Encoding {
  return ENCODINGS[code] ?? damaged(`${code} is not an encoding`);
}

export function compressionOf(code: number): Compression {
  return COMPRESSIONS[code] ?? damaged(`${code} is not a compression`);
}

export function categoryOf(code: number): Category | "TIME" {
  return CATEGORIES[code] ?? damaged(`${code} is not a column category`);
}
