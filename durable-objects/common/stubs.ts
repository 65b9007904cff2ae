import { fail, messageOf, type Outcome, unwrap } from "../../core/errors.ts";
import { newerFormatIn } from "../../core/format.ts";
import type { Reader } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import type { Model } from "../../core/tablet.ts";
import type { Catalog } from "../catalog/catalog.ts";
import type { ReaderOwner, ReaderTask } from "../feed/roles.ts";
import type { KeyShard } from "../key-shard.ts";
import type { PipeRegistry } from "../pipe/pipe-registry.ts";
import type { PipeTask } from "../pipe/pipe-task.ts";
import type { Region } from "../region/region.ts";
import type { CommitState } from "../subscription/commit-state.ts";
import type { ConsumerGroup } from "../subscription/consumer-group.ts";
import type { Env } from "./env.ts";

type Unwrapped<T> = T extends { ok: true; value: infer V }
  ? V
  : T extends { ok: false }
    ? never
    : T;

/** An object's methods as a caller sees them: an `Outcome` gives its value or throws its error. */
export type Remote<T> = {
  [K in keyof T]: T[K] extends (...args: infer A) => infer R
    ? (...args: A) => Promise<Unwrapped<Awaited<R>>>
    : never;
};

type Placement = Pick<RegionRef, "location" | "jurisdiction">;
type Methods = Record<string, (...args: unknown[]) => Promise<unknown>>;

function isOutcome(result: unknown): result is Outcome<unknown> {
  return typeof result === "object" && result !== null && "ok" in result;
}

function inJurisdiction(namespace: DurableObjectNamespace, name: string): DurableObjectNamespace {
  try {
    return namespace.jurisdiction(name as DurableObjectJurisdiction);
  } catch (error) {
    // A local workerd has one place for everything, and says so by throwing.
    if (/not implemented/i.test(messageOf(error))) return namespace;
    throw error;
  }
}

/** Each call takes a fresh stub, since one that has thrown stays broken. */
export function remote<T>(
  namespace: DurableObjectNamespace,
  name: string,
  { location, jurisdiction }: Placement = {},
): Remote<T> {
  const space = jurisdiction ? inJurisdiction(namespace, jurisdiction) : namespace;
  const options = location ? { locationHint: location as DurableObjectLocationHint } : undefined;
  const call = async (method: string, args: unknown[]): Promise<unknown> => {
    let result: unknown;
    try {
      const stub = space.get(space.idFromName(name), options) as unknown as Methods;
      result = await stub[method](...args);
    } catch (error) {
      const refusal = newerFormatIn(error);
      if (refusal) throw refusal;
      const { overloaded, retryable } = error as { overloaded?: boolean; retryable?: boolean };
      if (overloaded) fail("OVERLOADED", "An object has too much to do. Slow down and try again.");
      if (retryable) fail("UNAVAILABLE", `An object is restarting: ${messageOf(error)} Try again.`);
      throw error;
    }
    return isOutcome(result) ? unwrap(result) : result;
  };
  return new Proxy({} as Remote<T>, {
    get: (_, method: string) =>
      method === "then" ? undefined : (...args: unknown[]) => call(method, args),
  });
}

export function catalogOf(env: Env): Remote<Catalog> {
  return remote(env.CATALOG, "catalog");
}

export function regionAt(env: Env, region: RegionRef): Remote<Region> {
  return remote(env.REGION, region.id, region);
}

export function keyShardOf(env: Env, shard: string): Remote<KeyShard> {
  return remote(env.KEY_SHARD, shard);
}

export function groupNamed(env: Env, group: string): Remote<ConsumerGroup> {
  return remote(env.CONSUMER_GROUP, group);
}

/** A reader's id is a UUID and a region's holds no slash, so no two pairs share a name. */
export function taskName(readerId: string, region: RegionRef): string {
  return `${readerId}/${region.id}`;
}

/** Placed with its region, whose data it buffers and parks. */
export function commitStateOf(env: Env, readerId: string, region: RegionRef): Remote<CommitState> {
  return remote(env.COMMIT_STATE, taskName(readerId, region), region);
}

export function pipeTaskOf(env: Env, pipeId: string, region: RegionRef): Remote<PipeTask> {
  return remote(env.PIPE_TASK, taskName(pipeId, region), region);
}

export function metadataTaskOf(env: Env, pipeId: string): Remote<PipeTask> {
  return remote(env.PIPE_TASK, `${pipeId}/metadata`);
}

export function registryOf(env: Env, dialect: Model): Remote<PipeRegistry> {
  return remote(env.PIPE_REGISTRY, dialect);
}

export function taskOf(
  env: Env,
  reader: Pick<Reader, "id" | "kind">,
  region: RegionRef,
): Remote<ReaderTask> {
  const namespace = reader.kind === "pipe" ? env.PIPE_TASK : env.COMMIT_STATE;
  return remote(namespace, taskName(reader.id, region), region);
}

export function ownerOf(env: Env, reader: Reader): Remote<ReaderOwner> {
  return reader.kind === "pipe"
    ? remote(env.PIPE_REGISTRY, reader.dialect)
    : remote(env.CONSUMER_GROUP, reader.group);
}
