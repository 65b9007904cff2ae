import { z } from "@hono/zod-openapi";
import {
  beginRestore,
  RESTORE,
  restoreFile,
  restoreStep,
  STEP,
} from "../../service/backup/restore.ts";
import {
  backUpData,
  backUpDefinitions,
  backUpRemovals,
  backUpSeries,
} from "../../service/backup/take.ts";
import type { Schema } from "../../service/caller.ts";
import { CURSOR } from "../../service/verify/cursor.ts";
import { admitUpload, bodyPieces } from "../http/body.ts";
import { type App, BYTES, type Call, route } from "../http/route.ts";

export function backupRoutes(app: App): void {
  const post = <Body>(
    spec: { path: string; summary: string; body: Schema<Body> },
    handle: (call: Call<Body>) => Promise<unknown>,
  ): void => route(app, { ...spec, method: "post", reply: z.looseObject({}) }, handle);

  post(
    {
      path: "/v1/backup/definitions",
      summary: "Schema, TTLs, accounts, discovery lists, topics and pipes, with secrets sealed",
      body: z.object({}),
    },
    (call) => backUpDefinitions(call),
  );

  post(
    {
      path: "/v1/backup/series",
      summary: "A page of one region's series",
      body: z.object({ region: z.string(), after: z.string().nullish() }),
    },
    (call) => backUpSeries(call, call.body),
  );

  post(
    {
      path: "/v1/backup/removals",
      summary: "A page of the deletions and drops that later arrivals are held against",
      body: z.object({ after: z.int().nullish() }),
    },
    (call) => backUpRemovals(call, call.body),
  );
  post(
    {
      path: "/v1/backup/data",
      summary: "The next part of all data, as a TsFile in base64",
      body: z.object({ after: CURSOR.nullish() }),
    },
    (call) => backUpData(call, call.body.after),
  );

  post(
    {
      path: "/v1/restore",
      summary: "Begin a restore into an empty deployment, or take up that of the same backup",
      body: RESTORE,
    },
    (call) => beginRestore(call, call.body),
  );

  post(
    { path: "/v1/restore/{id}", summary: "One step of a restore. It may be repeated", body: STEP },
    (call) => restoreStep(call, call.param("id"), call.body),
  );
  route(
    app,
    {
      method: "post",
      path: "/v1/restore/{id}/files",
      summary: "Restore one TsFile of the backup. It may be repeated",
      reads: { "application/octet-stream": BYTES },
      query: z.object({ database: z.string(), table: z.string().optional() }),
    },
    async (call) => {
      const { raw } = call.context.req;
      await admitUpload(raw);
      return restoreFile(call, call.param("id"), call.query, (maxBytes) =>
        bodyPieces(raw, maxBytes),
      );
    },
  );
}
