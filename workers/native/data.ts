import { z } from "@hono/zod-openapi";
import { printReceipt } from "../../core/write/receipt.ts";
import { BINARY_TYPE } from "../../formats/message.ts";
import { checkFrame, readFrames } from "../../formats/tablet/binary.ts";
import { parseWriteBody } from "../../formats/tablet/json.ts";
import { plainUtf8 } from "../../formats/text/encoding.ts";
import { ingest } from "../../service/write/ingest.ts";
import { readBody } from "../http/body.ts";
import { type App, BYTES, jsonResponse, keyOf, route } from "../http/route.ts";
import { TABLET, WRITTEN } from "./shapes.ts";

export function dataRoutes(app: App): void {
  route(
    app,
    {
      method: "post",
      path: "/v1/write",
      summary: "Write tablets, creating missing databases and schema",
      reads: { "application/json": z.object({ tablets: z.array(TABLET) }), [BINARY_TYPE]: BYTES },
      reply: WRITTEN,
    },
    async (call) => {
      const { env, principal, context } = call;
      const bytes = await readBody(context.req.raw);
      const isBinary = context.req.header("Content-Type")?.startsWith(BINARY_TYPE);
      const tablets = isBinary
        ? readFrames(bytes).map(checkFrame)
        : parseWriteBody(plainUtf8(bytes));
      const { points, receipt, expiredRows } = await ingest(env, tablets, {
        principal,
        key: await keyOf(call, bytes),
      });
      return jsonResponse(JSON.stringify({ points, receipt: printReceipt(receipt), expiredRows }));
    },
  );
}
