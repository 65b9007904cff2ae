/** MQTT over WebSocket, and the two requests that a gateway makes for its MQTT connections. */
import { z } from "@hono/zod-openapi";
import type { Context } from "hono";
import { fail, HeadraceError, messageOf, newerFormatIn } from "../../core/errors.ts";
import { MIB, NAME_CHARACTERS_MAX, READINGS_BYTES_MAX } from "../../core/limits.ts";
import { settingsOf } from "../../core/settings.ts";
import { parseJson } from "../../formats/json/parse.ts";
import { BATCH_BYTES, BATCH_MESSAGES, type Share } from "../../formats/mqtt/contract.ts";
import type { Env } from "../../platform/env.ts";
import { describeCaller, requireRootPassword } from "../../service/accounts/authenticate.ts";
import { checked } from "../../service/caller.ts";
import { admit, PEER_HEADER, type Peer } from "../../service/mqtt/login.ts";
import { writeMessages } from "../../service/mqtt/messages.ts";
import { readBody, releaseBody } from "../http/body.ts";
import { addressOf, clientOf, credentialsOf, reporterOf } from "../http/client.ts";
import { type App, describe, jsonResponse, route } from "../http/route.ts";

type RequestContext = Context<{ Bindings: Env }>;

const PROTOCOL_HEADER = "Sec-WebSocket-Protocol";
const PROTOCOLS = ["mqtt", "mqttv3.1"];
/** A full batch in base64, with names that are all escapes. */
const BATCH_BODY_BYTES_MAX = 12 * MIB;

const NAME = z.string().max(NAME_CHARACTERS_MAX);
const FAILURE = z.object({ code: z.string(), message: z.string() });
const MESSAGE = z.object({
  topic: NAME,
  payload: z.string().describe("In base64"),
  refusal: FAILURE.extend({ code: z.enum(["INVALID_REQUEST", "TOO_LARGE"]) }).optional(),
});
const SHARE = z.object({
  ticket: z.string().max(2 * NAME_CHARACTERS_MAX),
  clientId: NAME,
  address: NAME.nullable().describe("As the gateway saw it"),
  messages: z.array(MESSAGE),
});
const BATCH = z.object({ shares: z.array(SHARE).max(BATCH_MESSAGES).default([]) });
const VERDICT = z.object({
  failure: FAILURE.optional(),
  refused: z.array(FAILURE.extend({ at: z.number() })).optional(),
});

/** The device logs in with its CONNECT, so the hub takes the socket of anyone. */
async function openSocket(context: RequestContext): Promise<Response> {
  const { env, req } = context;
  requireRootPassword(env);
  const offered = (req.header(PROTOCOL_HEADER) ?? "").split(",").map((name) => name.trim());
  const protocol = PROTOCOLS.find((name) => offered.includes(name));
  if (req.header("Upgrade")?.toLowerCase() !== "websocket" || !protocol) {
    fail("INVALID_REQUEST", 'This is MQTT over WebSocket. Connect with the subprotocol "mqtt".');
  }
  const peer: Peer = { address: addressOf(context), mayBeProxy: clientOf(context).mayBeProxy };
  const hub = Math.floor(Math.random() * settingsOf(env).mqttHubs);
  const { webSocket } = await env.MQTT_HUB.getByName(String(hub))
    .fetch("https://hub/", {
      headers: { Upgrade: "websocket", [PEER_HEADER]: encodeURIComponent(JSON.stringify(peer)) },
    })
    .catch((error) => {
      throw (
        newerFormatIn(error) ??
        new HeadraceError("UNAVAILABLE", `The hub is restarting: ${messageOf(error)} Try again.`)
      );
    });
  return new Response(null, { status: 101, webSocket, headers: { [PROTOCOL_HEADER]: protocol } });
}

function sharesOf(bytes: Uint8Array, gateway: string | null): Share[] {
  const { shares } = checked(BATCH, bytes.length > 0 ? parseJson(bytes) : {}, "body");
  let [count, payloadBytes] = [0, 0];
  return shares.map(({ ticket, clientId, address, messages }) => ({
    ticket,
    clientId,
    // Only the gateway's own address is known to be true.
    address: address === null || address === gateway ? gateway : `${address} via ${gateway}`,
    messages: messages.map(({ topic, payload: text, refusal }) => {
      const payload = Buffer.from(text, "base64");
      payloadBytes += payload.length;
      if (++count > BATCH_MESSAGES || payloadBytes > BATCH_BYTES + READINGS_BYTES_MAX) {
        fail("TOO_LARGE", "The batch has too many messages, or too large ones. Send it in parts.");
      }
      return { topic, payload, refusal };
    }),
  }));
}

async function publish(context: RequestContext): Promise<Response> {
  const bytes = await readBody(context.req.raw, BATCH_BODY_BYTES_MAX);
  const verdicts = await writeMessages(reporterOf(context), sharesOf(bytes, addressOf(context)));
  if (verdicts.every(({ failure }) => failure?.code === "CREDENTIALS_WRONG")) {
    const cause = verdicts[0]?.failure?.message;
    if (cause) fail("CREDENTIALS_WRONG", cause);
    fail("CREDENTIALS_MISSING", "Send shares, each with a ticket from GET /v1/mqtt/login.");
  }
  return jsonResponse(JSON.stringify({ verdicts }));
}

export function mqttRoutes(app: App): void {
  app.get("/mqtt", openSocket);

  route(
    app,
    {
      method: "get",
      path: "/v1/mqtt/login",
      summary: "For a gateway: as /v1/session, with a ticket that publishes as the caller",
      // A device that cannot log in is listed among the refused writes.
      servesWrites: true,
      reply: z.looseObject({ ticket: z.string(), gatherMs: z.number() }),
    },
    async (call) => ({
      ...describeCaller(call),
      ...(await admit(call.env, credentialsOf(call.context.req.header("Authorization")))),
    }),
  );

  // One request speaks for many users, so each share has its own ticket and the request has no login.
  const path = "/v1/mqtt/publish";
  const summary = "For a gateway: store the MQTT messages of many connections, each by its ticket";
  const reply = z.object({ verdicts: z.array(VERDICT) });
  const description = describe({ method: "post", path, summary, body: BATCH, reply });
  app.openAPIRegistry.registerPath({ ...description, security: [] });
  app.post(path, (context) => publish(context).finally(() => releaseBody(context.req.raw)));
}
