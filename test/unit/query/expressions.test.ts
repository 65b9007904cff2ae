/** Values and types of expressions. test/interop/sql compares far more of them with IoTDB. */
import { expect, test } from "vitest";
import { memoryStore } from "./memory-store.ts";

const schema = {
  name: "t",
  columns: [
    { name: "a", type: "INT32", category: "FIELD" },
    { name: "b", type: "INT32", category: "FIELD" },
  ],
};
const types = { a: "INT32", b: "INT32" };
const rows = [
  { time: 1, a: 7, b: 2 },
  { time: 2, a: 1, b: 0 },
  { time: 3, b: 5 },
];
const table = memoryStore([{ tags: [], types, rows }], { schema });
const tree = memoryStore([{ path: "root.f.d", types, rows }]);

test.for([
  ["7 / 2", "INT32", 3],
  ["-7 % 2", "INT32", -1],
  ["7 / 2.0", "DOUBLE", 3.5],
  ["9007199254740993 + 1", "INT64", 9007199254740994n],
  ["9007199254740993 > 9007199254740992", "BOOLEAN", 1],
  ["1 + NULL", "INT32", null],
  ["NULL OR TRUE", "BOOLEAN", 1],
  ["NULL AND TRUE", "BOOLEAN", null],
  ["2 NOT IN (1, NULL)", "BOOLEAN", null],
  ["NULL IS NOT DISTINCT FROM NULL", "BOOLEAN", 1],
  ["coalesce(NULL, 1, 2.5)", "DOUBLE", 1],
  ["nullif(1, 1)", "INT32", null],
  ["round(2.5) + round(3.5)", "DOUBLE", 6],
  ["CAST(2.5 AS INT32) + CAST(-2.5 AS INT32)", "INT32", 1],
  ["TRY_CAST('1.5' AS INT32)", "INT32", null],
  ["CAST(1e10 AS STRING) || 'x'", "STRING", "1.0E10x"],
  ["trim(LEADING 'x' FROM 'xax')", "STRING", "ax"],
  ["substring('abc' FROM 2 FOR 1)", "STRING", "b"],
  [
    "format('%05d|%,.1f|%-3s|%tF', -42, 1234.25, 'a', 86400000000)",
    "STRING",
    "-0042|1,234.3|a  |1972-09-27",
  ],
  ["to_hex(from_base64('yv4='))", "STRING", "cafe"],
  ["bitwise_right_shift(-1, 28)", "INT32", 15],
  [
    "date_bin(1mo, 2024-02-29T12:00:00, 2024-01-31T00:00:00)",
    "TIMESTAMP",
    BigInt(Date.UTC(2024, 1, 29)),
  ],
  ["2024-03-31T00:00:00 - 1mo", "INT64", BigInt(Date.UTC(2024, 1, 29))],
])("%s", async ([sql, type, value]) => {
  expect(await table.run(`SELECT ${sql}`)).toMatchObject({ columns: [{ type }], rows: [[value]] });
});

test.for([
  ["2024-07-01T02:00:00", 1719792000000n],
  ["2024-01-01T01:00:00", 1704067200000n],
  ["EXTRACT(HOUR FROM 2024-03-31T01:00:00Z)", 3n],
  ["CAST(CAST(1711846799999 AS TIMESTAMP) AS STRING)", "2024-03-31T01:59:59.999"],
  ["date_bin(1mo, 2024-07-15T00:00:00, 2024-01-01T00:00:00)", 1719784800000n],
])("%s in Oslo", async ([sql, value]) => {
  expect((await table.run(`SELECT ${sql}`, { zone: "Europe/Oslo" })).rows).toEqual([[value]]);
});

test.for([
  ["SELECT a / b FROM t WHERE b != 0 AND a / b > 1", [[3]]],
  ["SELECT time FROM t WHERE b = 0 OR a / b > 1", [[1n], [2n]]],
  ["SELECT CASE WHEN b = 0 THEN -1 ELSE a / b END FROM t", [[3], [-1], [null]]],
  ["SELECT CASE WHEN b > 9 THEN 1 / 0 END FROM t LIMIT 1", [[null]]],
])("a guarded failure does not happen: %s", async ([sql, expected]) => {
  expect((await table.run(sql)).rows).toEqual(expected);
});

test.for([
  ["a+b", "root.f.d.a + root.f.d.b", "DOUBLE", 9],
  ["a*b", "root.f.d.a * root.f.d.b", "DOUBLE", 14],
  ["(a+1)*(b)", "(root.f.d.a + 1) * root.f.d.b", "DOUBLE", 16],
  ["a/2", "root.f.d.a / 2", "INT64", 3n],
  ["NOT a IN (7, 8)", "!(root.f.d.a IN (7,8))", "BOOLEAN", 0],
  ["CASE a WHEN 7 THEN 'x' END", 'CASE WHEN root.f.d.a = 7 THEN "x" END', "TEXT", "x"],
  ["cast(a as text)", "CAST(root.f.d.a AS text)", "TEXT", "7"],
])("tree: %s", async ([sql, name, type, value]) => {
  const { columns, rows } = await tree.run(`SELECT ${sql} FROM root.f.d LIMIT 1`);
  expect([columns[1], rows]).toEqual([{ name, type }, [[1n, value]]]);
});

test.for([
  ["SELECT 2147483647 + 1", "ARITHMETIC_ERROR", /2147483648 is beyond INT32/],
  ["SELECT a / b FROM t", "ARITHMETIC_ERROR", /by zero/],
  ["SELECT CAST('x' AS INT32)", "SQL_SEMANTIC", /"x" cannot be cast to INT32/],
  ["SELECT a + 'x' FROM t", "SQL_SEMANTIC", /\+ takes a number, and "'x'" is STRING/],
  ["SELECT abs(a, b) FROM t", "SQL_SEMANTIC", /abs\(\) takes 1 argument, and is given 2/],
  ["SELECT a FROM t WHERE sum(a) > 1", "SQL_SEMANTIC", /sum\(\) cannot stand in WHERE/],
  ["SELECT a FROM t WHERE a", "SQL_SEMANTIC", /WHERE takes a BOOLEAN/],
  ["SELECT a FROM t x, t y", "SQL_SEMANTIC", /"a" is ambiguous/],
  ["SELECT (SELECT a FROM t)", "SQL_SEMANTIC", /several rows/],
  ["SELECT min_value(a) FROM t", "NOT_SUPPORTED", /write min\(x\)/],
  ["SELECT last_value(a) FROM t", "SQL_SEMANTIC", /needs OVER.* last\(\)/],
  ["SELECT sqtr(a) FROM t", "NOT_SUPPORTED", /no function sqtr/],
  ["SELECT lenght('a')", "NOT_SUPPORTED", /Did you mean length/],
  ["SELECT my_udf(a) FROM t", "NOT_SUPPORTED", /User-defined functions are not supported/],
  ["SELECT date_bin_gapfill(1ms, time) FROM t GROUP BY 1", "SQL_SEMANTIC", /both ends/],
  [
    `SELECT ${"replace(".repeat(7)}'a'${", 'a', 'aaaaaaaaaaaaaaaa')".repeat(7)}`,
    "TOO_LARGE",
    /characters/,
  ],
  [
    `WITH q0 AS (SELECT 1)${Array.from({ length: 30 }, (_, at) => `, q${at + 1} AS (TABLE q${at} UNION TABLE q${at})`).join("")} TABLE q30`,
    "TOO_LARGE",
    /tables, joins/,
  ],
  [
    `SELECT a AS c0${Array.from({ length: 40 }, (_, at) => `, c${at} + c${at} AS c${at + 1}`).join("")} FROM t`,
    "TOO_LARGE",
    /parts/,
  ],
  ["SELECT max(a) FROM root.f.d", "NOT_SUPPORTED", /write max_value\(x\)/],
  ["SELECT coalesce(a, b) FROM root.f.d", "NOT_SUPPORTED", /belongs to the table dialect/],
  ["SELECT m4(a) FROM root.f.d", "NOT_SUPPORTED", /one of IoTDB's/],
  ["SELECT a, count(a) FROM root.f.d", "SQL_SEMANTIC", /cannot be used together/],
  [`SELECT ${Array(17).fill("*").join(" + ")} FROM root.f.d`, "TOO_LARGE", /combinations/],
])("%s is refused", async ([sql, code, message]) => {
  await expect((sql.includes("root.") ? tree : table).run(sql)).rejects.toMatchObject({
    code,
    message: expect.stringMatching(message),
  });
});

test("estimates stay near the truth beyond what they hold exactly", async () => {
  const many = Array.from({ length: 60_000 }, (_, time) => ({ time, a: (time * 7919) % 50_000 }));
  const { run, memory } = memoryStore([{ tags: [], types, rows: many }], {
    schema,
    stretchRows: 5000,
  });
  const [[distinct, median]] = (
    await run("SELECT approx_count_distinct(a), approx_percentile(a, 0.5) FROM t")
  ).rows;
  expect(Math.abs(Number(distinct) / 50_000 - 1)).toBeLessThan(0.07);
  expect(Math.abs(Number(median) / 25_000 - 1)).toBeLessThan(0.01);
  expect(memory.peak).toBeLessThan(500_000);
});
