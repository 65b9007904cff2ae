import type { Context } from "hono";
import { networkOf } from "../../core/auth/failures.ts";
import { equalsInConstantTime } from "../../core/auth/password.ts";
import { fail } from "../../core/errors.ts";
import { CLIENT_HEADER, MANY_CLIENTS } from "../../core/gateway.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Env } from "../../platform/env.ts";
import type { Client, Credentials } from "../../service/accounts/authenticate.ts";
import type { Reporter } from "../../service/write/journal.ts";

type RequestContext = Context<{ Bindings: Env }>;

/** What a gateway that has the key says: the address of its client, or `MANY_CLIENTS`. */
function vouchedAddress({ env, req }: RequestContext): string | null {
  const { gatewayKey } = settingsOf(env);
  const [, key, address] = /^(.+) (\S+)$/.exec(req.header(CLIENT_HEADER) ?? "") ?? [];
  return gatewayKey !== null && key && equalsInConstantTime(key, gatewayKey) ? address : null;
}

export function isTrustedGateway(context: RequestContext): boolean {
  return vouchedAddress(context) !== null;
}

/** Of a list, only the last address was written by the proxy. The sender chose those before it. */
function forwardedAddress(context: RequestContext): string | null {
  const { env, req } = context;
  const { addressHeader } = settingsOf(env);
  const vouched = vouchedAddress(context);
  if (vouched !== null && vouched !== MANY_CLIENTS) return vouched;
  const list = addressHeader === null ? undefined : req.header(addressHeader);
  return list?.slice(list.lastIndexOf(",") + 1).trim() || null;
}

/** workerd on its own gives the other end of the connection, as `host:port`. Cloudflare does not. */
function peerAddress({ req }: RequestContext): string | null {
  const peer = req.raw.cf?.clientIp;
  return typeof peer === "string" ? peer.replace(/^\[|\]?:\d+$/g, "") : null;
}

export function addressOf(context: RequestContext): string | null {
  return forwardedAddress(context) ?? peerAddress(context);
}

export function clientOf(context: RequestContext): Client {
  const forwarded = forwardedAddress(context);
  const address = forwarded ?? peerAddress(context);
  return {
    network: address && networkOf(address),
    mayBeProxy: forwarded === null,
    agent: context.req.header("User-Agent") ?? "",
  };
}

export function refuseMissingCredentials(): never {
  fail(
    "CREDENTIALS_MISSING",
    'Send "Authorization: Basic" with a user and password, or "Bearer" with a token.',
  );
}

export function credentialsOf(authorization: string | undefined): Credentials {
  const [, scheme = "", value] = /^(\w+) +(\S+)\s*$/.exec(authorization ?? "") ?? [];
  if (scheme.toLowerCase() === "bearer") return { token: value };
  if (scheme.toLowerCase() !== "basic") refuseMissingCredentials();
  const pair = Buffer.from(value, "base64").toString();
  const colon = pair.indexOf(":");
  if (colon >= 0) return { user: pair.slice(0, colon), password: pair.slice(colon + 1) };
  const details = { iotdbStatus: 400, iotdbCode: 303 };
  fail("CREDENTIALS_WRONG", "Basic credentials are user:password in base64.", details);
}

export function reporterOf(context: RequestContext): Required<Reporter> {
  return { env: context.env, waitUntil: (work) => context.executionCtx.waitUntil(work) };
}
