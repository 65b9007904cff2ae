import { fail } from "../../core/errors.ts";
import { type Category, DATA_TYPES, type DataType } from "../../core/tablet.ts";

// Version 1 of the binary tablet, as docs/reference/formats.md specifies it. Logs hold these bytes for years:
// a change to anything here is a new version, and the old one stays readable.

/** "HT", read as a little-endian integer. */
export const MAGIC = 0x5448;
export const VERSION = 1;

/** Offsets of the header's fixed fields. The column descriptors follow them. */
export const AT = {
  magic: 0,
  version: 2,
  kind: 3,
  frameBytes: 4,
  headerBytes: 8,
  rows: 12,
  points: 16,
  columns: 20,
  start: 24,
  end: 32,
  descriptors: 40,
} as const;

export const KIND = { tree: 0, alignedTree: 1, table: 2 } as const;

/** A type code, a category code, and 1 when the column has null marks. */
export const DESCRIPTOR_BYTES = 3;

/** The codes that TsFile gives them. */
export const TYPE_CODES: Record<DataType, number> = {
  BOOLEAN: 0,
  INT32: 1,
  INT64: 2,
  FLOAT: 3,
  DOUBLE: 4,
  TEXT: 5,
  TIMESTAMP: 8,
  DATE: 9,
  BLOB: 10,
  STRING: 11,
};
export const TYPE_OF_CODE: (DataType | undefined)[] = [];
for (const type of DATA_TYPES) TYPE_OF_CODE[TYPE_CODES[type]] = type;
export const CATEGORY_CODES: Record<Category, number> = { TAG: 0, FIELD: 1, ATTRIBUTE: 2 };

/** Bytes per row: the value itself, or for text and BLOB the offset at which it ends. */
export const SLOT_BYTES: Record<DataType, number> = {
  BOOLEAN: 1,
  INT32: 4,
  INT64: 8,
  FLOAT: 4,
  DOUBLE: 8,
  TEXT: 4,
  TIMESTAMP: 8,
  DATE: 4,
  BLOB: 4,
  STRING: 4,
};

/** Every section starts at a multiple of 8, so that a typed array can lie over it. */
export function padded(bytes: number): number {
  return Math.ceil(bytes / 8) * 8;
}

export function hasNullMarks(frame: Uint8Array, column: number): boolean {
  return frame[AT.descriptors + DESCRIPTOR_BYTES * column + 2] === 1;
}

export function malformed(cause: string): never {
  fail("INVALID_REQUEST", `The binary tablet is malformed: ${cause}.`);
}
