/** Features that meet, and statements that are short to write and long to plan. */
import { expect, test } from "vitest";
import { memoryStore } from "./memory-store.ts";

const schema = {
  name: "t",
  columns: [
    { name: "id", type: "STRING", category: "TAG" },
    { name: "x", type: "INT32", category: "FIELD" },
    { name: "d", type: "DOUBLE", category: "FIELD" },
    { name: "s", type: "STRING", category: "FIELD" },
  ],
};
const types = { x: "INT32", d: "DOUBLE", s: "STRING" };
const devices = [
  {
    tags: ["a"],
    types,
    rows: [
      { time: 1, x: 5, d: 1, s: "1" },
      { time: 2, x: 1, d: 2, s: "2" },
      { time: 3, x: 2, d: Number.NaN, s: "2" },
      { time: 4, x: 5, s: "2" },
      { time: 5, x: 9, s: "2" },
    ],
  },
  {
    tags: ["b"],
    types,
    rows: [
      { time: 2, x: 3, s: "2" },
      { time: 7, x: 4, s: "none" },
    ],
  },
];
const A = "(SELECT * FROM t WHERE id = 'a') a";
const B = "(SELECT * FROM t WHERE id = 'b') b";

async function answer(sql, stretchRows = 3) {
  const { rows } = await memoryStore(devices, { schema, stretchRows }).run(sql);
  return rows.map((row) => row.map(String).join(" ")).join(", ");
}

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const nested = (count, inner, wrap) => times(count, () => 0).reduce(wrap, inner);

test.for([
  ["SELECT time FROM t ORDER BY x DESC LIMIT 2", "5, 1"],
  ["SELECT time FROM t ORDER BY x DESC LIMIT 1 OFFSET 2", "4"],
  [
    "SELECT time FROM (SELECT * FROM t WHERE id = 'a' ORDER BY time DESC) ORDER BY x DESC LIMIT 2",
    "5, 4",
  ],
  ["SELECT time FROM t WHERE diff(x) IN (SELECT 3) AND id = 'a' ORDER BY time DESC", "4"],
  [
    "SELECT time FROM (SELECT * FROM t WHERE id = 'a') WHERE diff(x) IN (SELECT 3) ORDER BY time DESC",
    "4",
  ],
  ["SELECT c FROM (SELECT time, diff(x) IN (SELECT 3) AS c FROM t) WHERE time = 4", "1"],
  ["SELECT time FROM t WHERE d >= ALL (SELECT d FROM t WHERE time < 3 AND id = 'a')", "2"],
  ["SELECT 3 > ALL (SELECT d FROM t WHERE d IS NOT NULL)", "0"],
  ["SELECT 3 != ANY (SELECT d FROM t WHERE time = 3)", "1"],
  ["SELECT 3 NOT IN (SELECT d FROM t WHERE time = 3)", "1"],
  ["SELECT time FROM t WHERE d IN (SELECT d FROM t)", "1, 2"],
  [`SELECT last(b.x), first(b.x), last(a.x) FROM ${A} FULL JOIN ${B} ON a.time = b.time`, "4 3 9"],
  [`SELECT last(b.x), first(b.x) FROM ${A} CROSS JOIN ${B}`, "4 3"],
  [`SELECT count(*) FROM ${A} JOIN ${B} ON a.s = b.s WHERE CAST(a.s AS INT32) = 2`, "4"],
  ["SELECT row_number() OVER (ORDER BY time) IN (SELECT 2) FROM t WHERE id = 'b'", "0, 1"],
  ["SELECT (SELECT x FROM t u WHERE u.time = t.time) FROM t GROUP BY time HAVING time = 7", "4"],
  [
    `SELECT date_bin_gapfill(1ms, time), (SELECT count(*) FROM t u WHERE u.id = t.id) FROM t
     WHERE id = 'b' AND time BETWEEN 2 AND 3 GROUP BY 1, id`,
    "2 2, 3 2",
  ],
  [
    "SELECT NULL UNION ALL SELECT NULL UNION ALL SELECT 1 UNION ALL SELECT NULL",
    "null, null, 1, null",
  ],
])("%s", async ([sql, expected]) => {
  for (const stretchRows of [1, 3, 100]) expect(await answer(sql, stretchRows)).toBe(expected);
});

const doubling = times(15, (at) => `c${at} + c${at} AS c${at + 1}`);

test.for([
  ["diff in ON", "SELECT * FROM t a JOIN t b ON diff(a.x) > 0", /cannot stand in ON/],
  [
    "a failure deep in CASEs",
    `SELECT ${nested(60, "x / 0", (inner) => `CASE WHEN x = 1 THEN 0 ELSE ${inner} END`)} FROM t`,
    /divided by zero/,
  ],
  [
    "an operand that each level repeats",
    `SELECT ${nested(50, "x", (inner) => `CAST(${inner} IN (0.5, 1.5) AS INT32)`)} FROM t`,
    /at most 600000 parts/,
  ],
  [
    "a large alias, used often",
    `SELECT x AS c0, ${doubling}, ${times(2000, () => "c15")} FROM t`,
    /at most 600000 parts/,
  ],
  [
    "thousands of windows",
    `SELECT ${times(3000, (at) => `rank() OVER (ORDER BY x + ${at})`)} FROM t`,
    /at most 256 .* windows/,
  ],
])("%s is refused", async ([, sql, message]) => {
  await expect(answer(sql)).rejects.toThrow(message);
});

test.for([
  [
    "names that each subquery doubles",
    `WITH w0(c) AS (SELECT 0 * x FROM t), ${times(50, (at) => `w${at + 1}(c) AS (SELECT c + c FROM w${at})`)}
     SELECT sum(c) FROM w50`,
    "0",
  ],
  [
    "a condition that each join doubles",
    `SELECT count(*) FROM t t0 ${times(40, (at) => `JOIN t t${at + 1} ON t${at}.time = t${at + 1}.time AND t${at + 1}.time = t${at}.time`).join(" ")}
     WHERE t40.time = 7`,
    "1",
  ],
  [
    "as many windows as are allowed",
    `SELECT ${times(250, (at) => `rank() OVER (ORDER BY x + ${at})`).join(" + ")} FROM t WHERE time = 7`,
    "250",
  ],
])("%s are answered", async ([, sql, expected]) => {
  expect(await answer(sql)).toBe(expected);
});
