import { expect, test } from "vitest";
import { cellAt } from "../../../core/tablet.ts";
import { tabletsOfRecords, tabletsOfTablet } from "../../../formats/thrift/inserts.ts";
import {
  aggregationQuery,
  createSeries,
  deleteData,
  rawQuery,
} from "../../../formats/thrift/statements.ts";
import { ENCODED_TABLET, PLAIN_TABLET } from "../../fuzz/thrift.ts";
import { i32 } from "./mock-receiver.ts";

const cellsOf = ({ timestamps, columns }) =>
  Array.from(timestamps, (time, row) => [time, ...columns.map((column) => cellAt(column, row))]);

test("a tablet reads the same plain and encoded", () => {
  for (const request of [PLAIN_TABLET, ENCODED_TABLET]) {
    expect(cellsOf(tabletsOfTablet(request, null)[0])).toEqual([
      [1n, 7, 0.5, "é"],
      [2n, null, -2.25, ""],
    ]);
  }
});

test.for([
  [{ size: 2 ** 31 - 1 }, /at most 16 MiB/],
  [{ size: -1 }, /has -1 rows/],
  [{ size: 3 }, /times of "root.a.d" is cut short/],
  [{ types: [1, 4] }, /3 measurements, but 2 types/],
  [{ types: [1, 4, 12] }, /code 12 is not supported/],
  [{ values: Buffer.concat([PLAIN_TABLET.values, Buffer.of(0)]) }, /longer than its 2 rows/],
  [{ writeToTable: true }, /No database is set/],
  [{ ...ENCODED_TABLET, encodingTypes: [4, 4, 8, 99] }, /malformed: 99 is not an encoding/],
  [
    { ...ENCODED_TABLET, encodingTypes: [4, 1, 8, 0] },
    /tablet uses the encoding DICTIONARY for INT32/,
  ],
  [
    { ...ENCODED_TABLET, compressType: 7, timestamps: Buffer.concat([Buffer.of(0), i32(2 ** 30)]) },
    /at most 16 MiB/,
  ],
  [
    { ...ENCODED_TABLET, compressType: 7, timestamps: Buffer.concat([Buffer.of(0), i32(16)]) },
    /is not LZ4/,
  ],
])("a bad tablet is refused with its cause: %#", ([change, cause]) => {
  expect(() => tabletsOfTablet({ ...PLAIN_TABLET, ...change }, null)).toThrow(cause);
});

test("records of one device keep their order, whatever their types and its spelling", () => {
  const [integer, flag, absent] = [
    Buffer.concat([Buffer.of(1), i32(5)]),
    Buffer.of(0, 1),
    Buffer.of(0xfe),
  ];
  const tablets = tabletsOfRecords({
    prefixPaths: ["root.a.d", "root.a.`d`", "root.a.d", "root.a.d"],
    measurementsList: [["x"], ["x", "y"], ["x"], ["x"]],
    valuesList: [integer, Buffer.concat([absent, flag]), flag, absent],
    timestamps: [1n, 1n, 1n, 2n],
  });
  expect(tablets.map(cellsOf)).toEqual([
    [
      [1n, 5, null],
      [1n, null, 1],
    ],
    [[1n, 1]],
  ]);
});

test("no name in a call is read as SQL", () => {
  const range = { startTime: -(2n ** 63n), endTime: 5n };
  expect(rawQuery({ ...range, paths: ["root.1d.null", "root.**"] })).toBe(
    "SELECT `1d`.`null`, ** FROM root WHERE time < 5",
  );
  const hostile = ["root.a.b WHERE time > 0"];
  const lists = { dataTypes: [1], encodings: [0], compressors: [0] };
  expect(() => deleteData({ ...range, paths: hostile })).toThrow(/not a legal path/);
  expect(() => aggregationQuery({ paths: hostile, aggregations: [0] }, "ms")).toThrow(
    /not a legal path/,
  );
  expect(createSeries(["root.a.b"], { ...lists, aliases: ["x) WITH"] })[0]).toThrow(
    /not a legal path/,
  );
});
