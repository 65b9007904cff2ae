/**
 * Whether what came before makes the next statement slower: deletions, databases and tables. A
 * deployment with few and one with many take turns, so that both meet the same machine.
 */

import type { Comparison, Section } from "../section.ts";
import { withWorker } from "../support/contender.ts";
import { Headrace } from "../support/headrace.ts";

type Dialect = "tree" | "table";
type Step = () => Promise<unknown>;
/** Brings a deployment to `count` of something, and gives what to time there, by name. */
type Scene = (headrace: Headrace, count: number) => Promise<Record<string, Step>>;

const DEVICES = 10;
const ROWS = 10_000;
const DELETIONS = [100, 1000] as const;
const CREATIONS = [30, 300] as const;
const TURNS = 20;
/** Or the deployment with few would be slow for running cold code. */
const WARM_UP_CREATIONS = 60;

const withService = <T>(work: (headrace: Headrace) => Promise<T>): Promise<T> =>
  withWorker({}, (url) => work(new Headrace(url)));

async function repeat(count: number, step: Step): Promise<void> {
  for (let done = 0; done < count; done++) await step();
}

async function compare(counts: readonly [number, number], scene: Scene): Promise<Comparison[]> {
  const measure = async (...services: Headrace[]): Promise<Comparison[]> => {
    const sides = [await scene(services[0], counts[0]), await scene(services[1], counts[1])];
    const comparisons: Comparison[] = [];
    for (const name of Object.keys(sides[0])) {
      const [against, ours] = counts.map((it) => ({ name: `at ${it}`, samples: [] as number[] }));
      await repeat(TURNS, async () => {
        for (const [at, { samples }] of [against, ours].entries()) {
          const start = performance.now();
          await sides[at][name]();
          samples.push(performance.now() - start);
        }
      });
      comparisons.push({ name, unit: "ms", ours, against, target: { atMost: 1.5 } });
    }
    return comparisons;
  };
  return withService((few) => withService((many) => measure(few, many)));
}

/** In the tree model `table` is a level of the path. */
function write(
  headrace: Headrace,
  model: Dialect,
  [database, table, device]: readonly string[],
  timestamps: readonly number[],
): Promise<unknown> {
  const field = { name: "s", type: "INT32", values: timestamps };
  const tag = { name: "id", type: "STRING", category: "TAG", values: timestamps.map(() => device) };
  const tablet =
    model === "tree"
      ? { device: `root.${database}.${table}.${device}`, columns: [field] }
      : { database, table, columns: [tag, { ...field, category: "FIELD" }] };
  return headrace.http.json("POST", "/v1/write", { tablets: [{ model, timestamps, ...tablet }] });
}

function createPipe(headrace: Headrace, dialect: Dialect, inclusion: string): Promise<unknown> {
  const source = `WITH SOURCE ('inclusion'='${inclusion}')`;
  return headrace.sql(`CREATE PIPE p ${source} WITH SINK ('sink'='do-nothing-sink')`, dialect);
}

/** Each deletion takes one point, and they lie evenly over all devices and times. */
function deletions(dialect: Dialect): Scene {
  return async (headrace, total) => {
    const times = Array.from({ length: ROWS }, (_, at) => at);
    for (let device = 0; device < DEVICES; device++)
      await write(headrace, dialect, ["a", "t", `d${device}`], times);
    await headrace.sql("FLUSH", dialect);
    let [deleted, added] = [0, 0];
    const remove: Step = () => {
      const [device, time] = [`d${deleted % DEVICES}`, (deleted++ * 997) % ROWS];
      const from =
        dialect === "tree" ? `root.a.t.${device}.s WHERE` : `a.t WHERE id = '${device}' AND`;
      return headrace.sql(`DELETE FROM ${from} time = ${time}`, dialect);
    };
    const count: Step = async () => {
      const from = dialect === "tree" ? "root.a.t.*" : "a.t";
      const [counts] = await headrace.sql(`SELECT count(s) FROM ${from}`, dialect);
      const found = counts.reduce((sum: number, it) => sum + Number(it), 0);
      if (found !== DEVICES * ROWS - deleted + added) throw new Error(`The count is ${found}.`);
    };
    await repeat(total, remove);
    await repeat(TURNS, count);
    const after = `after deletions, ${dialect}`;
    return {
      [`a count ${after}`]: count,
      [`a write ${after}`]: () => write(headrace, dialect, ["a", "t", "d0"], [ROWS + added++]),
      [`a DELETE ${after}`]: remove,
      [`a new pipe ${after}`]: () =>
        createPipe(headrace, dialect, "data.insert").then(() =>
          headrace.sql("DROP PIPE p", dialect),
        ),
    };
  };
}

/** Of databases in the tree dialect, and of tables in the other. Each gets its first write. */
function creations(dialect: Dialect, reader: "pipe" | "subscription"): Scene {
  const isTree = dialect === "tree";
  const nameOf = (name: string): string => (isTree ? `DATABASE root.${name}` : `TABLE a.${name}`);
  return async (headrace, total) => {
    const create = async (name: string): Promise<void> => {
      const columns = isTree ? "" : "(id STRING TAG, s INT32 FIELD)";
      await headrace.sql(`CREATE ${nameOf(name)} ${columns}`, dialect);
      await write(headrace, dialect, isTree ? [name, "t", "d"] : ["a", name, "d"], [1]);
    };
    if (!isTree) await headrace.sql("CREATE DATABASE a", dialect);
    await repeat(WARM_UP_CREATIONS, () =>
      create("warm").then(() => headrace.sql(`DROP ${nameOf("warm")}`, dialect)),
    );
    if (reader === "pipe") await createPipe(headrace, dialect, "all");
    else {
      await headrace.sql("CREATE TOPIC everything", dialect);
      await headrace.http.json("PUT", "/v1/groups/g/subscriptions/everything", {});
    }
    let made = 0;
    const next: Step = () => create(`n${made++}`);
    // The turns lie around the count.
    await repeat(total - TURNS / 2, next);
    return { [`a new ${isTree ? "database" : "table"} under a ${reader}`]: next };
  };
}

export const catalog: Section = {
  name: "catalog",
  summary:
    "Statements after 1,000 deletions against 100; the 300th database or table against the 30th",
  fullOnly: true,
  run: async () => [
    ...(await compare(DELETIONS, deletions("tree"))),
    ...(await compare(DELETIONS, deletions("table"))),
    ...(await compare(CREATIONS, creations("tree", "pipe"))),
    ...(await compare(CREATIONS, creations("tree", "subscription"))),
    ...(await compare(CREATIONS, creations("table", "pipe"))),
  ],
};
