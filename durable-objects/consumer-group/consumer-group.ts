import { Mutex } from "async-mutex";
import { fail, HeadraceError, type Outcome, outcomeOf, quoted } from "../../core/errors.ts";
import { isUnder } from "../../core/path.ts";
import type { SubscriptionReader } from "../../core/reader.ts";
import type { NamedRegion } from "../../core/region.ts";
import type { Topic, TopicConfig } from "../../core/topic.ts";
import {
  type ConsumerGroupApi,
  commitStateOf,
  type Push,
  type PushReply,
  STREAM_HEADER,
  type SubscribeOptions,
  type SubscriptionView,
} from "../../delivery/subscriptions/contract.ts";
import {
  isDeserted,
  type Members,
  without,
  withSeen,
} from "../../delivery/subscriptions/members.ts";
import { requireRoomToWait } from "../../delivery/subscriptions/polls.ts";
import {
  checkStart,
  feedSpecOf,
  newReader,
  processorAttributes,
} from "../../delivery/subscriptions/spec.ts";
import { inheritTasks, inSuccession, topmostOver } from "../../delivery/succession.ts";
import { TaskRegions } from "../../delivery/task-regions.ts";
import { allSettled, Wakeup } from "../../platform/async.ts";
import { listDocuments, loadDocument, saveDocument } from "../../platform/documents.ts";
import { Outbox } from "../../platform/outbox.ts";
import { StoredObject } from "../../platform/stored-object.ts";
import { readerCatalog, topicCatalog } from "../../rpc/catalog.ts";
import type { ReaderView } from "../../rpc/readers.ts";
import { registerReader, settleReader } from "../../rpc/readers.ts";
import type { Served } from "../../rpc/stub.ts";
import { NORMAL_CLOSURE } from "./stream.ts";
import { Streams } from "./streams.ts";

interface Subscription extends SubscriptionView {
  readonly topic: Topic;
  readonly from: SubscribeOptions["from"];
  readonly dropping: boolean;
}

/** Brings a subscription in line with its record, or tells its CommitStates of its streams. */
interface Step {
  readonly kind: "reconcile" | "announce";
  readonly id: string;
  /** When set, only the subscription's regions in this database have changed. */
  readonly database?: string;
}

const SUBSCRIPTION = "subscription:";
const MEMBERS = "members:";
const DEFAULT_DELIVERY = { ordered: false, maxAttempts: 10 };

/** One group's subscriptions and WebSockets. Polls do not pass through it. */
export class ConsumerGroup extends StoredObject implements Served<ConsumerGroupApi> {
  readonly #mutex = new Mutex();
  readonly #wakeup = new Wakeup();
  readonly #outbox = new Outbox<Step>(this.ctx.storage, ({ kind, id, database }) =>
    kind === "announce"
      ? this.#streams.announce(id)
      : this.#mutex.runExclusive(() => this.#reconcile(id, database)),
  );
  readonly #regions = new TaskRegions(this.ctx.storage);
  readonly #subscriptions = this.#loadAll();
  readonly #streams: Streams = new Streams(this.ctx, this.env, {
    subscription: (id) => (this.#load(id)?.dropping ? undefined : this.#load(id)),
    announceLater: (id) => {
      this.#outbox.record(`announce:${id}`, { kind: "announce", id });
      return this.#outbox.arm();
    },
  });

  subscribe(
    group: string,
    topicName: string,
    user: string,
    options: SubscribeOptions,
  ): Promise<Outcome<SubscriptionView>> {
    return outcomeOf(async () => {
      const topic = await topicCatalog(this.env).topic(topicName);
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
        this.#planReconciling(id);
      }
      await this.#outbox.run(this.#outbox.keys(id));
      return viewOf(this.#require(topicName));
    });
  }

  unsubscribe(topic: string, readerId: string): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      const subscription = this.#load(readerId);
      if (!subscription) refuseAbsent(topic);
      this.#save({ ...subscription, dropping: true });
      await this.#outbox.run([this.#planReconciling(readerId)]);
    });
  }

  join(readerId: string, consumer: string): void {
    if (!this.#load(readerId)) return;
    const before = this.#members(readerId);
    const after = withSeen(before, consumer, Date.now());
    if (after !== before) saveDocument(this.ctx.storage, MEMBERS + readerId, after);
  }

  leave(readerId: string, consumer: string): boolean {
    const before = this.#members(readerId);
    const after = without(before, consumer);
    if (after.length === before.length) return false;
    saveDocument(this.ctx.storage, MEMBERS + readerId, after);
    return isDeserted(after, Date.now());
  }

  joined(consumer: string): { reader: SubscriptionReader; config: TopicConfig }[] {
    const joined = [...this.#subscriptions.values()].filter(
      ({ reader, dropping }) =>
        !dropping && this.#members(reader.id).some(([name]) => name === consumer),
    );
    for (const { reader } of joined) this.join(reader.id, consumer);
    return joined.map(({ reader, topic }) => ({ reader, config: topic.config }));
  }

  #members(readerId: string): Members {
    return loadDocument<Members>(this.ctx.storage, MEMBERS + readerId) ?? [];
  }

  view(
    topic: string,
    known: { readonly readerId: string; readonly revision: number } | null = null,
    waitMs = 0,
    ended?: () => Promise<void>,
  ): Promise<Outcome<SubscriptionView>> {
    return outcomeOf(async () => {
      // In case the alarm was lost. Asking for status comes this way.
      await this.#outbox.arm();
      // Whoever hears that a subscription is gone may drop its topic next.
      if (!this.#find(topic)) await this.#finishDropping(topic);
      const since = this.#wakeup.count;
      const { reader, revision } = this.#require(topic);
      if (waitMs > 0 && reader.id === known?.readerId && revision === known.revision) {
        requireRoomToWait(this.#wakeup.waiting);
        await this.#wakeup.wait(since, waitMs, ended?.());
      }
      // Lets a change that is under way reach the CommitStates first.
      return this.#mutex.runExclusive(() => viewOf(this.#require(topic)));
    });
  }

  async refresh(readerId: string, database?: string): Promise<void> {
    await this.#outbox.run([this.#planReconciling(readerId, database)]);
  }

  /** Opens a stream. A socket cannot cross a call, so this one request comes as HTTP. */
  override async fetch(request: Request): Promise<Response> {
    const asked = JSON.parse(decodeURIComponent(request.headers.get(STREAM_HEADER) ?? ""));
    const outcome = await outcomeOf(() => this.#streams.accept(asked));
    return outcome.ok
      ? new Response(null, { status: 101, webSocket: outcome.value })
      : Response.json(outcome);
  }

  push(
    readerId: string,
    regionId: string,
    push: Push | null,
    isDone: boolean,
  ): Promise<Outcome<PushReply>> {
    return outcomeOf(() => this.#streams.push(readerId, regionId, push, isDone));
  }

  override webSocketMessage(socket: WebSocket, data: string | ArrayBuffer): Promise<void> {
    return this.#streams.receive(socket, data);
  }

  override webSocketClose(socket: WebSocket, code: number): Promise<void> {
    return this.#streams.closed(socket, code === NORMAL_CLOSURE);
  }

  override webSocketError(socket: WebSocket): Promise<void> {
    return this.#streams.closed(socket, false);
  }

  override alarm(): Promise<void> {
    return this.#outbox.runDue();
  }

  async #finishDropping(topic: string): Promise<void> {
    const left = [...this.#subscriptions.values()].filter(({ reader }) => reader.topic === topic);
    if (left.length > 0) await this.#outbox.run(left.map(({ reader }) => reader.id));
  }

  #planReconciling(id: string, database?: string): string {
    const key = database === undefined ? id : `${id}:${database}`;
    return this.#outbox.record(key, { kind: "reconcile", id, database });
  }

  async #reconcile(id: string, database?: string): Promise<void> {
    const subscription = this.#load(id);
    if (!subscription) return;
    const { reader, topic, dropping } = subscription;
    const view = dropping
      ? null
      : await registerReader(this.env, reader, { topicId: topic.id, database }).catch(
          unlessTopicIsGone,
        );
    const told = view ? await this.#bind(id, view) : [];
    if (!view) {
      // Once the regions have let it go, no late call can set up a CommitState again.
      await readerCatalog(this.env).removeReader(id);
      await allSettled(
        subscription.regions.map((region) => commitStateOf(this.env, id, region).close(false)),
      );
      this.ctx.storage.kv.delete(SUBSCRIPTION + id);
      this.ctx.storage.kv.delete(MEMBERS + id);
      this.#regions.forget(id);
      this.#subscriptions.delete(id);
    }
    this.#wakeup.wakeAll();
    await this.#streams.review(id, told);
  }

  /** Gives the regions whose CommitStates it has configured. */
  async #bind(id: string, view: ReaderView): Promise<NamedRegion[]> {
    const followed = await this.#regions.follow(this.env, { kind: "subscription", id }, view);
    const before = this.#load(id);
    if (!before) return [];
    const subscription = {
      ...before,
      regions: this.#regions.of(id),
      revision: before.revision + 1,
    };
    const regions = withOldest(followed, subscription.regions);
    this.#save(subscription);
    const { reader, revision, delivery, topic, from } = subscription;
    const spec = {
      ...feedSpecOf(topic, from, view),
      reader,
      revision,
      delivery,
      asFiles: topic.config.format === "files",
      processor: processorAttributes(topic.attributes),
    };
    await inheritTasks(this.env, reader, view);
    await inSuccession(regions, ({ region, predecessors, sources }) =>
      commitStateOf(this.env, id, region).configure({
        ...spec,
        region,
        predecessors: delivery.ordered ? predecessors : undefined,
        sources: delivery.ordered || topic.config.processor ? sources : undefined,
      }),
    );
    await settleReader(this.env, id, view);
    return regions;
  }

  #load(id: string): Subscription | undefined {
    return this.#subscriptions.get(id);
  }

  #save(subscription: Subscription): void {
    const { regions: _, ...row } = subscription;
    saveDocument(this.ctx.storage, SUBSCRIPTION + row.reader.id, row);
    this.#subscriptions.set(row.reader.id, subscription);
  }

  #loadAll(): Map<string, Subscription> {
    const { storage } = this.ctx;
    return new Map(
      listDocuments<Subscription>(storage, SUBSCRIPTION).map(([id, { regions, ...row }]) => {
        // Release 0.1.0 kept a subscription's regions in its row.
        if (regions) {
          this.#regions.add(id, regions);
          saveDocument(storage, SUBSCRIPTION + id, row);
        }
        return [id, { ...row, regions: this.#regions.of(id) }];
      }),
    );
  }

  #find(topic: string): Subscription | undefined {
    const all = [...this.#subscriptions.values()];
    return all.find(({ reader, dropping }) => reader.topic === topic && !dropping);
  }

  #require(topic: string): Subscription {
    return this.#find(topic) ?? refuseAbsent(topic);
  }
}

/**
 * Adds the subscription's oldest region, with those whose order with it matters. Every view that a
 * Worker may have cached names that region or else only closed ones, so its CommitState alone need
 * know the new revision for each poller to find out.
 */
function withOldest(regions: readonly NamedRegion[], all: readonly NamedRegion[]): NamedRegion[] {
  const top = all.length > 0 ? topmostOver(all[0].database, all) : "";
  const ids = new Set(regions.map(({ id }) => id));
  return all.filter(({ id, database }) => ids.has(id) || isUnder(database, top));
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
  checkStart(topic, from);
  const reader = newReader(group, topic, user);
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
