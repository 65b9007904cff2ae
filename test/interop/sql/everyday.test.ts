/** The statements of dashboards and operators give IoTDB's names, types and values. */
import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { startHeadrace } from "./engines/headrace.ts";
import { connectIotdb, startDuckdb } from "./engines/peers.ts";
import { disagreements } from "./report.ts";
import { parseScript } from "./script.ts";
import { judge, staged, tryStages } from "./trial.ts";

const { load, cases } = parseScript(readFileSync(new URL("everyday.sql", import.meta.url), "utf8"));

test(`${cases.length} everyday statements agree with IoTDB`, async () => {
  const engines = await Promise.all([connectIotdb(), startDuckdb(), startHeadrace()]);
  onTestFinished(async () => void (await Promise.all(engines.map((engine) => engine.stop()))));
  const [iotdb, duckdb, headrace] = engines;
  const expected = await judge(iotdb, duckdb, load, cases);
  expect(cases.filter((_, at) => "error" in expected[at][0])).toEqual([]);
  const stages = staged(headrace, load, ["unflushed", "flushed"]);
  expect(disagreements(await tryStages(headrace, stages, cases, expected))).toEqual([]);
});
