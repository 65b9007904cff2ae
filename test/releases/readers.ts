/** Makes groups and pipes, and waits for them to get somewhere. */
import { equal, ok } from "node:assert";
import type { Json } from "../support/client.ts";
import { eventually } from "../support/service.ts";
import { RECEIVER, SEALED_HEADER } from "./notes.ts";
import { pairs, type Scene } from "./scene.ts";

type Attributes = Record<string, string>;

/** A group on a topic of its own name. */
export async function subscribe(
  { service }: Scene,
  name: string,
  topic: Attributes,
  options: object = {},
  dialect: "tree" | "table" = "tree",
) {
  const path = `/v1/groups/${name}/subscriptions/${name}`;
  await service[dialect](`CREATE TOPIC ${name} WITH ${pairs(topic)}`);
  await service.ok("PUT", path, options);
  return {
    path,
    /** Leases exactly `count` messages. */
    async take(count: number, leaseMs = 30_000): Promise<Json[]> {
      const request = { consumer: "c", maxMessages: count, leaseMs, waitMs: 10_000 };
      const { messages } = await service.ok("POST", `${path}/poll`, request);
      equal(messages.length, count);
      return messages;
    },
    judge: (verdict: string, ...messages: Json[]) =>
      service.ok("POST", `${path}/${verdict}`, { ids: messages.map(({ id }) => id) }),
  };
}

export function createPipe(
  { service }: Scene,
  name: string,
  source: Attributes,
  { processor = {}, sink = {} }: { processor?: Attributes; sink?: Attributes } = {},
): Promise<unknown> {
  const header = { [`header.${SEALED_HEADER.name}`]: SEALED_HEADER.value };
  const http = { sink: "http-sink", url: `${RECEIVER}/${name}`, ...header, ...sink };
  return service.ok("POST", "/v1/pipes", { name, source, processor, sink: http });
}

export function pipeComesTo({ service }: Scene, name: string, isThere: (status: Json) => boolean) {
  return eventually(async () => {
    const status = await service.ok("GET", `/v1/pipes/${name}`);
    ok(isThere(status), JSON.stringify(status));
  }, 60_000);
}

export const isDrained = ({ remainingEvents }: Json): boolean => remainingEvents === 0;
export const isFailing = ({ lastError }: Json): boolean => lastError !== null;
export const post = (path: string, body: object = {}) => ({ method: "POST", path, body });
