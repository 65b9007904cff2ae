import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { HeadraceError } from "../../../core/errors.ts";
import { isQuery, parseStatement } from "../../../formats/sql/index.ts";
import { statementsOf } from "../../../formats/sql/script.ts";

const parse = (dialect, sql, more = {}) =>
  parseStatement(sql, { dialect, database: "Farm", precision: "ms", now: 100_000n, ...more });

function failure(dialect, sql, more = {}) {
  try {
    parse(dialect, sql, more);
  } catch (error) {
    if (error instanceof HeadraceError) return error;
    throw error;
  }
  throw new Error(`${sql} was accepted`);
}

const MIN = "-9223372036854775808";
const MAX = "9223372036854775807";
const pumps = { database: "farm", table: "pumps" };

const TREE = [
  ["create database root.farm", { kind: "create-database", model: "tree", database: "root.farm" }],
  ["SET STORAGE GROUP TO ROOT.`farm`", { kind: "create-database", database: "root.farm" }],
  [
    "CREATE DATABASE root.a WITH TTL=5, SCHEMA_REPLICATION_FACTOR=3 DATA_REGION_GROUP_NUM=2",
    { options: { ttlMs: 5, regionCount: 2 } },
  ],
  [
    "CREATE DATABASE root.a WITH (REPLICAS='weur, apac', LOCATION='enam')",
    { options: { replicas: ["weur", "apac"], location: "enam" } },
  ],
  ["DELETE DATABASE root.a, root.b*", { kind: "drop-database", databases: ["root.a", "root.b*"] }],
  ["SHOW DATABASES DETAILS root.* LIMIT 2", { details: true, pattern: "root.*", limit: 2 }],
  ["COUNT DATABASES", { kind: "count-databases", pattern: "root.**" }],
  [
    "CREATE TIMESERIES root.a.d.s WITH DATATYPE=int32, ENCODING=RLE, COMPRESSOR=SNAPPY",
    {
      device: {
        device: "root.a.d",
        aligned: false,
        series: [{ name: "s", type: "INT32", encoding: "RLE", compression: "SNAPPY" }],
      },
    },
  ],
  [
    "CREATE TIMESERIES root.a.d.`x.y` TIMESTAMP",
    { device: { series: [{ name: "`x.y`", type: "TIMESTAMP" }] } },
  ],
  [
    "CREATE ALIGNED TIMESERIES root.a.d(select DOUBLE ENCODING=PLAIN, 5m TEXT)",
    { device: { aligned: true, series: [{ name: "select" }, { name: "5m" }] } },
  ],
  ["DROP TIMESERIES root.a.**", { kind: "drop-series", patterns: ["root.a.**"] }],
  [
    "SHOW TIMESERIES OFFSET 1 LIMIT 5",
    { kind: "show-series", pattern: "root.**", limit: 5, offset: 1 },
  ],
  ["COUNT DEVICES root.风.*", { kind: "count-devices", pattern: "root.风.*" }],
  ["SET TTL TO root.a.** 3600", { kind: "set-ttl", path: "root.a", ttlMs: 3600 }],
  ["UNSET TTL FROM root.a", { kind: "unset-ttl", path: "root.a" }],
  ["SHOW ALL TTL;", { kind: "show-ttl" }],
  [
    'INSERT INTO root.a.d(s) ALIGNED VALUES ("it\'s")',
    { aligned: true, times: [100_000n], rows: [[{ kind: "string", text: "it's" }]] },
  ],
  [
    `INSERT INTO root.a.d(timestamp, \`time\`) VALUES (${MIN}, NaN), (now() - 1m30s, X'CAFE'), (1970-01-01T01:00:01+01:00, 1.50)`,
    {
      columns: ["`time`"],
      times: [-(2n ** 63n), 10_000n, 1000n],
      rows: [
        [{ kind: "decimal", text: "NaN" }],
        [{ kind: "blob", text: "CAFE" }],
        [{ kind: "decimal", text: "1.50" }],
      ],
    },
  ],
  [
    "DELETE FROM root.a.d.* WHERE 10 <= time AND time < 20",
    { deletion: { patterns: ["root.a.d.*"], range: { start: "10", end: "19" } } },
  ],
  ["select*from root.a", { items: [{ expression: { path: "*" } }], from: ["root.a"] }],
  ["SELECT last FROM root.a", { last: false, items: [{ expression: { path: "last" } }] }],
  [
    "SELECT LAST last, d*.s FROM root.a",
    { last: true, items: [{ expression: { path: "last" } }, { expression: { path: "d*.s" } }] },
  ],
  [
    "SELECT s FROM root.a WHERE !(s > 1) || s == 2 && s <> 3",
    { where: { operator: "or", operands: [{ operator: "not" }, { operator: "and" }] } },
  ],
  ["FLUSH root.a, root.b", { kind: "flush", databases: ["root.a", "root.b"] }],
  [
    "GRANT read_data, WRITE ON root.a.**, root.b.s TO ROLE ops WITH GRANT OPTION",
    {
      kind: "grant",
      privileges: ["READ_DATA", "WRITE"],
      scope: { patterns: ["root.a.**", "root.b.s"] },
      grantee: { kind: "role", name: "ops" },
      grantOption: true,
    },
  ],
  ["ALTER USER root SET PASSWORD 'a''b'", { kind: "alter-user", name: "root", password: "a'b" }],
] as const;

const TABLE = [
  [
    "CREATE DATABASE IF NOT EXISTS \"A-b\" WITH (TTL='INF')",
    { database: "a-b", ifNotExists: true, options: { ttlMs: null } },
  ],
  ["ALTER DATABASE farm SET PROPERTIES TTL=7", { kind: "alter-database", ttlMs: 7 }],
  [
    "ALTER DATABASE farm SET PROPERTIES DATA_REGION_GROUP_NUM=4",
    { kind: "alter-database", regionCount: 4 },
  ],
  ["DROP DATABASE IF EXISTS if", { databases: ["if"], ifExists: true }],
  ["USE Other -- a comment", { kind: "use", database: "other" }],
  [
    "CREATE TABLE if (time TIMESTAMP TIME, Tag TAG, m STRING ATTRIBUTE, date DATE COMMENT 'c') COMMENT 't' WITH (TTL=9)",
    {
      ifNotExists: false,
      schema: {
        name: "if",
        ttlMs: 9,
        comment: "t",
        columns: [
          { name: "tag", type: "STRING", category: "TAG" },
          { name: "m", category: "ATTRIBUTE" },
          { name: "date", type: "DATE", category: "FIELD", comment: "c" },
        ],
      },
    },
  ],
  [
    "ALTER TABLE IF EXISTS pumps ADD COLUMN IF NOT EXISTS x INT64",
    { kind: "add-column", ...pumps, ifExists: true, ifColumnNotExists: true },
  ],
  ["ALTER TABLE /* c */ pumps DROP COLUMN x", { kind: "drop-column", column: "x" }],
  ["SHOW TABLES DETAILS IN other", { database: "other", details: true }],
  ["DESC farm.pumps", { kind: "describe", ...pumps }],
  ["SHOW DEVICES FROM pumps WHERE id = 'a' LIMIT 1", { kind: "show-table-devices", limit: 1 }],
  ["COUNT DEVICES FROM pumps", { kind: "count-table-devices", where: null }],
  [
    "INSERT INTO pumps(id, time) VALUES ('a', '1970-01-01 00:00:02')",
    { columns: ["id"], times: [2000n] },
  ],
  [
    "INSERT INTO pumps VALUES (5, null, TRUE)",
    { columns: null, times: [5n], rows: [[{ kind: "null" }, { kind: "boolean", text: "true" }]] },
  ],
  [
    "UPDATE pumps SET a = 'x', b = null",
    {
      assignments: [
        { column: "a", value: "x" },
        { column: "b", value: null },
      ],
    },
  ],
  [
    "DELETE FROM pumps WHERE (id = 'a' OR id IS NULL) AND time > 4",
    {
      deletion: {
        clauses: [
          { tags: [["id", "a"]], range: { start: "5", end: MAX } },
          { tags: [["id", null]] },
        ],
      },
    },
  ],
  ["DELETE FROM pumps WHERE id = 'a' AND id = 'b'", { deletion: { clauses: [] } }],
  [
    "SELECT count, first last FROM pumps LIMIT 1",
    {
      query: {
        body: {
          items: [
            { expression: { name: "count" } },
            { expression: { name: "first" }, alias: "last" },
          ],
        },
      },
    },
  ],
  [
    "GRANT SELECT, INSERT ON ANY TO USER anna",
    { privileges: ["SELECT", "INSERT"], scope: { kind: "any" } },
  ],
  ["GRANT ALL ON DATABASE farm TO USER anna", { scope: { kind: "database", database: "farm" } }],
  [
    "REVOKE GRANT OPTION FOR DROP ON TABLE pumps FROM USER anna",
    { kind: "revoke", grantOption: true, scope: pumps },
  ],
  ["GRANT SYSTEM TO USER Anna", { scope: { kind: "global" }, grantee: { name: "Anna" } }],
] as const;

const BOTH = [
  [
    "CREATE TOPIC IF NOT EXISTS t WITH ('mode'='live')",
    { name: "t", attributes: { mode: "live" }, ifNotExists: true },
  ],
  ["SHOW TOPIC t", { kind: "show-topics", name: "t" }],
  ["SHOW SUBSCRIPTIONS DETAILS ON t", { topic: "t", details: true }],
  ["DROP SUBSCRIPTION IF EXISTS t_g_17", { id: "t_g_17", ifExists: true }],
  ["CREATE PIPE P ('a'='1',)", { name: "P", sink: { a: "1" } }],
  [
    "CREATE PIPE p WITH EXTRACTOR ('a'='1') WITH PROCESSOR () WITH CONNECTOR ('b'='2')",
    { source: { a: "1" }, sink: { b: "2" } },
  ],
  [
    "ALTER PIPE p MODIFY PROCESSOR ('a'='1') REPLACE SINK ()",
    { source: null, processor: { mode: "modify" }, sink: { mode: "replace" } },
  ],
  ["STOP PIPE p", { kind: "stop-pipe" }],
  ["SHOW PIPES WHERE SINK USED BY p", { sinkUsedBy: "p" }],
  ["SHOW PIPEPLUGINS", { kind: "show-pipe-plugins" }],
  ["GRANT ROLE ops TO anna", { kind: "grant-role", role: "ops", user: "anna" }],
  ["LIST USER OF ROLE ops", { kind: "list-users", ofRole: "ops" }],
  ["LIST PRIVILEGES OF USER anna", { kind: "list-privileges" }],
  ["COMPACT", { kind: "compact", databases: [] }],
  ["SHOW VERSION", { kind: "show-version" }],
] as const;

describe.for([
  ["tree", [...TREE, ...BOTH]],
  ["table", [...TABLE, ...BOTH]],
] as const)("the %s dialect", ([dialect, cases]) => {
  test.for(cases)("%s", ([sql, expected]) => {
    const statement = parse(dialect, sql);
    expect(statement).toMatchObject(expected);
    expect(isQuery(statement)).toBe(/^(select|show|count|list|desc)/i.test(sql));
  });

  test("a damaged statement is parsed or refused, and never crashes", () => {
    const pieces = cases.flatMap(([sql]) => sql.split(/\b/));
    const damaged = fc
      .tuple(
        fc.constantFrom(...cases),
        fc.nat(40),
        fc.nat(3),
        fc.array(fc.constantFrom(...pieces), { maxLength: 3 }),
      )
      .map(([[sql], at, cut, added]) =>
        sql
          .split(/\b/)
          .toSpliced(at, cut, ...added)
          .join(""),
      );
    fc.assert(
      fc.property(damaged, (sql) => {
        try {
          parse(dialect, sql);
        } catch (error) {
          expect(error).toBeInstanceOf(HeadraceError);
          expect(error.message).not.toContain("undefined");
        }
      }),
      { seed: 1, numRuns: 3000 },
    );
  });
});

test.for(
  [
    [
      "table",
      "SELECT a\nFROM t WERE a",
      "SQL_SYNTAX",
      /^Line 2, column 13: expected .* but found "a". Perhaps "WERE" is meant to be WHERE/,
    ],
    ["tree", "", "SQL_SYNTAX", /expected SELECT.*found the end/],
    ["tree", "FLUSH; FLUSH", "SQL_SYNTAX", /column 8: expected the end of the statement/],
    ["tree", "INSERT INTO root.a.d(time, s) VALUES (1, 2), (2, 3x)", "SQL_SYNTAX", /column 50/],
    ["table", `SELECT a FROM t WHERE ${"(".repeat(9999)}`, "SQL_SYNTAX", /nested/],
    ["table", `SELECT a FROM t WHERE ${"NOT ".repeat(250_000)}a`, "TOO_LARGE", /tokens/],
    ["table", `INSERT INTO t VALUES (${"1,".repeat(1_000_001)}1)`, "TOO_LARGE", /values/],
    [
      "table",
      `DELETE FROM t WHERE ${Array.from({ length: 30 }, (_, at) => `(a${at}='x' OR b='y')`).join(" AND ")}`,
      "TOO_LARGE",
      /alternatives/,
    ],
    ["table", "INSERT INTO t(time, a) VALUES (1, 2), (2)", "SQL_SEMANTIC", /Row 2 has 1 values/],
    [
      "table",
      "INSERT INTO t(time, a) VALUES (9223372036854775808, 2)",
      "SQL_SEMANTIC",
      /Row 1.*not a time/,
    ],
    ["table", "CREATE PIPE p ('a'='1', 'a'='2')", "SQL_SEMANTIC", /"a" is given twice/],
    ["table", "CREATE DATABASE d WITH (TTLL=1)", "SQL_SEMANTIC", /TTLL/],
    ["table", "CREATE TABLE t (a INT32 TAG)", "SQL_SEMANTIC", /STRING/],
    ["table", "DELETE FROM t WHERE a > 1", "SQL_SEMANTIC", /DELETE/],
    ["tree", "DELETE FROM root.a.** WHERE time < 1 OR time > 5", "SQL_SEMANTIC", /one interval/],
    ["table", "SELECT a + FROM t", "SQL_SYNTAX", /column 12: expected an expression, but found/],
    [
      "tree",
      "SELECT a b FROM root.a",
      "SQL_SYNTAX",
      /expected an operator, AS, ",", INTO or FROM, but found "b"/,
    ],
    ["table", "SELECT s FROM root.a.d ALIGN BY DEVICE", "SQL_SEMANTIC", /of the tree dialect/],
    ["table", "SHOW TIMESERIES", "SQL_SYNTAX", /of the tree dialect/],
    ["tree", "SELECT a FROM pumps", "SQL_SYNTAX", /of the table dialect/],
    ["table", "SELECT * FROM t MATCH_RECOGNIZE (", "NOT_SUPPORTED", /^Row pattern/],
    ["table", "WITH RECURSIVE a AS (SELECT 1) SELECT 1", "NOT_SUPPORTED", /^WITH RECURSIVE/],
    ["table", "SELECT * FROM forecast(t)", "NOT_SUPPORTED", /forecast.*There are .*TUMBLE/],
    ["table", "SELECT * FROM a NATURAL JOIN b", "NOT_SUPPORTED", /USING\.$/],
    ["tree", "LOAD 'a.tsfile'", "NOT_SUPPORTED", /^LOAD is not supported\. .*\/v1\/import/],
    ["tree", "CREATE STATEFUL TRIGGER t", "NOT_SUPPORTED", /subscribe to a topic/],
    ["tree", "SHOW MODELS", "NOT_SUPPORTED", /^SHOW MODELS is not supported\.$/],
    ["table", "SELECT a FROM t GROUP BY ROLLUP (a)", "NOT_SUPPORTED", /^ROLLUP/],
    ["table", `SELECT a${" + a".repeat(501)} FROM t`, "TOO_LARGE", /deep/],
    ["table", `SELECT ${"CASE WHEN a THEN ".repeat(9999)}`, "SQL_SYNTAX", /nested/],
    ["table", `SELECT ${"(".repeat(40)}a${" BETWEEN a AND a)".repeat(40)}`, "TOO_LARGE", /parts/],
    ["table", "SELECT ?", "INVALID_REQUEST", /1 of the marker/],
    ["table", "SET TIME ZONE 'Mars/Base'", "INVALID_REQUEST", /not a time zone/],
    ["tree", "SELECT count(s) FROM root.a GROUP BY ([0, 9), 1us)", "SQL_SEMANTIC", /1us/],
    ["tree", "GRANT READ ON root.*.a TO USER anna", "INVALID_PATH", /exact/],
    ["tree", "CREATE DEVICE TEMPLATE t (s(a) INT32)", "SQL_SEMANTIC", /no alias/],
  ].map(([dialect, sql, code, message]) => ({
    dialect,
    sql,
    code,
    message,
    title: sql.slice(0, 60),
  })),
)("refuses $title", ({ dialect, sql, code, message }) => {
  expect(failure(dialect, sql)).toMatchObject({ code, message: expect.stringMatching(message) });
});

test("a table needs a database", () => {
  expect(failure("table", "DESC t", { database: undefined }).code).toBe("SQL_SEMANTIC");
});

test.for([
  "CREATE USER anna hunter2",
  'CREATE USER anna "hunter2" x',
  "CREATE USER anna 'x' 'hunter2'",
  "CREATE USER anna 'hunter2",
  "CREATE USER anna 'x'hunter2'y'",
  "CREATE USER anna WITH PASSWORD 'hunter2'",
  "ALTER USER anna SET PASSWORD = 'hunter2'",
  "CREATE PIPE p ('password' 'hunter2')",
  "CREATE PIPE p ('password'=hunter2)",
])("the error of %s keeps the password", (sql) => {
  for (const dialect of ["tree", "table"])
    expect(failure(dialect, sql).message).not.toContain("hunter2");
});

test("__proto__ is an attribute like any other", () => {
  const { sink } = parse("tree", "CREATE PIPE p ('__proto__'='x')");
  expect(Object.entries(sink)).toEqual([["__proto__", "x"]]);
});

test("the fast path of INSERT reads rows as the grammar does", () => {
  const cell = fc.constantFrom(
    "1",
    "-20",
    "1.",
    "-1.5e-3",
    "2E4",
    ".5",
    "+3",
    "null",
    "True",
    "FALSE",
    "''",
    "'a''b'",
    "' , )'",
    "X''",
    "now()",
  );
  fc.assert(
    fc.property(fc.array(fc.tuple(cell, cell), { minLength: 1 }), (rows) => {
      const sql = (open) =>
        `INSERT INTO t VALUES ${rows.map((row, at) => `${open}${at},\n${row.join(" ,")} )`).join(", ")}`;
      expect(parse("table", sql("("))).toEqual(parse("table", sql("(/* declines */")));
    }),
    { seed: 2 },
  );
});

test.for([
  [
    "table",
    "-- a;'\nUSE a; ;SELECT ';' /* ; */ FROM \"x;\" ; /* end */",
    ["USE a", "SELECT ';' /* ; */ FROM \"x;\""],
  ],
  [
    "tree",
    "SELECT `a;` FROM root.*;\n FLUSH 'open; still",
    ["SELECT `a;` FROM root.*", "FLUSH 'open; still"],
  ],
])("splits a script of the %s dialect", ([dialect, script, statements]) => {
  expect(Array.from(statementsOf(script, { dialect }), ({ sql }) => sql.trimEnd())).toEqual(
    statements,
  );
});
