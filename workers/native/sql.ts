import { Buffer } from "node:buffer";
import { z } from "@hono/zod-openapi";
import { MIB, QUERY_MS_MAX } from "../../core/limits.ts";
import { limitRows, type ResultStream } from "../../core/result.ts";
import type { Literal } from "../../core/statement/select.ts";
import { type JsonOptions, valueJson } from "../../formats/tablet/json.ts";
import { asExpected } from "../../service/caller.ts";
import { execute, parse } from "../../service/sql/execute.ts";
import type { Session } from "../../service/sql/session.ts";
import { errorBody } from "../http/errors.ts";
import { type App, INT64_QUERY, jsonResponse, keyOf, route, zoneOf } from "../http/route.ts";
import { DIALECT, EXPIRED_ROWS } from "./shapes.ts";

/** A reply up to this size is sent whole, so that a failure within it has its proper status. */
const BUFFERED_CHARACTERS_MAX = MIB;

const PARAMETER = z
  .union([
    z.null(),
    z.boolean(),
    z.number(),
    z.bigint(),
    z.string(),
    z.object({
      type: z.literal("DOUBLE"),
      value: z.union([z.number(), z.bigint(), z.enum(["NaN", "Infinity", "-Infinity"])]),
    }),
    z.object({ type: z.literal("TIMESTAMP"), value: z.string() }),
    z.object({ type: z.literal("BLOB"), value: z.base64() }),
  ])
  .openapi("Parameter");

function literalOf(parameter: z.infer<typeof PARAMETER>): Literal {
  if (parameter === null) return { kind: "null", text: "null" };
  if (typeof parameter === "string") return { kind: "string", text: parameter };
  if (typeof parameter === "boolean") return { kind: "boolean", text: String(parameter) };
  if (typeof parameter !== "object") {
    return {
      kind:
        typeof parameter === "bigint" || Number.isSafeInteger(parameter) ? "integer" : "decimal",
      text: String(parameter),
    };
  }
  if (parameter.type === "BLOB")
    return { kind: "blob", text: Buffer.from(parameter.value, "base64").toString("hex") };
  return {
    kind: parameter.type === "DOUBLE" ? "decimal" : "instant",
    text: String(parameter.value),
  };
}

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

/**
 * A failure after the status has gone out leaves the JSON unfinished, so that no reader takes the
 * rows for all of them, and puts the error on a last line of its own.
 */
async function streamed(parts: AsyncGenerator<string, void>): Promise<Response> {
  let first = "";
  while (first.length < BUFFERED_CHARACTERS_MAX) {
    const next = await parts.next();
    if (next.done) return jsonResponse(first);
    first += next.value;
  }
  const encoder = new TextEncoder();
  const body = new ReadableStream<Uint8Array>({
    start: (stream) => stream.enqueue(encoder.encode(first)),
    async pull(stream) {
      try {
        const next = await parts.next();
        if (next.done) stream.close();
        else stream.enqueue(encoder.encode(next.value));
      } catch (error) {
        stream.enqueue(encoder.encode(`\n${JSON.stringify(errorBody(asExpected(error)))}`));
        stream.close();
      }
    },
    cancel: () => parts.return().then(() => {}),
  });
  return jsonResponse(body);
}

export function sqlRoute(app: App): void {
  route(
    app,
    {
      method: "post",
      path: "/v1/sql",
      summary: "Run one statement",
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
      const session: Session = {
        env,
        principal,
        dialect,
        replica,
        key,
        zone,
        timeoutMs,
        signal: context.req.raw.signal,
        warnings: [],
      };
      const result = await execute(
        parse(body.sql, body.database, session, body.parameters?.map(literalOf)),
        session,
      );
      return streamed(resultJson(result && limitRows(result, rowLimit), session, query));
    },
  );
}
