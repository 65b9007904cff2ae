/** Generated statements on generated data. main.ts runs any seed, and shows both answers. */
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { Answers } from "./case.ts";
import { type Engine, execute } from "./engines/engine.ts";
import { startHeadrace } from "./engines/headrace.ts";
import { connectIotdb, startDuckdb } from "./engines/peers.ts";
import { casesOf } from "./generator/cases.ts";
import { datasetOf } from "./generator/dataset.ts";
import { duckdbLoad, loadOf } from "./generator/load.ts";
import { disagreements } from "./report.ts";
import { judge, STAGES, staged, tryDuckdb, tryStages } from "./trial.ts";

/** The last is dense. */
const RUNS = [
  { seed: 1, rounds: 2 },
  { seed: 2, rounds: 2 },
  { seed: 5, rounds: 1 },
];
const ANSWERED_SHARE_MIN = 0.95;
const WITH_ROWS_SHARE_MIN = 0.8;
const PORTABLE_SHARE_MIN = 0.2;
let iotdb: Engine;
let duckdb: Engine;
let headrace: Engine;

beforeAll(async () => {
  [iotdb, duckdb, headrace] = await Promise.all([connectIotdb(), startDuckdb(), startHeadrace()]);
});

afterAll(async () => {
  await Promise.all([iotdb, duckdb, headrace].map((engine) => engine?.stop()));
});

describe.for(RUNS)("seed $seed", ({ seed, rounds }) => {
  const [dataset, database] = [datasetOf(seed), `proof${seed}`];
  const cases = casesOf(seed, dataset, database, rounds);
  let expected: Answers[];

  beforeAll(async () => {
    for (const question of duckdbLoad(dataset, database)) await execute(duckdb, question);
    expected = await judge(iotdb, duckdb, loadOf(dataset, database, "iotdb"), cases);
  });

  test("nearly all statements are answered, and most with rows", () => {
    const results = expected.flatMap(([answer]) => ("error" in answer ? [] : [answer]));
    const withRows = results.filter(({ rows }) => rows.length > 0);
    expect(results.length / cases.length).toBeGreaterThan(ANSWERED_SHARE_MIN);
    expect(withRows.length / cases.length).toBeGreaterThan(WITH_ROWS_SHARE_MIN);
  });

  test("DuckDB gives the same values where it has the statement", async () => {
    const verdicts = await tryDuckdb(duckdb, cases, expected);
    expect(disagreements(verdicts)).toEqual([]);
    expect(verdicts.length / cases.length).toBeGreaterThan(PORTABLE_SHARE_MIN);
  });

  test("Headrace agrees, wherever the data lies", async () => {
    const stages = staged(headrace, loadOf(dataset, database, "headrace"), STAGES);
    expect(disagreements(await tryStages(headrace, stages, cases, expected))).toEqual([]);
  });
});
