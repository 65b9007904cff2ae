/** One whole run: a storm of work and faults, a calm in which all must drain, and silence. */
import type { Client, Json } from "../support/client.ts";
import { grow, isGrowing, type Sql, unfinishedGrowths } from "./growth.ts";
import type { Store } from "./history.ts";
import { keepMirroring, mirrorPath } from "./mirror.ts";
import { Operator } from "./operator.ts";
import type { Hooks } from "./pipes.ts";
import { MODELS, type ModelPlan, REPLICA, SHARED } from "./plan.ts";
import { everything, plotOf, query } from "./points.ts";
import type { Random } from "./random.ts";
import type { Run } from "./run.ts";
import { keepWriting, prepare } from "./writers.ts";

/** On a slow machine, a redriven message may run out of leases and be parked again. */
const REDRIVES_MAX = 3;
const CHANGES_AFTER_GROWTH = 10;

export async function drive(run: Run, random: Random): Promise<void> {
  const { stage, plan, history } = run;
  const hooks: Hooks = new Map();
  stage.webhook.respond = ({ path, body }) => hooks.get(path)?.(body) ?? 404;
  const byModel = plan.models.map((model) =>
    model.readers.map((reader) => new Operator(run, random.fork(), model, reader, hooks)),
  );
  await Promise.all([
    stage.storm(run).finally(() => run.calm()),
    ...plan.models.map((model, at) => work(run, random.fork(), model, byModel[at])),
  ]);

  const operators = byModel.flat();
  for (let round = 0; history.unrest.length === 0; round++) {
    history.unrest.push(...(await stage.drain(() => backlogOf(stage.source))));
    const parked = await Promise.all(operators.map((operator) => operator.redrive()));
    if (parked.every((count) => count === 0)) break;
    if (round === REDRIVES_MAX) history.unrest.push("Redriven messages are parked again.");
  }
  await Promise.all(operators.map((operator) => operator.finish()));
  for (const { model } of plan.models.filter(({ mirror }) => mirror === "discovered")) {
    await run.insist(["DELETE", mirrorPath(model)]);
  }
  history.stores.push(...(await storesOf(run)));
  history.unrest.push(...(await stage.fallSilent()));
}

async function work(
  run: Run,
  random: Random,
  plan: ModelPlan,
  operators: Operator[],
): Promise<void> {
  await Promise.all(operators.map((operator) => operator.prepare()));
  await prepare(run, plan);
  await Promise.all([
    ...plan.writers.map((writer) => keepWriting(run, random.fork(), plan.model, writer)),
    ...operators.map((operator) => operator.operate()),
    plan.mirror !== "none" && keepMirroring(run, random.fork(), plan),
    run.plan.chores.length > 0 && keepHouse(run, random.fork(), plan),
    keepGrowing(run, random.fork(), plan),
  ]);
}

/** The storm is to last through each growth, and somewhat beyond. */
async function keepGrowing(run: Run, random: Random, { model, writers }: ModelPlan): Promise<void> {
  const sql: Sql = (...args) => run.sql(model, ...args);
  for (const by of run.plan.growths) {
    const { database } = plotOf(model, random.pick(writers));
    run.changesWanted = Number.POSITIVE_INFINITY;
    await run.pause(random, run.plan.growthPaces);
    if (run.isStorming && (await grow(sql, database, by))) {
      run.count("growths");
      for (let looks = 0; run.isStorming && (await isGrowing(sql, database)); looks++)
        await run.backOff(looks);
      if (run.isStorming) run.count("growths that ended amid the writes");
    }
    run.changesWanted = run.history.changes.length + CHANGES_AFTER_GROWTH;
  }
}

async function keepHouse(run: Run, random: Random, { model }: ModelPlan): Promise<void> {
  for (await run.pause(random, 10); run.isStorming; await run.pause(random, 10)) {
    const chore = random.pick(run.plan.chores);
    await run.sql(model, chore);
    run.count(chore);
  }
}

async function backlogOf(source: Client): Promise<string[]> {
  const [{ pipes }, { groups }] = await Promise.all([
    source.ok("GET", "/v1/pipes?consensus=true"),
    source.ok("GET", "/v1/groups"),
  ]);
  const mayPark = ({ sink }: Json): boolean => sink.sink === "http-sink";
  return [
    ...pipes.filter(
      (it: Json) =>
        it.remainingEvents > 0 || (it.lastError !== null && !(it.parked > 0 && mayPark(it))),
    ),
    ...groups.flatMap((it: Json) => it.subscriptions).filter((it: Json) => it.lagEntries > 0),
    ...(await unfinishedGrowths((model, sql) => source[model](sql))),
  ].map((status) => JSON.stringify(status));
}

async function storesOf({ stage, plan }: Run): Promise<Store[]> {
  const stores: Store[] = [
    { name: "source", models: MODELS, prefix: "", points: await everything(stage.source) },
  ];
  const mirrored = plan.models.filter(({ mirror }) => mirror !== "none").map(({ model }) => model);
  if (mirrored.length > 0) {
    const points = await everything(stage.mirror);
    stores.push({ name: "mirror", models: mirrored, prefix: "", points });
  }
  for (const { model } of plan.models.filter(({ hasReplica }) => hasReplica)) {
    const points = await query(stage.source, model, SHARED[model], REPLICA);
    stores.push({ name: `${model} replica`, models: [model], prefix: `${SHARED[model]}.`, points });
  }
  return stores;
}
