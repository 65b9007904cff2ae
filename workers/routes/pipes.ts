import { z } from "@hono/zod-openapi";
import type { Section } from "../../core/attributes/keys.ts";
import { isAuthChange } from "../../core/auth/change.ts";
import { printAuthChange } from "../../core/auth/print.ts";
import { MIB } from "../../core/limits.ts";
import { dialectOf } from "../../core/pipe/source.ts";
import { settingsOf } from "../../core/settings.ts";
import type { AttributeChange } from "../../core/statement.ts";
import type { Model } from "../../core/tablet.ts";
import { allSettled } from "../../durable-objects/common/async.ts";
import type { ParkedEvent, Pipe } from "../../durable-objects/pipe/contract.ts";
import { printChange } from "../../formats/sql/print.ts";
import { decodeTablet, readFrames } from "../../formats/tablet/binary.ts";
import { type JsonOptions, tabletJson } from "../../formats/tablet/json.ts";
import { type App, type Call, INT64_QUERY, jsonResponse, route } from "../http.ts";
import {
  alterPipe,
  createPipes,
  dropPipe,
  findPipe,
  requireOwn,
  requirePipe,
  setPipeState,
} from "../pipes/lifecycle.ts";
import { listPipes, statusOf, tasksOf } from "../pipes/status.ts";
import { DIALECT, JUDGED, TABLET } from "../shapes.ts";

const P = "/v1/pipes/{name}";
const PARKED_PAGE = 1000;
const PARKED_PAGE_BYTES = 4 * MIB;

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
  })
  .openapi("Pipe");
const IDS = z.array(z.string()).max(10_000);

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

/** The id of a parked event. The pipe's creation time keeps it from naming one of a successor. */
function idOf({ creationTime }: Pipe, task: string, key: number): string {
  return `${creationTime}.${task}.${key}`;
}

function keysIn(pipe: Pipe, task: string, ids: readonly string[]): number[] {
  const keys = ids.map((id) => Number(id.slice(id.lastIndexOf(".") + 1)));
  return keys.filter((key, at) => Number.isSafeInteger(key) && ids[at] === idOf(pipe, task, key));
}

function parkedJson(
  call: Call<unknown, JsonOptions>,
  pipe: Pipe,
  region: string,
  event: ParkedEvent,
): string {
  const { key, change, frames, ...about } = event;
  const { precision } = settingsOf(call.env);
  const sql =
    change &&
    (isAuthChange(change) ? printAuthChange(change, pipe.dialect) : printChange(change, precision));
  const head = JSON.stringify({
    id: idOf(pipe, region, key),
    region,
    ...about,
    ...(sql && { sql: sql.join("; ") }),
  });
  const tablets = readFrames(frames).map((frame) => tabletJson(decodeTablet(frame), call.query));
  return `${head.slice(0, -1)},"tablets":[${tablets}]}`;
}

function parkedRoutes(app: App): void {
  const owned = async (call: PipeCall): Promise<Pipe> => {
    const pipe = await named(call);
    requireOwn(call, pipe);
    return pipe;
  };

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
      const pipe = await owned(call);
      const tasks = [...tasksOf(call.env, pipe)];
      const from = tasks.findIndex(
        ([region]) => keysIn(pipe, region, [call.query.after]).length > 0,
      );
      const messages: string[] = [];
      let bytes = 0;
      let last: string | null = null;
      for (const [region, task] of tasks.slice(Math.max(0, from))) {
        const [after = 0] = keysIn(pipe, region, [call.query.after]);
        const page = await task.parked(
          after,
          PARKED_PAGE - messages.length,
          PARKED_PAGE_BYTES - bytes,
        );
        for (const event of page?.events ?? []) {
          messages.push(parkedJson(call, pipe, region, event));
          bytes += event.frames.length;
          last = idOf(pipe, region, event.key);
        }
        if (page?.hasMore)
          return jsonResponse(`{"messages":[${messages}],"next":${JSON.stringify(last)}}`);
      }
      return jsonResponse(`{"messages":[${messages}],"next":null}`);
    },
  );

  const act = async (
    call: PipeCall,
    action: "redrive" | "discard",
    ids?: readonly string[],
  ): Promise<unknown> => {
    const pipe = await owned(call);
    const taken = await allSettled(
      Array.from(tasksOf(call.env, pipe), async ([region, task]) => {
        const keys = ids ? await task[action](keysIn(pipe, region, ids)) : await task.redrive(null);
        return keys.map((key) => idOf(pipe, region, key));
      }),
    );
    const accepted = taken.flat();
    return { accepted, stale: ids?.filter((id) => !accepted.includes(id)) ?? [] };
  };

  route(
    app,
    {
      method: "post",
      path: `${P}/parked/redrive`,
      summary: "Send parked events again, all of them by default",
      query: MODEL_QUERY,
      body: z.object({ ids: IDS.optional() }),
      reply: JUDGED,
    },
    (call) => act(call, "redrive", call.body.ids),
  );

  route(
    app,
    {
      method: "post",
      path: `${P}/parked/discard`,
      summary: "Give up parked events for good",
      query: MODEL_QUERY,
      body: z.object({ ids: IDS }),
      reply: JUDGED,
    },
    (call) => act(call, "discard", call.body.ids),
  );
}

export function pipeRoutes(app: App): void {
  lifecycleRoutes(app);
  parkedRoutes(app);
}
