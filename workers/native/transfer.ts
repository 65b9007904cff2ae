import { z } from "@hono/zod-openapi";
import {
  type CsvOptions,
  DATE_ORDERS,
  DECIMAL_MARKS,
  DST_CHOICES,
  ESCAPES,
  parseColumns,
  parseDelimiter,
  parseList,
  parseTypes,
  TIME_UNITS,
} from "../../formats/csv/options.ts";
import { stringifyJson } from "../../formats/json/stringify.ts";
import type { Pieces } from "../../formats/text/pieces.ts";
import { FILE_FORMATS } from "../../formats/text/sniff.ts";
import { through } from "../../formats/through.ts";
import { encodeUtf8 } from "../../formats/utf8.ts";
import { logFailure } from "../../platform/log.ts";
import type { Import } from "../../service/transfer/batches.ts";
import { exportCsv } from "../../service/transfer/export.ts";
import { FILE_CURSOR, type ListedFile, listFiles, readFile } from "../../service/transfer/files.ts";
import { importFile, previewFile } from "../../service/transfer/import.ts";
import { streamOf } from "../../service/transfer/streams.ts";
import { admitUpload, bodyPieces } from "../http/body.ts";
import { type App, BYTES, type Call, jsonResponse, route } from "../http/route.ts";
import { hasWriteId, keyOf } from "../http/write-id.ts";
import { DIALECT, WRITTEN } from "./shapes.ts";

/** An option that is sent empty, as a form does, is not given. */
function option<T>(schema: z.ZodType<T>, description: string): z.ZodType<T | undefined> {
  return z
    .preprocess((value) => (value === "" ? undefined : value), schema.optional())
    .openapi({ type: "string", description, param: { required: false } })
    .optional();
}

const FLAG = z.enum(["true", "false"]).transform((it) => it === "true");
const LIST = z.string().transform(parseList);
const LINE = z
  .string()
  .regex(/^[1-9]\d{0,14}$/, "Give a line's number, from 1")
  .transform(Number);
const DELIMITER = through(z.string(), parseDelimiter);
const TYPES = through(z.string(), parseTypes);

const TARGET = {
  dialect: option(DIALECT, "The table dialect if `table` is given, and otherwise the tree dialect"),
  database: option(z.string(), "A table's database, or a path such as root.farm"),
  table: option(z.string(), "The table"),
  device: option(z.string(), "The device"),
};

// Strict, since an option that is misspelt and ignored would be a silent misread.
const IMPORT_QUERY = z.strictObject({
  ...TARGET,
  format: option(
    z.enum(FILE_FORMATS),
    `${FILE_FORMATS.join(", ")}; by default as the content shows`,
  ),
  aligned: option(FLAG, "Whether new devices are aligned"),
  encoding: option(z.string(), "Such as windows-1252; none for UTF-8 or after a byte order mark"),
  delimiter: option(DELIMITER, "comma, semicolon, tab, space or one character"),
  escape: option(z.enum(ESCAPES), "backslash, as in IoTDB's export, or none"),
  decimal: option(z.enum(DECIMAL_MARKS), "point or comma"),
  header: option(LINE, "The header's line"),
  skip: option(LIST.pipe(z.array(LINE)), "Lines to leave out, such as 2,40"),
  columns: option(
    z.string().transform(parseColumns),
    "For a file with no header, such as time,level",
  ),
  time: option(z.string(), "The time column"),
  precision: option(z.enum(TIME_UNITS), `The unit of numeric times: ${TIME_UNITS.join(", ")}`),
  timezone: option(z.string(), "Of times with no offset, such as Europe/Oslo. The default is UTC"),
  dst: option(
    z.enum(DST_CHOICES),
    `For times that clocks repeat or skip: ${DST_CHOICES.join(", ")}`,
  ),
  dateOrder: option(z.enum(DATE_ORDERS), DATE_ORDERS.join(", ")),
  tags: LIST.optional().describe("The columns that are tags, such as site,id. Empty for none"),
  types: option(TYPES, "Such as rpm:INT32,note:TEXT"),
  null: option(z.string(), "What stands for no value, such as -9999"),
  checkTimes: option(FLAG, "false stores times that are implausible for the precision too"),
  duplicates: option(z.literal("last"), "last lets the later of two rows of one time win"),
});

const EXPORT_QUERY = z.strictObject({
  ...TARGET,
  path: option(z.string(), "A pattern of series, such as root.farm.**"),
  layout: option(z.enum(["time", "device"]), "Of the tree dialect: time (the default) or device"),
  start: option(z.string(), "The first time to take, as an integer or in ISO 8601"),
  end: option(z.string(), "The last time to take"),
  times: option(z.enum(["iso", "integer"]), "iso (the default) or integer"),
  types: option(FLAG, "false leaves the types out of the header"),
  bom: option(FLAG, "true starts with the mark by which Excel knows UTF-8"),
});

/** Its open quote makes a CSV reader fail, since workerd may end a failed response as if whole. */
const FAILURE_LINE = '"The export failed here, and this file is incomplete. Export it again.\n';

/** The status has been sent by now, so a failure can only spoil the body. */
async function* encoded(header: string, lines: AsyncIterable<string>): Pieces {
  yield encodeUtf8(header);
  try {
    for await (const text of lines) yield encodeUtf8(text);
  } catch (error) {
    logFailure("an export failed", error);
    yield encodeUtf8(FAILURE_LINE);
    throw error;
  }
}

function importOf({ env, principal, context, query }: Call<undefined, CsvOptions>): Import {
  const charset = /charset="?([\w-]+)/i.exec(context.req.header("Content-Type") ?? "")?.[1];
  return { env, principal, options: { ...query, encoding: query.encoding ?? charset } };
}

export function transferRoutes(app: App): void {
  route(
    app,
    {
      method: "post",
      path: "/v1/import",
      summary: "Import a CSV file, a TsFile, line protocol or JSON tablets, batch by batch",
      reads: { "text/csv": z.string(), "application/octet-stream": BYTES },
      takesWriteId: true,
      query: IMPORT_QUERY,
      reply: WRITTEN.extend({ warnings: z.array(z.string()).optional() }),
    },
    async (call) => {
      const { context, query } = call;
      const { req } = context;
      await admitUpload(req.raw);
      const hasKey = hasWriteId(call);
      const imported = importFile(importOf(call), {
        ...query,
        read: (maxBytes) => bodyPieces(req.raw, maxBytes),
        keyOf: hasKey ? (identity, batch) => keyOf(call, identity, batch) : undefined,
      });
      // When the sender hangs up, this gives the import time to remove what it has spooled.
      context.executionCtx.waitUntil(Promise.allSettled([imported]));
      return imported;
    },
  );

  route(
    app,
    {
      method: "post",
      path: "/v1/import/preview",
      summary:
        "The first rows as an import would read them. Of CSV or lines, the first 8 MiB will do",
      reads: { "text/csv": z.string(), "application/octet-stream": BYTES },
      servesWrites: false,
      query: IMPORT_QUERY,
      reply: z.object({
        format: z.enum(FILE_FORMATS),
        parts: z.array(
          z.object({
            target: z.looseObject({ model: DIALECT }),
            columns: z.array(
              z.object({ name: z.string(), type: z.string(), category: z.string() }),
            ),
            rows: z
              .array(z.array(z.string().nullable()))
              .describe("The time, then each column, as text"),
          }),
        ),
        moreParts: z.number().describe("Devices or tables of the first batch that are not shown"),
        warnings: z.array(z.string()),
      }),
    },
    async (call) => {
      const { raw } = call.context.req;
      await admitUpload(raw);
      return previewFile(importOf(call), {
        format: call.query.format,
        read: (maxBytes) => bodyPieces(raw, maxBytes),
      });
    },
  );

  route(
    app,
    {
      method: "get",
      path: "/v1/export",
      summary: "Export a table, or series by time or by device, as CSV",
      query: EXPORT_QUERY,
      reply: BYTES,
    },
    async (call) => {
      const lines = exportCsv(call, call.query);
      const header = `${call.query.bom ? "\ufeff" : ""}${(await lines.next()).value}`;
      const headers = {
        "Content-Type": "text/csv; charset=utf-8",
        "Content-Disposition": 'attachment; filename="export.csv"',
        "X-Content-Type-Options": "nosniff",
      };
      return new Response(streamOf(encoded(header, lines)), { headers });
    },
  );
}

export function tsFileResponse(bytes: Uint8Array): Response {
  const headers = {
    "Content-Type": "application/octet-stream",
    "X-Content-Type-Options": "nosniff",
  };
  return new Response(bytes, { headers });
}

const FILES_PER_PIECE = 2000;

/** With a `limit`, it also says where the rest begins. */
async function* fileListing(
  files: AsyncIterable<ListedFile>,
  limit?: number,
): AsyncGenerator<Uint8Array> {
  let text = '{"files":[';
  let count = 0;
  let [last, next]: (string | null)[] = [null, null];
  for await (const { id, cursor, grownTo, ...file } of files) {
    if (count === limit) {
      next = last;
      break;
    }
    const url = `/v1/files/${file.region}/${id}/${file.name}${grownTo ? `?regions=${grownTo}` : ""}`;
    text += (count++ > 0 ? "," : "") + stringifyJson({ ...file, url });
    last = cursor;
    if (count % FILES_PER_PIECE > 0) continue;
    yield encodeUtf8(text);
    text = "";
  }
  yield encodeUtf8(`${text}]${limit ? `,"next":${JSON.stringify(next)}` : ""}}`);
}

export function fileRoutes(app: App): void {
  route(
    app,
    {
      method: "get",
      path: "/v1/files",
      summary: "The TsFiles, each region's in the order in which later values come last",
      query: z.object({
        database: z.string().optional(),
        replica: z.string().optional(),
        limit: z.coerce.number().int().positive().optional(),
        after: z.string().regex(FILE_CURSOR, "Give the `next` of an earlier reply").optional(),
      }),
      reply: z.object({
        next: z.string().nullable().optional(),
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
      const pieces = fileListing(listFiles(call, call.query), call.query.limit);
      // Until the first piece is whole, a failure still has its status.
      const first = await pieces.next();
      async function* all(): Pieces {
        yield first.value;
        yield* pieces;
      }
      return jsonResponse(streamOf(all()));
    },
  );

  route(
    app,
    {
      method: "get",
      path: "/v1/files/{region}/{id}/{name}",
      summary: "A TsFile, without what has been deleted or what the user may not read",
      query: z.object({
        regions: z.coerce
          .number()
          .int()
          .optional()
          .describe("As in the `url` of the list of files"),
      }),
      reply: BYTES,
    },
    async (call) =>
      tsFileResponse(
        await readFile(
          call,
          call.param("region"),
          Number(call.param("id")),
          call.param("name"),
          call.query.regions,
        ),
      ),
  );
}
