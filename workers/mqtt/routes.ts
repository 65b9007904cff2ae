/** MQTT over WebSocket, and the two requests that a gateway makes for its MQTT connections. */
import { z } from "@hono/zod-openapi";
import type { Context } from "hono";
import { fail } from "../../core/errors.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Message } from "../../formats/mqtt/contract.ts";
import type { Env } from "../../platform/env.ts";
import { describeCaller, requireRootPassword } from "../../service/accounts/authenticate.ts";
import { admit } from "../../service/gather/login.ts";
import type { Peer } from "../../service/mqtt/login.ts";
import { writeMessages } from "../../service/mqtt/messages.ts";
import { addressOf, clientOf } from "../http/client.ts";
import { ADMISSION, batchRoute, FAILURE, NAME, PAYLOAD, socketAtHub } from "../http/hubs.ts";
import { type App, route } from "../http/route.ts";
import { isUpgrade, protocolsOf, switchProtocols } from "../http/sockets.ts";

const PROTOCOLS = ["mqtt", "mqttv3.1"];
const LOGIN_PATH = "/v1/mqtt/login";

/** The device logs in with its CONNECT, so the hub takes the socket of anyone. */
async function openSocket(context: Context<{ Bindings: Env }>): Promise<Response> {
  const { env } = context;
  requireRootPassword(env);
  if (!isUpgrade(context) || !protocolsOf(context).some((name) => PROTOCOLS.includes(name))) {
    fail("INVALID_REQUEST", 'This is MQTT over WebSocket. Connect with the subprotocol "mqtt".');
  }
  const peer: Peer = { address: addressOf(context), mayBeProxy: clientOf(context).mayBeProxy };
  const socket = await socketAtHub(env.MQTT_HUB, settingsOf(env).mqttHubs, peer);
  return switchProtocols(context, socket, PROTOCOLS);
}

export function mqttRoutes(app: App): void {
  app.get("/mqtt", openSocket);

  route(
    app,
    {
      method: "get",
      path: LOGIN_PATH,
      summary: "For a gateway: as /v1/session, with a ticket that publishes as the caller",
      // A device that cannot log in is listed among the refused writes.
      servesWrites: true,
      reply: ADMISSION,
    },
    async (call) => {
      const { env, credentials } = call;
      const admission = await admit(env, credentials(), settingsOf(env).mqttGatherMs);
      return { ...describeCaller(call), ...admission };
    },
  );

  batchRoute<Message>(app, {
    path: "/v1/mqtt/publish",
    summary: "For a gateway: store the MQTT messages of many connections, each by its ticket",
    loginPath: LOGIN_PATH,
    message: z.object({
      topic: NAME,
      payload: PAYLOAD,
      refusal: FAILURE.extend({ code: z.enum(["INVALID_REQUEST", "TOO_LARGE"]) }).optional(),
    }),
    write: writeMessages,
  });
}
