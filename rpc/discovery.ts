/**
 * A Discovery asks one topic's or pipe's discoverer which tables to follow. After each round it
 * stores a changed list as unpublished, gives it to the catalog, which refreshes the readers, and
 * then stores it as published. Its alarm repeats a publication that a crash has cut short. A round
 * that fails keeps the last good list.
 */

import type { Attributes } from "../core/attributes/keys.ts";
import type { DiscoveryConfig } from "../core/discovery/config.ts";
import type { DiscoveryStatus } from "../core/discovery/names.ts";
import { fail, quoted } from "../core/errors.ts";
import type { Editioned } from "../core/reader.ts";
import type { Model } from "../core/tablet.ts";
import { allSettled } from "../platform/async.ts";
import type { Env } from "../platform/env.ts";
import { readerCatalog, topicCatalog } from "./catalog.ts";
import { remote } from "./stub.ts";

export interface DiscoverySpec extends Editioned {
  /** A topic's id, or the id of a pipe's reader. */
  readonly id: string;
  readonly dialect: Model;
  /** Of the topic or the pipe's source, with their secrets sealed. */
  readonly attributes: Attributes;
  readonly config: DiscoveryConfig;
}

/** The functions below say what each call does. */
export interface DiscoveryApi {
  start(spec: DiscoverySpec): Promise<{ warnings: string[] }>;
  rehearse(spec: DiscoverySpec): Promise<{ warnings: string[] }>;
  adopt(spec: DiscoverySpec): Promise<void>;
  stop(asOf: Editioned): Promise<void>;
  status(): Promise<DiscoveryStatus | null>;
  /**
   * Runs a round now if the built-in table's rows of `subscribeId` may matter to it. Gives the error
   * if they certainly do and it failed.
   */
  rowsChanged(subscribeId: string): Promise<string | null>;
}

function discoveryOf(env: Env, id: string): DiscoveryApi {
  return remote(env, "DISCOVERY", id);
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

export interface DiscoveryOwner {
  readonly kind: "topic" | "pipe";
  readonly name: string;
  readonly dialect: Model;
}

/** Every topic and pipe that has a discovery, by that discovery's id. */
export async function discoveryOwners(env: Env): Promise<Map<string, DiscoveryOwner>> {
  const [topics, readers] = await Promise.all([
    topicCatalog(env).topics(),
    readerCatalog(env).readers(),
  ]);
  const owners = new Map<string, DiscoveryOwner>();
  for (const { id, name, dialect, config } of topics) {
    if (config.discovery) owners.set(id, { kind: "topic", name, dialect });
  }
  for (const reader of readers) {
    if (reader.kind !== "pipe" || reader.discovery === null) continue;
    owners.set(reader.discovery, { kind: "pipe", name: reader.name, dialect: reader.dialect });
  }
  return owners;
}
