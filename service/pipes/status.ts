import type { Attributes } from "../../core/attributes/keys.ts";
import { maskAttributes } from "../../core/attributes/mask.ts";
import { requireCommon } from "../../core/auth/checks.ts";
import { userNameOf } from "../../core/auth/grants.ts";
import type { DiscoveryStatus } from "../../core/discovery/names.ts";
import { messageOf } from "../../core/errors.ts";
import type { Model } from "../../core/tablet.ts";
import type { Pipe, TaskStatus } from "../../delivery/pipes/contract.ts";
import {
  metadataTaskOf,
  type PipeTaskApi,
  pipeTaskOf,
  registryOf,
} from "../../delivery/pipes/contract.ts";
import { slowestOf } from "../../delivery/pipes/pace.ts";
import { quoteName } from "../../formats/sql/print.ts";
import type { Env } from "../../platform/env.ts";
import { discoveryStatus } from "../../rpc/discovery.ts";
import type { Caller } from "../caller.ts";
import { selectedDatabases } from "../status/selected.ts";

const WORDS: Record<Model, { other: Model; all: string; limit: string }> = {
  tree: { other: "table", all: "series", limit: "'path'='...'" },
  table: { other: "tree", all: "table", limit: "'database'='...', 'table'='...'" },
};

/** Why one half of a double-living pipe was made STOPPED, and the ways on from there. */
export function describeUnlimitedHalf({ name, dialect }: { name: string; dialect: Model }): string {
  const { other, all, limit } = WORDS[dialect];
  const pipe = `PIPE ${/^[a-z]\w*$/.test(name) ? name : quoteName(name, dialect)}`;
  return (
    `The ${dialect} half of this double-living pipe is STOPPED: only the ${other} half was limited, so this one would send every ${all}. ` +
    `In the ${dialect} dialect, run START ${pipe} to send them all, ALTER ${pipe} MODIFY SOURCE (${limit}) and then START ${pipe} to send some, or DROP ${pipe} to send none. ` +
    "Until then the log is kept for it."
  );
}

/** What stands for the metadata task where a region's id would. */
export const METADATA_TASK = "metadata";

export interface PipeStatus {
  readonly name: string;
  readonly dialect: Model;
  readonly creationTime: number;
  readonly state: Pipe["state"];
  readonly source: Attributes;
  readonly processor: Attributes;
  readonly sink: Attributes;
  readonly user: string;
  readonly consensus: boolean;
  readonly remainingEvents: number;
  readonly estimatedRemainingSeconds: number | null;
  readonly parked: number;
  readonly lastError: string | null;
  readonly failure: string | null;
  readonly gap: string | null;
  readonly databases: readonly string[];
  readonly supersededCells: number;
  readonly typeDifference: string | null;
  readonly regions: readonly (TaskStatus & { readonly region: string })[];
  readonly discovery: DiscoveryStatus | null;
}

/** By region id, the metadata task first. */
export function tasksOf(env: Env, { id, regions, metadataAfter }: Pipe): Map<string, PipeTaskApi> {
  return new Map([
    ...(metadataAfter === null ? [] : [[METADATA_TASK, metadataTaskOf(env, id)] as const]),
    ...regions.map((region) => [region.id, pipeTaskOf(env, id, region)] as const),
  ]);
}

/** A task that is not there yet, or cannot be asked, must not pass for one with nothing left to do. */
function unknownStatus(lastError: string | null): TaskStatus {
  const failure = lastError ?? undefined;
  return { remainingEvents: 1, estimatedRemainingSeconds: null, parked: 0, lastError, failure };
}

export async function statusOf(env: Env, pipe: Pipe): Promise<PipeStatus> {
  const { name, dialect, creationTime, state, user, attributes } = pipe;
  const tasks = await Promise.all(
    Array.from(tasksOf(env, pipe), async ([region, task]) => {
      const status = await task.status().catch((error) => unknownStatus(messageOf(error)));
      return { region, ...(status ?? unknownStatus(null)) };
    }),
  );
  const discovery = pipe.config.discovery && (await discoveryStatus(env, pipe.id));
  const failure = tasks.find((task) => task.failure)?.failure ?? discovery?.lastError ?? null;
  return {
    name,
    dialect,
    creationTime,
    state,
    source: maskAttributes(attributes.source),
    processor: maskAttributes(attributes.processor),
    sink: maskAttributes(attributes.sink),
    user: userNameOf(user),
    consensus: pipe.replica !== undefined,
    remainingEvents: tasks.reduce((sum, task) => sum + task.remainingEvents, 0),
    estimatedRemainingSeconds: slowestOf(tasks.map((task) => task.estimatedRemainingSeconds)),
    parked: tasks.reduce((sum, task) => sum + task.parked, 0),
    lastError: pipe.isUnlimitedHalf
      ? describeUnlimitedHalf(pipe)
      : (failure ?? tasks.find((task) => task.lastError)?.lastError ?? null),
    failure,
    gap: tasks.find((task) => task.gap)?.gap ?? null,
    databases: selectedDatabases(pipe.config.selection, discovery, pipe.regions),
    supersededCells: tasks.reduce((sum, task) => sum + (task.supersededCells ?? 0), 0),
    typeDifference: tasks.find((task) => task.typeDifference)?.typeDifference ?? null,
    regions: tasks.filter(({ region }) => region !== METADATA_TASK),
    discovery,
  };
}

/** By name, a tree pipe before its namesake. */
export async function listPipes(
  { env, principal }: Caller,
  dialect: Model | undefined,
  withConsensus: boolean,
): Promise<Pipe[]> {
  requireCommon(principal, "SYSTEM");
  const dialects: readonly Model[] = dialect ? [dialect] : ["tree", "table"];
  const pipes = (
    await Promise.all(dialects.map((model) => registryOf(env, model).list(model)))
  ).flat();
  return pipes
    .filter(({ replica }) => withConsensus || !replica)
    .sort((a, b) => Number(a.name > b.name) - Number(a.name < b.name));
}
