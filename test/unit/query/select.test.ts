import { expect, test } from "vitest";
import { parseStatement } from "../../../formats/sql/index.ts";
import { deviceFilter } from "../../../query/table/query.ts";
import { memoryStore } from "./memory-store.ts";

const BIG = 2n ** 53n + 1n;
const TREE = [
  {
    path: "root.f.a",
    types: { n: "INT64", s: "FLOAT" },
    rows: [
      { time: 1, s: Math.fround(1.1), n: BIG },
      { time: 3, s: 12 },
      { time: 4, n: BIG - 1n },
    ],
  },
  {
    path: "root.f.b",
    types: { s: "FLOAT", t: "TEXT" },
    rows: [
      { time: 2, t: "50%" },
      { time: 3, s: 5, t: "50x" },
    ],
  },
];
const schema = {
  name: "t",
  columns: [
    { name: "id", type: "STRING", category: "TAG" },
    { name: "model", type: "STRING", category: "ATTRIBUTE" },
    { name: "v", type: "INT32", category: "FIELD" },
    { name: "d", type: "DATE", category: "FIELD" },
  ],
};
const types = { v: "INT32", d: "DATE" };
const TABLE = [
  {
    tags: ["a"],
    attributes: { model: "m" },
    types,
    rows: [
      { time: -1, v: 4 },
      { time: 1, d: 20260102 },
    ],
  },
  { tags: [null], types, rows: [{ time: 2, v: 6 }] },
];
const storeFor = (sql) =>
  sql.includes("root.") ? memoryStore(TREE) : memoryStore(TABLE, { schema });

test.for([
  [
    "select s from root.f.* offset 1",
    "series",
    "Time:TIMESTAMP root.f.a.s:FLOAT root.f.b.s:FLOAT",
    [[3n, 12, 5]],
  ],
  [
    "select n as x from root.f.a where n = 9007199254740993",
    "series",
    "Time:TIMESTAMP x:INT64",
    [[1n, BIG]],
  ],
  [
    "select n from root.f.a where s = 1.1",
    "series",
    "Time:TIMESTAMP root.f.a.n:INT64",
    [[1n, BIG]],
  ],
  [
    "select n from root.f.a where root.f.b.s = 5",
    "series",
    "Time:TIMESTAMP root.f.a.n:INT64",
    [[3n, null]],
  ],
  [
    "select t from root.f.b where t like '_0\\%'",
    "series",
    "Time:TIMESTAMP root.f.b.t:TEXT",
    [[2n, "50%"]],
  ],
  ["select nothing from root.f.a", "series", "Time:TIMESTAMP", []],
  ["select count(nothing) from root.f.a", "series", "Time:TIMESTAMP", []],
  [
    "select count(s), sum(s) from root.f.a where time > 9",
    "aggregate",
    "count(root.f.a.s):INT64 sum(root.f.a.s):DOUBLE",
    [[0n, null]],
  ],
  [
    "select max_value(n), min_time(n), max_time(n) from root.f.a",
    "aggregate",
    "max_value(root.f.a.n):INT64 min_time(root.f.a.n):INT64 max_time(root.f.a.n):INT64",
    [[BIG, 1n, 4n]],
  ],
  [
    "select count(n) from root.f.a group by ([1, 6), 2ms) order by time desc",
    "series",
    "Time:TIMESTAMP count(root.f.a.n):INT64",
    [
      [5n, 0n],
      [3n, 1n],
      [1n, 1n],
    ],
  ],
  [
    "select count(n) from root.f.a group by ([0, 9000000000000), 1ms) limit 1 offset 4",
    "series",
    "Time:TIMESTAMP count(root.f.a.n):INT64",
    [[4n, 1n]],
  ],
  [
    "select s, t from root.f.* where time > 1 align by device",
    "series",
    "Time:TIMESTAMP Device:TEXT s:FLOAT t:TEXT",
    [
      [3n, "root.f.a", 12, null],
      [2n, "root.f.b", null, "50%"],
      [3n, "root.f.b", 5, "50x"],
    ],
  ],
  [
    "select s from root.f.* order by time desc, device desc limit 2 align by device",
    "series",
    "Time:TIMESTAMP Device:TEXT s:FLOAT",
    [
      [3n, "root.f.b", 5],
      [3n, "root.f.a", 12],
    ],
  ],
  [
    "select count(s), count(t) from root.f.* align by device",
    "aggregate",
    "Device:TEXT count(s):INT64 count(t):INT64",
    [
      ["root.f.a", 2n, null],
      ["root.f.b", 1n, 2n],
    ],
  ],
  [
    "select last * from root.f.a",
    "last",
    "Time:TIMESTAMP Timeseries:TEXT Value:TEXT DataType:TEXT",
    [
      [4n, "root.f.a.n", "9007199254740992", "INT64"],
      [3n, "root.f.a.s", "12.0", "FLOAT"],
    ],
  ],
  [
    "select last s from root.f.* where time < 3",
    "last",
    "Time:TIMESTAMP Timeseries:TEXT Value:TEXT DataType:TEXT",
    [[1n, "root.f.a.s", "1.1", "FLOAT"]],
  ],
  [
    "select * from t where d = '2026-01-02'",
    "table",
    "time:TIMESTAMP id:STRING model:STRING v:INT32 d:DATE",
    [[1n, "a", "m", null, 20260102]],
  ],
  ["select V from t order by v desc", "table", "V:INT32", [[6], [4], [null]]],
  ["select v from t order by id nulls first, time desc", "table", "v:INT32", [[6], [null], [4]]],
  ["select v from t where v not in (4, null)", "table", "v:INT32", []],
  [
    "select count(*), avg(v), last(d) from t where false",
    "table",
    "_col0:INT64 _col1:DOUBLE _col2:DATE",
    [[0n, null, null]],
  ],
  ["select id, count(*) from t where v > 9 group by id", "table", "id:STRING _col1:INT64", []],
  [
    "select model, count(*) as n, max(time) from t group by 1 order by n",
    "table",
    "model:STRING n:INT64 _col2:TIMESTAMP",
    [
      [null, 1n, 2n],
      ["m", 2n, 1n],
    ],
  ],
  [
    "select date_bin(5ms, time) b, sum(v) from t group by b order by 1",
    "table",
    "b:TIMESTAMP _col1:DOUBLE",
    [
      [-5n, 4],
      [0n, 6],
    ],
  ],
])("%s", async ([sql, shape, columns, rows]) => {
  const result = await storeFor(sql).run(sql);
  expect({
    ...result,
    columns: result.columns.map(({ name, type }) => `${name}:${type}`).join(" "),
  }).toEqual({ shape, columns, rows });
});

test.for([
  ["select avg(t) from root.f.b", "SQL_SEMANTIC"],
  ["select s as x from root.f.*", "SQL_SEMANTIC"],
  ["select last s from root.f.a where s > 1", "SQL_SEMANTIC"],
  ["select count(s) from root.f.a group by ([0, 9000000000000), 1ms)", "TOO_MANY_ROWS"],
  ["select nothing from t", "COLUMN_NOT_FOUND"],
  ["select v from t where v = 'a'", "SQL_SEMANTIC"],
  ["select id, count(*) from t", "SQL_SEMANTIC"],
  ["select v from t order by 2", "SQL_SEMANTIC"],
])("%s is refused", async ([sql, code]) => {
  await expect(storeFor(sql).run(sql)).rejects.toMatchObject({ code });
});

test("the row limit may be reached but not exceeded", async () => {
  const { run } = memoryStore(TABLE, { schema });
  expect((await run("select v from t", { rowLimit: 3 })).rows).toHaveLength(3);
  await expect(run("select v from t order by v", { rowLimit: 2 })).rejects.toThrow(
    "Dataset row size exceeded the given max row size (2)",
  );
});

const counting = (length, step = 1) =>
  Array.from({ length }, (_, at) => ({ time: at * step, v: at }));

test.for([
  ["select count(*), min(v), avg(v), last(v) from t", { reads: 0, scans: 2 }],
  ["select date_bin(20ms, time), max(v) from t group by 1", { reads: 0, scans: 2 }],
  ["select count(v) from t where v >= 15", { reads: 2, scans: 2 }],
  ["select v from t where id = 'b' and time between 31 and 35", { reads: 1, scans: 1 }],
  ["select v from t limit 10", { reads: 1, scans: 1 }],
  ["select v from t order by time desc limit 3", { reads: 2, scans: 2 }],
  ["select last v from root.f.*", { reads: 0, scans: 2 }],
  ["select sum(v) from root.f.*", { reads: 0, scans: 2 }],
  ["select v from root.f.* where v = 55", { reads: 2, scans: 2 }],
])("%s reads no more than it must", async ([sql, expected]) => {
  const isTree = sql.includes("root.");
  const devices = ["a", "b"].map((id) => ({
    ...(isTree ? { path: `root.f.${id}` } : { tags: [id] }),
    types,
    rows: counting(100),
  }));
  const { run, touched } = memoryStore(devices, {
    schema: isTree ? null : schema,
    stretchRows: 10,
  });
  await run(sql);
  expect(touched).toEqual(expected);
});

test.for(["asc", "desc"])("a wide join takes large stretches in parts, %s", async (direction) => {
  const wide = Object.fromEntries(
    Array.from({ length: 2000 }, (_, at) => [at ? `s${at}` : "v", "INT32"]),
  );
  const devices = [2, 3].map((step) => ({
    path: `root.f.d${step}`,
    types: wide,
    rows: counting(400, step),
  }));
  const { run, touched } = memoryStore(devices, { stretchRows: 400, summaries: false });
  const { rows } = await run(`select * from root.f.* where v >= 0 order by time ${direction}`);
  const expected = counting(134, 6).map(({ time }) => [BigInt(time), time / 2, time / 3]);
  expect(rows.map((row) => [row[0], row[1], row[2001]])).toEqual(
    direction === "asc" ? expected : expected.reverse(),
  );
  expect(touched.reads).toBe(4);
});

test("a device filter tests tags and attributes, and nothing else", () => {
  const filterOf = (where) =>
    deviceFilter(
      parseStatement(`count devices from f.t where ${where}`, {
        dialect: "table",
        precision: "ms",
        now: 0n,
      }).where,
      "f",
      schema,
      { precision: "ms", zone: "UTC" },
    ).passes;
  const accepts = filterOf("id like 'a%' and (model is null or model = id)");
  const devices = [["ab"], ["ab", "ab"], ["ab", "x"], ["b"], [null]];
  expect(
    devices.map(([id, model]) => accepts(["t", id], new Map(model ? [["model", model]] : []))),
  ).toEqual([true, true, false, false, false]);
  expect(() => filterOf("v > 1")).toThrow(/neither/);
});
