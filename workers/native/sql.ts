import { z } from "@hono/zod-openapi";
import { KIB, QUERY_MS_MAX } from "../../core/limits.ts";
import { limitRows, type ResultStream } from "../../core/result.ts";
import { isQuery, type Statement } from "../../core/statement.ts";
import { withPlaceOfName } from "../../formats/sql/place.ts";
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

/** A batch may be one row of one device, and each part of a streamed reply costs a write. */
const PART_CHARACTERS = 16 * KIB;
const COUNT = z.number().int().positive();

interface ReplyOptions extends JsonOptions {
  readonly cutAt?: { readonly rows?: number; readonly characters?: number };
  readonly withTags?: boolean;
}

async function* resultJson(
  run: () => Promise<ResultStream | null>,
  endOfResult: () => ResultEnd,
  options: ReplyOptions,
): AsyncGenerator<string, void> {
  const result = await run();
  const { columns = [], batches = [] } = result ?? {};
  let { rows = Number.POSITIVE_INFINITY, characters = Number.POSITIVE_INFINITY } =
    options.cutAt ?? {};
  yield `{"columns":${JSON.stringify(columns)},"rows":[`;
  let separator = "";
  let isCut = false;
  let text = "";
  for await (const batch of batches) {
    for (let row = 0; row < (batch[0]?.length ?? 0); row++) {
      isCut = rows-- === 0 || text.length >= characters;
      if (isCut) break;
      for (let at = 0; at < batch.length; at++)
        text +=
          (at === 0 ? `${separator}[` : ",") + valueJson(columns[at].type, batch[at][row], options);
      text += "]";
      separator = ",";
    }
    if (isCut) break;
    if (text.length < PART_CHARACTERS) continue;
    characters -= text.length;
    yield text;
    text = "";
  }
  const { warnings = [], expiredRows, zone, usedDatabase } = endOfResult();
  const more = JSON.stringify({
    warnings: warnings.length > 0 ? warnings : undefined,
    expiredRows: expiredRows || undefined,
    timezone: zone,
    database: usedDatabase,
    cut: isCut || undefined,
    tags: options.withTags ? result?.tags?.() : undefined,
  });
  yield text + (more === "{}" ? "]}" : `],${more.slice(1)}`);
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
        cutAt: z
          .strictObject({ rows: COUNT.optional(), characters: COUNT.optional() })
          .optional()
          .describe("End the result after so many rows, or with the row that passes so much JSON"),
        streamAfterMs: COUNT.max(QUERY_MS_MAX)
          .optional()
          .describe(
            "Start the reply by then, from when on a local server notices that its client has left",
          ),
        withTags: z.boolean().optional().describe("Say which columns of a table query are tags"),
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
        database: z.string().optional().describe("After USE, what to send with later statements"),
        cut: z.literal(true).optional().describe("There are more rows than cutAt let through"),
        tags: z
          .object({ columns: z.array(z.number()), omitted: z.array(z.string()) })
          .optional()
          .describe("The places of the tags, and the tags that rows may differ in but do not show"),
      }),
    },
    async (call) => {
      const { env, principal, body, query, context } = call;
      const { dialect, replica, timeoutMs, rowLimit, cutAt, withTags, streamAfterMs } = body;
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
      const run = async (): Promise<ResultStream | null> => {
        try {
          const all = await execute(statement, session);
          return all && limitRows(all, rowLimit);
        } catch (error) {
          throw withPlaceOfName(error, body.sql, dialect);
        }
      };
      const end = (): ResultEnd => endOf(statement, session);
      if (context.req.header("Accept") === BLOCKS_TYPE)
        return streamed(call, leaving, resultRecords(await run(), end), BLOCKS_FORMAT);
      // EXPLAIN ANALYZE, a listing and a query that writes do their work before they have a result.
      const isStoppable =
        streamAfterMs !== undefined && (isQuery(statement) || statement.kind === "insert-select");
      const result = isStoppable ? null : await run();
      const options = { ...query, cutAt, withTags };
      const parts = resultJson(isStoppable ? run : async () => result, end, options);
      return streamed(call, leaving, parts, JSON_FORMAT, streamAfterMs);
    },
  );
}
