import { z } from "@hono/zod-openapi";
import type { Context } from "hono";
import { fail } from "../../core/errors.ts";
import { KIB } from "../../core/limits.ts";
import type { TimeUnit } from "../../formats/line-protocol/scanner.ts";
import { plainUtf8 } from "../../formats/text/encoding.ts";
import { diskError } from "../../platform/disk.ts";
import type { Credentials } from "../../service/accounts/authenticate.ts";
import { type Lines, writeLines } from "../../service/write/lines.ts";
import { readBody } from "../http/body.ts";
import { credentialsOf } from "../http/client.ts";
import { errorResponse, errorsAs } from "../http/errors.ts";
import { type App, type Call, jsonResponse, route } from "../http/route.ts";
import { ingestOptionsOf } from "../http/write-id.ts";
import { startUpQuery } from "./query.ts";
import { type ApiVersion, badLinesReply, influxError, influxPing } from "./replies.ts";

const UNITS = {
  "": undefined,
  n: "ns",
  ns: "ns",
  u: "us",
  us: "us",
  ms: "ms",
  s: "s",
  m: "m",
  h: "h",
} as const satisfies Record<string, TimeUnit | undefined>;
const PRECISION = z.enum(Object.keys(UNITS) as (keyof typeof UNITS)[]).default("");
const V3_UNITS = {
  auto: "auto",
  nanosecond: "ns",
  microsecond: "us",
  millisecond: "ms",
  second: "s",
  ns: "ns",
  us: "us",
  ms: "ms",
  s: "s",
} as const;
const V3_QUERY = z.object({
  db: z.string("Name the database: db=NAME"),
  precision: z.enum(Object.keys(V3_UNITS) as (keyof typeof V3_UNITS)[]).default("auto"),
  accept_partial: z.enum(["true", "false"]).default("true"),
});
const LINES = { "text/plain": z.string().describe("Line protocol") };
const FORM_BYTES_MAX = 64 * KIB;

/** In InfluxDB's order: `u` and `p`, then the header. A password with no user is a token. */
function influxCredentials({ req }: Context): Credentials {
  const { u: user, p: password } = req.query();
  if (password) return user ? { user, password } : { token: password };
  const header = req.header("Authorization") ?? "";
  const token = /^(?:Token|Bearer) +(\S.*)$/i.exec(header)?.[1];
  if (token !== undefined) {
    const colon = token.indexOf(":");
    return colon < 0
      ? { token }
      : { user: token.slice(0, colon), password: token.slice(colon + 1) };
  }
  if (!/^Basic /i.test(header)) {
    fail(
      "CREDENTIALS_MISSING",
      'Send "Authorization: Token" with a token or user:password, Basic credentials, or u and p.',
    );
  }
  const basic = credentialsOf(header);
  return "user" in basic && basic.user === "" ? { token: basic.password } : basic;
}

interface Write {
  readonly version: ApiVersion;
  readonly database: string;
  /** Undefined when the writer gave none. */
  readonly unit: Lines["unit"] | undefined;
  readonly isAllOrNothing?: boolean;
}

async function write(
  call: Call<undefined, unknown>,
  { version, database, unit, isAllOrNothing }: Write,
): Promise<Response> {
  const body = await readBody(call.context.req.raw);
  const lines = {
    bytes: plainUtf8(body),
    database,
    unit: unit ?? "ns",
    unitFrom: unit ? "writer" : "default",
  } as const;
  const parsed = await writeLines(call, lines, () => ingestOptionsOf(call, body), isAllOrNothing);
  if (parsed.badCount > 0) return badLinesReply(version, parsed, isAllOrNothing);
  return new Response(null, { status: 204 });
}

export function influxRoutes(app: App): void {
  app.use("/ping", influxPing);
  app.use(
    "/write",
    errorsAs((error) => influxError(1, error)),
  );
  app.use(
    "/query",
    errorsAs((error) => influxError(1, error)),
  );
  app.use(
    "/api/v2/*",
    errorsAs((error) => influxError(2, error)),
  );
  app.use(
    "/api/v3/*",
    errorsAs((error) => influxError(3, error)),
  );

  route(
    app,
    {
      method: "post",
      path: "/write",
      summary: "Write line protocol as to InfluxDB 1. Success is 204",
      reads: LINES,
      takesWriteId: true,
      query: z.object({ db: z.string("Name the database: db=NAME"), precision: PRECISION }),
      credentials: influxCredentials,
    },
    (call) =>
      write(call, { version: 1, database: call.query.db, unit: UNITS[call.query.precision] }),
  );

  route(
    app,
    {
      method: "post",
      path: "/api/v2/write",
      summary: "Write line protocol as to InfluxDB 2. Success is 204",
      reads: LINES,
      takesWriteId: true,
      query: z.object({ bucket: z.string("Name the database: bucket=NAME"), precision: PRECISION }),
      credentials: influxCredentials,
    },
    // InfluxDB 1.8 spells a bucket "database/retention-policy".
    (call) =>
      write(call, {
        version: 2,
        database: call.query.bucket.split("/")[0],
        unit: UNITS[call.query.precision],
      }),
  );

  route(
    app,
    {
      method: "post",
      path: "/api/v3/write_lp",
      summary: "Write line protocol as to InfluxDB 3. Success is 204",
      reads: LINES,
      takesWriteId: true,
      query: V3_QUERY,
      credentials: influxCredentials,
    },
    (call) => {
      const { db: database, precision, accept_partial: acceptsPartial } = call.query;
      const isAllOrNothing = acceptsPartial === "false";
      return write(call, { version: 3, database, unit: V3_UNITS[precision], isAllOrNothing });
    },
  );

  for (const method of ["get", "post"] as const) {
    route(
      app,
      {
        method,
        path: "/query",
        summary: "CREATE DATABASE and SHOW DATABASES, for InfluxDB 1 writers that start with them",
        query: z.object({ q: z.string().optional() }),
        credentials: influxCredentials,
      },
      async (call) => {
        const form = new TextDecoder().decode(await readBody(call.context.req.raw, FORM_BYTES_MAX));
        const text = call.query.q ?? new URLSearchParams(form).get("q") ?? "";
        return { results: [{ statement_id: 0, ...(await startUpQuery(call, text)) }] };
      },
    );
  }

  // Like /ping, this tells nothing of the data and so needs no login.
  app.get("/health", async ({ env }) => {
    const full = await diskError(env, "now");
    const health = {
      name: "headrace",
      status: full ? "fail" : "pass",
      message: full?.message,
      checks: [],
    };
    return full ? errorResponse(503, health, full) : jsonResponse(JSON.stringify(health));
  });
}
