import { z } from "@hono/zod-openapi";
import { maskAttributes } from "../../core/attributes/mask.ts";
import { hasCommon } from "../../core/auth/checks.ts";
import type { Principal } from "../../core/auth/grants.ts";
import { fail, HeadraceError, quoted } from "../../core/errors.ts";
import type { Model } from "../../core/tablet.ts";
import { catalogOf } from "../../durable-objects/common/stubs.ts";
import { messageJson } from "../../formats/message.ts";
import { type App, type Call, INT64_QUERY, jsonResponse, route } from "../http.ts";
import { DIALECT, MESSAGE } from "../shapes.ts";
import { byName } from "../sql/session.ts";
import { requireStillValid, WAIT_MS } from "./poll.ts";
import { STATUS, statusOf } from "./status.ts";
import { Subscription } from "./subscription.ts";
import { tail } from "./tail.ts";

function readsAny({ root, grants }: Principal, dialect: Model): boolean {
  const reading = ["READ_DATA", "WRITE_DATA", "SELECT"];
  return (
    root || grants.some(({ model, privilege }) => model === dialect && reading.includes(privilege))
  );
}

/** Refuses a user to whom a topic could give nothing, who would otherwise just hold the log. */
export function requireReading(principal: Principal, dialect: Model): void {
  if (readsAny(principal, dialect)) return;
  fail(
    "PERMISSION_DENIED",
    `User ${quoted(principal.name)} may read no ${dialect} data, so cannot follow this topic.`,
  );
}

/** For a subscription that is dropped between being listed and being asked. */
export function unlessUnsubscribed(error: unknown): null {
  if (error instanceof HeadraceError && error.code === "SUBSCRIPTION_NOT_FOUND") return null;
  throw error;
}

async function listGroups(call: Call): Promise<unknown> {
  const { env, principal } = call;
  const readers = byName(await catalogOf(env).readers()).flatMap((reader) =>
    reader.kind === "subscription" &&
    (reader.user === principal.id || hasCommon(principal, "SYSTEM"))
      ? reader
      : [],
  );
  const statuses = await Promise.all(
    readers.map((reader) =>
      Subscription.listed(call, reader).then(statusOf).catch(unlessUnsubscribed),
    ),
  );
  const groups = new Map<string, unknown[]>();
  for (const status of statuses) {
    if (status) groups.set(status.group, [...(groups.get(status.group) ?? []), status]);
  }
  return { groups: Array.from(groups, ([group, subscriptions]) => ({ group, subscriptions })) };
}

/** The routes with which a person looks around. None of them consumes anything. */
export function directoryRoutes(app: App): void {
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
    async ({ env, principal }) => {
      const topics = hasCommon(principal, "SYSTEM") ? await catalogOf(env).topics() : [];
      return {
        topics: byName(topics).map(({ name, dialect, attributes }) => ({
          name,
          dialect,
          attributes: maskAttributes(attributes),
        })),
      };
    },
  );

  route(
    app,
    {
      method: "post",
      path: "/v1/topics/{topic}/tail",
      summary: "Watch a topic's new writes, consuming nothing and holding no log",
      query: INT64_QUERY,
      body: z.object({
        cursor: z
          .string()
          .nullish()
          .transform((cursor) => cursor ?? undefined),
        waitMs: WAIT_MS,
        maxMessages: z.number().int().min(1).default(100),
      }),
      reply: z.object({ messages: z.array(MESSAGE), cursor: z.string(), missed: z.number() }),
    },
    async (call) => {
      const topic = await catalogOf(call.env).topic(call.param("topic"));
      requireReading(call.principal, topic.dialect);
      const { messages, cursor, missed } = await tail(
        call,
        topic,
        call.body,
        call.context.req.raw.signal,
      );
      await requireStillValid(call);
      const spelled = messages.map((message) => messageJson(message, call.query));
      return jsonResponse(`{"messages":[${spelled}],"cursor":"${cursor}","missed":${missed}}`);
    },
  );
}
