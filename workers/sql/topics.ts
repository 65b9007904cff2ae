import { withDialect } from "../../core/attributes/keys.ts";
import { printAttributes } from "../../core/attributes/mask.ts";
import { hasCommon, requireCommon } from "../../core/auth/checks.ts";
import { sealSecrets } from "../../core/auth/secrets.ts";
import { fail, HeadraceError, quoted } from "../../core/errors.ts";
import type { SubscriptionReader } from "../../core/reader.ts";
import { settingsOf } from "../../core/settings.ts";
import type { TopicStatement } from "../../core/statement.ts";
import { ticksOf } from "../../core/time.ts";
import { parseTopic } from "../../core/topic.ts";
import { catalogOf, groupNamed } from "../../durable-objects/common/stubs.ts";
import { checkName, Subscription } from "../subscriptions/subscription.ts";
import { byName, type Executors, listing, type Session } from "./session.ts";

const SUBSCRIPTION_COLUMNS = [
  "SubscriptionID",
  "TopicName",
  "ConsumerGroupName",
  "SubscribedConsumers",
];
const COUNTS = ["CommittedIndex", "LastIndex", "InFlight", "Parked"].map(
  (name) => ({ name, type: "INT64" }) as const,
);

function idOf({ topic, group, createdAt }: SubscriptionReader): string {
  return `${topic}_${group}_${createdAt}`;
}

/** This dialect's subscriptions: all of them with SYSTEM, and otherwise the user's own. */
async function visibleSubscriptions({
  env,
  principal,
  dialect,
}: Session): Promise<SubscriptionReader[]> {
  return byName(await catalogOf(env).readers()).filter(
    (reader): reader is SubscriptionReader =>
      reader.kind === "subscription" &&
      reader.selection.model === dialect &&
      (reader.user === principal.name || hasCommon(principal, "SYSTEM")),
  );
}

export const topicExecutors: Executors<TopicStatement["kind"]> = {
  async "create-topic"(
    { name, attributes: given, ifNotExists },
    { env, principal, dialect, warnings },
  ) {
    requireCommon(principal, "SYSTEM");
    checkName(name, "topic");
    const { precision, secretKey } = settingsOf(env);
    const parsed = parseTopic(given, { dialect, precision, now: ticksOf(Date.now(), precision) });
    warnings.push(...parsed.warnings);
    const attributes = await sealSecrets(withDialect(given, dialect), secretKey ?? undefined);
    try {
      await catalogOf(env).createTopic({
        id: crypto.randomUUID(),
        name,
        dialect,
        attributes,
        config: parsed.config,
      });
    } catch (error) {
      // The other dialect's topic takes the name too, but is not the topic that was asked for.
      const exists =
        error instanceof HeadraceError &&
        error.code === "TOPIC_EXISTS" &&
        error.details?.dialect === dialect;
      if (!exists || !ifNotExists) throw error;
    }
  },

  async "drop-topic"({ name, ifExists }, { env, principal, dialect }) {
    requireCommon(principal, "SYSTEM");
    try {
      await catalogOf(env).dropTopic(name, dialect);
    } catch (error) {
      if (!(ifExists && error instanceof HeadraceError && error.code === "TOPIC_NOT_FOUND"))
        throw error;
    }
  },

  async "show-topics"({ name }, { env, principal, dialect }) {
    requireCommon(principal, "SYSTEM");
    const rows = byName(await catalogOf(env).topics())
      .filter((topic) => topic.dialect === dialect && (name ?? topic.name) === topic.name)
      .map((topic) => [topic.name, printAttributes(topic.attributes)]);
    return listing(["TopicName", "TopicConfigs"], rows);
  },

  async "show-subscriptions"({ topic, details }, session) {
    const readers = (await visibleSubscriptions(session)).filter(
      (it) => (topic ?? it.topic) === it.topic,
    );
    const rows = await Promise.all(
      readers.map(async (reader) => {
        const subscription = await Subscription.open(session, reader.group, reader.topic);
        const regions = await subscription.regionStatuses();
        const consumers = [...new Set(regions.flatMap((it) => it.consumers))].sort();
        const row = [idOf(reader), reader.topic, reader.group, `[${consumers.join(", ")}]`];
        if (!details) return [row];
        return regions.map(({ region, committedIndex, lastIndex, inFlight, parked }) => [
          ...row,
          region,
          ...[committedIndex, lastIndex, inFlight, parked].map(BigInt),
        ]);
      }),
    );
    return listing(
      [...SUBSCRIPTION_COLUMNS, ...(details ? ["Region", ...COUNTS] : [])],
      rows.flat(),
    );
  },

  async "drop-subscription"({ id, ifExists }, session) {
    const reader = (await visibleSubscriptions(session)).find((it) => idOf(it) === id);
    if (reader) await groupNamed(session.env, reader.group).unsubscribe(reader.topic, reader.id);
    else if (!ifExists) {
      fail(
        "SUBSCRIPTION_NOT_FOUND",
        `There is no subscription ${quoted(id)}. SHOW SUBSCRIPTIONS lists the ids.`,
      );
    }
  },
};
