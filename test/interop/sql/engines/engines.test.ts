/** The three engines report the same stored values in the same shape. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Engine, execute, type Question } from "./engine.ts";
import { startHeadrace } from "./headrace.ts";
import { connectIotdb, startDuckdb } from "./peers.ts";

const database = `shape${Date.now()}`;
const VALUES = [
  { type: "BOOLEAN", literal: "true", cell: true },
  { type: "INT32", literal: "-2147483648", cell: -(2n ** 31n) },
  { type: "INT64", literal: "9223372036854775807", cell: 2n ** 63n - 1n },
  { type: "FLOAT", literal: "0.1", cell: Math.fround(0.1) },
  { type: "DOUBLE", literal: "0.1", cell: 0.1 },
  { type: "STRING", literal: "'größe'", cell: "größe" },
  { type: "BLOB", literal: "X'00CAFE'", cell: "0x00cafe" },
  { type: "DATE", literal: "'2024-02-29'", cell: "2024-02-29" },
];
let iotdb: Engine;
let headrace: Engine;
let duckdb: Engine;

const table = (sql: string): Question => ({ dialect: "table", sql });

beforeAll(async () => {
  [iotdb, headrace, duckdb] = await Promise.all([connectIotdb(), startHeadrace(), startDuckdb()]);
});

afterAll(async () => {
  await iotdb?.ask(table(`DROP DATABASE ${database}`));
  await Promise.all([iotdb, headrace, duckdb].map((engine) => engine?.stop()));
});

test("IoTDB and Headrace give every type, nulls and refusals", async () => {
  const names = VALUES.map((_, at) => `v${at}`);
  const fields = VALUES.map(({ type }, at) => `v${at} ${type} FIELD`);
  const literals = VALUES.map(({ literal }) => literal);
  for (const engine of [iotdb, headrace]) {
    await execute(engine, table(`CREATE DATABASE ${database}`));
    await execute(engine, table(`CREATE TABLE ${database}.t (id STRING TAG, ${fields})`));
    await execute(
      engine,
      table(`INSERT INTO ${database}.t (time, ${names}) VALUES (1, ${literals})`),
    );
    expect(await engine.ask({ ...table("SELECT * FROM t"), database })).toEqual({
      columns: [
        { name: "time", type: "TIMESTAMP" },
        { name: "id", type: "STRING" },
        ...VALUES.map(({ type }, at) => ({ name: names[at], type })),
      ],
      rows: [[1n, null, ...VALUES.map(({ cell }) => cell)]],
    });
    expect(await engine.ask(table(`SELECT * FROM ${database}.absent`))).toEqual({
      error: {
        code: engine === iotdb ? "550" : expect.stringContaining("NOT_FOUND"),
        message: expect.stringContaining("absent"),
      },
    });
  }
});

test("IoTDB reads a time in the session's zone", async () => {
  const question = { ...table("SELECT 1970-01-01T08:00:01"), zone: "Asia/Shanghai" };
  expect((await execute(iotdb, question)).rows).toEqual([[1000n]]);
});

test("the peers give numbers that JSON lacks", async () => {
  const zero = "CAST(0 AS DOUBLE)";
  const question = table(`SELECT ${zero} / ${zero}, -1 / ${zero}, 9223372036854775807`);
  for (const engine of [iotdb, duckdb]) {
    expect((await execute(engine, question)).rows).toEqual([[NaN, -Infinity, 2n ** 63n - 1n]]);
  }
});
