import { z } from "@hono/zod-openapi";
import { settingsOf } from "../../core/settings.ts";
import { ticksOf } from "../../core/time.ts";
import { printReceipt, type Written } from "../../core/write/receipt.ts";
import { BINARY_TYPE } from "../../formats/message.ts";
import { readWriteBody } from "../../formats/write-body.ts";
import { ingest } from "../../service/write/ingest.ts";
import { writeReadings } from "../../service/write/readings.ts";
import { readBody } from "../http/body.ts";
import { type App, BYTES, type Call, jsonResponse, route } from "../http/route.ts";
import { ingestOptionsOf } from "../http/write-id.ts";
import { READING, TABLET, WRITTEN } from "./shapes.ts";

export const READING_OPTIONS = z.object({
  strings: z
    .enum(["text", "infer"])
    .optional()
    .describe("With infer, a string in a reading is the number, boolean or null that it spells"),
  aligned: z
    .enum(["true", "false"])
    .optional()
    .describe("Whether a reading's new device is aligned"),
});

async function write(call: Call<undefined, z.infer<typeof READING_OPTIONS>>): Promise<Written> {
  const { env, context } = call;
  const bytes = await readBody(context.req.raw);
  const options = await ingestOptionsOf(call, bytes);
  const isBinary = context.req.header("Content-Type")?.startsWith(BINARY_TYPE) ?? false;
  const form = { isBinary, strings: call.query.strings, aligned: call.query.aligned === "true" };
  const content = readWriteBody(bytes, form, ticksOf(Date.now(), settingsOf(env).precision));
  return "tablets" in content
    ? ingest(env, content.tablets, options)
    : writeReadings(env, content.readings, options);
}

export function dataRoutes(app: App): void {
  const body = z.union([z.object({ tablets: z.array(TABLET) }), READING, z.array(READING)]);
  route(
    app,
    {
      method: "post",
      path: "/v1/write",
      summary: "Write tablets or plain readings, creating missing databases and schema",
      reads: { "application/json": body, [BINARY_TYPE]: BYTES },
      takesWriteId: true,
      query: READING_OPTIONS,
      reply: WRITTEN,
    },
    async (call) => {
      const { points, receipt, expiredRows } = await write(call);
      return jsonResponse(JSON.stringify({ points, receipt: printReceipt(receipt), expiredRows }));
    },
  );
}
