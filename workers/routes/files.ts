import { z } from "@hono/zod-openapi";
import { readScope } from "../../core/auth/checks.ts";
import { fail, quoted } from "../../core/errors.ts";
import { settingsOf } from "../../core/settings.ts";
import { fileName } from "../../core/storage/manifest.ts";
import { inFlushOrder } from "../../core/storage/order.ts";
import { ALL_TIME } from "../../core/time.ts";
import type { LiveRegion } from "../../durable-objects/catalog/bindings.ts";
import { regionAt } from "../../durable-objects/common/stubs.ts";
import { watchForDamage } from "../../durable-objects/region/source.ts";
import { exportFile, tabletsToTsFile } from "../../storage/index.ts";
import { type App, BYTES, type Call, route } from "../http.ts";
import { visibleRegions } from "./regions.ts";

export function tsFileResponse(bytes: Uint8Array): Response {
  const headers = {
    "Content-Type": "application/octet-stream",
    "X-Content-Type-Options": "nosniff",
  };
  return new Response(bytes, { headers });
}

async function readableRegions(call: Pick<Call, "env" | "principal">): Promise<LiveRegion[]> {
  const scope = readScope(call.principal);
  return (await visibleRegions(call)).filter(({ model, database }) =>
    scope.mayTouch(model, database),
  );
}

export function fileRoutes(app: App): void {
  route(
    app,
    {
      method: "get",
      path: "/v1/files",
      summary: "The TsFiles, each region's in the order in which later values come last",
      query: z.object({ database: z.string().optional(), replica: z.string().optional() }),
      reply: z.object({
        files: z.array(
          z.looseObject({
            region: z.string(),
            name: z.string(),
            sequence: z.boolean(),
            bytes: z.number(),
            url: z.string(),
          }),
        ),
      }),
    },
    async (call) => {
      const { database: wanted, replica } = call.query;
      const regions = (await readableRegions(call)).filter(
        ({ model, database, ref }) =>
          ref.replica === replica &&
          (!wanted || database === (model === "table" ? wanted.toLowerCase() : wanted)),
      );
      const files = await Promise.all(
        regions.map(async ({ id, ref, database, model }) => {
          const listed = await regionAt(call.env, ref).files(ref);
          return inFlushOrder(listed?.manifest.files ?? []).map((file) => ({
            region: id,
            database,
            model,
            name: fileName(file),
            sequence: file.sequence,
            bytes: file.bytes,
            points: file.points,
            progressIndex: file.progressIndex,
            startTime: BigInt(file.range.start),
            endTime: BigInt(file.range.end),
            origin: file.origin,
            url: `/v1/files/${id}/${file.id}/${fileName(file)}`,
          }));
        }),
      );
      return { files: files.flat() };
    },
  );

  route(
    app,
    {
      method: "get",
      path: "/v1/files/{region}/{id}/{name}",
      summary: "A TsFile, without what has been deleted or what the user may not read",
      reply: BYTES,
    },
    async (call) => {
      const { env, principal } = call;
      const region = (await readableRegions(call)).find(({ id }) => id === call.param("region"));
      const found =
        region && (await regionAt(env, region.ref).file(region.ref, Number(call.param("id"))));
      if (!region || !found || fileName(found.file) !== call.param("name")) {
        fail(
          "FILE_NOT_FOUND",
          `There is no file ${quoted(call.param("name"))}. It may have been compacted: list the files again.`,
        );
      }
      const exported = exportFile({
        ...found,
        bucket: env.FILES,
        precision: settingsOf(env).precision,
        now: Date.now(),
        scope: principal.root ? null : readScope(principal),
        range: ALL_TIME,
      });
      const bytes = await watchForDamage(env, region.ref, exported);
      return tsFileResponse(bytes ?? tabletsToTsFile([]));
    },
  );
}
