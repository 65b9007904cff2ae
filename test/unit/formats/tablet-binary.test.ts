import fc from "fast-check";
import { expect, test } from "vitest";
import { columnOf, countPoints, sliceRows } from "../../../core/tablet.ts";
import { decodePoll, encodePoll, pollJson } from "../../../formats/message.ts";
import {
  checkFrame,
  decodeTablet,
  encodeTablet,
  joinFrames,
  readFrames,
  splitToFrames,
} from "../../../formats/tablet/binary.ts";
import { checkTablet } from "../../../formats/tablet/check.ts";
import { tabletFromJson, tabletJson } from "../../../formats/tablet/json.ts";
import { anyTablet, fromHex, plain, refusal, SEEDED, vectors } from "./support.ts";

const column = (name, type, cells, category = "FIELD") => columnOf({ name, type, category }, cells);
const timestamps = BigInt64Array.of(1n, 2n);
const tree = (...columns) => ({
  model: "tree",
  device: "root.a.b",
  aligned: false,
  timestamps,
  columns,
});
const table = (...columns) => ({ model: "table", database: "a", table: "b", timestamps, columns });
const receive = (bytes) => readFrames(bytes).map(checkFrame);

test.for(vectors.tablets)("vector: $name", ({ tablet, hex }) => {
  expect(encodeTablet(tabletFromJson(tablet)).bytes).toEqual(fromHex(hex));
  expect(JSON.parse(tabletJson(receive(fromHex(hex))[0], { int64: "string" }))).toEqual(tablet);
});

test.for(vectors.polls)("poll vector: $name", ({ reply, hex }) => {
  const decoded = decodePoll(fromHex(hex));
  expect(JSON.parse(pollJson(decoded, { int64: "string" }))).toEqual(reply);
  expect(encodePoll(decoded)).toEqual(fromHex(hex));
});

test("a deletion's times keep every digit as numbers", () => {
  const text = pollJson(decodePoll(fromHex(vectors.polls[0].hex)), { int64: "number" });
  expect(text).toContain('"range":{"start":-9223372036854775808,"end":9007199254740993}');
});

test("a poll reply that is cut anywhere is refused", () => {
  const bytes = fromHex(vectors.polls[0].hex);
  for (let end = 0; end < bytes.length; end++) {
    expect(refusal(() => decodePoll(bytes.subarray(0, end))).code).toBe("INVALID_REQUEST");
  }
});

test("joined tablets come back, at any alignment", () => {
  const property = fc.property(
    fc.array(anyTablet, { maxLength: 3 }),
    fc.nat(8),
    (tablets, shift) => {
      const frames = tablets.map(encodeTablet);
      const bytes = Buffer.concat([new Uint8Array(shift), joinFrames(frames)]).subarray(shift);
      expect(readFrames(bytes).map((frame) => frame.header)).toEqual(
        frames.map((frame) => frame.header),
      );
      expect(receive(bytes).map(plain)).toEqual(tablets.map(plain));
    },
  );
  fc.assert(property, SEEDED);
});

test("an aligned frame is decoded, checked and passed on with no copy", () => {
  const { bytes } = encodeTablet(tree(column("v", "DOUBLE", [1, 2])));
  const [tablet] = receive(bytes);
  expect(tablet.columns[0].values.buffer).toBe(bytes.buffer);
  expect(splitToFrames(tablet, 1000)[0].bytes.buffer).toBe(bytes.buffer);
});

test("a frame whose names are not canonical is encoded anew", () => {
  const [tablet] = receive(encodeTablet(table(column("RPM", "INT32", [1, 2]))).bytes);
  expect(readFrames(encodeTablet(tablet).bytes)[0].header.columns[0].name).toBe("rpm");
});

test.for([
  ["DOUBLE", 7],
  ["TEXT", "secret"],
])("what a null %s slot holds does not travel", ([type, value]) => {
  const hidden = { ...column("v", type, [value, value]), nulls: Uint8Array.of(0, 1) };
  expect(encodeTablet(tree(hidden)).bytes).toEqual(
    encodeTablet(tree(column("v", type, [value, null]))).bytes,
  );
});

test("damaged bytes are refused, or are a tablet whose header is true", () => {
  const bytes = fromHex(vectors.tablets[2].hex);
  for (let at = 0; at < bytes.length; at++) {
    if (at > 0) expect(refusal(() => receive(bytes.subarray(0, at))).code).toBe("INVALID_REQUEST");
    for (const flip of [0x01, 0x08, 0x80]) {
      const damaged = bytes.with(at, bytes[at] ^ flip);
      let tablet: unknown;
      try {
        [tablet] = receive(damaged);
      } catch (error) {
        expect(error.name).toBe("HeadraceError");
        continue;
      }
      const { points, range } = encodeTablet({ ...tablet }).header;
      expect(readFrames(damaged)[0].header).toMatchObject({ points, range });
    }
  }
});

test.for([
  ["BOOLEAN", 1, 2],
  ["DATE", 20260228, 20260229],
])("a bad %s is named", ([type, good, bad]) => {
  const frame = encodeTablet(tree(column("v", type, [good, bad])));
  expect(refusal(() => checkFrame(frame))).toMatchObject({
    code: "INVALID_VALUE",
    details: { column: "v", row: 1 },
  });
});

test("a split keeps the rows in order, in frames that could hold no more", () => {
  const property = fc.property(anyTablet, fc.nat(600), (tablet, room) => {
    const size = (start, end) => encodeTablet(sliceRows(tablet, start, end)).bytes.length;
    const maxBytes =
      room + Math.max(size(0, 0), ...Array.from(tablet.timestamps, (_, row) => size(row, row + 1)));
    let start = 0;
    let points = 0;
    for (const frame of splitToFrames(tablet, maxBytes)) {
      const end = start + frame.header.rowCount;
      expect(frame.bytes.length).toBeLessThanOrEqual(maxBytes);
      expect(plain(decodeTablet(frame))).toEqual(plain(sliceRows(tablet, start, end)));
      if (end < tablet.timestamps.length) expect(size(start, end + 1)).toBeGreaterThan(maxBytes);
      start = end;
      points += frame.header.points;
    }
    expect([start, points]).toEqual([tablet.timestamps.length, countPoints(tablet)]);
  });
  fc.assert(property, SEEDED);
});

test("a row too large for a frame is named", () => {
  const tablet = tree(column("v", "TEXT", ["a", "b".repeat(1000)]));
  expect(refusal(() => splitToFrames(tablet, 500))).toMatchObject({
    code: "TOO_LARGE",
    details: { row: 1 },
  });
});

test("checking gives canonical names, and the same object when they were", () => {
  const checked = checkTablet({ ...table(column("ID", "TEXT", ["a", "b"], "TAG")), table: "B" });
  expect(plain(checked)).toEqual(plain(table(column("id", "STRING", ["a", "b"], "TAG"))));
  expect(checkTablet(checked)).toBe(checked);
  expect(checkTablet({ ...tree(), device: "ROOT.`a`.b" }).device).toBe("root.a.b");
});

test.for([
  ["given twice", tree(column("v", "INT32", [1, 2]), column("`v`", "INT32", [1, 2]))],
  ["the time column", table(column("Time", "INT32", [1, 2]))],
  ["TAG columns are STRING", table(column("id", "INT32", [1, 2], "TAG"))],
  ["only FIELD", tree(column("id", "STRING", ["a", "b"], "TAG"))],
  ["1 values for 2 timestamps", tree(column("v", "INT32", [1]))],
  ["row 1: the text holds half", tree(column("v", "TEXT", ["🌊", "\ud83c"]))],
  ["10001 columns", tree(...Array(10_001).fill(column("v", "INT32", [1, 2])))],
  ["not a legal path", { ...tree(), device: "farm.p1" }],
])("checking refuses: %s", ([words, tablet]) => {
  expect(refusal(() => checkTablet(tablet)).message).toContain(words);
});

test("frames that would swell in memory are refused by their headers", () => {
  const blobs = column("v", "BLOB", Array(100_000).fill(Uint8Array.of(1)));
  const tall = encodeTablet({ ...tree(blobs), timestamps: new BigInt64Array(100_000) });
  const wide = encodeTablet(tree(...Array(10_000).fill(column("v", "INT32", [1, 2]))));
  expect(refusal(() => readFrames(joinFrames(Array(6).fill(tall)))).message).toContain(
    "BLOB cells",
  );
  expect(refusal(() => readFrames(joinFrames(Array(30).fill(wide)))).message).toContain("columns");
});
