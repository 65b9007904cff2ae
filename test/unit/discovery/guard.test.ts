import { describe, expect, test } from "vitest";
import { namesOfRows } from "../../../core/discovery/names.ts";
import { pluginBinding } from "../../../plugins/bindings.ts";
import { checkedSelect, quoteIdentifier } from "../../../plugins/discoverers/jdbc/guard.ts";
import { createRegistry } from "../../../plugins/registry.ts";

describe.for(["sqlite", "postgresql", "mysql"])("a custom query on %s", (dialect) => {
  test.for([
    ["SELECT a FROM t; -- done", "SELECT a FROM t"],
    ["/* ; */ select ';)', 'it''s', \"delete\", t.update FROM t -- )"],
    ["WITH x AS (SELECT replace(a, '\\\\', '') FROM t) SELECT * FROM x"],
  ])("may be %s", ([sql, expected = sql]) => {
    expect(checkedSelect(sql, dialect)).toBe(expected);
  });

  test.for([
    ";",
    "DELETE FROM t",
    "PRAGMA optimize",
    "SELECT 1; DROP TABLE t",
    "WITH x AS (SELECT 1) DELETE FROM t",
    "WITH x AS (INSERT INTO t VALUES (1) RETURNING *) SELECT * FROM x",
    "SELECT * INTO u FROM t",
    "SELECT a FROM t FOR UPDATE",
    "SELECT 1) UNION SELECT (2",
    "SELECT (1",
    "SELECT 'a",
    "SELECT 1 /* a",
    "SELECT 1 /*! , 2 */",
    "SELECT 1 /* /* */ */",
    "SELECT 1\0",
  ])("may not be %j", (sql) => {
    expect(() => checkedSelect(sql, dialect)).toThrow(/one SELECT/);
  });

  test.for(["t; DROP TABLE t", "a`b", 'a"b', "a b", "a--", "a.b.c", "", "a".repeat(64)])(
    "no table is named %j",
    (name) => {
      expect(() => quoteIdentifier(name, dialect, "table")).toThrow(/table name/);
    },
  );
});

test.for([
  ["sqlite", "SELECT $a(') ; DELETE FROM t; --')"],
  ["sqlite", "SELECT [']; DELETE FROM t; --']"],
  ["sqlite", "SELECT '\\'; DELETE FROM t; --'"],
  ["sqlite", "SELECT * FROM 'pragma_optimize'"],
  ["postgresql", "SELECT $$'$$) x --'"],
  ["postgresql", "SELECT 1 --\r) x"],
  ["postgresql", "SELECT E'\\'') x --'"],
  ["mysql", "SELECT 1 --1) x"],
  ["mysql", "SELECT 1 # '\n) x -- '"],
  ["mysql", "SELECT '\\'') x -- '"],
])("quoting that is peculiar to %s hides nothing: %j", ([dialect, sql]) => {
  expect(() => checkedSelect(sql, dialect)).toThrow(/one SELECT/);
});

test.for([
  [
    "table",
    [" Farm.Pumps ", "farm.pumps", '"farm"."A.b"', "", " ", null],
    ["farm.a.b", "farm.pumps"],
    [],
  ],
  [
    "table",
    ["pumps", "a.b.c", "a.", "a b.c", "farm.*", 7, "a.b"],
    ["a.b"],
    ["pumps", "a.b.c", "a.", "a b.c", "farm.*", "7"],
  ],
  [
    "tree",
    [" ROOT.Farm.`p1`.** ", "farm.pumps", "root"],
    ["root.Farm.p1.**"],
    ["farm.pumps", "root"],
  ],
])("%s rows %j", ([model, rows, names, malformed]) => {
  const found = namesOfRows(model, rows);
  expect([found.names, found.malformed.map((row) => row.name)]).toEqual([names, malformed]);
});

describe("the registry", () => {
  const one = { identifier: "one-sink", aliases: ["one-connector"], name: "First" };
  const registry = createRegistry("sink", [one, { identifier: "two-sink" }]);

  test("ignores case, and lists what it knows", () => {
    expect(registry.get("ONE-Connector")).toBe(one);
    expect(() => registry.get("constructor", "sink")).toThrow(/known ones are one-sink, two-sink/);
  });

  test("names both claimants of an identifier", () => {
    expect(() =>
      createRegistry("sink", [one, { identifier: "One-Connector", name: "Second" }]),
    ).toThrow(/"First".*"Second"/);
  });
});

describe("bindings", () => {
  const bucket = { createMultipartUpload() {} };
  const service = new Proxy({}, { get: () => () => {} });
  const env = {
    LAKE: bucket,
    FILES: bucket,
    MINE: bucket,
    OTHER: bucket,
    PEER: service,
    WORD: "x",
    HEADRACE_PLUGIN_BINDINGS: "MINE, PEER,FILES,GONE,WORD",
  };

  test.for([
    ["r2", "LAKE"],
    ["r2", "MINE"],
    ["service", "PEER"],
  ])("a %s may be %s", ([kind, name]) => {
    expect(pluginBinding(env, kind, name, "binding") === env[name]).toBe(true);
  });

  test.for([
    ["r2", "OTHER", /HEADRACE_PLUGIN_BINDINGS/],
    ["r2", "FILES", /own files/],
    ["r2", "GONE", /does not have/],
    ["d1", "LAKE", /not a D1/],
    ["d1", "PEER", /not a D1/],
    ["hyperdrive", "WORD", /not a Hyperdrive/],
  ])("a %s may not be %s", ([kind, name, cause]) => {
    expect(() => pluginBinding(env, kind, name, "binding")).toThrow(cause);
  });
});
