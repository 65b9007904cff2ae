import { fail, isDamage, type Outcome, outcomeOf } from "../core/errors.ts";
import type { IndexRange } from "../core/reader.ts";
import type { RegionRef } from "../core/region.ts";
import type { Refill } from "../core/replication/marks.ts";
import type {
  LetterName,
  PageRequest,
  ParkedPage,
  RedriveOutcome,
} from "../delivery/dead-letters.ts";
import type { CapturedEvent } from "../delivery/pipes/captured-event.ts";
import {
  type BarrierPosition,
  type ParkedEvent,
  type PipeTaskApi,
  registryOf,
  type TaskSpec,
  type TaskStatus,
  type Watermark,
} from "../delivery/pipes/contract.ts";
import { type PipeJob, pipeJobs } from "../delivery/pipes/job.ts";
import { MetadataJob } from "../delivery/pipes/metadata-job.ts";
import { addWork, NO_PACE, secondsFor } from "../delivery/pipes/pace.ts";
import { RegionJob } from "../delivery/pipes/region-job.ts";
import { type Step, Task } from "../delivery/task.ts";
import { withTimeout } from "../platform/async.ts";
import type { Env } from "../platform/env.ts";
import { ReceiverGone } from "../plugins/sinks/sink.ts";
import type { Served } from "../rpc/stub.ts";
import { writeBack } from "../service/replication/apply.ts";

/** How long a status waits for the receiver to say what it holds. */
const CHECK_WAIT_MS = 2000;

/** One pipe's task in one region, or the one that sends the catalog's changes. */
export class PipeTask extends Task<TaskSpec, PipeJob> implements Served<PipeTaskApi> {
  #isFinishReported = false;
  #pace = NO_PACE;

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env, pipeJobs({ ctx, env, writeBack: (...args) => writeBack(env, ...args) }));
  }

  arrive(region: RegionRef, position: BarrierPosition): Promise<Outcome<Watermark | null>> {
    return outcomeOf(() =>
      this.#thenWake((job) => {
        if (job instanceof MetadataJob) return job.arrive(region, position);
        return fail("UNAVAILABLE", "The pipe's metadata task is not ready.");
      }),
    );
  }

  takenThrough(): number | null {
    const job = this.running?.job;
    if (!(job instanceof MetadataJob)) return null;
    return job.isDone ? Number.POSITIVE_INFINITY : job.position.version;
  }

  acceptWatermark(watermark: Watermark): Promise<void> {
    return this.#thenWake((job) =>
      job instanceof RegionJob ? job.acceptWatermark(watermark) : undefined,
    );
  }

  async status(): Promise<Outcome<TaskStatus | null>> {
    await this.#askReceiver();
    return outcomeOf(() =>
      this.withJob(async (job) => {
        const { gap, superseded, converted } = job.sender?.receiver.state ?? {};
        const { parked = 0 } = job.deadLetters?.counts ?? {};
        const progress = await job.status().catch((error) => {
          if (isDamage(error)) return { remainingEvents: 1 };
          throw error;
        });
        const failure = this.running?.backoff.value;
        const pace = this.isSending && !failure ? this.#pace : NO_PACE;
        if (progress.remainingEvents > 0) void this.notify();
        const parking = (): string | null =>
          parked > 0 ? `Parked: ${job.deadLetters?.reason}` : null;
        return {
          ...progress,
          estimatedRemainingSeconds: secondsFor(progress.remainingEvents, pace),
          parked,
          supersededCells: superseded,
          typeDifference: converted,
          failure: failure?.message ?? job.error ?? undefined,
          gap,
          lastError: failure?.message ?? job.error ?? gap ?? parking(),
        };
      }),
    );
  }

  isFinished(): boolean {
    const job = this.running?.job;
    const { parked = 0, unparked = 0 } = job?.deadLetters?.counts ?? {};
    return (job?.isDone ?? true) && parked + unparked === 0 && !job?.sender?.receiver.state.gap;
  }

  doubtReceiver(): Promise<void> {
    return this.#thenWake((job) => job?.sender?.receiver.doubt());
  }

  adoptEvent(event: CapturedEvent, range: IndexRange): Promise<Outcome<boolean>> {
    return this.#inRegionJob((job) => job.sender.adopt(event, range));
  }

  refillMoved(refill: Refill): Promise<Outcome<boolean>> {
    return this.#inRegionJob((job) => job.refillMoved(refill));
  }

  async clearGap(): Promise<void> {
    await this.withJob((job) => job.sender?.receiver.clearGap());
    await this.wake();
  }

  parked(request: PageRequest): ParkedPage<ParkedEvent> | null {
    return this.running?.job.deadLetters?.parkedEvents(request) ?? null;
  }

  redrive(keys: readonly number[] | null): Promise<number[]> {
    return this.#thenWake((job) => job?.deadLetters?.redrive(keys) ?? []);
  }

  discard(keys: readonly number[]): Promise<number[]> {
    return this.#thenWake((job) => job?.deadLetters?.discard(keys) ?? []);
  }

  outcomes(names: readonly LetterName[]): RedriveOutcome[] | null {
    const failure = this.running?.backoff.value?.message ?? null;
    const reason = this.running?.spec.pipe.state === "STOPPED" ? "The pipe is stopped." : failure;
    const outcomes = this.running?.job.deadLetters?.outcomes(names);
    return outcomes?.map((it) => (it.state === "pending" ? { ...it, reason } : it)) ?? null;
  }

  /**
   * Times each step, and tells the registry when a snapshot has finished or the receiver is gone. A
   * failed call is retried.
   */
  protected override async nextStep({
    job,
    spec,
  }: {
    job: PipeJob;
    spec: TaskSpec;
  }): Promise<Step | null> {
    const { pipe, region } = spec;
    const registry = registryOf(this.env, pipe.dialect);
    const [startedAt, settledBefore] = [Date.now(), job.settled];
    if (!job.isDone) this.#isFinishReported = false;
    const step = await job.next();
    if (!step) {
      if (!pipe.config.snapshot || this.#isFinishReported || !this.isFinished()) return null;
      return async () => {
        await registry.finished(pipe.id, region?.id ?? null);
        return () => {
          this.#isFinishReported = job.isDone;
        };
      };
    }
    return async () => {
      const store = await step().catch(async (error) => {
        if (error instanceof ReceiverGone) await registry.receiverGone(pipe.id, pipe.edition);
        throw error;
      });
      return async () => {
        await store();
        const events = Math.max(0, job.settled - settledBefore);
        this.#pace = addWork(this.#pace, events, Date.now() - startedAt);
      };
    };
  }

  /** Gives whether there is such a job. */
  #inRegionJob(change: (job: RegionJob) => void): Promise<Outcome<boolean>> {
    return outcomeOf(async () => {
      const isDone = await this.withJob((job) => {
        if (job instanceof RegionJob) change(job);
        void this.notify();
        return true;
      });
      return isDone ?? false;
    });
  }

  /** `change` is synchronous, so it need not wait for a step's turn. */
  async #thenWake<T>(change: (job: PipeJob | undefined) => T): Promise<T> {
    const result = change(this.running?.job);
    await this.wake();
    return result;
  }

  /** Asks the receiver what it holds, since an idle pipe would not notice that it was restored. */
  async #askReceiver(): Promise<void> {
    const sender = this.running?.job.sender;
    if (!this.isSending || this.isBusy || !sender?.isIdle || !sender.askReceiver()) return;
    await withTimeout(this.notify(), CHECK_WAIT_MS, "The receiver").catch(() => {});
  }
}
