import type { Attributes } from "../../core/attributes/keys.ts";
import type { DiscoveryConfig } from "../../core/discovery/config.ts";
import type { DiscoveryStatus } from "../../core/discovery/status.ts";
import type { Editioned } from "../../core/edition.ts";
import { fail, quoted } from "../../core/errors.ts";
import type { Model } from "../../core/tablet.ts";
import { allSettled } from "../common/async.ts";
import type { Env } from "../common/env.ts";
import { type Remote, remote } from "../common/stubs.ts";
import type { Discovery } from "./discovery.ts";
import { discoveryOwners } from "./owners.ts";

export interface DiscoverySpec extends Editioned {
  /** A topic's id, or the id of a pipe's reader. */
  readonly id: string;
  readonly dialect: Model;
  /** Of the topic or the pipe's source, with their secrets sealed. */
  readonly attributes: Attributes;
  readonly config: DiscoveryConfig;
}

function discoveryOf(env: Env, id: string): Remote<Discovery> {
  return remote(env.DISCOVERY, id);
}

/**
 * Starts a discovery, and answers once the first round is published. If that round fails, nothing
 * is stored. Create the owner next: without one it removes itself.
 * Publishing calls `refresh` on the owners of its readers, so hold no lock that `refresh` takes.
 */
export function startDiscovery(env: Env, spec: DiscoverySpec): Promise<{ warnings: string[] }> {
  return discoveryOf(env, spec.id).start(spec);
}

/** Runs one round under `spec`, and fails as `startDiscovery` would. It changes nothing. */
export function rehearseDiscovery(env: Env, spec: DiscoverySpec): Promise<{ warnings: string[] }> {
  return discoveryOf(env, spec.id).rehearse(spec);
}

/**
 * Gives a discovery the attributes that its owner has stored, and publishes a round under them. If
 * that round fails, the last good list stays, as after any other.
 */
export function adoptDiscovery(env: Env, spec: DiscoverySpec): Promise<void> {
  return discoveryOf(env, spec.id).adopt(spec);
}

/** May be repeated. It publishes, as `startDiscovery` does. With an `edition`, a later one runs on. */
export function stopDiscovery(env: Env, id: string, edition = Infinity): Promise<void> {
  return discoveryOf(env, id).stop({ edition });
}

export function discoveryStatus(env: Env, id: string): Promise<DiscoveryStatus | null> {
  return discoveryOf(env, id).status();
}

/** Answers once all that follow the built-in rows of `subscribeId` have read them again. */
export async function rediscover(env: Env, subscribeId: string): Promise<void> {
  await allSettled(
    Array.from(await discoveryOwners(env), async ([id, { kind, name }]) => {
      const error = await discoveryOf(env, id).rowsChanged(subscribeId);
      if (error === null) return;
      fail(
        "UNAVAILABLE",
        `The change is stored, but the ${kind} ${quoted(name)} does not follow it yet. ${error}`,
      );
    }),
  );
}
