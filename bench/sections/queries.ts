import type { Model } from "../../core/tablet.ts";
import {
  type Engine,
  headraceEngine,
  withDuckdbEngine,
  withIotdbEngine,
} from "../queries/engines.ts";
import { geometricMean, median, type Race, race, repeatsOf } from "../queries/race.ts";
import { batches, ROWS } from "../queries/readings.ts";
import { QUERIES, ROVING_SCANS } from "../queries/statements.ts";
import type { Comparison, Effort, Section, Table } from "../section.ts";
import { withHeadrace } from "../support/headrace.ts";

/** Of each device: 700,000 points, which is most of what a region takes before it flushes. */
const UNFLUSHED_ROWS = 350;
const SCAN_WARM_UP = 4;

/** `limits` has the target against each engine but the first. */
async function compare(
  name: string,
  engines: readonly Engine[],
  plan: Race,
  limits: readonly number[] = [],
): Promise<(Comparison | Table)[]> {
  const times = await race(engines, plan);
  const rows = plan.queries.map((query, at) => [
    query.name,
    Object.fromEntries(engines.map((engine, place) => [engine.name, median(times[at][place])])),
  ]);
  const [ours, ...others] = engines.map((engine, place) => ({
    name: engine.name,
    samples: [geometricMean(times.map((ofQuery) => median(ofQuery[place])))],
  }));
  return [
    { name: `${name}, in ms`, rows: Object.fromEntries(rows) },
    ...others.map((against, at) => ({
      name: `${name}: geometric mean`,
      unit: "ms",
      ours,
      against,
      target: at < limits.length ? { atMost: limits[at] } : undefined,
    })),
  ];
}

/** The first two engines are Headrace and IoTDB. */
async function measure(
  model: Model,
  engines: readonly Engine[],
  effort: Effort,
): Promise<(Comparison | Table)[]> {
  const repeats = repeatsOf(effort);
  for (const engine of engines) {
    await engine.load(model, batches(0, ROWS));
    await engine.settle();
  }
  const plan = { model, queries: QUERIES, rows: ROWS, repeats };
  const warm = { ...plan, repeats: { ...repeats, warmUp: Math.min(repeats.warmUp, SCAN_WARM_UP) } };
  const results = [
    ...(await compare("in files", engines, plan, [1, 5])),
    ...(await compare("other columns each time", engines, { ...warm, queries: ROVING_SCANS })),
  ];
  const servers = engines.slice(0, 2);
  const rows = ROWS + UNFLUSHED_ROWS;
  for (const engine of servers) await engine.load(model, batches(ROWS, rows));
  return [...results, ...(await compare("with unflushed data", servers, { ...warm, rows }, [1]))];
}

export const queries: Section = {
  name: "queries",
  summary: "six queries of the table dialect over 20 M points, beside IoTDB and DuckDB",
  fullOnly: true,
  run: (effort) =>
    withIotdbEngine((iotdb) =>
      withDuckdbEngine((duckdb) =>
        withHeadrace((ours) => measure("table", [headraceEngine(ours), iotdb, duckdb], effort)),
      ),
    ),
};

export const treeQueries: Section = {
  name: "tree-queries",
  summary: "the same in the tree dialect, beside IoTDB",
  fullOnly: true,
  run: (effort) =>
    withIotdbEngine((iotdb) =>
      withHeadrace((ours) => measure("tree", [headraceEngine(ours), iotdb], effort)),
    ),
};
