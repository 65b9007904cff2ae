import { z } from "@hono/zod-openapi";
import type { Section } from "../../core/attributes/keys.ts";
import { dialectOf } from "../../core/attributes/pipe-source.ts";
import type { AttributeChange } from "../../core/statement.ts";
import type { Model } from "../../core/tablet.ts";
import type { Pipe } from "../../delivery/pipes/contract.ts";
import { BATCH_TYPE, decodeBatch } from "../../formats/batch.ts";
import { decodeTablet, readFrames } from "../../formats/tablet/decode.ts";
import { tabletJson } from "../../formats/tablet/json.ts";
import { PARKED_IDS } from "../../service/parked.ts";
import {
  alterPipe,
  createPipes,
  dropPipe,
  findPipe,
  requirePipe,
  setPipeState,
} from "../../service/pipes/lifecycle.ts";
import {
  acceptGap,
  eventOutcomes,
  parkedEvents,
  settleParked,
} from "../../service/pipes/parked.ts";
import { listPipes, statusOf } from "../../service/pipes/status.ts";
import { receiveBatch } from "../../service/replication/apply.ts";
import { readBody } from "../http/body.ts";
import { type App, BYTES, type Call, INT64_QUERY, jsonResponse, route } from "../http/route.ts";
import { ACKED, DIALECT, OUTCOMES, SELECTED_DATABASES, TABLET } from "./shapes.ts";

const P = "/v1/pipes/{name}";

const FLAG = z.enum(["true", "false"]).optional();
const MODEL_QUERY = z.object({
  isTableModel: FLAG.describe("Without it: the tree pipe if there is one, else the table pipe"),
});
/** Values are text, as in SQL. A JSON number or boolean is taken as its text. */
const ATTRIBUTES = z
  .record(z.string(), z.union([z.string(), z.number(), z.bigint(), z.boolean()]).transform(String))
  .openapi({
    type: "object",
    additionalProperties: { type: "string" },
  });
const PIPE = z
  .looseObject({
    name: z.string(),
    dialect: DIALECT,
    creationTime: z.number(),
    state: z.enum(["RUNNING", "STOPPED"]),
    source: ATTRIBUTES,
    processor: ATTRIBUTES,
    sink: ATTRIBUTES,
    remainingEvents: z.number(),
    estimatedRemainingSeconds: z.number().nullable(),
    parked: z.number(),
    lastError: z.string().nullable(),
    failure: z.string().nullable().describe("Why it, or its discovery, cannot go on"),
    gap: z.string().nullable().describe("What the receiver lacks that cannot be sent again"),
    databases: SELECTED_DATABASES,
    supersededCells: z
      .number()
      .describe("Cells that lost at the receiver to later writes or deletions"),
    typeDifference: z.string().nullable().describe("A series or column that the receiver converts"),
  })
  .openapi("Pipe");
type PipeCall = Call<unknown, z.infer<typeof MODEL_QUERY>>;

function dialectIn({ query: { isTableModel } }: PipeCall): Model | undefined {
  return isTableModel && (isTableModel === "true" ? "table" : "tree");
}

const named = (call: PipeCall): Promise<Pipe> =>
  requirePipe(call, call.param("name"), dialectIn(call));

/** The pipe as it is after a change. A snapshot may have finished, and dropped itself, by then. */
async function replyFor(
  call: PipeCall,
  name: string,
  dialect: Model,
  warnings: readonly string[] = [],
): Promise<unknown> {
  const pipe = await findPipe(call, name, dialect);
  return {
    ...(pipe ? await statusOf(call.env, pipe) : { name, dialect }),
    ...(warnings.length > 0 && { warnings }),
  };
}

function lifecycleRoutes(app: App): void {
  route(
    app,
    {
      method: "post",
      path: "/v1/pipes",
      summary: 'Create a pipe, in the dialect that source["__system.sql-dialect"] names',
      query: MODEL_QUERY,
      body: z.strictObject({
        name: z.string(),
        ifNotExists: z.boolean().default(false),
        source: ATTRIBUTES.default({}),
        processor: ATTRIBUTES.default({}),
        sink: ATTRIBUTES,
      }),
      reply: PIPE,
    },
    async (call) => {
      const { body } = call;
      return replyFor(
        call,
        body.name,
        dialectOf(body.source),
        await createPipes(call, body, { split: false }),
      );
    },
  );

  route(
    app,
    {
      method: "get",
      path: "/v1/pipes",
      summary: "The pipes of one dialect, or of both",
      query: MODEL_QUERY.extend({
        consensus: FLAG.describe("Also the system pipes that feed replicas"),
      }),
      reply: z.object({ pipes: z.array(PIPE) }),
    },
    async (call) => {
      const pipes = await listPipes(call, dialectIn(call), call.query.consensus === "true");
      return { pipes: await Promise.all(pipes.map((pipe) => statusOf(call.env, pipe))) };
    },
  );

  route(
    app,
    { method: "get", path: P, summary: "A pipe", query: MODEL_QUERY, reply: PIPE },
    async (call) => statusOf(call.env, await named(call)),
  );

  route(app, { method: "delete", path: P, summary: "Drop a pipe", query: MODEL_QUERY }, (call) =>
    dropPipe(call, call.param("name"), dialectIn(call), false),
  );

  route(
    app,
    {
      method: "patch",
      path: P,
      summary: 'Alter a pipe. Attributes are merged, except in the sections that "replace" lists',
      query: MODEL_QUERY,
      body: z.strictObject({
        source: ATTRIBUTES.optional(),
        processor: ATTRIBUTES.optional(),
        sink: ATTRIBUTES.optional(),
        replace: z.array(z.enum(["source", "processor", "sink"])).default([]),
      }),
      reply: PIPE,
    },
    async (call) => {
      const { body } = call;
      const changeOf = (section: Section): AttributeChange | null => {
        const attributes = body[section];
        if (body.replace.includes(section))
          return { mode: "replace", attributes: attributes ?? {} };
        return attributes ? { mode: "modify", attributes } : null;
      };
      const pipe = await named(call);
      const warnings = await alterPipe(call, pipe, {
        source: changeOf("source"),
        processor: changeOf("processor"),
        sink: changeOf("sink"),
      });
      return replyFor(call, pipe.name, pipe.dialect, warnings);
    },
  );

  route(
    app,
    {
      method: "delete",
      path: `${P}/gap`,
      summary: "Stop showing that the receiver lacks data which cannot be sent again",
      query: MODEL_QUERY,
      reply: PIPE,
    },
    async (call) => {
      const pipe = await named(call);
      await acceptGap(call, pipe);
      return replyFor(call, pipe.name, pipe.dialect);
    },
  );

  for (const [action, state] of [
    ["start", "RUNNING"],
    ["stop", "STOPPED"],
  ] as const) {
    route(
      app,
      {
        method: "post",
        path: `${P}/${action}`,
        summary: `Make a pipe ${state}`,
        query: MODEL_QUERY,
        reply: PIPE,
      },
      async (call) => {
        const pipe = await named(call);
        await setPipeState(call, pipe, state);
        return replyFor(call, pipe.name, pipe.dialect);
      },
    );
  }
}

function parkedRoutes(app: App): void {
  route(
    app,
    {
      method: "get",
      path: `${P}/parked`,
      summary: 'Parked events with their data and the reason. Pass "next" as "after" for more',
      query: MODEL_QUERY.extend({ ...INT64_QUERY.shape, after: z.string().default("") }),
      reply: z.object({
        messages: z.array(
          z.looseObject({
            id: z.string(),
            region: z.string(),
            reason: z.string(),
            tablets: z.array(TABLET),
            sql: z.string().optional(),
          }),
        ),
        next: z.string().nullable(),
      }),
    },
    async (call) => {
      const { messages, next } = await parkedEvents(call, await named(call), call.query.after);
      const spelled = messages.map(({ frames, ...about }) => {
        const tablets = readFrames(frames).map((it) => tabletJson(decodeTablet(it), call.query));
        return `${JSON.stringify(about).slice(0, -1)},"tablets":[${tablets}]}`;
      });
      return jsonResponse(`{"messages":[${spelled}],"next":${JSON.stringify(next)}}`);
    },
  );

  route(
    app,
    {
      method: "post",
      path: `${P}/parked/redrive`,
      summary: "Send parked events again, all of them by default",
      query: MODEL_QUERY,
      body: z.object({ ids: PARKED_IDS.optional() }),
      reply: ACKED,
    },
    async (call) => settleParked(call, await named(call), "redrive", call.body.ids),
  );

  route(
    app,
    {
      method: "post",
      path: `${P}/parked/outcomes`,
      summary: "What has become of events that were redriven",
      query: MODEL_QUERY,
      body: z.object({ ids: PARKED_IDS }),
      reply: OUTCOMES,
    },
    async (call) => eventOutcomes(call, await named(call), call.body.ids),
  );

  route(
    app,
    {
      method: "post",
      path: `${P}/parked/discard`,
      summary: "Give up parked events for good",
      query: MODEL_QUERY,
      body: z.object({ ids: PARKED_IDS }),
      reply: ACKED,
    },
    async (call) => settleParked(call, await named(call), "discard", call.body.ids),
  );
}

export function pipeRoutes(app: App): void {
  lifecycleRoutes(app);
  parkedRoutes(app);
}

export function replicationRoutes(app: App): void {
  route(
    app,
    {
      method: "post",
      path: "/v1/replicate",
      summary: "Apply a batch from another deployment's headrace-sink",
      reads: { [BATCH_TYPE]: BYTES },
      query: z.object({
        conversion: z
          .enum(["any", "none"])
          .default("any")
          .describe("With none, a column of another type than is stored is refused"),
      }),
      reply: z.looseObject({ events: z.int() }),
    },
    async (call) =>
      receiveBatch(call, decodeBatch(await readBody(call.context.req.raw)), call.query.conversion),
  );
}
