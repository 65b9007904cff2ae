import { z } from "@hono/zod-openapi";
import { messageJson } from "../../formats/message.ts";
import type { Schema } from "../../service/caller.ts";
import { PARKED_IDS } from "../../service/parked.ts";
import {
  ACKS,
  acknowledge,
  listGroups,
  listTopics,
  messageFile,
  messageOutcomes,
  parkedMessages,
  redriveMessages,
  resendAfter,
  SEEK,
  STREAM_OPTIONS,
  SUBSCRIBE_OPTIONS,
  seek,
  subscribe,
} from "../../service/subscriptions/manage.ts";
import { changeMember, MEMBER_CHANGE } from "../../service/subscriptions/members.ts";
import { POLL_OPTIONS } from "../../service/subscriptions/poll.ts";
import { Subscription, subscriptionStatus } from "../../service/subscriptions/subscription.ts";
import { TAIL_OPTIONS, tail } from "../../service/subscriptions/tail.ts";
import {
  type App,
  BYTES,
  type Call,
  connectionOf,
  INT64_QUERY,
  jsonResponse,
  route,
} from "../http/route.ts";
import { streamCredentials } from "../http/sockets.ts";
import { pollOverHttp } from "./poll.ts";
import { ACKED, DIALECT, MESSAGE, OUTCOMES, STATUS } from "./shapes.ts";
import { openStream } from "./stream.ts";
import { tsFileResponse } from "./transfer.ts";

const S = "/v1/groups/{group}/subscriptions/{topic}";
type AnyCall = Call<unknown, unknown>;

const open = (call: AnyCall): Promise<Subscription> =>
  Subscription.open(call, call.param("group"), call.param("topic"));
const cached = (call: AnyCall): Promise<Subscription> =>
  Subscription.cached(call, call.param("group"), call.param("topic"));

function lifecycleRoutes(app: App): void {
  route(
    app,
    {
      method: "put",
      path: S,
      summary: "Subscribe a group to a topic. May be repeated",
      body: SUBSCRIBE_OPTIONS,
      reply: STATUS,
    },
    (call) => subscribe(call, call.param("group"), call.param("topic"), call.body),
  );

  route(
    app,
    { method: "get", path: S, summary: "A subscription's progress", reply: STATUS },
    async (call) => subscriptionStatus(await open(call)),
  );

  route(
    app,
    { method: "delete", path: S, summary: "Drop a subscription and all its state" },
    async (call) => (await open(call)).drop(),
  );

  route(
    app,
    {
      method: "post",
      path: `${S}/seek`,
      summary: "Move the whole group. Older leases become stale",
      body: SEEK,
      reply: STATUS,
    },
    async (call) => seek(await open(call), call.body),
  );

  route(
    app,
    {
      method: "post",
      path: "/v1/groups/{group}/members",
      summary: "For the gateway: change and list the topics of one of IoTDB's consumers",
      body: MEMBER_CHANGE,
      reply: z.object({
        topics: z.array(z.object({ name: z.string(), mode: z.string(), format: z.string() })),
      }),
    },
    async (call) => ({ topics: await changeMember(call, call.param("group"), call.body) }),
  );
}

function consumingRoutes(app: App): void {
  route(
    app,
    {
      method: "post",
      path: `${S}/poll`,
      summary: "Lease messages, as soon as there is one",
      query: INT64_QUERY,
      body: POLL_OPTIONS,
      reply: z.object({ messages: z.array(MESSAGE), done: z.boolean() }),
    },
    async (call) => {
      const polling = pollOverHttp(call, await cached(call));
      // After a disconnect it has yet to end its wait, and to hand back what it was given.
      call.context.executionCtx.waitUntil(polling.catch(() => {}));
      return polling;
    },
  );

  route(
    app,
    {
      method: "get",
      path: `${S}/stream`,
      summary: "A WebSocket on which messages are pushed, with credits and acknowledgements",
      query: STREAM_OPTIONS,
      credentials: streamCredentials,
    },
    openStream,
  );

  for (const [kind, summary] of [
    ["commit", "Acknowledge messages, durably"],
    ["nack", "Refuse messages, to be delivered again"],
    ["release", "Hand back messages that were not handled, at no cost of an attempt"],
    ["extend", "Renew leases"],
  ] as const) {
    const body: Schema<z.infer<typeof ACKS.commit>> = ACKS[kind];
    route(
      app,
      { method: "post", path: `${S}/${kind}`, summary, body, reply: ACKED },
      async (call) => acknowledge(await cached(call), kind, call.body),
    );
  }
  route(
    app,
    {
      method: "post",
      path: `${S}/resend`,
      summary: "After applying a deletion to all devices: have other regions send what it took",
      body: ACKS.commit,
      reply: ACKED,
    },
    async (call) => resendAfter(await open(call), call.body),
  );

  route(
    app,
    {
      method: "get",
      path: `${S}/files/{region}/{source}/{name}`,
      summary: "The TsFile of a message",
      reply: BYTES,
    },
    async (call) =>
      tsFileResponse(
        await messageFile(await open(call), call.param("region"), call.param("source")),
      ),
  );
}

function parkedRoutes(app: App): void {
  route(
    app,
    {
      method: "get",
      path: `${S}/parked`,
      summary: 'Parked messages with their data. Pass "next" as "after" for more',
      query: INT64_QUERY.extend({ after: z.string().optional() }),
      reply: z.object({ messages: z.array(MESSAGE), next: z.string().nullable() }),
    },
    async (call) => {
      const { messages, next } = await parkedMessages(await open(call), call.query.after);
      const spelled = messages.map((message) => messageJson(message, call.query));
      return jsonResponse(`{"messages":[${spelled}],"next":${JSON.stringify(next)}}`);
    },
  );

  route(
    app,
    {
      method: "post",
      path: `${S}/parked/redrive`,
      summary: "Deliver parked messages again, all of them by default",
      body: z.object({ ids: PARKED_IDS.optional() }),
      reply: ACKED,
    },
    async (call) => redriveMessages(await open(call), call.body.ids),
  );

  route(
    app,
    {
      method: "post",
      path: `${S}/parked/outcomes`,
      summary: "What has become of messages that were redriven",
      body: z.object({ ids: PARKED_IDS }),
      reply: OUTCOMES,
    },
    async (call) => messageOutcomes(await open(call), call.body.ids),
  );
}

export function subscriptionRoutes(app: App): void {
  lifecycleRoutes(app);
  consumingRoutes(app);
  parkedRoutes(app);
  directoryRoutes(app);
}

/** The routes with which a person looks around. None of them consumes anything. */
function directoryRoutes(app: App): void {
  route(
    app,
    {
      method: "get",
      path: "/v1/groups",
      summary: "One's own subscriptions with their status, by group; with SYSTEM, all",
      reply: z.object({
        groups: z.array(z.object({ group: z.string(), subscriptions: z.array(STATUS) })),
      }),
    },
    listGroups,
  );

  route(
    app,
    {
      method: "get",
      path: "/v1/topics",
      summary: "The topics of both dialects, with secrets masked. Empty without SYSTEM",
      reply: z.object({
        topics: z.array(
          z.object({
            name: z.string(),
            dialect: DIALECT,
            attributes: z.record(z.string(), z.string()),
          }),
        ),
      }),
    },
    listTopics,
  );

  route(
    app,
    {
      method: "post",
      path: "/v1/topics/{topic}/tail",
      summary: "Watch a topic's new writes, consuming nothing and holding no log",
      query: INT64_QUERY,
      body: TAIL_OPTIONS,
      reply: z.object({
        messages: z.array(MESSAGE),
        cursor: z.string(),
        missed: z.number(),
        behind: z.boolean().describe("The log has more than this reply has read"),
      }),
    },
    async (call) => {
      const { messages, ...rest } = await tail(
        call,
        call.param("topic"),
        call.body,
        connectionOf(call),
      );
      const spelled = messages.map((message) => messageJson(message, call.query));
      return jsonResponse(`{"messages":[${spelled}],${JSON.stringify(rest).slice(1)}`);
    },
  );
}
