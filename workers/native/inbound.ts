/** The routes through which a gateway hands on what IoTDB's pipes send. */
import { z } from "@hono/zod-openapi";
import { parseJson } from "../../formats/json/parse.ts";
import { BINARY_TYPE } from "../../formats/message.ts";
import { checkFrame, readFrames } from "../../formats/tablet/binary.ts";
import { STEP, STEPS_MAX } from "../../formats/thrift/pipe/steps.ts";
import { checked } from "../../service/caller.ts";
import {
  connect,
  hangUp,
  receiveTablets,
  SENDER_OPTIONS,
  senderOf,
  stampFile,
  WRITE_OPTIONS,
} from "../../service/inbound/sender.ts";
import { applySteps } from "../../service/inbound/steps.ts";
import { readBody } from "../http/body.ts";
import { type App, BYTES, route } from "../http/route.ts";

const STEPS = z.object({ steps: z.array(STEP).max(STEPS_MAX) });

export function inboundRoutes(app: App): void {
  const post = { method: "post", query: SENDER_OPTIONS } as const;

  route(
    app,
    {
      ...post,
      path: "/v1/inbound/connect",
      summary: "For the gateway: a pipe of IoTDB has connected",
      body: z.object({ precision: z.string(), sendsData: z.boolean() }),
    },
    (call) => connect(senderOf(call, call.query), call.body),
  );

  route(
    app,
    {
      ...post,
      path: "/v1/inbound/hang-up",
      summary: "For the gateway: IoTDB has closed all its connections",
    },
    (call) => hangUp(senderOf(call, call.query)),
  );

  route(
    app,
    {
      ...post,
      path: "/v1/inbound/file",
      summary: "For the gateway: the stamp for a file that IoTDB has begun to send",
      body: z.object({ name: z.string().max(4096) }),
      reply: z.object({ stamp: z.array(z.int()) }),
    },
    async (call) => ({ stamp: await stampFile(senderOf(call, call.query), call.body.name) }),
  );

  route(
    app,
    {
      ...post,
      path: "/v1/inbound/tablets",
      summary: "For the gateway: store a pipe's writes, or a part of a file",
      query: WRITE_OPTIONS,
      reads: { [BINARY_TYPE]: BYTES },
    },
    async (call) => {
      const tablets = readFrames(await readBody(call.context.req.raw)).map(checkFrame);
      await receiveTablets(senderOf(call, call.query), tablets, call.query);
    },
  );

  route(
    app,
    {
      ...post,
      path: "/v1/inbound/steps",
      summary: "For the gateway: apply a pipe's deletions and changes of schema, in order",
      reads: {
        "application/json": z.object({ steps: z.array(z.looseObject({ kind: z.string() })) }),
      },
    },
    async (call) => {
      const { steps } = checked(STEPS, parseJson(await readBody(call.context.req.raw)), "body");
      await applySteps(senderOf(call, call.query), steps);
    },
  );
}
