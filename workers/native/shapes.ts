import { z } from "@hono/zod-openapi";
import { CATEGORIES, DATA_TYPES } from "../../core/tablet.ts";

// These describe tablets and messages in the OpenAPI document. The codecs in formats/ check them.

export const DIALECT = z.enum(["tree", "table"]);

const TIME = z.union([z.number(), z.string()]);

export const TABLET = z
  .object({
    model: DIALECT,
    device: z.string().optional().describe("Tree model"),
    aligned: z.boolean().optional().describe("Tree model"),
    database: z.string().optional().describe("Table model"),
    table: z.string().optional().describe("Table model"),
    timestamps: z.array(TIME),
    columns: z.array(
      z.object({
        name: z.string(),
        type: z.enum(DATA_TYPES),
        category: z.enum(CATEGORIES).optional(),
        values: z.array(z.unknown()),
      }),
    ),
  })
  .openapi("Tablet");

export const READING = z
  .object({
    device: z.string(),
    timestamp: TIME.optional().describe("Without it, the time of arrival"),
    timestamps: z.array(TIME).optional().describe("Instead, for `values` that hold several rows"),
    measurements: z.array(z.string()),
    datatypes: z.array(z.enum(DATA_TYPES)).optional(),
    values: z.array(z.unknown()),
  })
  .openapi("Reading");

export const EXPIRED_ROWS = z
  .number()
  .optional()
  .describe("Rows that had outlived their TTL and were left out, if any were");

export const WRITTEN = z
  .object({ points: z.number(), receipt: z.string(), expiredRows: EXPIRED_ROWS })
  .openapi("Written");

/** Which of the given ids a commit, a nack, a redrive or their like took effect on. */
export const ACKED = z.object({ accepted: z.array(z.string()), stale: z.array(z.string()) });

export const OUTCOMES = z.object({
  outcomes: z.array(
    z.object({
      id: z.string(),
      state: z
        .enum(["parked", "pending", "done"])
        .describe("Done is delivered, overwritten meanwhile, or discarded"),
      reason: z.string().nullable(),
    }),
  ),
});

export const SELECTED_DATABASES = z.array(z.string()).describe("Those that it selects from now");

export const MESSAGE = z
  .object({
    id: z.string(),
    region: z.string(),
    firstIndex: z.number().nullable(),
    lastIndex: z.number().nullable(),
    version: z.string(),
    attempt: z.number(),
    tablets: z.array(TABLET).optional(),
    delete: z.looseObject({ model: DIALECT }).optional(),
    file: z.object({ name: z.string(), url: z.string() }).optional(),
  })
  .openapi("Message");

export const STATUS = z
  .looseObject({
    group: z.string(),
    topic: z.string(),
    lagEntries: z.number(),
    parked: z.number(),
    lastError: z.string().nullable().describe("Of a region, or of the topic's discovery"),
    databases: SELECTED_DATABASES,
    regions: z.array(
      z.looseObject({
        region: z.string(),
        committedIndex: z.number(),
        lastIndex: z.number(),
        inFlight: z.number(),
      }),
    ),
  })
  .openapi("SubscriptionStatus");
