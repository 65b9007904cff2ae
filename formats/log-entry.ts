import { crc32 } from "node:zlib";
import type { Change } from "../core/catalog/schema.ts";
import { fail } from "../core/errors.ts";
import { requireFormat } from "../core/format.ts";
import type { LogEntry, Origin } from "../core/log/entry.ts";
import { readFrames } from "./tablet/binary.ts";
import { packFrames, unpackedSize, unpackFrames } from "./tablet/pack.ts";
import { joinBytes } from "./text/pieces.ts";

// Stored for years. Little-endian:
//   0  u32  CRC-32 of all that follows     16  f64  write time, epoch ms
//   4  u8   format version                 24  f64  catalog version
//   5  u8   kind                           32  u32  length of the whole entry
//   6  u16  zero                           36  u32  length of the JSON part
//   8  f64  index                          40  JSON {origin?, change?}, padded to 8 bytes
// Then an insert's tablets, whose own headers give device or table, columns and time range.
// At rest they may be packed (tablet/pack.ts). Readers get them unpacked, under a new checksum.
// Every format keeps the first five bytes, by which a newer entry is told from a damaged one.

const FORMAT_VERSION = 1;
const KINDS = ["insert", "delete", "schema", "barrier"] as const;
const VERSION_AT = 4;
const FIXED_BYTES = 40;
const NO_BYTES = new Uint8Array(0);
const NO_ORIGIN: Origin = [];
const encoder = new TextEncoder();
const decoder = new TextDecoder();

/** An entry to be encoded: its tablets are already joined frames, packed or not. */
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

/** What comes before a sound entry's tablets, and the tablets, which may be none. */
function partsOf(entry: Uint8Array): [head: Uint8Array, tablets: Uint8Array] {
  const offset = tabletsOffset(viewOf(entry).getUint32(36, true));
  return [entry.subarray(0, offset), entry.subarray(offset)];
}

/** The size of a sound entry once it is unpacked. */
export function sizeOfEntry(entry: Uint8Array): number {
  const [head, tablets] = partsOf(entry);
  return head.length + unpackedSize(tablets);
}

/** The form in which a sound entry that a reader was given rests again. */
export function packEntry(entry: Uint8Array): Uint8Array {
  const [head, tablets] = partsOf(entry);
  return sealed(joinBytes([head, packFrames(readFrames(tablets))]));
}

/** Checks an entry at rest, and gives it as readers get it. */
export function unpackEntry(stored: Uint8Array, region: string, index: number): Uint8Array {
  checkEntry(stored, region, index);
  const [head, tablets] = partsOf(stored);
  const size = unpackedSize(tablets);
  if (size === tablets.length) return stored;
  const bytes = new Uint8Array(head.length + size);
  bytes.set(head);
  unpackFrames(tablets, bytes.subarray(head.length));
  return sealed(bytes);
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
export function decodeEntry(bytes: Uint8Array, region: string, index: number): LogEntry {
  checkEntry(bytes, region, index);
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
  const frames = readFrames(unpackFrames(bytes.subarray(tabletsOffset(jsonBytes))));
  return { kind, index, writtenAt, catalogVersion, origin, frames };
}
