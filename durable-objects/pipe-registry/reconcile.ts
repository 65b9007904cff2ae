import { metadataTaskOf, pipeTaskOf, readerOf } from "../../delivery/pipes/contract.ts";
import { inheritTasks, inSuccession } from "../../delivery/succession.ts";
import { allSettled } from "../../platform/async.ts";
import type { Env } from "../../platform/env.ts";
import { changeLog, identityCatalog, readerCatalog } from "../../rpc/catalog.ts";
import { stopDiscovery } from "../../rpc/discovery.ts";
import { registerReader, settleReader } from "../../rpc/readers.ts";
import type { PipeRecord, PipeStore } from "./pipe-store.ts";

export function needsMetadata({ config, replica }: PipeRecord): boolean {
  return !replica && config.inclusion.some((leaf) => leaf !== "data.insert");
}

/** A task that has said so may have been given more since, by an ALTER or a grant, so it is asked. */
async function hasFinished(env: Env, store: PipeStore, pipe: PipeRecord): Promise<boolean> {
  const { id, config, finished, metadataAfter } = pipe;
  const tasks = [...store.regions.of(id), ...(metadataAfter === null ? [] : [null])];
  if (!config.snapshot || !tasks.every((task) => finished.includes(task?.id ?? null))) return false;
  const answers = await Promise.all(
    tasks.map((task) => (task ? pipeTaskOf(env, id, task) : metadataTaskOf(env, id)).isFinished()),
  );
  return !answers.includes(false);
}

/**
 * Brings the catalog and a pipe's tasks in line with its record: all of them, or those that a change
 * of its regions in `database` concerns. Every step may be repeated.
 */
export async function reconcile(
  env: Env,
  store: PipeStore,
  id: string,
  database?: string,
): Promise<void> {
  const pipe = store.load(id);
  if (!pipe || pipe.reservedBy !== null) return;
  const bound = pipe.dropping ? undefined : await bind(env, store, pipe, database);
  if (bound && !(await hasFinished(env, store, bound))) return;
  const { config } = store.update(id, { dropping: true }) ?? pipe;
  // Once the catalog and the regions have let it go, no late call can set up a task again.
  await readerCatalog(env).removeReader(id);
  await allSettled([
    metadataTaskOf(env, id).close(false),
    ...store.regions.of(id).map((region) => pipeTaskOf(env, id, region).close(false)),
  ]);
  if (config.discovery) await stopDiscovery(env, id);
  store.remove(id);
}

async function bind(
  env: Env,
  store: PipeStore,
  before: PipeRecord,
  database: string | undefined,
): Promise<PipeRecord | undefined> {
  const { id } = before;
  // Fixed before any region is attached, so that no barrier falls between the two starts.
  if (before.metadataAfter === null && needsMetadata(before))
    store.update(id, { metadataAfter: await changeLog(env).version() });
  const current = store.load(id) ?? before;
  const view = await registerReader(env, readerOf(current), { database });
  if (view.isDropped) return undefined;
  const regions = await store.regions.follow(env, { kind: "pipe", id }, view);
  const record = store.update(id, {});
  if (!record || record.dropping) return undefined;
  // An ALTER that came in meanwhile has recorded another round, with a view that fits it.
  const pipe = { ...current, revision: record.revision };
  const {
    id: deploymentId,
    doubts,
    attributeReturns,
    upgradedAt,
  } = await identityCatalog(env).identity();
  const spec = {
    pipe,
    principal: view.principal,
    names: view.names,
    deploymentId,
    doubts,
    attributeReturns,
    upgradedAt,
  };
  await inheritTasks(env, { kind: "pipe", id }, view);
  if (pipe.metadataAfter !== null)
    await metadataTaskOf(env, id).configure({ ...spec, region: null });
  await inSuccession(regions, (place) =>
    pipeTaskOf(env, id, place.region).configure({ ...spec, ...place }),
  );
  await settleReader(env, id, view);
  return store.load(id);
}
