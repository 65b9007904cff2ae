/** Writers. Each has series of its own and waits for each answer, so the model knows their order. */
import type { Json } from "../support/client.ts";
import { fleetWriter } from "./fleet.ts";
import type { Model } from "./history.ts";
import { type ModelPlan, REPLICA, SCRATCH, SHARED, type Writer } from "./plan.ts";
import {
  DEVICES,
  type Plot,
  plotOf,
  pointsIn,
  pointsOf,
  prefixOf,
  selectOf,
  tabletOf,
} from "./points.ts";
import type { Random } from "./random.ts";
import type { Run } from "./run.ts";

/** Every write has the last. */
const COLUMNS = ["s0", "s1", "s2"];
/** Writes fall within this much time, so that many overwrite or are out of sequence. */
const TIME_SPREAD = 16;

const anchorOf = (model: Model, type: string, value: unknown): Json =>
  tabletOf(plotOf(model, "anchor"), "d0", [0], [{ name: "s0", type, values: [value] }]);

function createDatabase(run: Run, model: Model, name: string, more = ""): Promise<unknown> {
  const sql = `CREATE DATABASE ${name} WITH (DATA_REGION_GROUP_NUM=${run.plan.regions}${more})`;
  return run.sql(model, sql);
}

function write(
  run: Run,
  tabletsOf: (value: number) => Json[],
  isValid = true,
  producer?: string,
): Promise<void> {
  return run.write(async (value) => {
    const tablets = tabletsOf(value);
    const alsoFine = isValid ? [] : [400];
    const { status } = await (producer
      ? run.sequenced(producer, "/v1/write", { tablets }, alsoFine)
      : run.keyed("/v1/write", { tablets }, alsoFine));
    if (!isValid && status < 300) run.history.surprises.push(`Write ${value} was not refused.`);
    return { points: pointsOf(tablets), outcome: status < 300 ? "acknowledged" : "refused" };
  });
}

/** Makes the databases, and the anchor: a series whose type a bad write can violate. */
export async function prepare(run: Run, { model, writers, hasReplica }: ModelPlan): Promise<void> {
  await createDatabase(run, model, SHARED[model], hasReplica ? `, REPLICAS='${REPLICA}'` : "");
  if (writers.includes("dropping")) await createDatabase(run, model, SCRATCH[model]);
  await write(run, (value) => [anchorOf(model, "INT64", value)]);
}

export function keepWriting(run: Run, random: Random, model: Model, writer: Writer): Promise<void> {
  const plot = plotOf(model, writer);
  if (writer === "fleet") return fleetWriter(run, random, plot);
  return (writer === "careless" ? carelessWriter : repeatingWriter)(run, random, plot);
}

function tabletsFor(plot: Plot, random: Random, value: number, time: () => number): Json[] {
  const sure = random.pick(DEVICES);
  return DEVICES.filter((device) => device === sure || random.percent(30)).map((device) => {
    const timestamps = Array.from({ length: 1 + random.below(4) }, time);
    const columns = COLUMNS.slice(random.below(COLUMNS.length)).map((name) => ({
      name,
      type: "INT64",
      values: timestamps.map((_, row) => (row > 0 && random.percent(20) ? null : value)),
    }));
    return tabletOf(plot, device, timestamps, columns);
  });
}

async function repeatingWriter(run: Run, random: Random, plot: Plot): Promise<void> {
  const { removalPercent } = run.plan;
  const producer = plot.name === "steady" ? `${plot.model} steady` : undefined;
  for (let now = 0; run.isStorming; now += random.below(2)) {
    const time = (): number => now + random.below(TIME_SPREAD);
    const violation = random.percent(8) ? [anchorOf(plot.model, "TEXT", "x")] : [];
    const tabletsOf = (value: number): Json[] => [
      ...tabletsFor(plot, random, value, time),
      ...violation,
    ];
    await write(run, tabletsOf, violation.length === 0, producer);
    // Only after a stored write is there sure to be something to remove.
    if (violation.length > 0) continue;
    if (random.percent(removalPercent))
      await deleteRange(run, random, plot, time() - TIME_SPREAD / 4);
    else if (random.percent(removalPercent / 3)) await drop(run, random, plot);
    if (random.percent(5)) await readBack(run, plot);
    await run.pause(random, 1);
  }
}

/** Uses no key and never repeats a write, so it gives each one cells of its own. */
async function carelessWriter(run: Run, random: Random, plot: Plot): Promise<void> {
  while (run.isStorming) {
    await run.write(async (value) => {
      const tablets = tabletsFor(plot, random, value, () => value);
      const reply = await run.attempt("POST", "/v1/write", { tablets });
      const outcome = reply ? (reply.status < 300 ? "acknowledged" : "refused") : "unknown";
      if (outcome === "refused") run.history.surprises.push(JSON.stringify(reply?.body));
      return { points: pointsOf(tablets), outcome };
    });
    await run.pause(random, 2);
  }
}

async function readBack(run: Run, plot: Plot): Promise<void> {
  const request = { dialect: plot.model, sql: selectOf(plot) };
  const { status, body } = await run.insist(["POST", "/v1/sql", request], [404]);
  const points = status === 200 ? pointsIn(plot, body) : [];
  run.history.changes.push({
    kind: "read",
    name: "a query",
    models: [plot.model],
    prefix: prefixOf(plot),
    points,
  });
  run.count("queries");
}

async function deleteRange(run: Run, random: Random, plot: Plot, from: number): Promise<void> {
  const { model, database, name } = plot;
  const to = from + random.below(8);
  const device = random.percent(50) ? random.pick(DEVICES) : null;
  const prefix = prefixOf(plot) + (device ? `${device}.` : "");
  const times = `time >= ${from} AND time <= ${to}`;
  const sql =
    model === "tree"
      ? `DELETE FROM ${prefix}** WHERE ${times}`
      : `DELETE FROM ${database}.${name} WHERE ${times}${device ? ` AND id = '${device}'` : ""}`;
  await run.sql(model, sql);
  run.history.changes.push({ kind: "deletion", prefix, from, to });
  run.count("deletions");
}

/** Drops a series, a column, a table or a database, which later writes make again. */
async function drop(run: Run, random: Random, { model, database, name }: Plot): Promise<void> {
  const own = `${database}.${name}`;
  const column = COLUMNS.at(-1);
  const inEachDevice = DEVICES.map((device) => `${own}.${device}.${column}`);
  const isWhole = database === SCRATCH[model] && random.percent(60);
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
  await run.sql(model, sql);
  for (const prefix of prefixes)
    run.history.changes.push({ kind: "drop", prefix, from: -Infinity, to: Infinity });
  if (isWhole) await createDatabase(run, model, database);
  run.count("drops");
}
