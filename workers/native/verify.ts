import { z } from "@hono/zod-openapi";
import { PRECISIONS } from "../../core/time.ts";
import { CURSOR } from "../../service/verify/cursor.ts";
import {
  coverageOf,
  DIGEST_SCAN,
  digestPage,
  rowPage,
  SCAN,
  SERIES,
} from "../../service/verify/verify.ts";
import { type App, route } from "../http/route.ts";
import { DIALECT } from "./shapes.ts";

export function verifyRoutes(app: App): void {
  route(
    app,
    {
      method: "get",
      path: "/v1/pipes/{name}/coverage",
      summary: "Which data a pipe's source and destination should share",
      query: z.object({ dialect: DIALECT }),
      reply: z.looseObject({ precision: z.enum(PRECISIONS), processor: z.string().nullable() }),
    },
    (call) => coverageOf(call, call.param("name"), call.query.dialect),
  );

  route(
    app,
    {
      method: "post",
      path: "/v1/verify/digests",
      summary: "A page of digests of the selected series, each in slices of the time range",
      body: DIGEST_SCAN,
      reply: z.object({
        version: z.int(),
        precision: z.enum(PRECISIONS),
        series: z.array(SERIES.loose()),
        next: CURSOR.nullable(),
      }),
    },
    (call) => digestPage(call, call.body),
  );

  route(
    app,
    {
      method: "post",
      path: "/v1/verify/rows",
      summary: "A page of the selected data, as binary tablets in base64, for a repair",
      body: SCAN,
      reply: z.object({ tablets: z.string(), next: CURSOR.nullable() }),
    },
    (call) => rowPage(call, call.body),
  );
}
