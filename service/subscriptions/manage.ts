import { z } from "zod";
import { maskAttributes } from "../../core/attributes/mask.ts";
import { hasCommon } from "../../core/auth/checks.ts";
import { fail, hasCode, quoted } from "../../core/errors.ts";
import { CREDITS_MAX } from "../../core/limits.ts";
import type { Message } from "../../core/message.ts";
import { checkName } from "../../core/names.ts";
import { fromOpaque } from "../../core/opaque.ts";
import { type Acked, ackedOf, tagsByRegion } from "../../delivery/subscriptions/acks.ts";
import {
  CONSUMER,
  DEFAULT_LEASE_MS,
  DELAY_MS,
  IDS,
  LEASE_MS,
} from "../../delivery/subscriptions/consumer-input.ts";
import { groupNamed, type StreamRequest } from "../../delivery/subscriptions/contract.ts";
import type { Ack } from "../../delivery/subscriptions/lease.ts";
import { sizeOf } from "../../delivery/subscriptions/message-body.ts";
import { inSuccession } from "../../delivery/succession.ts";
import { allSettled } from "../../platform/async.ts";
import { readerCatalog, topicCatalog } from "../../rpc/catalog.ts";
import type { SeekTarget } from "../../rpc/region.ts";
import { type Credentials, proofOf } from "../accounts/authenticate.ts";
import type { Caller } from "../caller.ts";
import { type Outcomes, outcomesOf, type Parked, type ParkedIds, pageOfParked } from "../parked.ts";
import { byName } from "../sql/session.ts";
import {
  requireReading,
  Subscription,
  type SubscriptionStatus,
  subscriptionStatus,
  unlessUnsubscribed,
} from "./subscription.ts";

const count = z.number().int().min(0);
export const SEEK = z
  .union(
    [
      z.strictObject({ to: z.enum(["earliest", "latest"]) }),
      z.strictObject({ writtenAt: count }),
      z.strictObject({ indexes: z.record(z.string(), count) }),
    ],
    'Give one of "to" ("earliest" or "latest"), "writtenAt" (epoch ms) and "indexes" (by region)',
  )
  .brand<"checked">();

const FILE_SOURCE = z.union([
  z.object({ file: count, lane: count }),
  z.object({ kept: count }),
  z.object({
    span: z
      .object({ kind: z.literal("log"), lane: count, first: count.min(1), last: count })
      .refine(({ first, last }) => last - first < 4096),
  }),
]);

export const SUBSCRIBE_OPTIONS = z
  .object({
    ordered: z.boolean().optional(),
    maxAttempts: z.number().int().min(1).optional(),
    from: z.enum(["earliest", "latest"]).optional(),
  })
  .brand<"checked">();

/** May be repeated. */
export async function subscribe(
  caller: Caller,
  group: string,
  topic: string,
  options: z.infer<typeof SUBSCRIBE_OPTIONS>,
): Promise<SubscriptionStatus> {
  const { env, principal } = caller;
  checkName(group, "group");
  requireReading(principal, (await topicCatalog(env).topic(topic)).dialect);
  // Someone else's subscription is refused before anything about it changes.
  await Subscription.open(caller, group, topic).catch(unlessUnsubscribed);
  await groupNamed(env, group).subscribe(group, topic, principal.id, options);
  return subscriptionStatus(await Subscription.open(caller, group, topic));
}

/** One's own subscriptions; with SYSTEM, all. */
export async function listGroups(call: Caller): Promise<unknown> {
  const { env, principal } = call;
  const readers = byName(await readerCatalog(env).readers()).flatMap((reader) =>
    reader.kind === "subscription" &&
    (reader.user === principal.id || hasCommon(principal, "SYSTEM"))
      ? reader
      : [],
  );
  const statuses = await Promise.all(
    readers.map((reader) =>
      Subscription.listed(call, reader).then(subscriptionStatus).catch(unlessUnsubscribed),
    ),
  );
  const groups = new Map<string, unknown[]>();
  for (const status of statuses) {
    if (status) groups.set(status.group, [...(groups.get(status.group) ?? []), status]);
  }
  return { groups: Array.from(groups, ([group, subscriptions]) => ({ group, subscriptions })) };
}

/** With secrets masked. None without SYSTEM. */
export async function listTopics({ env, principal }: Caller): Promise<object> {
  const topics = hasCommon(principal, "SYSTEM") ? await topicCatalog(env).topics() : [];
  return {
    topics: byName(topics).map(({ name, dialect, attributes }) => ({
      name,
      dialect,
      attributes: maskAttributes(attributes),
    })),
  };
}

/** Of several refusals of a seek, throws the one whose earliest time suits every region. */
async function requireAgreement(checks: readonly Promise<unknown>[]): Promise<void> {
  const timeOf = (error: unknown): number =>
    hasCode(error, "INDEX_UNAVAILABLE") ? Number(error.details?.earliestWrittenAt ?? 0) : 0;
  const refusals = (await Promise.allSettled(checks))
    .flatMap((result) => (result.status === "rejected" ? [result.reason] : []))
    .sort((a, b) => timeOf(b) - timeOf(a));
  if (refusals.length > 0) throw refusals[0];
}

/** Moves the whole group. Older leases become stale. */
export async function seek(
  subscription: Subscription,
  to: z.infer<typeof SEEK>,
): Promise<SubscriptionStatus> {
  const { regions } = subscription.view;
  const targets =
    "indexes" in to
      ? Object.entries(to.indexes).map(([id, index]) => ({
          region:
            regions.find((it) => it.id === id) ??
            fail(
              "INVALID_REQUEST",
              `This subscription reads no region ${quoted(id)}. Its status lists them.`,
            ),
          target: { index } as SeekTarget,
        }))
      : regions.map((region) => ({ region, target: to }));
  // Every region agrees before any moves.
  await requireAgreement(
    targets.map(({ region, target }) => subscription.at(region).seek(target, true)),
  );
  // A dropped database or an old region moves first, so that what follows it finds that it must wait again.
  await inSuccession(regions, async ({ region }) => {
    const target = targets.find((it) => it.region === region)?.target;
    if (target) await subscription.at(region).seek(target, false);
  });
  return subscriptionStatus(subscription);
}

/** `source` is the opaque part of the message's file URL. */
export async function messageFile(
  subscription: Subscription,
  regionId: string,
  source: string,
): Promise<Uint8Array> {
  const region = subscription.view.regions.find(({ id }) => id === regionId);
  const parsed = FILE_SOURCE.safeParse(fromOpaque(source)).data;
  const bytes = region && parsed && (await subscription.at(region).file(parsed));
  return (
    bytes ??
    fail(
      "FILE_NOT_FOUND",
      "This file is no longer kept. Fetch a file before committing its message.",
    )
  );
}

/** Those that follow the id `afterId`. */
export function parkedMessages(
  subscription: Subscription,
  afterId?: string,
): Promise<Parked<Message>> {
  const { view } = subscription;
  const [[first, tags] = []] = tagsByRegion(view, afterId ? [afterId] : []);
  return pageOfParked(
    view.regions.slice(first ? view.regions.indexOf(first) : 0).map((region) => (room) => {
      const after = (region === first && tags?.get(afterId ?? "")?.sequence) || 0;
      return subscription.at(region).parked({ ...room, after });
    }),
    (message: Message) => sizeOf(message),
  );
}

/** Without `ids`, all that are parked. */
export async function redriveMessages(subscription: Subscription, ids?: ParkedIds): Promise<Acked> {
  const work = ids
    ? Array.from(tagsByRegion(subscription.view, ids), ([region, tags]) =>
        subscription.at(region).redrive([...tags.values()]),
      )
    : subscription.view.regions.map((region) => subscription.at(region).redrive(null));
  const accepted = (await allSettled(work)).flatMap((some) => some ?? []);
  return { accepted, stale: ids?.filter((id) => !accepted.includes(id)) ?? [] };
}

export async function messageOutcomes(
  subscription: Subscription,
  ids: ParkedIds,
): Promise<Outcomes> {
  const { view } = subscription;
  const letters = [...tagsByRegion(view, ids)].flatMap(([place, tags]) =>
    Array.from(tags, ([id, { sequence }]) => ({ id, place, key: sequence })),
  );
  return outcomesOf(view.regions, letters, (region, names) =>
    subscription.at(region).outcomes(names),
  );
}

/**
 * Regions are not in step, so a deletion from one may come after later writes from another. A
 * consumer that applies it to all devices takes those too, and has them sent again by this. It
 * accepts the ids of deletions that are not yet settled.
 */
export async function resendAfter(
  subscription: Subscription,
  { ids }: z.infer<typeof ACKS.commit>,
): Promise<Acked> {
  const { view } = subscription;
  if (!view.delivery.ordered) {
    fail("INVALID_REQUEST", 'Only a subscription with "ordered": true can resend.');
  }
  const answers = new Map<string, boolean>();
  for (const [region, tags] of tagsByRegion(view, ids)) {
    const others = view.regions.filter(
      (it) => it.databaseId === region.databaseId && it !== region,
    );
    for (const [id, tag] of tags) {
      const deletion = await subscription.at(region).deletionOf(tag);
      if (deletion) await allSettled(others.map((it) => subscription.at(it).resend(deletion)));
      answers.set(id, deletion !== null);
    }
  }
  return ackedOf(ids, answers);
}

const ACK = z.object({ ids: IDS });
/** What a consumer gives with each kind of acknowledgement. */
export const ACKS = {
  commit: ACK.brand<"checked">(),
  nack: ACK.extend({ delayMs: DELAY_MS }).brand<"checked">(),
  release: ACK.brand<"checked">(),
  extend: ACK.extend({ leaseMs: LEASE_MS.default(DEFAULT_LEASE_MS) }).brand<"checked">(),
};

export function acknowledge<Kind extends Ack["kind"]>(
  subscription: Subscription,
  kind: Kind,
  given: z.infer<(typeof ACKS)[Kind]>,
): Promise<Acked> {
  const { ids, ...details } = given;
  return subscription.acknowledge(ids, { kind, ...details } as unknown as Ack);
}

export const STREAM_OPTIONS = z
  .object({
    consumer: CONSUMER.default("stream"),
    credits: z.coerce.number().int().min(0).max(CREDITS_MAX).default(16),
    leaseMs: z.coerce.number().pipe(LEASE_MS).default(DEFAULT_LEASE_MS),
    format: z.enum(["json", "binary"]).default("json"),
    int64: z.enum(["number", "string"]).default("number"),
  })
  .brand<"checked">();

/** What the group needs in order to take over a consumer's WebSocket, and to check it again later. */
export async function streamRequest(
  caller: Caller,
  { view }: Subscription,
  credentials: Credentials,
  options: z.infer<typeof STREAM_OPTIONS>,
): Promise<StreamRequest> {
  return { ...options, readerId: view.reader.id, proof: await proofOf(caller.env, credentials) };
}
