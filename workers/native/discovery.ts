import { z } from "@hono/zod-openapi";
import { addName, discoveries, listedNames, removeName } from "../../service/discovery/lists.ts";
import { preview } from "../../service/discovery/preview.ts";
import { type App, route } from "../http/route.ts";
import { DIALECT } from "./shapes.ts";

const ROW = "/v1/discovery/{subscribeId}/tables/{name}";
const NAMES = z.array(z.string());
const TABLES = z.object({ tables: NAMES });
const MALFORMED = z.array(z.object({ name: z.string(), reason: z.string() }));
const PREVIEW = z.object({ matches: NAMES, malformed: MALFORMED, warnings: NAMES });
const KIND = z.enum(["topic", "pipe"]);

const DISCOVERY = z.object({
  owner: z.object({ kind: KIND, name: z.string(), dialect: DIALECT }),
  names: NAMES,
  malformed: MALFORMED,
  lastError: z.string().nullable(),
  lastSuccessAt: z.number(),
});

export function discoveryRoutes(app: App): void {
  route(
    app,
    {
      method: "get",
      path: "/v1/discovery",
      summary: "Every subscribe id with its tables, and every running discovery",
      reply: z.object({
        subscribeIds: z.array(TABLES.extend({ subscribeId: z.string() })),
        metadataError: z.string().nullable().describe("Why `subscribeIds` could not be read"),
        discoveries: z.array(DISCOVERY),
      }),
    },
    discoveries,
  );

  route(
    app,
    {
      method: "get",
      path: "/v1/discovery/{subscribeId}",
      summary: "The names that the built-in table lists for a subscribe id",
      reply: TABLES,
    },
    async (call) => ({ tables: await listedNames(call, call.param("subscribeId")) }),
  );

  route(
    app,
    {
      method: "put",
      path: ROW,
      summary: "List a table or a path pattern. Its followers have it when this answers",
      reply: TABLES,
    },
    (call) => addName(call, call.param("subscribeId"), call.param("name")),
  );

  route(
    app,
    {
      method: "delete",
      path: ROW,
      summary: "Take a name off the list. Its followers have let it go when this answers",
      reply: TABLES,
    },
    (call) => removeName(call, call.param("subscribeId"), call.param("name")),
  );

  route(
    app,
    {
      method: "post",
      path: "/v1/preview",
      summary: "The series or tables that a topic's or a pipe source's attributes select now",
      body: z.object({
        dialect: DIALECT,
        attributes: z.record(z.string(), z.string()).default({}),
        kind: KIND.optional(),
      }),
      reply: PREVIEW.extend({
        otherHalf: PREVIEW.extend({ dialect: DIALECT })
          .optional()
          .describe("Of a double-living pipe"),
      }),
    },
    (call) => preview(call, call.body),
  );
}
