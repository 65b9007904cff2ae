import { z } from "@hono/zod-openapi";
import { fail, HeadraceError, withIotdbCode } from "../../core/errors.ts";
import { collectResult, limitRows } from "../../core/result.ts";
import { isQuery, type Statement } from "../../core/statement.ts";
import type { Tablet } from "../../core/tablet.ts";
import { parseInsertRecords } from "../../formats/rest/insert-records.ts";
import { parseInsertTablet } from "../../formats/rest/insert-tablet.ts";
import { restResultJson } from "../../formats/rest/result.ts";
import { plainUtf8 } from "../../formats/text/encoding.ts";
import { diskError } from "../../platform/disk.ts";
import { execute, parse } from "../../service/sql/execute.ts";
import type { Session } from "../../service/sql/session.ts";
import { ingest } from "../../service/write/ingest.ts";
import { readBody } from "../http/body.ts";
import { errorsAs } from "../http/errors.ts";
import { type App, jsonResponse, route, zoneOf } from "../http/route.ts";
import { ingestOptionsOf, keyOf, producersOf } from "../http/write-id.ts";
import { EXPIRED_ROWS } from "../native/shapes.ts";
import { iotdbError } from "./errors.ts";

type RestVersion = Parameters<typeof parseInsertTablet>[1];

const PREFIXES: Record<RestVersion, string> = {
  v1: "/rest/v1",
  v2: "/rest/v2",
  table: "/rest/table/v1",
};
const DEFAULT_ROW_LIMIT = 10_000;
const SEMANTIC_ERROR = 701;
const SUCCESS = '{"code":200,"message":"SUCCESS_STATUS"}';

const STATUS = z
  .object({ code: z.number(), message: z.string(), expiredRows: EXPIRED_ROWS })
  .openapi("IotdbStatus");
const STATEMENT = z.object({
  sql: z.string().nullish(),
  database: z.string().nullish(),
  row_limit: z.number().int().nullish(),
  rowLimit: z.number().int().nullish(),
});

function success({ expiredRows }: { expiredRows?: number }): string {
  return expiredRows ? JSON.stringify({ ...JSON.parse(SUCCESS), expiredRows }) : SUCCESS;
}

function insertRoute(app: App, path: string, tabletsOf: (bytes: Uint8Array) => Tablet[]): void {
  const reads = { "application/json": z.looseObject({}) };
  route(
    app,
    {
      method: "post",
      path,
      summary: "Write, as IoTDB's REST service does",
      reads,
      takesWriteId: true,
      reply: STATUS,
    },
    async (call) => {
      const bytes = await readBody(call.context.req.raw);
      const tablets = tabletsOf(plainUtf8(bytes));
      const written = await ingest(call.env, tablets, await ingestOptionsOf(call, bytes));
      return jsonResponse(success(written));
    },
  );
}

/** In a SELECT or a DELETE, IoTDB has one code for all that does not exist. */
function isUnresolvedName({ kind }: Statement, error: unknown): error is HeadraceError {
  const isAbsent = error instanceof HeadraceError && error.code.endsWith("_NOT_FOUND");
  return isAbsent && (kind === "select" || kind === "delete");
}

function statementRoute(app: App, version: RestVersion, name: "query" | "nonQuery"): void {
  const path = `${PREFIXES[version]}/${name}`;
  const summary = "Run one statement, as IoTDB's REST service does";
  const reply = name === "query" ? z.looseObject({}) : STATUS;
  route(
    app,
    { method: "post", path, summary, body: STATEMENT, reply, mayInsert: name === "nonQuery" },
    async (call) => {
      const { env, principal, body } = call;
      const limitKey = version === "v1" ? "rowLimit" : "row_limit";
      const rowLimit = body[limitKey] ?? DEFAULT_ROW_LIMIT;
      if (typeof body.sql !== "string") fail("INVALID_REQUEST", "sql should not be null");
      if (rowLimit <= 0) fail("INVALID_REQUEST", `${limitKey} should be positive`);
      const dialect = version === "table" ? "table" : "tree";
      const session: Session = {
        env,
        principal,
        dialect,
        zone: zoneOf(call),
        signal: call.context.req.raw.signal,
        key: await keyOf(call, call.bytes),
        producers: producersOf(call, call.bytes),
        warnings: [],
      };
      const statement = parse(body.sql, body.database, session);
      if (statement.kind === "set-time-zone") {
        fail(
          "NOT_SUPPORTED",
          "These routes have no session to keep a time zone. Send the header Time-Zone with each statement.",
        );
      }
      // SELECT INTO both writes and gives rows.
      const suitsBoth = "into" in statement && statement.into !== null;
      if (!suitsBoth && isQuery(statement) !== (name === "query"))
        fail("INVALID_REQUEST", "EXECUTE_STATEMENT_ERROR", { iotdbCode: 301 });
      const stream = await execute(statement, session).catch((error) => {
        throw isUnresolvedName(statement, error) ? withIotdbCode(error, SEMANTIC_ERROR) : error;
      });
      const result =
        stream && name === "query" ? await collectResult(limitRows(stream, rowLimit)) : null;
      return jsonResponse(result ? restResultJson(result, version) : success(session));
    },
  );
}

export function iotdbRoutes(app: App): void {
  app.use("/rest/*", errorsAs(iotdbError));
  app.get("/ping", async ({ env }) => {
    const full = await diskError(env, "now");
    return full ? iotdbError(full) : jsonResponse(SUCCESS);
  });
  for (const version of ["v1", "v2", "table"] as const) {
    insertRoute(app, `${PREFIXES[version]}/insertTablet`, (bytes) =>
      parseInsertTablet(bytes, version),
    );
    statementRoute(app, version, "query");
    statementRoute(app, version, "nonQuery");
  }
  insertRoute(app, `${PREFIXES.v2}/insertRecords`, parseInsertRecords);
}
