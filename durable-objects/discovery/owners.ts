import type { Model } from "../../core/tablet.ts";
import type { Env } from "../common/env.ts";
import { catalogOf } from "../common/stubs.ts";

export interface DiscoveryOwner {
  readonly kind: "topic" | "pipe";
  readonly name: string;
  readonly dialect: Model;
}

/** Every topic and pipe that has a discovery, by that discovery's id. */
export async function discoveryOwners(env: Env): Promise<Map<string, DiscoveryOwner>> {
  const catalog = catalogOf(env);
  const [topics, readers] = await Promise.all([catalog.topics(), catalog.readers()]);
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
