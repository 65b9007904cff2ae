import { z } from "@hono/zod-openapi";
import { METERS } from "../../core/cost/prices.ts";
import type { ErrorCode } from "../../core/errors.ts";
import { IOTDB_CODES } from "../../formats/iotdb-codes.ts";
import { estimateCost } from "../../service/status/cost.ts";
import { BY_URGENCY, receiptStatus, regionStatuses } from "../../service/status/regions.ts";
import { listRejections, noteRefusedElsewhere } from "../../service/write/rejections.ts";
import { type App, route } from "../http/route.ts";
import { DIALECT } from "./shapes.ts";

const READER = { kind: z.enum(["pipe", "subscription"]), name: z.string() };
export function regionRoutes(app: App): void {
  route(
    app,
    {
      method: "get",
      path: "/v1/regions",
      summary: "Each region's log, and who holds it",
      reply: z.object({
        regions: z.array(
          z.object({
            region: z.string(),
            database: z.string(),
            model: DIALECT,
            firstIndex: z.number(),
            lastIndex: z.number(),
            flushedIndex: z.number(),
            safeDeleteIndex: z.number(),
            hotBytes: z.number(),
            fileBytes: z.number(),
            dropped: z.boolean(),
            load: z.object({
              requestsPerSecond: z.number(),
              logBytesPerSecond: z.number(),
              sqliteBytes: z.number(),
              share: z.number().describe("Of the limit that is nearest. 1 is at it."),
            }),
            nearLimit: z.boolean(),
            growStatement: z.string().nullable().describe("Adds the regions that the load needs"),
            lastError: z.string().nullable().describe("Damage, failing maintenance or a full disk"),
            lostEntries: z.array(z.number()).describe("Log entries damaged before their flush"),
            heldBy: z.array(z.looseObject({ ...READER, index: z.number() })),
          }),
        ),
      }),
    },
    regionStatuses,
  );

  route(
    app,
    {
      method: "get",
      path: "/v1/cost",
      summary: "A model of a month's bill on Cloudflare, if the latest traffic goes on",
      reply: z.object({
        isModel: z.literal(true),
        dollars: z.number(),
        meters: z.array(
          z.object({
            meter: z.enum(METERS),
            name: z.string(),
            used: z.number(),
            dollars: z.number(),
          }),
        ),
        regions: z
          .array(z.looseObject({ region: z.string(), database: z.string(), seconds: z.number() }))
          .describe("What each was asked in a second, on average over its last `seconds`"),
      }),
    },
    estimateCost,
  );

  route(
    app,
    {
      method: "get",
      path: "/v1/receipts/{receipt}",
      summary: "Where a write stands with each pipe and subscription that selects it",
      reply: z.object({
        readers: z.array(z.looseObject({ ...READER, state: z.enum(BY_URGENCY) })),
      }),
    },
    (call) => receiptStatus(call, call.param("receipt")),
  );
}

const REJECTION = z.object({
  firstAt: z.number(),
  lastAt: z.number(),
  count: z.number().describe("How often this sender was refused for this cause"),
  requestId: z.string(),
  route: z.string(),
  user: z.string().nullable().describe("Without `authenticated`, only the name that was claimed"),
  authenticated: z.boolean(),
  address: z.string().nullable(),
  userAgent: z.string().nullable(),
  code: z.string(),
  message: z.string().describe("Of the latest one"),
  device: z.string().optional().describe("A path, or a table with tags: farm.pumps,id=p1"),
  column: z.string().optional(),
  expiredRows: z.number().optional().describe("Rows left out of writes that were otherwise stored"),
  badLines: z.number().optional().describe("Line protocol: the lines that were not stored"),
});

export function rejectionRoutes(app: App): void {
  route(
    app,
    {
      method: "get",
      path: "/v1/rejections",
      summary: "One's own refused writes, the newest first; with SYSTEM, all",
      reply: z.object({ rejections: z.array(REJECTION) }),
    },
    async (call) => ({ rejections: await listRejections(call) }),
  );
  route(
    app,
    {
      method: "post",
      path: "/v1/rejections",
      summary: "List a write of one's own that a gateway has refused",
      body: z.object({
        route: z
          .string()
          .regex(/^[\w -]{1,64}$/)
          .describe("The call, in the gateway's protocol"),
        code: z.enum(Object.keys(IOTDB_CODES) as ErrorCode[]),
        message: z.string(),
        device: z.string().optional(),
        column: z.string().optional(),
      }),
    },
    async ({ body: { route, ...cause } }) => noteRefusedElsewhere(route, cause),
  );
}
