import type { Context } from "hono";
import type { Principal } from "../core/auth/grants.ts";
import { networkOf } from "../core/auth/network.ts";
import { settingsOf } from "../core/settings.ts";
import type { Env } from "../durable-objects/common/env.ts";

/** Who presents credentials, as far as can be told without them. */
export interface Client {
  /** Failed logins are counted under this. Null where no address can be trusted. */
  readonly network: string | null;
  readonly agent: string;
}

type RequestContext = Context<{ Bindings: Env }>;

/** Of a list, only the last address was written by the proxy. The sender chose those before it. */
export function addressOf({ env, req }: RequestContext): string | null {
  const { addressHeader } = settingsOf(env);
  const list = addressHeader === null ? undefined : req.header(addressHeader);
  return list?.slice(list.lastIndexOf(",") + 1).trim() || null;
}

export function clientOf(context: RequestContext): Client {
  const address = addressOf(context);
  return { network: address && networkOf(address), agent: context.req.header("User-Agent") ?? "" };
}

/** For a password among a pipe's attributes, which is a guess of whoever wrote it there. */
export function clientFor({ id }: Principal): Client {
  return { network: `user ${id}`, agent: "" };
}
