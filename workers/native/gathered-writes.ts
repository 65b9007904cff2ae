/** Writes that share calls and rows with other connections': a write stream's, and a gateway's. */
import { z } from "@hono/zod-openapi";
import { fail } from "../../core/errors.ts";
import { NAME_CHARACTERS_MAX } from "../../core/limits.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Admission } from "../../formats/gather/contract.ts";
import type { WriteMessage } from "../../formats/write-body.ts";
import { PRODUCER_PATTERN } from "../../formats/write-stream/frames.ts";
import type { StreamTerms } from "../../formats/write-stream/streams.ts";
import { describeCaller } from "../../service/accounts/authenticate.ts";
import { writeBodies } from "../../service/gather/bodies.ts";
import { admit } from "../../service/gather/login.ts";
import { addressOf } from "../http/client.ts";
import { ADMISSION, batchRoute, PAYLOAD, socketAtHub } from "../http/hubs.ts";
import { type App, type Call, route } from "../http/route.ts";
import { isUpgrade, streamCredentials, switchProtocols } from "../http/sockets.ts";
import { READING_OPTIONS } from "./data.ts";

const LOGIN_PATH = "/v1/write/login";

const STREAM_OPTIONS = READING_OPTIONS.extend({
  producer: z
    .string()
    .regex(PRODUCER_PATTERN, "Give the one that an earlier stream was told, or none for a new one")
    .optional()
    .describe("That of an earlier stream, whose unanswered messages are to be sent again"),
});

function admitCaller({ env, credentials }: Call<unknown, unknown>): Promise<Admission> {
  return admit(env, credentials(), settingsOf(env).streamGatherMs);
}

async function openStream(
  call: Call<undefined, z.infer<typeof STREAM_OPTIONS>>,
): Promise<Response> {
  const { env, context, query } = call;
  if (!isUpgrade(context))
    fail("INVALID_REQUEST", "A write stream is a WebSocket. Connect with one, or POST /v1/write.");
  const terms: StreamTerms = {
    ticket: (await admitCaller(call)).ticket,
    clientId: (context.req.header("User-Agent") ?? "").slice(0, NAME_CHARACTERS_MAX),
    address: addressOf(context)?.slice(0, NAME_CHARACTERS_MAX) ?? null,
    producer: query.producer ?? crypto.randomUUID().replaceAll("-", ""),
    strings: query.strings,
    aligned: query.aligned === "true",
  };
  const socket = await socketAtHub(env.WRITE_HUB, settingsOf(env).streamHubs, terms);
  return switchProtocols(context, socket);
}

export function gatheredWriteRoutes(app: App): void {
  route(
    app,
    {
      method: "get",
      path: "/v1/write/stream",
      summary:
        "A WebSocket for small writes. Each message is a sequence and a body of /v1/write, and is answered when it is durable",
      servesWrites: true,
      query: STREAM_OPTIONS,
      credentials: streamCredentials,
    },
    openStream,
  );

  route(
    app,
    {
      method: "get",
      path: LOGIN_PATH,
      summary: "For a gateway: as /v1/session, with a ticket that writes as the caller",
      reply: ADMISSION,
    },
    async (call) => ({ ...describeCaller(call), ...(await admitCaller(call)) }),
  );

  batchRoute<WriteMessage>(app, {
    path: "/v1/write/gathered",
    summary: "For a gateway: store the writes of many connections, each by its ticket",
    loginPath: LOGIN_PATH,
    message: z.object({
      payload: PAYLOAD,
      isBinary: z.boolean(),
      strings: READING_OPTIONS.shape.strings,
      aligned: z.boolean().optional(),
    }),
    write: (reporter, shares) => writeBodies(reporter, "/v1/write", shares),
  });
}
