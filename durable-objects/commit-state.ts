import type { Deletion } from "../core/deletion.ts";
import { type Outcome, outcomeOf } from "../core/errors.ts";
import type { Message } from "../core/message.ts";
import type {
  LetterName,
  PageRequest,
  ParkedPage,
  RedriveOutcome,
} from "../delivery/dead-letters.ts";
import { committedIndex, remainingHistory } from "../delivery/progress/window.ts";
import type {
  CommitSpec,
  CommitStateApi,
  CommitStatus,
  Ended,
  FileSource,
  MovedMessage,
  PollRequest,
  PollResult,
  WatchRequest,
} from "../delivery/subscriptions/contract.ts";
import { type SubscriptionJob, subscriptionJobs } from "../delivery/subscriptions/job.ts";
import type { Ack, DeliveryTag } from "../delivery/subscriptions/lease.ts";
import { Polls } from "../delivery/subscriptions/polls.ts";
import { Task } from "../delivery/task.ts";
import type { Env } from "../platform/env.ts";
import type { SeekTarget } from "../rpc/region.ts";
import type { Served } from "../rpc/stub.ts";

/** One subscription's task in one region: its progress, its leases and its dead letters. */
export class CommitState
  extends Task<CommitSpec, SubscriptionJob>
  implements Served<CommitStateApi>
{
  readonly #polls: Polls;

  constructor(ctx: DurableObjectState, env: Env) {
    const polls: Polls = new Polls({
      look: async (request, hasGone) =>
        (await this.withJob((job) => (hasGone() ? EMPTY : job.poll(request)))) ?? STALE,
      lookAgainAt: (lookedAt) => {
        const queue = this.running?.job.queue;
        return queue?.isSkipping ? lookedAt : (queue?.nextChangeAfter(lookedAt) ?? null);
      },
    });
    super(ctx, env, subscriptionJobs(ctx, env, polls));
    this.#polls = polls;
  }

  poll(request: PollRequest, ended?: Ended): Promise<Outcome<PollResult>> {
    return outcomeOf(() => this.#polls.poll(request, ended));
  }

  watch(request: WatchRequest, signal: () => void, ended: Ended): Promise<Outcome<void>> {
    return outcomeOf(() => this.#polls.watch(request, signal, ended));
  }

  acknowledge(tags: readonly DeliveryTag[], ack: Ack): Promise<Outcome<boolean[] | null>> {
    return outcomeOf(async () => {
      const accepted = this.running?.job.queue.acknowledge(tags, ack) ?? null;
      await this.wake();
      if (ack.kind === "nack") await this.withJob((job) => job.park());
      return accepted;
    });
  }

  streamsChanged(): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      await this.running?.job.exchange(null);
      this.skipBackoff();
      await this.wake();
    });
  }

  releaseStream(stream: string): Promise<void> {
    this.running?.job.queue.releaseStream(stream);
    return this.wake();
  }

  isDone(): boolean {
    return this.running?.job.queue.isDone ?? false;
  }

  status(): Promise<Outcome<CommitStatus | null>> {
    return this.#serve(async (job) => {
      const pushing = job.consumers.length > 0 ? this.running?.backoff.value : null;
      const lastError = (await job.catchUp()) ?? pushing?.message ?? null;
      // Should a wake-up have been lost with its alarm, asking for status makes up for it.
      void super.notify();
      const { feed, contents, spec } = job.queue;
      const committed = committedIndex(feed.window);
      const lastIndex = Math.max(feed.prefetch.lastIndex, feed.window.lanes[0].next - 1);
      const historyFiles = remainingHistory(feed.window);
      const { parked, owed } = contents.counts;
      const holders = job.queue.holders();
      return {
        region: spec.region.id,
        committedIndex: committed,
        lastIndex,
        inFlight: holders.length,
        // History whose log is trimmed has no entries to count, so it counts by its files.
        lagEntries: Math.max(lastIndex - committed, historyFiles) + owed,
        historyFiles,
        parked,
        consumers: [...new Set([...holders, ...job.consumers, ...this.#polls.consumers])],
        lastError,
      };
    });
  }

  seek(target: SeekTarget, dryRun: boolean): Promise<Outcome<null>> {
    return this.#serve(async ({ queue }) => {
      await queue.feed.locate(target);
      if (dryRun) return null;
      await queue.seek(target);
      this.skipBackoff();
      void this.notify();
      return null;
    });
  }

  parked(request: PageRequest): Promise<Outcome<ParkedPage<Message> | null>> {
    return this.#serve((job) => job.park().then(() => job.queue.parked(request)));
  }

  redrive(tags: readonly DeliveryTag[] | null): Promise<Outcome<string[] | null>> {
    return this.#serve(async (job) => {
      await job.park();
      void this.notify();
      return job.queue.redrive(tags);
    });
  }

  outcomes(names: readonly LetterName[]): Promise<Outcome<RedriveOutcome[] | null>> {
    return this.#serve(async (job) => {
      await job.park();
      return job.queue.contents.deadLetters.outcomes(names);
    });
  }

  deletionOf({ sequence }: DeliveryTag): Promise<Outcome<Deletion | null>> {
    return this.#serve(({ queue }) => queue.contents.deletionOf(sequence));
  }

  resend(deletion: Deletion): Promise<Outcome<boolean | null>> {
    return this.#serve(async ({ queue }) => {
      await queue.contents.restoreAfter(deletion);
      void this.notify();
      return true;
    });
  }

  adopt(message: MovedMessage): Promise<Outcome<boolean | null>> {
    return this.#serve(async ({ queue }) => {
      queue.contents.adopt(message);
      void this.notify();
      return true;
    });
  }

  file(source: FileSource): Promise<Outcome<Uint8Array | null>> {
    return this.#serve(({ queue }) => queue.contents.fileBytes(source));
  }

  protected override notify(): Promise<void> {
    this.#polls.wake();
    return super.notify();
  }

  #serve<T>(work: (job: SubscriptionJob) => Promise<T>): Promise<Outcome<T | null>> {
    return outcomeOf(() => this.withJob(work));
  }
}

const EMPTY: PollResult = { status: "empty", messages: [] };
const STALE: PollResult = { status: "stale" };
