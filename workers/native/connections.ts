import { z } from "@hono/zod-openapi";
import { fail } from "../../core/errors.ts";
import { PRESENCE_PATH } from "../../core/gateway.ts";
import { listConnections } from "../../service/status/connections.ts";
import { addressOf, isTrustedGateway } from "../http/client.ts";
import { socketAtHub } from "../http/hubs.ts";
import { type App, route } from "../http/route.ts";
import { isUpgrade, switchProtocols } from "../http/sockets.ts";

export function connectionRoutes(app: App): void {
  // A gateway has no user of its own, and is known by its key.
  app.get(PRESENCE_PATH, async (context) => {
    if (!isTrustedGateway(context)) {
      fail(
        "PERMISSION_DENIED",
        "Only a gateway that has this deployment's HEADRACE_GATEWAY_KEY is listed.",
      );
    }
    if (!isUpgrade(context)) fail("INVALID_REQUEST", "A gateway reports over a WebSocket.");
    const peer = { address: addressOf(context), connectedAt: Date.now() };
    return switchProtocols(context, await socketAtHub(context.env.GATEWAY_HUB, 1, peer));
  });

  route(
    app,
    {
      method: "get",
      path: "/v1/connections",
      summary: "How many connections each hub holds, and each port of each gateway",
      reply: z.object({
        hubs: z.array(
          z.object({
            protocol: z.enum(["mqtt", "write-stream"]),
            number: z.int(),
            connections: z.int(),
          }),
        ),
        gateways: z.array(
          z.object({
            name: z.string(),
            address: z.string().nullable(),
            connectedAt: z.number(),
            ports: z.array(
              z.object({
                protocol: z.string(),
                port: z.int(),
                tls: z.boolean(),
                connections: z.int(),
              }),
            ),
          }),
        ),
        listsGateways: z.boolean().describe("False without HEADRACE_GATEWAY_KEY"),
      }),
    },
    listConnections,
  );
}
