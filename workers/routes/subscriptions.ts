import { z } from "@hono/zod-openapi";
import type { Verdict } from "../../core/commit/lease.ts";
import { fail, HeadraceError, quoted } from "../../core/errors.ts";
import type { Message } from "../../core/message.ts";
import { fromOpaque } from "../../core/opaque.ts";
import { allSettled } from "../../durable-objects/common/async.ts";
import { catalogOf, groupNamed } from "../../durable-objects/common/stubs.ts";
import type { SeekTarget } from "../../durable-objects/region/contract.ts";
import { sizeOf } from "../../durable-objects/subscription/parcel.ts";
import { BINARY_TYPE, encodePoll, messageJson, pollJson } from "../../formats/message.ts";
import { type App, BYTES, type Call, INT64_QUERY, jsonResponse, route } from "../http.ts";
import { MESSAGE } from "../shapes.ts";
import { poll, REPLY_BYTES } from "../subscriptions/poll.ts";
import { checkName, Subscription } from "../subscriptions/subscription.ts";
import { tsFileResponse } from "./files.ts";

const S = "/v1/groups/{group}/subscriptions/{topic}";
const DAY_MS = 86_400_000;
/** Longer waits are cut to this: proxies close a silent connection soon after. */
const WAIT_MS_MAX = 90_000;
const PARKED_PAGE = 1000;

const count = z.number().int().min(0);
const LEASE_MS = z.number().int().min(1).max(DAY_MS).default(30_000);
const IDS = z.array(z.string()).max(10_000);
const JUDGED = z.object({ accepted: z.array(z.string()), stale: z.array(z.string()) });
const STATUS = z
  .looseObject({
    lagEntries: z.number(),
    parked: z.number(),
    regions: z.array(
      z.looseObject({
        region: z.string(),
        committedIndex: z.number(),
        lastIndex: z.number(),
        inFlight: z.number(),
      }),
    ),
  })
  .openapi("SubscriptionStatus");
const SEEK = z.union(
  [
    z.strictObject({ to: z.enum(["earliest", "latest"]) }),
    z.strictObject({ writtenAt: count }),
    z.strictObject({ indexes: z.record(z.string(), count) }),
  ],
  'Give one of "to" ("earliest" or "latest"), "writtenAt" (epoch ms) and "indexes" (by region)',
);
const FILE_SOURCE = z.union([
  z.object({ file: count, lane: count }),
  z.object({ kept: count }),
  z.object({
    span: z
      .object({ kind: z.literal("log"), lane: count, first: count.min(1), last: count })
      .refine(({ first, last }) => last - first < 4096),
  }),
]);

type AnyCall = Call<unknown, unknown>;

const open = (call: AnyCall): Promise<Subscription> =>
  Subscription.open(call, call.param("group"), call.param("topic"));
const cached = (call: AnyCall): Promise<Subscription> =>
  Subscription.cached(call, call.param("group"), call.param("topic"));

export async function statusOf(subscription: Subscription): Promise<Record<string, unknown>> {
  const regions = await subscription.regionStatuses();
  const { reader, delivery } = subscription.view;
  return {
    group: reader.group,
    topic: reader.topic,
    dialect: reader.selection.model,
    ...delivery,
    lagEntries: regions.reduce((sum, { lagEntries }) => sum + lagEntries, 0),
    parked: regions.reduce((sum, { parked }) => sum + parked, 0),
    regions,
  };
}

/** Refuses a user to whom the topic could give nothing, who would otherwise just hold the log. */
async function requireReadable({ env, principal }: AnyCall, topicName: string): Promise<void> {
  if (principal.root) return;
  const { dialect } = await catalogOf(env).topic(topicName);
  const reads = ({ model, privilege }: (typeof principal.grants)[number]): boolean =>
    model === dialect && ["READ_DATA", "WRITE_DATA", "SELECT"].includes(privilege);
  if (principal.grants.some(reads)) return;
  fail(
    "PERMISSION_DENIED",
    `User ${quoted(principal.name)} may read no ${dialect} data, so cannot subscribe.`,
  );
}

function lifecycleRoutes(app: App): void {
  route(
    app,
    {
      method: "put",
      path: S,
      summary: "Subscribe a group to a topic. May be repeated",
      body: z.object({
        ordered: z.boolean().optional(),
        maxAttempts: z.number().int().min(1).optional(),
        from: z.enum(["earliest", "latest"]).optional(),
      }),
      reply: STATUS,
    },
    async (call) => {
      const [group, topic] = [call.param("group"), call.param("topic")];
      checkName(group, "group");
      await requireReadable(call, topic);
      // Someone else's subscription is refused before anything about it changes.
      await open(call).catch((error) => {
        if (!(error instanceof HeadraceError) || error.code !== "SUBSCRIPTION_NOT_FOUND")
          throw error;
      });
      await groupNamed(call.env, group).subscribe(group, topic, call.principal.name, call.body);
      return statusOf(await open(call));
    },
  );

  route(
    app,
    { method: "get", path: S, summary: "A subscription's progress", reply: STATUS },
    async (call) => statusOf(await open(call)),
  );

  route(
    app,
    { method: "delete", path: S, summary: "Drop a subscription and all its state" },
    async (call) => {
      const { reader } = (await open(call)).view;
      await groupNamed(call.env, reader.group).unsubscribe(reader.topic, reader.id);
    },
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
    async (call) => {
      const subscription = await open(call);
      const { body } = call;
      const { regions } = subscription.view;
      const targets =
        "indexes" in body
          ? Object.entries(body.indexes).map(([id, index]) => ({
              region:
                regions.find((it) => it.id === id) ??
                fail(
                  "INVALID_REQUEST",
                  `This subscription reads no region ${quoted(id)}. Its status lists them.`,
                ),
              target: { index } as SeekTarget,
            }))
          : regions.map((region) => ({ region, target: body }));
      // Every region agrees before any moves.
      for (const dryRun of [true, false]) {
        await allSettled(
          targets.map(({ region, target }) => subscription.at(region).seek(target, dryRun)),
        );
      }
      return statusOf(subscription);
    },
  );
}

function verdictRoute<Body extends { ids: string[] }>(
  app: App,
  kind: Verdict["kind"],
  summary: string,
  body: z.ZodType<Body>,
): void {
  route(
    app,
    { method: "post", path: `${S}/${kind}`, summary, body, reply: JUDGED },
    async (call) => {
      const { ids, ...details } = call.body;
      return (await cached(call)).judge(ids, { kind, ...details } as unknown as Verdict);
    },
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
      body: z.object({
        consumer: z.string().min(1).max(255),
        waitMs: count.default(0),
        maxMessages: z.number().int().min(1).default(16),
        leaseMs: LEASE_MS,
      }),
      reply: z.object({ messages: z.array(MESSAGE), done: z.boolean() }),
    },
    async (call) => {
      const reply = await poll(await cached(call), {
        ...call.body,
        waitMs: Math.min(call.body.waitMs, WAIT_MS_MAX),
      });
      if (!call.context.req.header("Accept")?.includes(BINARY_TYPE))
        return jsonResponse(pollJson(reply, call.query));
      return new Response(encodePoll(reply), { headers: { "Content-Type": BINARY_TYPE } });
    },
  );

  const ids = z.object({ ids: IDS });
  verdictRoute(app, "commit", "Acknowledge messages, durably", ids);
  verdictRoute(
    app,
    "nack",
    "Refuse messages, to be delivered again",
    ids.extend({ delayMs: count.max(365 * DAY_MS).default(0) }),
  );
  verdictRoute(
    app,
    "release",
    "Hand back messages that were not handled, at no cost of an attempt",
    ids,
  );
  verdictRoute(app, "extend", "Renew leases", ids.extend({ leaseMs: LEASE_MS }));

  route(
    app,
    {
      method: "get",
      path: `${S}/files/{region}/{source}/{name}`,
      summary: "The TsFile of a message",
      reply: BYTES,
    },
    async (call) => {
      const subscription = await open(call);
      const region = subscription.view.regions.find(({ id }) => id === call.param("region"));
      const source = FILE_SOURCE.safeParse(fromOpaque(call.param("source"))).data;
      const bytes = region && source && (await subscription.at(region).file(source));
      if (bytes) return tsFileResponse(bytes);
      fail(
        "FILE_NOT_FOUND",
        "This file is no longer kept. Fetch a file before committing its message.",
      );
    },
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
      const subscription = await open(call);
      const { regions } = subscription.view;
      const [from] = subscription.tickets(call.query.after ? [call.query.after] : []);
      const messages: Message[] = [];
      let bytes = 0;
      let hasMore = false;
      for (const region of regions.slice(from ? regions.indexOf(from[0]) : 0)) {
        const after = region === from?.[0] ? [...from[1].values()][0].sequence : 0;
        const page = await subscription
          .at(region)
          .parked(after, PARKED_PAGE - messages.length, REPLY_BYTES - bytes);
        messages.push(...(page?.messages ?? []));
        bytes = messages.reduce((sum, message) => sum + sizeOf(message), 0);
        hasMore = page?.hasMore ?? false;
        if (hasMore) break;
      }
      const spelled = messages.map((message) => messageJson(message, call.query));
      return jsonResponse(
        `{"messages":[${spelled}],"next":${JSON.stringify(hasMore ? messages.at(-1)?.id : null)}}`,
      );
    },
  );

  route(
    app,
    {
      method: "post",
      path: `${S}/parked/redrive`,
      summary: "Deliver parked messages again, all of them by default",
      body: z.object({ ids: IDS.optional() }),
      reply: JUDGED,
    },
    async (call) => {
      const subscription = await open(call);
      const { ids } = call.body;
      const work = ids
        ? Array.from(subscription.tickets(ids), ([region, tickets]) =>
            subscription.at(region).redrive([...tickets.values()]),
          )
        : subscription.view.regions.map((region) => subscription.at(region).redrive(null));
      const accepted = (await allSettled(work)).flatMap((some) => some ?? []);
      return { accepted, stale: ids?.filter((id) => !accepted.includes(id)) ?? [] };
    },
  );
}

export function subscriptionRoutes(app: App): void {
  lifecycleRoutes(app);
  consumingRoutes(app);
  parkedRoutes(app);
}
