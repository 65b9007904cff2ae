import { z } from "@hono/zod-openapi";
import { QUERY_MS_MAX } from "../../core/limits.ts";
import { limitRows, type ResultStream } from "../../core/result.ts";
import type { Statement } from "../../core/statement.ts";
import { type JsonOptions, valueJson } from "../../formats/tablet/json.ts";
import { joinBytes } from "../../formats/text/pieces.ts";
import {
  BLOCKS_TYPE,
  jsonRecord,
  RECORD,
  type ResultEnd,
  resultRecords,
} from "../../formats/thrift/result-stream.ts";
import { execute, parse } from "../../service/sql/execute.ts";
import type { Session } from "../../service/sql/session.ts";
import { errorBody } from "../http/errors.ts";
import { type App, INT64_QUERY, route, zoneOf } from "../http/route.ts";
import { type StreamFormat, streamed } from "../http/streamed.ts";
import { keyOf, producersOf } from "../http/write-id.ts";
import { literalOf, PARAMETER } from "./parameters.ts";
import { DIALECT, EXPIRED_ROWS } from "./shapes.ts";

async function* resultJson(
  result: ResultStream | null,
  session: Session,
  options: JsonOptions,
): AsyncGenerator<string, void> {
  const { columns = [], batches = [] } = result ?? {};
  yield `{"columns":${JSON.stringify(columns)},"rows":[`;
  let separator = "";
  for await (const batch of batches) {
    let text = "";
    for (let row = 0; row < (batch[0]?.length ?? 0); row++) {
      for (let at = 0; at < batch.length; at++)
        text +=
          (at === 0 ? `${separator}[` : ",") + valueJson(columns[at].type, batch[at][row], options);
      text += "]";
      separator = ",";
    }
    yield text;
  }
  const { warnings, expiredRows, chosenZone: timezone } = session;
  const more = JSON.stringify({
    warnings: warnings.length > 0 ? warnings : undefined,
    expiredRows: expiredRows || undefined,
    timezone,
  });
  yield more === "{}" ? "]}" : `],${more.slice(1)}`;
}

/** The JSON is left unfinished, so that no reader takes the rows for all of them. */
const JSON_FORMAT: StreamFormat<string> = {
  type: "application/json",
  join: (parts) => parts.join(""),
  filler: () => " ",
  failure: (error) => `\n${JSON.stringify(errorBody(error))}`,
};

const BLOCKS_FORMAT: StreamFormat<Uint8Array> = {
  type: BLOCKS_TYPE,
  join: joinBytes,
  filler: () => jsonRecord(RECORD.filler, {}),
  failure: ({ code, message, details }) => jsonRecord(RECORD.failure, { code, message, details }),
};

function endOf(
  statement: Statement,
  { dialect, warnings, expiredRows, chosenZone }: Session,
): ResultEnd {
  const isDrop = statement.kind === "drop-database" && dialect === "table";
  return {
    warnings,
    expiredRows,
    zone: chosenZone,
    usedDatabase: statement.kind === "use" ? statement.database : undefined,
    droppedDatabase: isDrop ? statement.databases[0] : undefined,
  };
}

export function sqlRoute(app: App): void {
  route(
    app,
    {
      method: "post",
      path: "/v1/sql",
      summary: `Run one statement. A gateway accepts ${BLOCKS_TYPE}, for IoTDB's blocks`,
      mayInsert: true,
      query: INT64_QUERY,
      body: z.object({
        dialect: DIALECT,
        database: z.string().nullish(),
        sql: z.string(),
        parameters: z.array(PARAMETER).optional().describe("One for each ? in the statement"),
        timezone: z
          .string()
          .nullish()
          .describe("Such as Europe/Oslo or +08:00, in place of the header Time-Zone"),
        replica: z.string().optional().describe("Query this replica, named by its location hint"),
        rowLimit: z
          .number()
          .int()
          .positive()
          .optional()
          .describe("Fail if the result has more rows"),
        timeoutMs: z.number().int().positive().max(QUERY_MS_MAX).optional(),
      }),
      reply: z.object({
        columns: z.array(z.object({ name: z.string(), type: z.string() })),
        rows: z.array(z.array(z.unknown())),
        warnings: z.array(z.string()).optional(),
        expiredRows: EXPIRED_ROWS,
        timezone: z
          .string()
          .optional()
          .describe("After SET TIME ZONE, what to send with later statements"),
      }),
    },
    async (call) => {
      const { env, principal, body, query, context } = call;
      const { dialect, replica, timeoutMs, rowLimit } = body;
      const key = await keyOf(call, call.bytes);
      const zone = zoneOf(call, body.timezone);
      const leaving = new AbortController();
      const session: Session = {
        env,
        principal,
        dialect,
        replica,
        key,
        producers: producersOf(call, call.bytes),
        zone,
        timeoutMs,
        signal: AbortSignal.any([context.req.raw.signal, leaving.signal]),
        warnings: [],
      };
      const statement = parse(body.sql, body.database, session, body.parameters?.map(literalOf));
      const all = await execute(statement, session);
      const result = all && limitRows(all, rowLimit);
      return context.req.header("Accept") === BLOCKS_TYPE
        ? streamed(
            call,
            leaving,
            resultRecords(result, () => endOf(statement, session)),
            BLOCKS_FORMAT,
          )
        : streamed(call, leaving, resultJson(result, session, query), JSON_FORMAT);
    },
  );
}
