/** What the routes share whose connections are gathered: in a hub, or in a gateway. */
import { z } from "@hono/zod-openapi";
import type { Context } from "hono";
import { fail, HeadraceError, messageOf, newerFormatIn } from "../../core/errors.ts";
import { MIB, NAME_CHARACTERS_MAX, READINGS_BYTES_MAX } from "../../core/limits.ts";
import {
  BATCH_BYTES,
  BATCH_MESSAGES,
  type Message,
  type Share,
  type Verdict,
} from "../../formats/gather/contract.ts";
import { parseJson } from "../../formats/json/parse.ts";
import type { Env } from "../../platform/env.ts";
import { checked, type Schema } from "../../service/caller.ts";
import { PEER_HEADER } from "../../service/gather/login.ts";
import type { Reporter } from "../../service/write/journal.ts";
import { readBody, releaseBody } from "./body.ts";
import { addressOf, isTrustedGateway, reporterOf } from "./client.ts";
import { type App, describe, jsonResponse } from "./route.ts";

type RequestContext = Context<{ Bindings: Env }>;

/** A full batch in base64, with names that are all escapes. */
const BATCH_BODY_BYTES_MAX = 12 * MIB;
/** Leaves room above it for every part of a share. */
const SEQUENCE = z
  .number()
  .int()
  .min(0)
  .max(2 ** 52);

export const NAME = z.string().max(NAME_CHARACTERS_MAX);
export const PAYLOAD = z.string().describe("In base64");
export const FAILURE = z.object({ code: z.string(), message: z.string() });
export const ADMISSION = z.looseObject({ ticket: z.string(), gatherMs: z.number() });

const ORIGIN = z.object({
  ticket: z.string().max(2 * NAME_CHARACTERS_MAX),
  clientId: NAME,
  address: NAME.nullable().describe("As the gateway saw it"),
  numbers: z
    .object({ producer: z.uuid(), first: SEQUENCE, last: SEQUENCE })
    .optional()
    .describe("The same when the share is sent again, so that it is stored once"),
});
const VERDICT = z.object({
  failure: FAILURE.optional(),
  refused: z.array(FAILURE.extend({ at: z.number() })).optional(),
  stored: z.array(z.looseObject({ points: z.number(), receipt: z.string() }).nullable()).optional(),
});

/** Hands a new socket to one of `count` hubs, which keeps it, and gives the client's end. */
export async function socketAtHub(
  hubs: DurableObjectNamespace,
  count: number,
  peer: object,
): Promise<WebSocket | null> {
  const headers = { Upgrade: "websocket", [PEER_HEADER]: encodeURIComponent(JSON.stringify(peer)) };
  const { webSocket } = await hubs
    .getByName(String(Math.floor(Math.random() * count)))
    .fetch("https://hub/", { headers })
    .catch((error) => {
      throw (
        newerFormatIn(error) ??
        new HeadraceError("UNAVAILABLE", `The hub is restarting: ${messageOf(error)} Try again.`)
      );
    });
  return webSocket;
}

/** A message as it travels from a gateway. */
type Sent<M extends Message> = Omit<M, "payload"> & { readonly payload: string };

export interface BatchRoute<M extends Message> {
  readonly path: string;
  readonly summary: string;
  /** The route that gives its tickets. */
  readonly loginPath: string;
  readonly message: Schema<Sent<M>>;
  write(reporter: Reporter, shares: readonly Share<M>[]): Promise<Verdict[]>;
}

function sharesOf<M extends Message>(
  context: RequestContext,
  sent: readonly (z.infer<typeof ORIGIN> & { messages: Sent<M>[] })[],
): Share<M>[] {
  const [gateway, isTrusted] = [addressOf(context), isTrustedGateway(context)];
  let [count, payloadBytes] = [0, 0];
  return sent.map(({ ticket, clientId, address, numbers, messages }) => ({
    ticket,
    clientId,
    // Without its key, only the gateway's own address is known to be true.
    address:
      address === null || address === gateway || isTrusted
        ? (address ?? gateway)
        : `${address} via ${gateway}`,
    numbers,
    messages: messages.map((message) => {
      const payload: Uint8Array = Buffer.from(message.payload, "base64");
      payloadBytes += payload.length;
      if (++count > BATCH_MESSAGES || payloadBytes > BATCH_BYTES + READINGS_BYTES_MAX) {
        fail("TOO_LARGE", "The batch has too many messages, or too large ones. Send it in parts.");
      }
      return { ...message, payload } as M;
    }),
  }));
}

/** One request speaks for many users, so each share has its own ticket and the request has no login. */
export function batchRoute<M extends Message>(app: App, spec: BatchRoute<M>): void {
  const { path, summary } = spec;
  const share = ORIGIN.extend({ messages: z.array(spec.message) });
  const body = z.object({ shares: z.array(share).max(BATCH_MESSAGES).default([]) });
  const reply = z.object({ verdicts: z.array(VERDICT) });
  const description = describe({ method: "post", path, summary, body, reply });
  app.openAPIRegistry.registerPath({ ...description, security: [] });
  const answer = async (context: RequestContext): Promise<Response> => {
    const bytes = await readBody(context.req.raw, BATCH_BODY_BYTES_MAX);
    const { shares } = checked(body, bytes.length > 0 ? parseJson(bytes) : {}, "body");
    const verdicts = await spec.write(reporterOf(context), sharesOf<M>(context, shares));
    if (verdicts.every(({ failure }) => failure?.code === "CREDENTIALS_WRONG")) {
      const cause = verdicts[0]?.failure?.message;
      if (cause) fail("CREDENTIALS_WRONG", cause);
      fail("CREDENTIALS_MISSING", `Send shares, each with a ticket from GET ${spec.loginPath}.`);
    }
    return jsonResponse(JSON.stringify({ verdicts }));
  };
  app.post(path, (context) => answer(context).finally(() => releaseBody(context.req.raw)));
}
