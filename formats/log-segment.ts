import { fail } from "../core/errors.ts";

// A run of log entries in R2. Little-endian: u32 format version, u32 count, a u32 end offset for
// each entry, then the entries. Every entry has its own checksum and index, so a flipped bit here
// or there costs the entries that it touches and no others.

const FORMAT_VERSION = 1;
const TABLE_AT = 8;

export function encodeSegment(entries: readonly Uint8Array[]): Uint8Array {
  let end = TABLE_AT + 4 * entries.length;
  const bytes = new Uint8Array(entries.reduce((sum, entry) => sum + entry.length, end));
  const view = new DataView(bytes.buffer);
  view.setUint32(0, FORMAT_VERSION, true);
  view.setUint32(4, entries.length, true);
  entries.forEach((entry, at) => {
    bytes.set(entry, end);
    end += entry.length;
    view.setUint32(TABLE_AT + 4 * at, end, true);
  });
  return bytes;
}

/** The bytes of each of the `count` entries, unchecked: `decodeEntry` finds what is damaged. */
export function decodeSegment(bytes: Uint8Array, count: number, key: string): Uint8Array[] {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  let start = TABLE_AT + 4 * count;
  if (
    bytes.length < start ||
    view.getUint32(0, true) !== FORMAT_VERSION ||
    view.getUint32(4, true) !== count
  ) {
    fail("DATA_DAMAGED", `The log segment ${key} is damaged: its header is wrong or cut short.`);
  }
  return Array.from({ length: count }, (_, at) => {
    const end = view.getUint32(TABLE_AT + 4 * at, true);
    const entry = bytes.subarray(start, end);
    start = end;
    return entry;
  });
}
