/** Operators across the edges of batches, which the small data of other tests seldom reaches. */
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { memoryStore } from "./memory-store.ts";

const schema = {
  name: "t",
  columns: [
    { name: "id", type: "STRING", category: "TAG" },
    { name: "x", type: "INT32", category: "FIELD" },
    { name: "y", type: "INT32", category: "FIELD" },
  ],
};
const types = { x: "INT32", y: "INT32" };
const cell = fc.option(fc.integer({ min: -3, max: 3 }), { freq: 3 });
const rows = fc
  .uniqueArray(fc.record({ time: fc.integer({ min: 0, max: 30 }), x: cell, y: cell }), {
    selector: ({ time }) => time,
    maxLength: 20,
    size: "max",
  })
  .map((all) => all.sort((a, b) => a.time - b.time));

function storeOf(sql, all, layout) {
  return sql.includes("root.")
    ? memoryStore(
        all.map((rows, at) => ({
          path: `root.f.d${at}`,
          types,
          rows: rows.filter(({ x, y }) => (x ?? y) !== null),
        })),
        layout,
      )
    : memoryStore(
        all.map((rows, at) => ({ tags: [["a", "b", null][at]], types, rows })),
        { ...layout, schema },
      );
}

const WHOLE = { stretchRows: 1000, summaries: false };
const inAnyOrder = (rows) => rows.map(String).sort();

/** Each is run on data in small pieces, and its plain twin, or else itself, on the data in one piece. */
const STATEMENTS = [
  [
    "SELECT a.time, a.id, b.x FROM t a FULL JOIN t b ON a.time = b.time AND a.x = b.y",
    "SELECT a.time, a.id, b.x FROM t a FULL JOIN t b ON a.time <= b.time AND a.time >= b.time AND a.x - b.y = 0",
  ],
  [
    "SELECT a.time, b.id FROM t a FULL JOIN (SELECT * FROM t WHERE x > 0) b ON a.time = b.time AND a.id = b.id",
    "SELECT a.time, b.id FROM t a FULL JOIN (SELECT * FROM t WHERE x > 0) b ON a.time + 0 = b.time AND a.id = b.id",
  ],
  [
    "SELECT a.time, b.id FROM t a LEFT JOIN t b ON a.time = b.time AND a.x < b.x WHERE a.time > 9",
    "SELECT * FROM (SELECT a.time, b.id FROM t a LEFT JOIN t b ON a.time + 0 = b.time AND a.x < b.x LIMIT 9999) WHERE time > 9",
  ],
  [
    "SELECT a.time, a.id FROM t a RIGHT JOIN t b ON a.time = b.time AND b.id = 'a' WHERE a.x IS NULL",
    "SELECT time, id FROM (SELECT a.* FROM t b LEFT JOIN t a ON a.time + 0 = b.time AND b.id = 'a' LIMIT 9999) WHERE x IS NULL",
  ],
  [
    "SELECT a.time, a.id, b.time FROM t a ASOF LEFT JOIN t b ON a.id = b.id AND a.time > b.time",
    "SELECT time, id, (SELECT max(time) FROM t b WHERE a.id = b.id AND a.time > b.time) FROM t a",
  ],
  [
    "SELECT time, id FROM t a WHERE EXISTS (SELECT 1 FROM t b WHERE b.x = a.y AND b.time > a.time)",
    "SELECT DISTINCT a.time, a.id FROM t a JOIN t b ON b.x = a.y AND b.time > a.time",
  ],
  [
    "SELECT time, id, x > ALL (SELECT y FROM t WHERE y < 2) FROM t",
    "SELECT time, id, NOT (x <= ANY (SELECT y FROM t WHERE y < 2)) FROM t",
  ],
  [
    "SELECT time, id, sum(x) OVER (PARTITION BY id ORDER BY time RANGE BETWEEN 4 PRECEDING AND 1 FOLLOWING) FROM t WHERE id IS NOT NULL",
    "SELECT time, id, (SELECT sum(x) FROM t b WHERE b.id = a.id AND b.time BETWEEN a.time - 4 AND a.time + 1) FROM t a WHERE id IS NOT NULL",
  ],
  [
    "SELECT time, id, max(x) OVER (ORDER BY time RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM t",
    "SELECT time, id, (SELECT max(x) FROM t b WHERE b.time >= a.time) FROM t a",
  ],
  [
    "SELECT id, last(x), last_by(y, x), last(time) FROM t GROUP BY id",
    "SELECT id, last(x + 0), last_by(y + 0, x), max(time) FROM t GROUP BY id",
  ],
  [
    "SELECT id, first(x), first_by(x, time) FROM t WHERE y > 0 GROUP BY id",
    "SELECT id, first(x + 0), min_by(x, time) FROM t WHERE y > 0 GROUP BY id",
  ],
  [
    "SELECT time, id FROM t ORDER BY x DESC NULLS FIRST, id, time LIMIT 4 OFFSET 1",
    "SELECT * FROM (SELECT time, id FROM t ORDER BY x DESC NULLS FIRST, id, time) LIMIT 4 OFFSET 1",
  ],
  [
    "SELECT time, id FROM t ORDER BY time DESC, id DESC LIMIT 5",
    "SELECT * FROM (SELECT time, id FROM t ORDER BY time + 0 DESC, id DESC) LIMIT 5",
  ],
  [
    "SELECT time, id FROM t ORDER BY time DESC, id",
    "SELECT time, id FROM t ORDER BY time + 0 DESC, id",
  ],
  [
    "SELECT time, id FROM t ORDER BY id DESC, time",
    "SELECT time, id FROM t ORDER BY id DESC, time + 0",
  ],
  ["SELECT id, date_bin(7ms, time), y, count(*), extreme(x) FROM t GROUP BY 1, 2, 3"],
  ["SELECT time, id, x, y FROM t FILL METHOD LINEAR FILL_GROUP 2"],
  ["SELECT time, id, x FROM t FILL METHOD NEXT TIME_BOUND 3ms FILL_GROUP 2"],
  [
    "SELECT date_bin_gapfill(4ms, time), id, sum(x) FROM t WHERE time BETWEEN 3 AND 27 GROUP BY 1, 2 FILL METHOD PREVIOUS",
  ],
  ["SELECT time, diff(x), diff(y, false) FROM t WHERE id = 'a'"],
  ["SELECT x FROM t EXCEPT ALL SELECT y FROM t"],
  [
    "SELECT window_start, window_end, id, count(*) FROM SESSION(DATA => t PARTITION BY id ORDER BY time, GAP => 2ms) GROUP BY 1, 2, 3",
  ],
  ["SELECT x, y FROM root.f.* WHERE root.f.d0.x > 0 OR root.f.d1.y IS NULL ORDER BY TIME DESC"],
  ["SELECT x FROM root.f.* WHERE root.f.d1.y > -2 FILL(LINEAR) ORDER BY TIME"],
  ["SELECT x, y FROM root.f.* ORDER BY TIME DESC ALIGN BY DEVICE"],
  ["SELECT x FROM root.f.* ORDER BY y DESC LIMIT 3 ALIGN BY DEVICE"],
  ["SELECT x FROM root.f.* ORDER BY TIME DESC LIMIT 4 ALIGN BY DEVICE"],
  [
    "SELECT count(x), sum(y), last_value(x), time_duration(y) FROM root.f.* GROUP BY ((2, 29], 9ms, 4ms)",
  ],
  [
    "SELECT count(*), min_time(x) FROM root.f.* GROUP BY ([0, 30), 3ms, 5ms), LEVEL = 1 ORDER BY TIME DESC LIMIT 3",
  ],
  ["SELECT count(x), __endTime FROM root.f.* GROUP BY VARIATION(y, 2) ALIGN BY DEVICE"],
  ["SELECT count_if(x > 0, KEEP >= 2), count_time(*) FROM root.f.d0"],
  ["SELECT LAST * FROM root.f.* WHERE time != 30"],
];

test.for(STATEMENTS)("%s", async ([sql, twin = sql]) => {
  const layouts = fc.record({
    stretchRows: fc.integer({ min: 1, max: 6 }),
    summaries: fc.boolean(),
  });
  let rowsSeen = 0;
  await fc.assert(
    fc.asyncProperty(fc.tuple(rows, rows, rows), layouts, async (all, layout) => {
      const store = storeOf(sql, all, layout);
      const [actual, expected] = [await store.run(sql), await storeOf(sql, all, WHOLE).run(twin)];
      const arranged = /ORDER BY [^)]*$/.test(sql) ? (rows) => rows : inAnyOrder;
      expect(arranged(actual.rows)).toEqual(arranged(expected.rows));
      rowsSeen += actual.rows.length;
    }),
    { seed: 6, numRuns: 25 },
  );
  expect(rowsSeen).toBeGreaterThan(20);
});

describe("over 60,000 rows", () => {
  const LENGTH = 20_000;
  const all = [1, 2, 3].map((step) =>
    Array.from({ length: LENGTH }, (_, at) => ({
      time: at * step,
      x: (at * 7919 * step) % 10_007,
      y: at % 5,
    })),
  );
  const storeFor = (sql) => storeOf(sql, all, { stretchRows: 500 });

  test("a sort of many blocks is stable", async () => {
    const expected = [2, 0, 1].flatMap((at) => all[at]).sort((a, b) => a.x - b.x);
    const { rows } = await storeFor("").run("SELECT x, time FROM t ORDER BY x");
    expect(rows).toEqual(expected.map(({ x, time }) => [x, BigInt(time)]));
  });

  test.for([
    "SELECT * FROM t WHERE x > y",
    "SELECT id, date_bin(2ms, time), avg(x) FROM t GROUP BY 1, 2",
    "SELECT * FROM t ORDER BY id, time DESC",
    "SELECT * FROM t ORDER BY x + y LIMIT 10",
    "SELECT count(*) FROM t a JOIN t b ON a.id = b.id AND a.time = b.time",
    "SELECT count(*) FROM t a JOIN (SELECT DISTINCT y FROM t) b ON a.y = b.y",
    "SELECT count(*) FROM (SELECT DISTINCT y FROM t) b JOIN t a ON a.y = b.y",
    "SELECT time, x FROM t FILL METHOD LINEAR",
    "SELECT * FROM root.f.* ALIGN BY DEVICE",
    "SELECT count(x) FROM root.f.d0 GROUP BY SESSION(0ms)",
  ])("%s holds next to nothing, and gives that back", async (sql) => {
    const { run, memory } = storeFor(sql);
    expect((await run(sql)).rows.length).toBeGreaterThan(0);
    expect(memory.peak).toBeLessThan(100_000);
    expect(memory.bytes).toBe(0);
  });

  test.for([
    ["SELECT * FROM t ORDER BY time DESC LIMIT 5", 3],
    ["SELECT * FROM t ORDER BY x DESC LIMIT 1", 8],
    ["SELECT id, last(x), last_by(y, time) FROM t GROUP BY id", 0],
    ["SELECT * FROM t WHERE time = (SELECT max(time) FROM t)", 1],
    [
      "SELECT a.x FROM t a JOIN t b ON a.id = b.id AND a.time = b.time WHERE a.id = 'a' AND b.time < 9",
      2,
    ],
    ["WITH q AS (SELECT id, x AS v, time FROM t) SELECT v FROM q WHERE id = 'b' AND time = 8", 1],
    ["SELECT avg(x) FROM root.f.* GROUP BY ([0, 60000), 3s), LEVEL = 1", 0],
  ])("%s decodes at most %i of 120 chunks", async ([sql, most]) => {
    const { run, touched } = storeFor(sql);
    expect((await run(sql)).rows.length).toBeGreaterThan(0);
    expect(touched.reads).toBeLessThanOrEqual(most);
  });

  test("a plan shows what is pushed down", async () => {
    const sql =
      "SELECT id, avg(x) FROM (SELECT * FROM t) WHERE y > 1 GROUP BY id ORDER BY 2 LIMIT 3";
    expect(await storeFor(sql).explain(sql)).toEqual([
      "Limit 3",
      "  Top 3 by avg(x)",
      "    Aggregate avg(x) by id",
      "      Scan farm.t; fields x, y; where (y > 1)",
    ]);
  });
});

test("a series is read as the wider type that was planned, and never as a narrower", async () => {
  const planned = (type) =>
    memoryStore([
      {
        path: "root.f.d",
        types: { x: "INT64" },
        schemas: { x: { type } },
        rows: [{ time: 1, x: 7n }],
      },
    ]).run("SELECT max_value(x) FROM root.f.d");
  expect((await planned("DOUBLE")).rows).toEqual([[7]]);
  await expect(planned("INT32")).rejects.toThrow(/changed during the query/);
});

test("thousands of devices are pooled, and ordered by time", async () => {
  const COUNT = 4200;
  const devices = Array.from({ length: COUNT }, (_, at) => ({
    path: `root.f.s${at % 2}.d${at}`,
    types: { x: "INT32" },
    rows: [{ time: COUNT - at, x: at }],
  }));
  const { run } = memoryStore(devices);
  const pooled = await run(
    "SELECT count(x), sum(x) FROM root.f.** WHERE time > 1 GROUP BY LEVEL = 2",
  );
  expect(pooled.rows).toEqual([[2100n, 2099n, 2099 * 2100, 2099 * 2099]]);
  const { rows } = await run("SELECT x FROM root.f.** ORDER BY TIME DESC ALIGN BY DEVICE");
  expect(rows.map(([, , x]) => x)).toEqual([...devices.keys()]);
});
