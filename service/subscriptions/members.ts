/** IoTDB's Java consumers, which subscribe and unsubscribe one by one. */
import { z } from "zod";
import { fail, quoted } from "../../core/errors.ts";
import { checkName } from "../../core/names.ts";
import type { TopicConfig } from "../../core/topic.ts";
import { mayUse } from "../../delivery/subscriptions/access.ts";
import { CONSUMER } from "../../delivery/subscriptions/consumer-input.ts";
import { groupNamed } from "../../delivery/subscriptions/contract.ts";
import { topicCatalog } from "../../rpc/catalog.ts";
import type { Caller } from "../caller.ts";
import { SUBSCRIBE_OPTIONS, subscribe } from "./manage.ts";
import { Subscription, unlessUnsubscribed } from "./subscription.ts";

const TOPICS = z.array(z.string()).max(100).default([]);

export const MEMBER_CHANGE = z
  .object({
    consumer: CONSUMER,
    dialect: z.enum(["tree", "table"]),
    subscribe: TOPICS,
    unsubscribe: TOPICS.describe("The last consumer to do so drops the subscription"),
    leave: TOPICS.describe("The subscription stays, with its progress"),
  })
  .brand<"checked">();

export type MemberTopic = { readonly name: string } & Pick<TopicConfig, "mode" | "format">;

async function requireDeliverable({ env }: Caller, name: string, dialect: string): Promise<void> {
  const topic = await topicCatalog(env).topic(name);
  if (topic.dialect !== dialect)
    fail(
      "INVALID_REQUEST",
      `Topic ${quoted(name)} is of the ${topic.dialect} model. Use a consumer of that model.`,
    );
  if (topic.config.deletions) {
    fail(
      "NOT_SUPPORTED",
      `Topic ${quoted(name)} delivers deletions, which IoTDB's consumers cannot take. Use one with 'inclusion'='data.insert'.`,
    );
  }
}

/** Gives the topics that the consumer then has. It may be repeated. */
export async function changeMember(
  caller: Caller,
  group: string,
  { consumer, dialect, ...change }: z.infer<typeof MEMBER_CHANGE>,
): Promise<MemberTopic[]> {
  checkName(group, "group");
  const members = groupNamed(caller.env, group);
  for (const topic of change.subscribe) await requireDeliverable(caller, topic, dialect);
  for (const topic of change.subscribe) {
    await subscribe(caller, group, topic, SUBSCRIBE_OPTIONS.parse({}));
    await members.join((await Subscription.open(caller, group, topic)).view.reader.id, consumer);
  }
  for (const topic of [...change.unsubscribe, ...change.leave]) {
    const subscription = await Subscription.open(caller, group, topic).catch(unlessUnsubscribed);
    const wasLast = subscription && (await members.leave(subscription.view.reader.id, consumer));
    if (wasLast && change.unsubscribe.includes(topic))
      await subscription.drop().catch(unlessUnsubscribed);
  }
  return (await members.joined(consumer))
    .filter(({ reader }) => mayUse(caller.principal, reader) && reader.selection.model === dialect)
    .map(({ reader, config: { mode, format } }) => ({ name: reader.topic, mode, format }));
}
