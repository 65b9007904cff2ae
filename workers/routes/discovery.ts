import { z } from "@hono/zod-openapi";
import { requireCommon } from "../../core/auth/checks.ts";
import { rowOfName } from "../../core/discovery/names.ts";
import { HeadraceError, messageOf } from "../../core/errors.ts";
import { discoveryStatus, rediscover } from "../../durable-objects/discovery/control.ts";
import { discoveryOwners } from "../../durable-objects/discovery/owners.ts";
import {
  addSubscribedTable,
  listSubscribedTables,
  listSubscribeIds,
  removeSubscribedTable,
} from "../../plugins/discoverers/metadata.ts";
import { type App, type Call, route } from "../http.ts";
import { withMetadata } from "../metadata.ts";
import { preview } from "../preview.ts";
import { DIALECT } from "../shapes.ts";
import { byName } from "../sql/session.ts";

const ROW = "/v1/discovery/{subscribeId}/tables/{name}";
const NAMES = z.array(z.string());
const TABLES = z.object({ tables: NAMES });
const MALFORMED = z.array(z.object({ name: z.string(), reason: z.string() }));
const KIND = z.enum(["topic", "pipe"]);

const DISCOVERY = z.object({
  owner: z.object({ kind: KIND, name: z.string(), dialect: DIALECT }),
  names: NAMES,
  malformed: MALFORMED,
  lastError: z.string().nullable(),
  lastSuccessAt: z.number(),
});

async function inMetadata<T>(call: Call, work: (d1: D1Database) => Promise<T>): Promise<T> {
  requireCommon(call.principal, "SYSTEM");
  return withMetadata(call.env, work);
}

/** Followers are asked even when no row changed, so that a repeat completes a failed request. */
async function changeRows(
  call: Call,
  change: (d1: D1Database, subscribeId: string, name: string) => Promise<void>,
): Promise<{ tables: string[] }> {
  const subscribeId = call.param("subscribeId");
  const tables = await inMetadata(call, async (d1) => {
    await change(d1, subscribeId, call.param("name"));
    return listSubscribedTables(d1, subscribeId);
  });
  await rediscover(call.env, subscribeId);
  return { tables };
}

function spellingOrNull(row: string): string | null {
  try {
    return rowOfName(row);
  } catch (error) {
    if (error instanceof HeadraceError) return null;
    throw error;
  }
}

/** Rows written by other means may spell the name otherwise, or be no name at all. */
async function removeName(d1: D1Database, subscribeId: string, name: string): Promise<void> {
  const rows = await listSubscribedTables(d1, subscribeId);
  const wanted = rows.includes(name) ? spellingOrNull(name) : rowOfName(name);
  for (const row of rows) {
    if (row === name || (wanted !== null && spellingOrNull(row) === wanted)) {
      await removeSubscribedTable(d1, subscribeId, row);
    }
  }
}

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
    async (call) => {
      requireCommon(call.principal, "SYSTEM");
      // Status matters most while the built-in database is down.
      const builtIn = await inMetadata(call, listSubscribeIds).then(
        (subscribeIds) => ({ subscribeIds, metadataError: null }),
        (error) => ({ subscribeIds: [], metadataError: messageOf(error) }),
      );
      const owners = Array.from(await discoveryOwners(call.env), ([id, it]) => ({ id, ...it }));
      const discoveries = await Promise.all(
        byName(owners).map(async ({ id, ...owner }) => {
          const status = await discoveryStatus(call.env, id);
          return status ? { owner, ...status } : [];
        }),
      );
      return { ...builtIn, discoveries: discoveries.flat() };
    },
  );

  route(
    app,
    {
      method: "get",
      path: "/v1/discovery/{subscribeId}",
      summary: "The names that the built-in table lists for a subscribe id",
      reply: TABLES,
    },
    async (call) => ({
      tables: await inMetadata(call, (d1) => listSubscribedTables(d1, call.param("subscribeId"))),
    }),
  );

  route(
    app,
    {
      method: "put",
      path: ROW,
      summary: "List a table or a path pattern. Its followers have it when this answers",
      reply: TABLES,
    },
    (call) => changeRows(call, (d1, id, name) => addSubscribedTable(d1, id, rowOfName(name))),
  );

  route(
    app,
    {
      method: "delete",
      path: ROW,
      summary: "Take a name off the list. Its followers have let it go when this answers",
      reply: TABLES,
    },
    (call) => changeRows(call, removeName),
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
      reply: z.object({ matches: NAMES, malformed: MALFORMED, warnings: NAMES }),
    },
    (call) => preview(call, call.body),
  );
}
