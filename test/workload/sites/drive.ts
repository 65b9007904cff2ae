/** One whole run over several sites: rounds of work and faults, a calm in which all must drain, and silence. */
import type { Json } from "../../support/client.ts";
import { unfinishedGrowths } from "../growth.ts";
import type { Random } from "../random.ts";
import { DATABASES } from "./cells.ts";
import { Operator } from "./operator.ts";
import type { SitePlan } from "./plan.ts";
import type { SitesRun } from "./run.ts";
import { createUsers } from "./users.ts";
import { Writer } from "./writers.ts";

export async function driveSites(run: SitesRun, random: Random): Promise<void> {
  const { stage, plan, history } = run;
  await Promise.all(plan.sites.map((site) => prepare(run, site)));
  const operator = new Operator(run, random.fork());
  if (!plan.hasHistory) await operator.perform([{ kind: "link" }]);
  stage.storm();
  for (const steps of plan.rounds) {
    const writing = Object.keys(run.sites).map((name) => write(run, random.fork(), name));
    await Promise.all([operator.perform(steps), ...writing]);
    await run.pause(random, 2);
  }
  await operator.heal();
  run.calm();

  history.unrest.push(...(await stage.drain(() => backlogOf(run))));
  await operator.finish();
  const views = await Promise.all(Object.values(run.sites).map((site) => run.view(site, {})));
  history.finals.push(...views.filter((view) => view !== null));
  history.unrest.push(...(await stage.fallSilent()));
}

async function prepare(run: SitesRun, { name, regions }: SitePlan): Promise<void> {
  const site = run.sites[name];
  for (const model of regions === null ? [] : run.plan.models)
    await run.sql(
      site,
      model,
      `CREATE DATABASE ${DATABASES[model]} WITH (DATA_REGION_GROUP_NUM=${regions})`,
    );
  if (run.plan.hasUsers) await createUsers(run, site);
}

async function write(run: SitesRun, random: Random, name: string): Promise<void> {
  for (let left = random.pick([0, 1, 1, 1, 2]); left > 0; left--) {
    await run.pause(random, 2);
    await new Writer(run, random, run.sites[name]).act();
  }
}

async function backlogOf(run: SitesRun): Promise<string[]> {
  const statuses = Object.values(run.sites).map(async (site) => {
    const name = site.life.site;
    const isPolled = run.plan.followers.some((it) => it.site === name && it.destination === "poll");
    const { pipes } = await site.host.client.ok("GET", "/v1/pipes");
    const { groups } = isPolled ? await site.host.client.ok("GET", "/v1/groups") : { groups: [] };
    return [
      ...pipes.filter(
        (it: Json) => it.remainingEvents > 0 || (it.lastError !== null && !noteGap(run, name, it)),
      ),
      ...groups.flatMap((it: Json) => it.subscriptions).filter((it: Json) => it.lagEntries > 0),
      ...(await unfinishedGrowths((model, sql) => site.host.client[model](sql))).map((growth) => ({
        growth,
      })),
    ].map(
      (status) =>
        `At ${name}: ${JSON.stringify({ ...status, source: undefined, sink: undefined })}`,
    );
  });
  return (await Promise.all(statuses)).flat();
}

/** Gives whether a pipe's error may stand: it has no history, and its receiver was put back. */
function noteGap({ plan, history, sites }: SitesRun, from: string, pipe: Json): boolean {
  const link = history.links.find((it) => it.from === from && pipe.name === `to_${it.to}`);
  if (plan.hasHistory || !link || !sites[link.to].life.origin) return false;
  link.showsGap = true;
  return true;
}
