import { crc32 } from "node:zlib";
import type { Arena } from "../core/arena.ts";
import { fail, requireFormat } from "../core/errors.ts";
import { ENTRY_BYTES_MAX, ENTRY_HEADER_BYTES_MAX, MIB, WRITE_BYTES_MAX } from "../core/limits.ts";
import type { LogEntry, LoggedChange, Origin, TabletFrame } from "../core/log-entry.ts";
import { withoutOwnOverwrites } from "../core/replication/overwrites.ts";
import { OLDEST } from "../core/stamp.ts";
import { sliceRows, type Tablet, type TabletHeader } from "../core/tablet.ts";
import { encodeOneWrite, encodeWrites, withStamps } from "./stamps/frames.ts";
import {
  decodeTablet,
  encodeTablet,
  encodeTabletInto,
  joinFrames,
  readFrames,
  splitTablet,
} from "./tablet/binary.ts";
import {
  countFrames,
  headersOfPacked,
  PACKED_ROWS_MIN,
  packFrame,
  unpackedSize,
  unpackFrames,
} from "./tablet/pack.ts";

// Stored for years. Little-endian:
//   0  u32  CRC-32 of all that follows     16  f64  write time, epoch ms
//   4  u8   format version                 24  f64  catalog version
//   5  u8   kind                           32  u32  length of the whole entry
//   6  u16  zero                           36  u32  length of the details
//   8  f64  index                          40  the details, padded to 8 bytes
// The details are a u32 length, that much JSON {origin?, survivors?, change?, stamp?, contested?},
// and an insert's list of writes (stamps/frames.ts). In format 1 they are the JSON alone.
// Then an insert's tablets, whose own headers give device or table, columns and time range.
// They may be packed (tablet/pack.ts), and stay so until a reader decodes the entry.
// Every format keeps the first five bytes, by which a newer entry is told from a damaged one.

const FORMAT_VERSION = 2;
const KINDS = ["insert", "delete", "schema", "barrier"] as const;
const VERSION_AT = 4;
const FIXED_BYTES = 40;
const JSON_AT = FIXED_BYTES + 4;
const COLUMN_HEADER_BYTES = 100;
const NO_WRITES = encodeOneWrite(OLDEST);
const NO_BYTES = new Uint8Array(0);
const NO_ORIGIN: Origin = [];
const encoder = new TextEncoder();
const decoder = new TextDecoder();

/** What one entry holds of a write. */
export interface PackedTablets {
  /** Joined frames, packed or not. */
  readonly tablets: Uint8Array;
  /** Their stamps, as `encodeWrites` gives them. Absent when the region is to stamp them. */
  readonly writes?: Uint8Array;
}

/** An entry to be encoded. */
export type EntryDraft = Pick<LogEntry, "index" | "writtenAt" | "catalogVersion" | "origin"> &
  (
    | ({ readonly kind: "insert"; readonly survivors?: true } & Required<PackedTablets>)
    | ({ readonly kind: "delete" | "schema" | "barrier" } & LoggedChange)
  );

function tabletsOffset(detailBytes: number): number {
  return FIXED_BYTES + Math.ceil(detailBytes / 8) * 8;
}

function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** Stamps by cell can take more room than their values, so such a frame is halved until it fits. */
function withinEntry(frame: TabletFrame): { frame: TabletFrame; bytes: number }[] {
  const stampBytes = frame.stamps ? encodeWrites([frame]).length : 0;
  const { rowCount } = frame.header;
  if (stampBytes <= ENTRY_HEADER_BYTES_MAX / 2 || rowCount === 1) {
    return [{ frame, bytes: frame.bytes.length + stampBytes }];
  }
  const [tablet, middle] = [decodeTablet(frame), rowCount >> 1];
  const halves = [sliceRows(tablet, 0, middle), sliceRows(tablet, middle, rowCount)];
  return halves.map(encodeTablet).flatMap(withinEntry);
}

/** Holds a frame until it is packed. It is reused, since packing never waits. */
let plainFrame = new Uint8Array(0);

function roomForPlainFrame(size: number): Uint8Array {
  if (size > plainFrame.length) plainFrame = new Uint8Array(size);
  return plainFrame.subarray(0, size).fill(0);
}

/** The frames in which a tablet that fits an entry rests, each with the room that it takes unpacked. */
function packedParts(tablet: Tablet): { frame: TabletFrame; bytes: number }[] {
  const room = tablet.timestamps.length < PACKED_ROWS_MIN ? undefined : roomForPlainFrame;
  return withinEntry(encodeTabletInto(tablet, room)).map(({ frame, bytes }) => {
    const packed = packFrame(frame);
    const isBorrowed = packed.bytes.buffer === plainFrame.buffer;
    return { frame: isBorrowed ? { ...packed, bytes: packed.bytes.slice() } : packed, bytes };
  });
}

/** Puts tablets into as few log entries as will hold them, keeping their order. */
export function packEntries(tablets: readonly Tablet[]): PackedTablets[] {
  const groups: TabletFrame[][] = [];
  let room = 0;
  let total = 0;
  const parts = tablets.flatMap((tablet) => splitTablet(tablet, ENTRY_BYTES_MAX));
  for (const { frame, bytes } of parts.flatMap(packedParts)) {
    if (bytes > room) {
      groups.push([]);
      room = ENTRY_BYTES_MAX;
    }
    groups[groups.length - 1].push(frame);
    room -= bytes;
    total += bytes;
  }
  if (total > WRITE_BYTES_MAX) {
    fail(
      "TOO_LARGE",
      `A write may give one region ${WRITE_BYTES_MAX / MIB} MiB of values. Send it in parts.`,
    );
  }
  const settled = groups.length > 1 && tablets[0].stamps ? withoutOwnOverwrites(tablets) : tablets;
  if (settled !== tablets) return packEntries(settled);
  return groups.map((group) => ({
    tablets: joinFrames(group),
    writes: group[0].stamps && encodeWrites(group),
  }));
}

export function framesOfPacked({ tablets, writes = NO_BYTES }: PackedTablets): TabletFrame[] {
  return withStamps(readFrames(unpackFrames(tablets)), writes);
}

function jsonOf(draft: EntryDraft): Uint8Array {
  const origin = draft.origin.length > 0 ? draft.origin : undefined;
  if (draft.kind !== "insert") {
    const { change, stamp, contested } = draft;
    return encoder.encode(JSON.stringify({ origin, change, stamp, contested }));
  }
  const { survivors } = draft;
  return origin || survivors ? encoder.encode(JSON.stringify({ origin, survivors })) : NO_BYTES;
}

export function encodeEntry(draft: EntryDraft): Uint8Array {
  const json = jsonOf(draft);
  const { tablets = NO_BYTES, writes = NO_BYTES } = draft.kind === "insert" ? draft : {};
  const detailBytes = JSON_AT - FIXED_BYTES + json.length + writes.length;
  const bytes = new Uint8Array(tabletsOffset(detailBytes) + tablets.length);
  const view = viewOf(bytes);
  view.setUint8(VERSION_AT, FORMAT_VERSION);
  view.setUint8(5, KINDS.indexOf(draft.kind));
  view.setFloat64(8, draft.index, true);
  view.setFloat64(16, draft.writtenAt, true);
  view.setFloat64(24, draft.catalogVersion, true);
  view.setUint32(36, detailBytes, true);
  view.setUint32(FIXED_BYTES, json.length, true);
  bytes.set(json, JSON_AT);
  bytes.set(writes, JSON_AT + json.length);
  bytes.set(tablets, tabletsOffset(detailBytes));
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

export function countTablets(entry: Uint8Array): number {
  return countFrames(partsOf(entry)[1]);
}

/** Those of a sound entry's tablets. */
export function headersOfEntry(entry: Uint8Array): TabletHeader[] {
  return headersOfPacked(partsOf(entry)[1]);
}

/** About the memory of a decoded entry of `bytes`. The header of a single row far outweighs it. */
export function decodedSize(bytes: number, headers: readonly TabletHeader[]): number {
  return headers.reduce(
    (sum, { columns }) => sum + COLUMN_HEADER_BYTES * (3 + columns.length),
    bytes,
  );
}

/** Sound entries that lie end to end. They share `bytes`. */
export function splitEntries(bytes: Uint8Array): Uint8Array[] {
  const view = viewOf(bytes);
  const entries: Uint8Array[] = [];
  for (let at = 0; at < bytes.length; at += entries[entries.length - 1].length) {
    entries.push(bytes.subarray(at, at + Math.max(FIXED_BYTES, view.getUint32(at + 32, true))));
  }
  return entries;
}

function damaged(region: string, index: number, cause: string): never {
  fail("DATA_DAMAGED", `Log entry ${index} of region ${region} is damaged: ${cause}.`, {
    region,
    index,
  });
}

/** Fails unless these are the very bytes that were written as number `index` of `region`. */
export function checkEntry(bytes: Uint8Array, region: string, index: number): void {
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
export function decodeEntry(
  bytes: Uint8Array,
  region: string,
  index: number,
  arena?: Arena,
): LogEntry {
  checkEntry(bytes, region, index);
  const view = viewOf(bytes);
  const detailBytes = view.getUint32(36, true);
  const [json, writes] = detailsOf(bytes, FIXED_BYTES + detailBytes);
  const { origin = NO_ORIGIN, ...details } =
    json.length > 0 ? JSON.parse(decoder.decode(json)) : ({} as never);
  const writtenAt = view.getFloat64(16, true);
  const catalogVersion = view.getFloat64(24, true);
  const kind = KINDS[bytes[5]];
  if (kind !== "insert")
    return { kind, index, writtenAt, catalogVersion, origin, stamp: OLDEST, ...details };
  const tablets = unpackFrames(bytes.subarray(tabletsOffset(detailBytes)), arena?.bytes);
  const frames = withStamps(readFrames(tablets), writes);
  return { kind, index, writtenAt, catalogVersion, origin, frames, ...details };
}

function detailsOf(entry: Uint8Array, end: number): [json: Uint8Array, writes: Uint8Array] {
  if (entry[VERSION_AT] === 1) return [entry.subarray(FIXED_BYTES, end), NO_WRITES];
  const jsonEnd = JSON_AT + viewOf(entry).getUint32(FIXED_BYTES, true);
  return [entry.subarray(JSON_AT, jsonEnd), entry.subarray(jsonEnd, end)];
}

/** Read without checking the entry, so it proves nothing about a damaged one. */
export function writtenAtIn(entry: Uint8Array): number {
  return new DataView(entry.buffer, entry.byteOffset).getFloat64(16, true);
}
