import { crc32 } from "node:zlib";
import { describe, expect, test } from "vitest";
import { firstWhere } from "../../../core/search.ts";
import { decodeEntry, encodeEntry } from "../../../formats/log-entry.ts";
import { encodeSegment } from "../../../formats/log-segment.ts";
import { encodeOneWrite } from "../../../formats/stamps/frames.ts";
import { decodeTablet, encodeTablet } from "../../../formats/tablet/binary.ts";
import { tabletFromJson } from "../../../formats/tablet/json.ts";
import { readSegment } from "../../../storage/log/log.ts";
import { safeDeleteIndex } from "../../../storage/log/retention.ts";
import { MemoryBucket } from "../storage/harness.ts";

const hex = (bytes) => Buffer.from(bytes).toString("hex");
const bytesOf = (...parts) =>
  new Uint8Array(Buffer.from(parts.join("").replaceAll(" ", ""), "hex"));
const newer = expect.objectContaining({ code: "NEWER_FORMAT" });
const damaged = expect.objectContaining({ code: "DATA_DAMAGED" });

const TABLET = tabletFromJson({
  model: "tree",
  device: "root.a.d",
  timestamps: [10],
  columns: [{ name: "v", type: "INT32", values: [5] }],
});
const INSERT = {
  kind: "insert",
  index: 8,
  writtenAt: 1_700_000_000_001,
  catalogVersion: 12,
  origin: [{ deployment: "edge", pipe: "up" }],
};
const BARRIER = {
  kind: "barrier",
  index: 7,
  writtenAt: 1_700_000_000_000,
  catalogVersion: 12,
  origin: [],
  change: { kind: "drop-table", database: "farm", table: "t" },
  stamp: [0, 0],
};
const STAMP = [1_700_000_000_000_000, 77];

// Logs hold these bytes for years. Other bytes need another format version.
const BARRIER_BYTES = bytesOf(
  "25794fc501030000 0000000000001c40 00008056febc7842 0000000000002840 680000003e000000",
  "7b226368616e6765 223a7b226b696e64 223a2264726f702d 7461626c65222c22 6461746162617365",
  "223a226661726d22 2c227461626c6522 3a2274227d7d0000",
);
const INSERT_BYTES = bytesOf(
  "9bb7608901000000 0000000000002040 00108056febc7842 0000000000002840 a00000002e000000",
  "7b226f726967696e 223a5b7b22646570 6c6f796d656e7422 3a2265646765222c 2270697065223a22",
  "7570227d5d7d0000 4854010048000000 3800000001000000 0100000001000000 0a00000000000000",
  "0a00000000000000 0101000800726f6f 742e612e64010076 0a00000000000000 0500000000000000",
);
// Format 2.
const STAMPED_BARRIER_BYTES = bytesOf(
  "4885d83802030000 0000000000001c40 00008056febc7842 0000000000002840 8800000060000000",
  "5c0000007b226368 616e6765223a7b22 6b696e64223a2264 726f702d7461626c 65222c2264617461",
  "62617365223a2266 61726d222c227461 626c65223a227422 7d2c227374616d70 223a5b3137303030",
  "3030303030303030 3030302c37375d7d",
);
const STAMPED_INSERT_BYTES = bytesOf(
  "cee83f9b02000000 0000000000002040 00108056febc7842 0000000000002840 b00000003e000000",
  "2e0000007b226f72 6967696e223a5b7b 226465706c6f796d 656e74223a226564 6765222c22706970",
  "65223a227570227d 5d7d0001058080f9 c0c1c482034d0000 4854010048000000 3800000001000000",
  "0100000001000000 0a00000000000000 0a00000000000000 0101000800726f6f 742e612e64010076",
  "0a00000000000000 0500000000000000",
);
const SEGMENT_BYTES = bytesOf(
  "0100feff 02000000 78000000 18010000",
  hex(BARRIER_BYTES),
  hex(INSERT_BYTES),
);

/** Every copy of `bytes` with one bit flipped, and every shorter one. */
function* harmed(bytes) {
  for (let bit = 0; bit < 8 * bytes.length; bit++) {
    yield bytes.map((byte, at) => (at === bit >> 3 ? byte ^ (1 << (bit & 7)) : byte));
  }
  for (let length = 0; length < bytes.length; length++) yield bytes.slice(0, length);
}

describe("a log entry", () => {
  test("is written as it always was", () => {
    expect(hex(encodeEntry({ ...BARRIER, stamp: STAMP }))).toBe(hex(STAMPED_BARRIER_BYTES));
    const tablets = encodeTablet(TABLET).bytes;
    expect(hex(encodeEntry({ ...INSERT, tablets, writes: encodeOneWrite(STAMP) }))).toBe(
      hex(STAMPED_INSERT_BYTES),
    );
  });

  test.for([
    { format: 1, barrier: BARRIER_BYTES, insert: INSERT_BYTES, stamp: [0, 0] },
    { format: 2, barrier: STAMPED_BARRIER_BYTES, insert: STAMPED_INSERT_BYTES, stamp: STAMP },
  ])("of format $format is read as it always was", ({ barrier, insert, stamp }) => {
    expect(decodeEntry(barrier, "1-0", 7)).toEqual({ ...BARRIER, stamp });
    const { frames, ...header } = decodeEntry(insert, "1-0", 8);
    expect(header).toEqual(INSERT);
    expect(frames.map(decodeTablet)).toEqual([{ ...TABLET, stamps: Float64Array.from(stamp) }]);
  });

  test("shows every flipped bit, every truncation, and being in the wrong place", () => {
    for (const bytes of harmed(INSERT_BYTES))
      expect(() => decodeEntry(bytes, "1-0", 8)).toThrow(damaged);
    expect(() => decodeEntry(INSERT_BYTES, "1-0", 9)).toThrow(damaged);
  });

  test("from a newer release is not taken for damage, which a flush would pass over", () => {
    const bytes = Buffer.from("a later layout").fill(3, 4, 5);
    bytes.writeUInt32LE(crc32(bytes.subarray(4)));
    expect(() => decodeEntry(bytes, "1-0", 7)).toThrow(newer);
  });
});

describe("a segment", () => {
  async function read(bytes, from = 7, maxBytes = Infinity, growth = 1) {
    const bucket = new MemoryBucket();
    bucket.objects.set("key", bytes);
    const unpackedBytes = growth * (BARRIER_BYTES.length + INSERT_BYTES.length);
    const segment = { key: "key", first: 7, last: 8, unpackedBytes };
    const entries = await readSegment(bucket, segment, from, maxBytes);
    return entries.map((entry, at) => decodeEntry(entry, "1-0", from + at));
  }

  test("is written and read as it always was", async () => {
    expect(hex(encodeSegment([BARRIER_BYTES, INSERT_BYTES]))).toBe(hex(SEGMENT_BYTES));
    expect(await read(SEGMENT_BYTES)).toMatchObject([BARRIER, INSERT]);
  });

  test.for([
    { from: 7, maxBytes: 0, entries: [BARRIER] },
    { from: 7, maxBytes: BARRIER_BYTES.length + INSERT_BYTES.length - 1, entries: [BARRIER] },
    { from: 8, maxBytes: 0, entries: [INSERT] },
  ])("gives what fits $maxBytes bytes from $from, and one at least", async (row) => {
    expect(await read(SEGMENT_BYTES, row.from, row.maxBytes)).toMatchObject(row.entries);
  });

  test("fetches less when its entries grow as they are unpacked", async () => {
    expect(await read(SEGMENT_BYTES, 7, SEGMENT_BYTES.length, 1)).toHaveLength(2);
    expect(await read(SEGMENT_BYTES, 7, SEGMENT_BYTES.length, 2)).toHaveLength(1);
  });

  test("with a damaged entry still gives the one before, and the one after", async () => {
    const second = SEGMENT_BYTES.length - INSERT_BYTES.length;
    for (let at = second - BARRIER_BYTES.length; at < SEGMENT_BYTES.length; at++) {
      const flipped = SEGMENT_BYTES.with(at, ~SEGMENT_BYTES[at]);
      if (at < second) expect(await read(flipped, 8)).toMatchObject([INSERT]);
      else {
        expect(await read(flipped, 7, 0)).toEqual([BARRIER]);
        expect(await read(SEGMENT_BYTES.slice(0, at), 7, 0)).toEqual([BARRIER]);
      }
    }
  });

  test("from a newer release is not taken for damage", async () => {
    await expect(read(bytesOf("0200fdff 00000000"))).rejects.toEqual(newer);
  });

  test("shows every flipped bit and every truncation", async () => {
    // An end offset that points past the object still gives the whole of the last entry.
    const lastEnd = (bytes) => (bytes.length < 16 ? 0 : Buffer.from(bytes).readUInt32LE(12));
    for (const bytes of harmed(SEGMENT_BYTES)) {
      const isHarmless = bytes.length === SEGMENT_BYTES.length && lastEnd(bytes) > bytes.length;
      if (isHarmless) expect(await read(bytes)).toEqual(await read(SEGMENT_BYTES));
      else await expect(read(bytes)).rejects.toEqual(damaged);
    }
  });
});

test("the safe-delete index is the least of the flush and the readers", () => {
  expect([safeDeleteIndex(5, []), safeDeleteIndex(5, [9, 3]), safeDeleteIndex(5, [9])]).toEqual([
    5, 3, 5,
  ]);
});

test("firstWhere finds every boundary, and the end when there is none", () => {
  const found = [2, 3, 4, 7, 8, 9].map((edge) => firstWhere(3, 7, (index) => index >= edge));
  expect(found).toEqual([3, 3, 4, 7, 8, 8]);
});
