import fc from "fast-check";
import { expect, test } from "vitest";
import { columnOf, DATA_TYPES } from "../../../core/tablet.ts";
import { decodeEntry, encodeEntry, sizeOfEntry } from "../../../formats/log-entry.ts";
import { encodeTablet, joinFrames, readFrames } from "../../../formats/tablet/binary.ts";
import { headersOfPacked, packFrame, unpackFrames } from "../../../formats/tablet/pack.ts";
import { fromHex, SEEDED, VALUES } from "../formats/support.ts";
import { seeded } from "../tsfile/samples.ts";

const hex = (bytes) => Buffer.from(bytes).toString("hex");
const packFrames = (frames) => joinFrames(frames.map(packFrame));
const cells = (rows, cell) => Array.from({ length: rows }, (_, row) => cell(row));

function frameOf(columns) {
  return encodeTablet({
    model: "tree",
    device: "root.a.d",
    aligned: true,
    timestamps: BigInt64Array.from(columns[0][1], (_, row) => BigInt(1.7e12 + 1000 * row)),
    columns: columns.map(([type, values], at) =>
      columnOf({ name: `c${at}`, type, category: "FIELD" }, values),
    ),
  });
}

const framesIn = (entry, index = 8) => hex(joinFrames(decodeEntry(entry, "r", index).frames));

function entryOf(frames, join = packFrames, origin = []) {
  const tablets = join(frames);
  return encodeEntry({
    kind: "insert",
    index: 8,
    writtenAt: 1,
    catalogVersion: 2,
    origin,
    tablets,
  });
}

function movedBy(bytes, shift) {
  const moved = new Uint8Array(shift + bytes.length).subarray(shift);
  moved.set(bytes);
  return moved;
}

function drifting(rows, decimals) {
  const random = seeded(1);
  let level = 2000;
  return cells(rows, () => {
    level += random(11) - 5;
    return level / 10 ** decimals;
  });
}

test("any frames come back to the byte, wherever they lie in memory", () => {
  const decimal = (decimals) => fc.integer().map((whole) => whole / 10 ** decimals);
  const column = (rows) =>
    fc.tuple(fc.constantFrom(...DATA_TYPES), fc.nat(11), fc.boolean()).chain(([type, at, bare]) => {
      const isDecimal = (type === "FLOAT" || type === "DOUBLE") && at < 11;
      const value = isDecimal ? fc.oneof(decimal(at), fc.nat(99)) : VALUES[type];
      const length = { minLength: rows, maxLength: rows };
      return fc.tuple(fc.constant(type), fc.array(bare ? value : fc.option(value), length));
    });
  const frame = fc
    .constantFrom(1, 31, 32, 33, 129, 130, 261)
    .chain((rows) => fc.array(column(rows), { minLength: 1, maxLength: 3 }))
    .map(frameOf);
  let packedCount = 0;
  fc.assert(
    fc.property(fc.array(frame, { maxLength: 3 }), fc.nat(8), (frames, shift) => {
      const origin = [{ deployment: "d".repeat(shift), pipe: "up" }];
      const entry = entryOf(frames, joinFrames, origin);
      const shifted = frames.map(({ header, bytes }) => ({ header, bytes: movedBy(bytes, shift) }));
      const stored = entryOf(shifted, packFrames, origin);
      if (stored.length < entry.length) packedCount++;
      expect(stored.length).toBeLessThanOrEqual(entry.length);
      expect(sizeOfEntry(stored)).toBe(entry.length);
      expect(framesIn(movedBy(stored, shift))).toBe(hex(joinFrames(frames)));
      expect(headersOfPacked(packFrames(frames))).toEqual(frames.map(({ header }) => header));
    }),
    SEEDED,
  );
  expect(packedCount).toBeGreaterThan(SEEDED.numRuns / 4);
});

test.for([
  -0,
  Number.NaN,
  Number.POSITIVE_INFINITY,
  Number.MIN_VALUE,
  -Number.MIN_VALUE,
  0.1 + 0.2,
  20.005,
  2 ** 31,
  -(2 ** 31),
  21_474_836.48,
  1e300,
])("%s among short decimals keeps every bit", (odd) => {
  for (const type of ["FLOAT", "DOUBLE"]) {
    const frame = frameOf([[type, drifting(400, 2).with(399, odd)]]);
    expect(entryOf([frame]).length).toBeLessThan(frame.bytes.length);
    expect(framesIn(entryOf([frame]))).toBe(hex(frame.bytes));
  }
});

test.for([
  ["DOUBLE", drifting(1000, 2)],
  ["DOUBLE", drifting(1000, 7)],
  ["FLOAT", drifting(1000, 1)],
  ["INT32", drifting(1000, 0)],
  ["INT64", drifting(1000, 0).map(BigInt)],
  ["BOOLEAN", cells(1000, (row) => Number(row % 300 < 200))],
  ["STRING", cells(1000, () => "pump-17")],
])("steady %s readings rest in under a tenth of their size", (column) => {
  const entry = entryOf([frameOf([column])], joinFrames);
  const stored = entryOf([frameOf([column])]);
  expect(stored.length).toBeLessThan(entry.length / 10);
  const [frame] = decodeEntry(stored, "r", 8).frames;
  expect(hex(frame.bytes)).toBe(hex(frameOf([column]).bytes));
});

test("a change to any byte of a packed entry is damage", () => {
  const stored = entryOf([frameOf([["DOUBLE", drifting(200, 2)]])]);
  for (let at = 0; at < stored.length; at++) {
    expect(() => framesIn(stored.with(at, stored[at] ^ 1))).toThrow("is damaged");
  }
  expect(() => framesIn(stored, 9)).toThrow("another entry is in its place");
});

test("a packed frame is not taken from outside", () => {
  const packed = packFrames([frameOf([["DOUBLE", drifting(200, 2)]])]);
  expect(() => readFrames(packed)).toThrow("no frame starts at offset 0");
});

test("the stored form, with a run of every method, stays readable", () => {
  const { bytes } = frameOf([
    ["DOUBLE", cells(64, (row) => (2000 + row) / 100)],
    ["FLOAT", cells(64, (row) => row / 10)],
    ["INT32", cells(64, (row) => row % 2)],
    ["BOOLEAN", cells(64, () => 1)],
  ]);
  const stored = fromHex(
    [
      "48500000 e8000000",
      "4854010190060000 5000000040000000 0001000004000000 0068e5cf8b010000",
      "185ee6cf8b010000 0401000301000101 0000010008 00726f6f742e612e64",
      "02006330 02006331 02006332 02006333 0000",
      "03 8004 00000018 0000003f 00000000 00000000000003e8 0000018bcfe56800",
      "05 8004 00000011 02 0000003f 00000000 00000001 000007d0",
      "04 8002 00000011 01 0000003f 00000000 00000001 00000000",
      "02 8002 00000020 0000003f 00000002 ffffffff 00000000 88888888888888888888888888888888",
      "01 40 0000000d 1f0101002570 01010101010101 00000000000000",
    ]
      .join("")
      .replaceAll(" ", ""),
  );
  expect(hex(unpackFrames(stored))).toBe(hex(bytes));
});
