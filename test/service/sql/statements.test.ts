import { describe, expect, test } from "vitest";
import { sqlOn, useService } from "./support.ts";

const service = useService({ vars: { HEADRACE_TIMESTAMP_PRECISION_CHECK_ENABLED: "false" } });
const tree = (...lines) => sqlOn(service()).play(...lines);
const table = (database, ...lines) => sqlOn(service(), database).play(...lines);
const header = ({ columns }) => columns.map(({ name, type }) => `${name} ${type}`).join(", ");

const WEEK_MS = 604_800_000;
const series = (path, type, encoding, compression = "LZ4") => [
  ...[path, null, path.split(".", 2).join("."), type, encoding, compression],
  ...[null, null, null, null, "BASE"],
];

describe("tree", () => {
  test("databases", () =>
    tree(
      "CREATE DATABASE root.d1",
      "SET STORAGE GROUP TO root.d2.deep",
      "CREATE DATABASE root.d3 WITH DATA_REGION_GROUP_NUM=4, LOCATION='weur'",
      "CREATE DATABASE IF NOT EXISTS root.d1",
      ["CREATE DATABASE root.d1", "DATABASE_EXISTS"],
      ["CREATE DATABASE root.d1.below", "PATH_CONFLICT"],
      ["CREATE DATABASE root.d2", "PATH_CONFLICT"],
      ["CREATE DATABASE root.d4 WITH DATA_REGION_GROUP_NUM=257", "SQL_SEMANTIC"],
      [
        "SHOW DATABASES root.d*",
        [
          ["root.d1", 1, 1, 0, WEEK_MS],
          ["root.d3", 1, 1, 0, WEEK_MS],
        ],
      ],
      [
        "SHOW DATABASES DETAILS root.d3",
        [["root.d3", 1, 1, 0, WEEK_MS, 4, "weur", null, "", null]],
      ],
      ["COUNT DATABASES root.d*", [[2]]],
      "FLUSH root.d1, root.d3",
      "COMPACT root.d1",
      ["FLUSH root.none", "DATABASE_NOT_FOUND"],
      "DELETE DATABASE root.d*, root.d2.**",
      ["COUNT DATABASES root.d*", [[0]]],
      ["DROP DATABASE root.d1", "DATABASE_NOT_FOUND"],
      "DROP DATABASE IF EXISTS root.d1",
    ));

  test("series and devices, over several regions", () =>
    tree(
      "CREATE DATABASE root.s WITH DATA_REGION_GROUP_NUM=4",
      "CREATE TIMESERIES root.s.p1.rpm WITH DATATYPE=INT32, ENCODING=RLE, COMPRESSION=SNAPPY",
      "CREATE TIMESERIES root.s.`p 2`.`a.b` TEXT",
      "CREATE TIMESERIES root.s.direct BOOLEAN",
      "CREATE ALIGNED TIMESERIES root.s.gps(lon DOUBLE, lat DOUBLE)",
      "CREATE TIMESERIES root.s.gps.alt FLOAT",
      ["CREATE TIMESERIES root.s.p1.rpm INT64", "SERIES_EXISTS"],
      ["CREATE ALIGNED TIMESERIES root.s.gps(fresh INT32, lat DOUBLE)", "SERIES_EXISTS"],
      ["CREATE TIMESERIES root.s.p1.rpm.below INT32", "PATH_CONFLICT"],
      ["CREATE TIMESERIES root.s.p1 INT32", "PATH_CONFLICT"],
      ["CREATE TIMESERIES root.s.gps INT32", "PATH_CONFLICT"],
      ["CREATE TIMESERIES root.s.p1.ok BOOLEAN ENCODING=GORILLA", "SQL_SEMANTIC"],
      ["SHOW TIMESERIES root.s.p1.rpm", [series("root.s.p1.rpm", "INT32", "RLE", "SNAPPY")]],
      ["SHOW TIMESERIES root.s.`p 2`.`a.b`", [series("root.s.`p 2`.`a.b`", "TEXT", "PLAIN")]],
      ["SHOW TIMESERIES root.s.direct", [series("root.s.direct", "BOOLEAN", "RLE")]],
      [
        "SHOW TIMESERIES root.s.gps.* LIMIT 1 OFFSET 1",
        [series("root.s.gps.lat", "DOUBLE", "GORILLA")],
      ],
      ["COUNT TIMESERIES root.s.**", [[6]]],
      [
        "SHOW DEVICES root.s.*",
        [
          ["root.s.`p 2`", "false", null, "INF"],
          ["root.s.gps", "true", null, "INF"],
          ["root.s.p1", "false", null, "INF"],
        ],
      ],
      ["COUNT DEVICES root.s.**", [[3]]],
      ["COUNT DEVICES root.s", [[1]]],
      "CREATE TIMESERIES root.made.a.b INT32",
      ["COUNT DATABASES root.made", [[1]]],
    ));

  test.for([
    ["true", "BOOLEAN", true],
    ["5", "DOUBLE", 5],
    ["-1.5e3", "DOUBLE", -1500],
    ["NaN", "DOUBLE", "NaN"],
    ["9007199254740993", "INT64", 9007199254740993n],
    ["'it''s'", "TEXT", "it's"],
    ["'5'", "TEXT", "5"],
    ["X'CAFE'", "BLOB", "yv4="],
  ])("INSERT of %s makes a %s", async ([literal, type, value]) => {
    const name = `s${Buffer.from(literal).toString("hex")}`;
    await tree(`INSERT INTO root.i.d(time, ${name}) VALUES (1, null), (2, ${literal})`);
    const { columns, rows } = await service().tree(`SELECT ${name} FROM root.i.d`);
    expect([columns[1].type, rows]).toEqual([type, [[2, value]]]);
  });

  test("INSERT overwrites by cell, and a refused one stores nothing", async () => {
    await tree(
      "INSERT INTO root.w.d(timestamp, a, b) ALIGNED VALUES (2, 1, 1), (1, 2, 2), (2, 3, null)",
      "INSERT INTO root.w.d(time, a, b, never) VALUES (1, null, 5, null)",
      "INSERT INTO root.w.d(time, never) VALUES (7, null)",
      ["INSERT INTO root.w.d(time, fresh, a) VALUES (3, 1, 1), (4, 1, 'x')", "TYPE_MISMATCH"],
      ["INSERT INTO root.w.d(time, a) VALUES (3)", "SQL_SEMANTIC"],
      [
        "SELECT * FROM root.w.d",
        [
          [1, 2, 5],
          [2, 3, 1],
        ],
      ],
    );
    const before = await service().now();
    await tree("INSERT INTO root.w.now(a) VALUES (1)");
    const [[time]] = (await service().tree("SELECT a FROM root.w.now")).rows;
    expect(time).toBeGreaterThanOrEqual(before);
    expect(time).toBeLessThanOrEqual(await service().now());
  });
});

describe.each(["tree", "table"])("INSERT into a declared type, %s", (dialect) => {
  const REFUSED = Symbol("refused");
  const CASES = {
    BOOLEAN: [
      ["TRUE", true],
      ["0", false],
      ["2", REFUSED],
    ],
    INT32: [
      ["-2147483648", -2147483648],
      ["2147483648", REFUSED],
      ["1.5", REFUSED],
      ["true", REFUSED],
    ],
    INT64: [
      ["-9223372036854775808", -(2n ** 63n)],
      ["9223372036854775807", 2n ** 63n - 1n],
      ["9223372036854775808", REFUSED],
    ],
    FLOAT: [
      ["1.1", 1.1],
      ["3", 3],
      ["1e39", REFUSED],
    ],
    DOUBLE: [
      ["1e308", 1e308],
      ["'2.5'", 2.5],
      ["'x'", REFUSED],
    ],
    TEXT: [
      ["''", ""],
      ["12", "12"],
      ["X'00'", REFUSED],
    ],
    STRING: [["'水 😀'", "水 😀"]],
    BLOB: [
      ["X'00ff'", "AP8="],
      ["'hi'", "aGk="],
      ["1", REFUSED],
    ],
    TIMESTAMP: [
      ["5", 5],
      ["1970-01-01T01:00:01+01:00", 1000],
      ["'soon'", REFUSED],
    ],
    DATE: [
      ["'2024-02-29'", "2024-02-29"],
      ["'2023-02-29'", REFUSED],
    ],
  };
  test.for(Object.keys(CASES))("%s", async (type) => {
    const isTree = dialect === "tree";
    const { play } = sqlOn(service(), isTree ? undefined : "typed");
    const target = isTree ? `root.typed.t${type}` : `t${type}`;
    if (isTree) await play(`CREATE TIMESERIES ${target}.v ${type}`);
    else await play("CREATE DATABASE IF NOT EXISTS typed", `CREATE TABLE ${target} (v ${type})`);
    const kept = [];
    for (const [time, [literal, value]] of CASES[type].entries()) {
      const sql = `INSERT INTO ${target}(time, v) VALUES (${time}, ${literal})`;
      await play(value === REFUSED ? [sql, "TYPE_MISMATCH"] : sql);
      if (value !== REFUSED) kept.push([time, value]);
    }
    const select = [`SELECT * FROM ${target}`, kept];
    await play(select, "FLUSH", select);
  });
});

describe("table", () => {
  test("databases", async () => {
    const shown = async () =>
      (await service().table("SHOW DATABASES")).rows.filter(([name]) => name === "plant");
    await table(
      "",
      'CREATE DATABASE "Plant" WITH (TTL=5000)',
      ["CREATE DATABASE plant", "DATABASE_EXISTS"],
      "CREATE DATABASE IF NOT EXISTS plant",
      "USE PLANT",
      ["USE none", "DATABASE_NOT_FOUND"],
      ["SHOW TABLES", "SQL_SEMANTIC"],
    );
    expect(await shown()).toEqual([["plant", "5000", 1, 1, WEEK_MS]]);
    await table(
      "",
      "ALTER DATABASE plant SET PROPERTIES TTL='INF'",
      ["ALTER DATABASE none SET PROPERTIES TTL=1", "DATABASE_NOT_FOUND"],
      "ALTER DATABASE IF EXISTS none SET PROPERTIES TTL=1",
    );
    expect(await shown()).toEqual([["plant", "INF", 1, 1, WEEK_MS]]);
    await table(
      "",
      "DROP DATABASE plant",
      ["DROP DATABASE plant", "DATABASE_NOT_FOUND"],
      "DROP DATABASE IF EXISTS plant",
    );
    expect(await shown()).toEqual([]);
  });

  test("tables and columns", () =>
    table(
      "ddl",
      "CREATE DATABASE ddl WITH (TTL=9000)",
      "CREATE TABLE Pumps (id TAG, model ATTRIBUTE COMMENT 'make', rpm INT32) COMMENT 'all'",
      "CREATE TABLE ddl.brief (v FLOAT FIELD) WITH (TTL=10)",
      ["CREATE TABLE pumps (a INT32)", "TABLE_EXISTS"],
      "CREATE TABLE IF NOT EXISTS pumps (a INT32)",
      ["CREATE TABLE none.t (a INT32)", "DATABASE_NOT_FOUND"],
      "ALTER TABLE pumps ADD COLUMN site STRING TAG",
      ["ALTER TABLE pumps ADD COLUMN rpm INT64", "COLUMN_EXISTS"],
      "ALTER TABLE pumps ADD COLUMN IF NOT EXISTS rpm INT64",
      ["ALTER TABLE none ADD COLUMN a INT32", "TABLE_NOT_FOUND"],
      "ALTER TABLE IF EXISTS none ADD COLUMN a INT32",
      ["ALTER TABLE pumps DROP COLUMN id", "SQL_SEMANTIC"],
      ["ALTER TABLE pumps DROP COLUMN none", "COLUMN_NOT_FOUND"],
      "ALTER TABLE pumps DROP COLUMN IF EXISTS none",
      [
        "DESC pumps DETAILS",
        [
          ["time", "TIMESTAMP", "TIME", "USING", null],
          ["id", "STRING", "TAG", "USING", null],
          ["model", "STRING", "ATTRIBUTE", "USING", "make"],
          ["rpm", "INT32", "FIELD", "USING", null],
          ["site", "STRING", "TAG", "USING", null],
        ],
      ],
      [
        "SHOW TABLES DETAILS",
        [
          ["brief", "10", "USING", null, "BASE TABLE", true],
          ["pumps", "9000", "USING", "all", "BASE TABLE", true],
        ],
      ],
      "ALTER TABLE brief SET PROPERTIES TTL=DEFAULT",
      "ALTER TABLE pumps SET PROPERTIES TTL='INF'",
      [
        "SHOW TABLES FROM ddl",
        [
          ["brief", "9000"],
          ["pumps", "INF"],
        ],
      ],
      ["DESC none", "TABLE_NOT_FOUND"],
      ["DROP TABLE none", "TABLE_NOT_FOUND"],
      "DROP TABLE IF EXISTS none",
    ));

  test("INSERT creates nothing, and a new TAG moves no device", () =>
    table(
      "ins",
      "CREATE DATABASE ins WITH (DATA_REGION_GROUP_NUM=4)",
      "CREATE TABLE t (id TAG, __proto__ INT32, constructor ATTRIBUTE)",
      ["INSERT INTO none (time, a) VALUES (1, 1)", "TABLE_NOT_FOUND"],
      ["INSERT INTO t (time, none) VALUES (1, 1)", "COLUMN_NOT_FOUND"],
      ["INSERT INTO t VALUES (1, 'a')", "SQL_SEMANTIC"],
      "INSERT INTO t VALUES (1, 'a', 1, 'c'), ('1970-01-01 00:00:02', null, 2, null), (3, '', 3, null)",
      "FLUSH ins",
      "ALTER TABLE t ADD COLUMN site TAG",
      "INSERT INTO t (id, __proto__, time) VALUES ('a', 9, 1)",
      "INSERT INTO t (time, site) VALUES (4, 'n')",
      [
        "SELECT * FROM t ORDER BY time",
        [
          [1, "a", 9, "c", null],
          [3, "", 3, null, null],
          [4, null, null, null, "n"],
          [2000, null, 2, null, null],
        ],
      ],
    ));

  test.for(["log", "files"])("UPDATE and the DEVICES statements, over %s", (where) => {
    const settle = where === "files" ? [`FLUSH u${where}`] : [];
    return table(
      `u${where}`,
      `CREATE DATABASE u${where} WITH (DATA_REGION_GROUP_NUM=3)`,
      "CREATE TABLE t (id TAG, model ATTRIBUTE, owner ATTRIBUTE, rpm INT32)",
      "INSERT INTO t VALUES (1, 'a', 'm1', 'o', 1), (2, 'a', null, null, 2), (5, 'b', 'm1', null, 3), (7, 'c', 'm2', null, null), (8, null, 'm1', null, 4)",
      ...settle,
      "UPDATE t SET model = 'm3' WHERE model = 'm1' AND (id != 'b' OR id IS NULL)",
      "UPDATE t SET owner = 'p' WHERE id = 'c'",
      "UPDATE t SET owner = 'q' WHERE id = 'nobody'",
      ...settle,
      [
        "SELECT * FROM t ORDER BY time",
        [
          [1, "a", "m3", "o", 1],
          [2, "a", "m3", "o", 2],
          [5, "b", "m1", null, 3],
          [7, "c", "m2", "p", null],
          [8, null, "m3", null, 4],
        ],
      ],
      [
        "SHOW DEVICES FROM t",
        [
          [null, "m3", null],
          ["a", "m3", "o"],
          ["b", "m1", null],
          ["c", "m2", "p"],
        ],
      ],
      ["SHOW DEVICES FROM t WHERE model != 'm3' LIMIT 1 OFFSET 1", [["c", "m2", "p"]]],
      ["COUNT DEVICES FROM t WHERE model = 'm3'", [[2]]],
      ["UPDATE t SET rpm = '1'", "SQL_SEMANTIC"],
      ["UPDATE t SET model = 'm' WHERE rpm = 1", "SQL_SEMANTIC"],
      ["UPDATE t SET model = NULL", "NOT_SUPPORTED"],
      "DELETE FROM t WHERE id = 'b' AND time < 100",
      ["UPDATE t SET model = 'all'", "NOT_SUPPORTED"],
      ["COUNT DEVICES FROM t WHERE model = 'all'", [[0]]],
    );
  });
});

test("each dialect sees only its own model", async () => {
  await tree("INSERT INTO root.own.t(time, v) VALUES (1, 1)");
  await table(
    "own",
    "CREATE DATABASE own",
    "CREATE TABLE t (v INT32)",
    "INSERT INTO t VALUES (2, 2)",
  );
  await tree(["SELECT * FROM root.own.**", [[1, 1]]], "DELETE DATABASE root.own");
  await table("own", ["SELECT * FROM t", [[2, 2]]]);
  const names = async (run) => (await run("SHOW DATABASES")).rows.map(([name]) => name);
  expect((await names(service().tree)).filter((name) => !name.startsWith("root."))).toEqual([]);
  expect((await names(service().table)).filter((name) => name.startsWith("root."))).toEqual([]);
});

test("results name and type their columns", async () => {
  const { tree: inTree, table: inTable, ok } = service();
  await tree("INSERT INTO root.h.d(time, v) VALUES (9007199254740993, 1)");
  await table("h", "CREATE DATABASE h", "CREATE TABLE t (id TAG, v FLOAT)");
  const headers = {
    "SELECT v FROM root.h.d": "Time TIMESTAMP, root.h.d.v DOUBLE",
    "SELECT count(v) FROM root.h.d": "count(root.h.d.v) INT64",
    "SELECT v FROM root.h.d ALIGN BY DEVICE": "Time TIMESTAMP, Device TEXT, v DOUBLE",
    "SELECT LAST v FROM root.h.d": "Time TIMESTAMP, Timeseries TEXT, Value TEXT, DataType TEXT",
    "SHOW DEVICES": "Device TEXT, IsAligned TEXT, Template TEXT, TTL(ms) TEXT",
    "SHOW VERSION": "Version TEXT, BuildInfo TEXT",
    FLUSH: "",
  };
  for (const [sql, expected] of Object.entries(headers))
    expect(header(await inTree(sql))).toBe(expected);
  expect(header(await inTable("SELECT id, max(v), avg(v) AS mean FROM t GROUP BY id", "h"))).toBe(
    "id STRING, _col1 FLOAT, mean DOUBLE",
  );
  const asText = await ok("POST", "/v1/sql?int64=string", {
    dialect: "tree",
    sql: "SELECT v FROM root.h.d",
  });
  expect(asText.rows).toEqual([["9007199254740993", 1]]);
});

test.for([
  ["tree", "SELECT v FORM root.a", 400, "SQL_SYNTAX", /line 1, column 10/i],
  ["tree", "CREATE TRIGGER t", 400, "NOT_SUPPORTED", /TRIGGER/],
  ["table", "SELECT max_value(1)", 400, "NOT_SUPPORTED", /write max\(x\)/],
  ["table", "SELECT * FROM absent.t", 404, "DATABASE_NOT_FOUND", /"absent"/],
  ["other", "SHOW VERSION", 400, "INVALID_REQUEST", /dialect/],
])("%s: %s is refused", async ([dialect, sql, status, code, message]) => {
  const reply = await service().request("POST", "/v1/sql", { dialect, sql });
  expect(reply).toMatchObject({
    status,
    body: { error: { code, message: expect.stringMatching(message), retryable: false } },
  });
});

test("a repeated INSERT, UPDATE or DELETE under one Idempotency-Key changes nothing", async () => {
  const keyed = (key, sql) =>
    service().ok(
      "POST",
      "/v1/sql",
      { dialect: "table", database: "once", sql },
      { headers: { "Idempotency-Key": key } },
    );
  const repeatAll = async () => {
    await keyed("i", "INSERT INTO t VALUES (1, 'first', 1), (2, null, 2)");
    await keyed("u", "UPDATE t SET a = 'second'");
    await keyed("d", "DELETE FROM t WHERE time = 2");
  };
  await table("once", "CREATE DATABASE once", "CREATE TABLE t (a ATTRIBUTE, v INT32)");
  await repeatAll();
  await table(
    "once",
    ["SELECT * FROM t", [[1, "second", 1]]],
    "INSERT INTO t VALUES (1, 'third', 8), (2, null, 9)",
  );
  await repeatAll();
  await table("once", [
    "SELECT * FROM t",
    [
      [1, "third", 8],
      [2, "third", 9],
    ],
  ]);
});
