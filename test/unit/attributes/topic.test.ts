import { expect, test } from "vitest";
import { ALL_TIME, storeRange } from "../../../core/time.ts";
import { parseTopic } from "../../../core/topic.ts";

const parse = (dialect, attributes) =>
  parseTopic(attributes, { dialect, precision: "us", now: 77n });
const JDBC = { "table.discoverer.type": "JDBC" };

test("by default a topic takes all of its model, live, as tablets", () => {
  expect(parse("table", {})).toEqual({
    config: {
      selection: { model: "table", database: ".*", table: ".*", range: storeRange(ALL_TIME) },
      mode: "live",
      format: "tablets",
      deletions: false,
      orderByFlushTime: true,
      processor: null,
      discovery: null,
    },
    warnings: [],
  });
});

test.for([
  [{ mode: "INITIAL" }, { mode: "live" }],
  [{ MODE: "Snapshot" }, { mode: "snapshot" }],
  [
    { mode: "consensus", "start-time": "now" },
    { mode: "incremental", selection: { range: { start: "77" } } },
  ],
  [{ format: "SubscriptionTsFileHandler" }, { format: "files" }],
  [{ inclusion: "data" }, { deletions: true }],
  [{ "end-time": "1970-01-01T00:00:01" }, { selection: { range: { end: "1000000" } } }],
  [{ "end-time": "9007199254740993" }, { selection: { range: { end: "9007199254740993" } } }],
  [
    { path: "root.`a,b`.*, root.c.**" },
    { selection: { include: { patterns: ["root.`a,b`.*", "root.c.**"] } } },
  ],
  [
    { path: "root.a.**", pattern: "root.b" },
    { selection: { include: { patterns: [], prefixes: ["root.b"] } } },
  ],
  [{ "source.history.tsfile.order-by-flush-time": "false" }, { orderByFlushTime: false }],
  [{ processor: "Do-Nothing-Processor" }, { processor: null }],
  [{ processor: "sdt-sampling-processor" }, { processor: "sdt-sampling-processor" }],
  [JDBC, { discovery: { type: "jdbc", intervalMs: 60_000, backfill: true } }],
  [{ ...JDBC, "table.discoverer.backfill": "false" }, { discovery: { backfill: false } }],
])("%o", ([attributes, expected]) => {
  expect(parse("tree", attributes).config).toMatchObject(expected);
});

test.for([
  ["tree", { table: "t" }, "table"],
  ["table", { "source.path": "root.**" }, "source.path"],
  ["table", { database: "(" }, "database"],
  ["table", { "column-filter": 'column_name = "a"' }, "column-filter"],
  ["tree", { path: "farm.**" }, "path"],
  ["tree", { path: " " }, "path"],
  ["tree", { pattern: "root.a.**" }, "pattern"],
  ["tree", { pattern: "root.a-b" }, "pattern"],
  ["tree", { pattern: "root.a-b.c" }, "pattern"],
  ["tree", { pattern: "root.`a`.c" }, "pattern"],
  ["tree", { mode: "fast" }, "mode"],
  ["tree", { mode: "live", Mode: "live" }, "Mode"],
  ["tree", { mode: "incremental", format: "TsFileHandler" }, "format"],
  ["tree", { inclusion: "all" }, "inclusion"],
  ["tree", { "start-time": "2", "end-time": "1" }, "start-time"],
  ["tree", { "end-time": "9223372036854775808" }, "end-time"],
  ["tree", { "table.discoverer.jdbc.url": "jdbc:d1:METADATA" }, "table.discoverer.type"],
  ["tree", { ...JDBC, "table.discoverer.interval-ms": "0" }, "table.discoverer.interval-ms"],
  ["tree", { note: "x".repeat(70_000) }, "note"],
])("a %s topic refuses case %#", ([dialect, attributes, key]) => {
  expect(() => parse(dialect, attributes)).toThrow(
    expect.objectContaining({ code: "INVALID_ATTRIBUTE", details: { key } }),
  );
});

test("slips and keys without effect are pointed out", () => {
  expect(parse("table", { tabel: "t", database: "Farm", "retention.ms": "1" }).warnings).toEqual([
    expect.stringContaining("lower case"),
    expect.stringContaining("retention.ms"),
    expect.stringContaining('Did you mean "table"'),
  ]);
});
