import { crc32 } from "node:zlib";
import type { Change } from "../core/catalog/schema.ts";
import { fail } from "../core/errors.ts";
import { requireFormat } from "../core/format.ts";
import type { LogEntry, Origin } from "../core/log/entry.ts";
import { readFrames } from "./tablet/binary.ts";
import { packFrames, unpackFrames } from "./tablet/pack.ts";

// Stored for years. Little-endian:
//   0  u32  CRC-32 of all that follows     16  f64  write time, epoch ms
//   4  u8   format version                 24  f64  catalog version
//   5  u8   kind                           32  u32  length of the whole entry
//   6  u16  1 if packed                    36  u32  length of the JSON part
//   8  f64  index                          40  JSON {origin?, change?}, padded to 8 bytes
// Then an insert's tablets, whose own headers give device or table, columns and time range.
// A packed entry has the first 40 bytes, and then the whole entry as tablet/pack.ts lays it out.
// Every format keeps the first five bytes, by which a newer entry is told from a damaged one.

const FORMAT_VERSION = 1;
const KINDS = ["insert", "delete", "schema", "barrier"] as const;
const VERSION_AT = 4;
const PACKED_AT = 6;
const FIXED_BYTES = 40;
/** A smaller entry shares a page of SQLite with others, and packing it would spare no write. */
const PACKED_BYTES_MIN = 2048;
const NO_BYTES = new Uint8Array(0);
const NO_ORIGIN: Origin = [];
const encoder = new TextEncoder();
const decoder = new TextDecoder();

/** An entry to be encoded: its tablets are already joined frames. */
export type EntryDraft = Pick<LogEntry, "index" | "writtenAt" | "catalogVersion" | "origin"> &
  (
    | { readonly kind: "insert"; readonly tablets: Uint8Array }
    | { readonly kind: "delete" | "schema" | "barrier"; readonly change: Change }
  );

function tabletsOffset(jsonBytes: number): number {
  return FIXED_BYTES + Math.ceil(jsonBytes / 8) * 8;
}

function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

export function encodeEntry(draft: EntryDraft): Uint8Array {
  const origin = draft.origin.length > 0 ? draft.origin : undefined;
  const change = draft.kind === "insert" ? undefined : draft.change;
  const json = origin || change ? encoder.encode(JSON.stringify({ origin, change })) : NO_BYTES;
  const tablets = draft.kind === "insert" ? draft.tablets : NO_BYTES;
  const bytes = new Uint8Array(tabletsOffset(json.length) + tablets.length);
  const view = viewOf(bytes);
  view.setUint8(VERSION_AT, FORMAT_VERSION);
  view.setUint8(5, KINDS.indexOf(draft.kind));
  view.setFloat64(8, draft.index, true);
  view.setFloat64(16, draft.writtenAt, true);
  view.setFloat64(24, draft.catalogVersion, true);
  view.setUint32(36, json.length, true);
  bytes.set(json, FIXED_BYTES);
  bytes.set(tablets, tabletsOffset(json.length));
  return sealed(bytes);
}

function sealed(bytes: Uint8Array): Uint8Array {
  const view = viewOf(bytes);
  view.setUint32(32, bytes.length, true);
  view.setUint32(0, crc32(bytes.subarray(4)), true);
  return bytes;
}

/** The form in which an entry rests in SQLite and R2: packed, or as it is if that is no larger. */
export function packEntry(entry: Uint8Array): Uint8Array {
  if (entry.length < PACKED_BYTES_MIN) return entry;
  const packed = packFrames(entry, tabletsOffset(viewOf(entry).getUint32(36, true)));
  if (!packed || FIXED_BYTES + packed.length >= entry.length) return entry;
  const bytes = new Uint8Array(FIXED_BYTES + packed.length);
  bytes.set(entry.subarray(0, FIXED_BYTES));
  bytes[PACKED_AT] = 1;
  bytes.set(packed, FIXED_BYTES);
  return sealed(bytes);
}

/** Checks an entry at rest, and gives the bytes that `packEntry` was given. */
export function unpackEntry(stored: Uint8Array, region: string, index: number): Uint8Array {
  checkEntry(stored, region, index);
  return stored[PACKED_AT] === 1 ? unpackFrames(stored.subarray(FIXED_BYTES)) : stored;
}

function damaged(region: string, index: number, cause: string): never {
  fail("DATA_DAMAGED", `Log entry ${index} of region ${region} is damaged: ${cause}.`, {
    region,
    index,
  });
}

/** Fails unless these are the very bytes that were written as number `index` of `region`. */
function checkEntry(bytes: Uint8Array, region: string, index: number): void {
  const view = viewOf(bytes);
  if (bytes.length <= VERSION_AT || view.getUint32(0, true) !== crc32(bytes.subarray(4))) {
    damaged(region, index, "its checksum is wrong");
  }
  requireFormat("A log entry", bytes[VERSION_AT], FORMAT_VERSION);
  if (bytes.length < FIXED_BYTES || view.getUint32(32, true) !== bytes.length) {
    damaged(region, index, "its length is wrong");
  }
  if (view.getFloat64(8, true) !== index) damaged(region, index, "another entry is in its place");
}

/** Checks and decodes an entry, packed or not, but no value in it. */
export function decodeEntry(given: Uint8Array, region: string, index: number): LogEntry {
  const bytes = unpackEntry(given, region, index);
  const view = viewOf(bytes);
  const jsonBytes = view.getUint32(36, true);
  const { origin = NO_ORIGIN, change } =
    jsonBytes > 0
      ? JSON.parse(decoder.decode(bytes.subarray(FIXED_BYTES, FIXED_BYTES + jsonBytes)))
      : ({} as never);
  const writtenAt = view.getFloat64(16, true);
  const catalogVersion = view.getFloat64(24, true);
  const kind = KINDS[bytes[5]];
  if (kind !== "insert") return { kind, index, writtenAt, catalogVersion, origin, change };
  const frames = readFrames(bytes.subarray(tabletsOffset(jsonBytes)));
  return { kind, index, writtenAt, catalogVersion, origin, frames };
}
