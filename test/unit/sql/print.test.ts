import fc from "fast-check";
import { expect, test } from "vitest";
import { nodeOf } from "../../../core/path.ts";
import { DATA_TYPES } from "../../../core/tablet.ts";
import { TIME_MAX, TIME_MIN } from "../../../core/time.ts";
import { parseStatement } from "../../../formats/sql/index.ts";
import { printChange } from "../../../formats/sql/print.ts";

const text = fc.oneof(
  fc.string({ unit: fc.constantFrom(..."a1 '\"`.*;-/\\\n风é😀"), minLength: 1, maxLength: 6 }),
  fc.constantFrom(
    "select",
    "if",
    "true",
    "null",
    "now",
    "1e5",
    "5m",
    "x",
    "root",
    "values",
    "using",
    "__proto__",
  ),
);
const plain = (model, required = Object.keys(model)) =>
  fc.record(model, { requiredKeys: required, noNullPrototype: true });
const node = text.map(nodeOf);
const path = fc
  .array(node, { minLength: 1, maxLength: 3 })
  .map((nodes) => `root.${nodes.join(".")}`);
const patterns = fc.array(
  fc.tuple(path, fc.constantFrom("", ".*", ".**", ".s*")).map((parts) => parts.join("")),
  { minLength: 1, maxLength: 3 },
);
const ttlMs = fc.option(fc.maxSafeNat());
const type = fc.constantFrom(...DATA_TYPES);
const named = (item) =>
  fc.uniqueArray(item, { selector: (one) => one.name, minLength: 1, maxLength: 4 });
const column = fc.oneof(
  plain({ name: text, type, category: fc.constant("FIELD"), comment: text }, [
    "name",
    "type",
    "category",
  ]),
  plain({ name: text, type: fc.constant("STRING"), category: fc.constantFrom("TAG", "ATTRIBUTE") }),
);
const series = plain(
  { name: node, type, encoding: fc.constant("PLAIN"), compression: fc.constant("LZ4") },
  ["name", "type"],
);
const time = fc.oneof(fc.bigInt(TIME_MIN, TIME_MAX), fc.constantFrom(TIME_MIN, TIME_MAX));
const range = fc
  .tuple(time, time)
  .map(([a, b]) => ({ start: `${a < b ? a : b}`, end: `${a < b ? b : a}` }));
const tags = fc.uniqueArray(fc.tuple(text, fc.option(text)), {
  selector: ([name]) => name,
  minLength: 1,
  maxLength: 3,
});
const inTable = { database: fc.constant("a-b"), table: text };

/** Each case: the change's fields, and what its statements must parse to. */
const same = (change) => [change];
const CASES = [
  [
    "create-database",
    "tree",
    { model: fc.constant("tree"), database: path, options: plain({ ttlMs: fc.nat() }, []) },
    same,
  ],
  [
    "create-database",
    "table",
    {
      model: fc.constant("table"),
      database: inTable.database,
      options: plain({ ttlMs: fc.nat() }, []),
    },
    same,
  ],
  [
    "set-database-ttl",
    "table",
    { database: inTable.database, ttlMs },
    (change) => [{ ...change, kind: "alter-database" }],
  ],
  [
    "drop-database",
    "tree",
    { model: fc.constant("tree"), database: path },
    ({ kind, database }) => [{ kind, databases: [database] }],
  ],
  [
    "create-table",
    "table",
    {
      database: inTable.database,
      schema: plain({ name: text, columns: named(column), ttlMs, comment: text }, [
        "name",
        "columns",
      ]),
    },
    same,
  ],
  [
    "add-columns",
    "table",
    { ...inTable, columns: named(column) },
    ({ table, columns }) => columns.map((one) => ({ kind: "add-column", table, column: one })),
  ],
  ["drop-column", "table", { ...inTable, column: text }, same],
  ["set-table-ttl", "table", { ...inTable, ttlMs }, same],
  ["drop-table", "table", inTable, same],
  ["set-ttl", "tree", { path: node.map((one) => `root.${one}`), ttlMs }, same],
  ["unset-ttl", "tree", { path: node.map((one) => `root.a.${one}`) }, (change) => [change, change]],
  [
    "create-series",
    "tree",
    { devices: fc.array(plain({ device: path, aligned: fc.boolean(), series: named(series) })) },
    ({ devices }) =>
      devices.flatMap((device) =>
        device.aligned
          ? [{ device }]
          : device.series.map((one) => ({ device: { ...device, series: [one] } })),
      ),
  ],
  ["drop-series", "tree", { patterns }, same],
  ["delete", "tree", { deletion: plain({ model: fc.constant("tree"), patterns, range }) }, same],
  [
    "delete",
    "table",
    {
      deletion: plain({
        model: fc.constant("table"),
        ...inTable,
        clauses: fc.array(plain({ tags, range }), { minLength: 1 }),
      }),
    },
    same,
  ],
];

test.for(CASES)(
  "%s in the %s dialect parses back to what was printed",
  ([kind, dialect, fields, expected]) => {
    fc.assert(
      fc.property(plain({ kind: fc.constant(kind), ...fields }), (change) => {
        const parsed = printChange(change, "ms").map((sql) =>
          parseStatement(sql, { dialect, precision: "ms", now: 0n }),
        );
        expect(parsed).toMatchObject(expected(change));
      }),
      { seed: 3, numRuns: 150 },
    );
  },
);

test("placement stays at home", () => {
  const options = { ttlMs: 5, regionCount: 4, location: "weur", replicas: ["apac"] };
  expect(
    printChange({ kind: "create-database", model: "table", database: "farm", options }, "ms"),
  ).toEqual(['CREATE DATABASE IF NOT EXISTS "farm" WITH (TTL=5)']);
});

test("a deletion of nothing prints nothing, not a DELETE without WHERE", () => {
  const deletion = { model: "table", database: "farm", table: "t", clauses: [] };
  expect(printChange({ kind: "delete", database: "farm", deletion }, "ms")).toEqual([]);
});
