import { DurableObject } from "cloudflare:workers";
import { fail, HeadraceError, type Outcome, outcomeOf, quoted } from "../../core/errors.ts";
import type { SubscriptionReader } from "../../core/reader.ts";
import type { ReaderView } from "../catalog/catalog.ts";
import type { Topic } from "../catalog/topics.ts";
import { allSettled, Serial, Wakeup } from "../common/async.ts";
import { listDocuments, loadDocument, saveDocument } from "../common/document.ts";
import type { Env } from "../common/env.ts";
import { Outbox } from "../common/outbox.ts";
import { catalogOf, commitStateOf } from "../common/stubs.ts";
import type { CommitSpec, SubscribeOptions, SubscriptionView } from "./contract.ts";

interface Subscription extends SubscriptionView {
  readonly topic: Topic;
  readonly from: SubscribeOptions["from"];
  readonly dropping: boolean;
}

const SUBSCRIPTION = "subscription:";
const DEFAULT_DELIVERY = { ordered: false, maxAttempts: 10 };

/** One group's subscriptions. It sets them up and takes them down; polls do not pass through it. */
export class ConsumerGroup extends DurableObject<Env> {
  readonly #serial = new Serial();
  readonly #wakeup = new Wakeup();
  /** Each step names a subscription to be brought in line with its record. */
  readonly #outbox = new Outbox<string>(this.ctx.storage, (id) =>
    this.#serial.run(() => this.#reconcile(id)),
  );

  /** May be repeated: options that are given replace the earlier ones, and `from` counts once. */
  subscribe(
    group: string,
    topicName: string,
    user: string,
    options: SubscribeOptions,
  ): Promise<Outcome<SubscriptionView>> {
    return outcomeOf(async () => {
      const topic = await catalogOf(this.env).topic(topicName);
      const known = this.#find(topicName);
      const { ordered, maxAttempts } = known?.delivery ?? DEFAULT_DELIVERY;
      const delivery = {
        ordered: options.ordered ?? ordered,
        maxAttempts: options.maxAttempts ?? maxAttempts,
      };
      const subscription = known ?? newSubscription(group, topic, user, options.from);
      const { id } = subscription.reader;
      if (!known || delivery.ordered !== ordered || delivery.maxAttempts !== maxAttempts) {
        this.#save({ ...subscription, delivery });
        this.#outbox.record(id, id);
      }
      await this.#outbox.run([id]);
      return viewOf(this.#require(topicName));
    });
  }

  unsubscribe(topic: string, readerId: string): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      const subscription = this.#load(readerId);
      if (!subscription) refuseAbsent(topic);
      this.#save({ ...subscription, dropping: true });
      await this.#outbox.run([this.#outbox.record(readerId, readerId)]);
    });
  }

  /** Waits up to `waitMs` for a revision other than `known`, as a poll with no region yet must. */
  view(
    topic: string,
    known = 0,
    waitMs = 0,
    ended?: () => Promise<void>,
  ): Promise<Outcome<SubscriptionView>> {
    return outcomeOf(async () => {
      const since = this.#wakeup.count;
      if (waitMs > 0 && this.#require(topic).revision === known)
        await this.#wakeup.wait(since, waitMs, ended?.());
      // Lets a change that is under way reach the CommitStates first.
      return this.#serial.run(() => viewOf(this.#require(topic)));
    });
  }

  async refresh(readerId: string): Promise<void> {
    await this.#outbox.run([this.#outbox.record(readerId, readerId)]);
  }

  override alarm(): Promise<void> {
    return this.#outbox.runDue();
  }

  async #reconcile(id: string): Promise<void> {
    const subscription = this.#load(id);
    if (!subscription) return;
    const { reader, topic, dropping } = subscription;
    const view = dropping
      ? null
      : await catalogOf(this.env).putReader(reader, topic.id).catch(unlessTopicIsGone);
    if (view) await this.#bind(id, view);
    else {
      // Once the regions have let it go, no late call can set up a CommitState again.
      await catalogOf(this.env).removeReader(id);
      await allSettled(
        subscription.regions.map((region) => commitStateOf(this.env, id, region).close(false)),
      );
      this.ctx.storage.kv.delete(SUBSCRIPTION + id);
    }
    this.#wakeup.wakeAll();
  }

  async #bind(id: string, view: ReaderView): Promise<void> {
    const isBound = (regionId: string): boolean => view.regions.some((it) => it.id === regionId);
    const leftOver = this.#load(id)?.regions.filter((region) => !isBound(region.id)) ?? [];
    // A dropped database's region is gone, but what was parked from it stays within reach.
    const closed = await allSettled(
      leftOver.map((region) => commitStateOf(this.env, id, region).close(true)),
    );
    const before = this.#load(id);
    if (!before) return;
    const regions = [...view.regions, ...leftOver.filter((_, at) => !closed[at])];
    // On record before any CommitState exists, so that dropping finds them all.
    const subscription = { ...before, regions, revision: before.revision + 1 };
    this.#save(subscription);
    await allSettled(
      regions.map((region) =>
        commitStateOf(this.env, id, region).configure({ ...specOf(subscription, view), region }),
      ),
    );
  }

  #load(id: string): Subscription | undefined {
    return loadDocument(this.ctx.storage, SUBSCRIPTION + id);
  }

  #save(subscription: Subscription): void {
    saveDocument(this.ctx.storage, SUBSCRIPTION + subscription.reader.id, subscription);
  }

  #find(topic: string): Subscription | undefined {
    const all = listDocuments<Subscription>(this.ctx.storage, SUBSCRIPTION).map(([, it]) => it);
    return all.find(({ reader, dropping }) => reader.topic === topic && !dropping);
  }

  #require(topic: string): Subscription {
    return this.#find(topic) ?? refuseAbsent(topic);
  }
}

function refuseAbsent(topic: string): never {
  fail(
    "SUBSCRIPTION_NOT_FOUND",
    `This group is not subscribed to ${quoted(topic)}. Subscribe with PUT first.`,
  );
}

function unlessTopicIsGone(error: unknown): null {
  if (error instanceof HeadraceError && error.code === "TOPIC_NOT_FOUND") return null;
  throw error;
}

function viewOf({ reader, revision, delivery, regions }: Subscription): SubscriptionView {
  return { reader, revision, delivery, regions };
}

function newSubscription(
  group: string,
  topic: Topic,
  user: string,
  from: SubscribeOptions["from"],
): Subscription {
  const { selection, mode, discovery, deletions } = topic.config;
  if (mode === "snapshot" && from === "latest") {
    fail(
      "INVALID_REQUEST",
      `Topic ${quoted(topic.name)} is a snapshot, so nothing comes after "latest".`,
    );
  }
  const reader: SubscriptionReader = {
    kind: "subscription",
    id: crypto.randomUUID(),
    name: `${group}/${topic.name}`,
    user,
    selection,
    followsLog: mode !== "snapshot",
    discovery: discovery && topic.id,
    group,
    topic: topic.name,
    takesDeletions: deletions,
    createdAt: Date.now(),
  };
  return {
    reader,
    topic,
    from,
    delivery: DEFAULT_DELIVERY,
    regions: [],
    revision: 0,
    dropping: false,
  };
}

/** Topics of tablets read the log as it is; snapshots and files go the way of a pipe's history. */
function specOf(
  subscription: Subscription,
  { principal, names }: ReaderView,
): Omit<CommitSpec, "region"> {
  const { reader, revision, delivery, from, topic } = subscription;
  const { mode, format, orderByFlushTime, discovery, deletions, selection } = topic.config;
  const hasHistory = from ? from === "earliest" : mode !== "incremental";
  const needsFiles = mode === "snapshot" || format === "files";
  return {
    reader,
    revision,
    delivery,
    attributes: topic.attributes,
    principal,
    names,
    backfills: discovery?.backfill ?? false,
    beginning: hasHistory ? (needsFiles ? "flushed" : "existing") : "now",
    rules: { orderByFlushTime, inserts: true, deletions: false },
    historyRange: selection.range,
    wholeFiles: format === "files",
    forwards: true,
    changes: deletions ? "deletions" : "none",
  };
}
