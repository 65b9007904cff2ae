/** Writers. Each has series of its own and waits for each answer, so the model knows their order. */
import type { Json } from "../support/client.ts";
import type { Model } from "./history.ts";
import { type Plot, pointsOf, tabletOf } from "./points.ts";
import type { Random, Run } from "./run.ts";

export const MODELS = ["tree", "table"] as const;
/** It has several regions and a replica, and is never dropped. */
export const SHARED = { tree: "root.shared", table: "shared" };
export const REPLICA = "apac";
const SCRATCH = { tree: "root.scratch", table: "scratch" };
const DEVICES = ["d0", "d1", "d2", "d3"];
const COLUMNS = ["s0", "s1", "s2"];
/** Writes fall this far behind the newest time, so that many overwrite or are out of sequence. */
const TIME_SPREAD = 30;

const anchorOf = (model: Model, type: string, value: unknown): Json =>
  tabletOf(
    { model, database: SHARED[model], name: "anchor" },
    "d0",
    [0],
    [{ name: "s0", type, values: [value] }],
  );

function createDatabase(run: Run, model: Model, name: string, more = ""): Promise<unknown> {
  return run.sql(model, `CREATE DATABASE ${name} WITH (DATA_REGION_GROUP_NUM=3${more})`, [409]);
}

async function write(run: Run, tablets: Json[], alsoFine?: number[]): Promise<void> {
  const { status } = await run.keyed("/v1/write", { tablets }, alsoFine);
  const outcome = status < 300 ? "acknowledged" : "refused";
  run.history.changes.push({ kind: "write", points: pointsOf(tablets), outcome });
  run.count(`writes ${outcome}`);
}

/** Makes the databases, and in each model the anchor: a series whose type a bad write can violate. */
export async function prepare(run: Run): Promise<void> {
  for (const model of MODELS) {
    await createDatabase(run, model, SHARED[model], `, REPLICAS='${REPLICA}'`);
    await createDatabase(run, model, SCRATCH[model]);
    await write(run, [anchorOf(model, "INT64", run.serial())]);
  }
}

export function startWriters(run: Run, random: Random): Promise<void>[] {
  return MODELS.flatMap((model) => [
    keyedWriter(run, random.fork(), { model, database: SHARED[model], name: "w0" }),
    keyedWriter(run, random.fork(), { model, database: SHARED[model], name: "w1" }),
    keyedWriter(run, random.fork(), { model, database: SCRATCH[model], name: "w2" }),
    carelessWriter(run, random.fork(), { model, database: SHARED[model], name: "w3" }),
  ]);
}

function tabletsFor(plot: Plot, random: Random, value: number, time: () => number): Json[] {
  return DEVICES.filter((_, at) => at === value % DEVICES.length || random.percent(40)).map(
    (device) => {
      const timestamps = Array.from({ length: 1 + random.below(4) }, time);
      const columns = COLUMNS.slice(random.below(COLUMNS.length)).map((name) => ({
        name,
        type: "INT64",
        values: timestamps.map((_, row) => (row > 0 && random.percent(20) ? null : value)),
      }));
      return tabletOf(plot, device, timestamps, columns);
    },
  );
}

async function keyedWriter(run: Run, random: Random, plot: Plot): Promise<void> {
  for (let now = 0; run.phase === "storm"; now++) {
    const time = (): number => now + random.below(TIME_SPREAD);
    const tablets = tabletsFor(plot, random, run.serial(), time);
    if (random.percent(8)) await write(run, [...tablets, anchorOf(plot.model, "TEXT", "x")], [400]);
    else await write(run, tablets);
    if (random.percent(10)) await deleteRange(run, random, plot, time() - TIME_SPREAD / 2);
    else if (random.percent(3) && (await drop(run, random, plot)) === "database") {
      // Its successor has other regions, and no order holds between regions: so, other cells.
      now += TIME_SPREAD;
    }
    await random.pause(300);
  }
}

/** Uses no key and never repeats a write, so it gives each one cells of its own. */
async function carelessWriter(run: Run, random: Random, plot: Plot): Promise<void> {
  while (run.phase === "storm") {
    const value = run.serial();
    const tablets = tabletsFor(plot, random, value, () => value);
    const reply = await run.attempt("POST", "/v1/write", { tablets });
    const outcome = reply ? (reply.status < 300 ? "acknowledged" : "refused") : "unknown";
    if (outcome === "refused") run.history.surprises.push(JSON.stringify(reply?.body));
    run.history.changes.push({ kind: "write", points: pointsOf(tablets), outcome });
    run.count(`writes ${outcome}`);
    await random.pause(600);
  }
}

async function deleteRange(run: Run, random: Random, plot: Plot, from: number): Promise<void> {
  const { model, database, name } = plot;
  const to = from + random.below(8);
  const device = random.percent(50) ? random.pick(DEVICES) : null;
  const prefix = `${database}.${name}.${device ? `${device}.` : ""}`;
  const times = `time >= ${from} AND time <= ${to}`;
  const sql =
    model === "tree"
      ? `DELETE FROM ${prefix}** WHERE ${times}`
      : `DELETE FROM ${database}.${name} WHERE ${times}${device ? ` AND id = '${device}'` : ""}`;
  await run.sql(model, sql, [404]);
  run.history.changes.push({ kind: "removal", prefix, from, to });
  run.count("deletions");
}

/** Drops a series, a column, a table or a database, which later writes make again. */
async function drop(
  run: Run,
  random: Random,
  { model, database, name }: Plot,
): Promise<"database" | "part"> {
  const own = `${database}.${name}`;
  const column = random.pick(COLUMNS);
  const inEachDevice = DEVICES.map((device) => `${own}.${device}.${column}`);
  const isWhole = database === SCRATCH[model] && random.percent(50);
  const choices: Record<Model, [sql: string, prefixes: string[]][]> = {
    tree: [
      [`DELETE TIMESERIES ${own}.*.${column}`, inEachDevice],
      [`DELETE TIMESERIES ${own}.**`, [`${own}.`]],
    ],
    table: [
      [`ALTER TABLE ${own} DROP COLUMN ${column}`, inEachDevice],
      [`DROP TABLE ${own}`, [`${own}.`]],
    ],
  };
  const [sql, prefixes] = isWhole
    ? [`DROP DATABASE ${database}`, [`${database}.`]]
    : random.pick(choices[model]);
  await run.sql(model, sql, [404]);
  for (const prefix of prefixes)
    run.history.changes.push({ kind: "removal", prefix, from: -Infinity, to: Infinity });
  if (isWhole) await createDatabase(run, model, database);
  run.count("drops");
  return isWhole ? "database" : "part";
}
