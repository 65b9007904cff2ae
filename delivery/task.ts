import { Mutex } from "async-mutex";
import { HeadraceError, type Outcome, outcomeOf, unwrap } from "../core/errors.ts";
import type { DeliveryState, Offer, Reader, WrittenRange } from "../core/reader.ts";
import type { RegionRef } from "../core/region.ts";
import { type Backoff, backOff, delayedBy } from "../core/retry.ts";
import { settingsOf } from "../core/settings.ts";
import { armBy, earliest } from "../platform/alarm.ts";
import { Document, loadDocument, saveDocument } from "../platform/documents.ts";
import type { Env } from "../platform/env.ts";
import { type LogFields, logFailure } from "../platform/log.ts";
import { StoredObject } from "../platform/stored-object.ts";
import { SinkError } from "../plugins/sinks/sink.ts";
import type { MovedStates, ReaderTaskApi, TaskPlace } from "../rpc/readers.ts";
import { taskOf } from "../rpc/readers.ts";
import type { Served } from "../rpc/stub.ts";
import type { DeadLetters } from "./dead-letters.ts";
import { NO_STATES } from "./handover.ts";
import type { Succession } from "./succession.ts";

/**
 * The delivery runtime. A task is one reader's work in one region, and a Durable Object of its own.
 * Pipes and subscriptions run the same loop, and differ in their `Job`, which says who takes the
 * output. The loop repeats three things:
 * 1. `job.next` reads, and stores what it is about to send.
 * 2. The `Step` it returned sends it. No lock is held, so a receiver that hangs does not keep the
 *    reader from being altered, asked for its status, or dropped.
 * 3. The function that the step returned stores the acknowledgement.
 *
 * A crash after 1 or 2 sends the same thing again, so delivery is at least once. A step that throws
 * is tried again after a delay from `core/retry.ts`, and nothing overtakes it. Data that can never
 * be delivered causes no throw: the job parks it among its dead letters, and goes on.
 *
 * A call that brings work sets the alarm before it answers, and the alarm stays near as long as
 * there is work. So no crash strands work, and an idle task has no alarm.
 */

/** Sends something, and gives what to store once that has succeeded. */
export type Step = () => Promise<() => void | Promise<void>>;

/** Goes round again at once: something has moved, but there is nothing to send yet. */
export const CONTINUE: Step = async () => () => {};

/** What a task delivers, and to whom. The task calls the asynchronous methods one at a time. */
export interface Job<Spec> {
  /** Absent where nothing is ever parked. */
  readonly deadLetters?: Pick<DeadLetters<never>, "counts">;
  /** Absent where order with a dropped database is no concern. */
  readonly succession?: Succession;
  /** Whether a processor still holds output, such as an open window, whose input is committed. */
  readonly owesOutput?: boolean;
  change(spec: Spec): Promise<void>;
  /** Null when there is nothing to do until something happens. */
  next(): Promise<Step | null>;
  /** When `next` has work although nothing else happens. */
  dueAt(): number | null;
  /** Reports progress, and does whatever else is due even while nothing is delivered. */
  checkpoint?(): Promise<void>;
  checkpointAt?(): number | null;
  /** Gives whether it wants further offers. One that is not `isSending` need not keep the entries. */
  offer?(offer: Offer, isSending: boolean): boolean;
  stateOf?(range: WrittenRange): Promise<DeliveryState>;
  /** Lets go of connections and buffers. It is not called while a step is under way, unless to close. */
  idle?(isClosing: boolean): Promise<void> | void;
}

/** How one kind of task makes its jobs. */
export interface Jobs<Spec, J> {
  /** The job that the object has stored, if any. */
  resume(spec: Spec, wake: () => void): J | null;
  /** Null when the reader has been dropped, and then nothing is stored. */
  begin(spec: Spec, wake: () => void): Promise<J | null>;
  revisionOf(spec: Spec): number;
  /** Whether to run steps: the pipe is RUNNING, or the subscription has a WebSocket. */
  isActive(spec: Spec, job: J): boolean;
  /** For the log: what a failed step is called, and whose it is. */
  readonly failure: string;
  labelsOf(spec: Spec): LogFields;
}

interface Running<Spec, J> {
  spec: Spec;
  readonly job: J;
  /** Stored, so that the retry delay and the error that status shows survive a restart. */
  readonly backoff: Document<Backoff | null>;
}

const SPEC = "spec";
/** While there is work the alarm is never further off than this. It restarts the work after a crash. */
const WATCHDOG_MS = 2000;
/** Progress is reported in batches, since each report is a billed call and a row. */
export const REPORT_DELAY_MS = 2000;

export abstract class Task<Spec extends object, J extends Job<Spec>>
  extends StoredObject
  implements Served<ReaderTaskApi>
{
  readonly #jobs: Jobs<Spec, J>;
  readonly #mutex = new Mutex();
  #running: Running<Spec, J> | null = null;
  #run: Promise<void> | null = null;
  /** Something happened that the job has not looked at yet. After a restart, anything may have. */
  #hasNews = true;
  #checkpointBackoff: Backoff | null = null;

  constructor(ctx: DurableObjectState, env: Env, jobs: Jobs<Spec, J>) {
    super(ctx, env);
    this.#jobs = jobs;
    const spec = loadDocument<Spec>(ctx.storage, SPEC);
    if (spec)
      this.#adopt(
        spec,
        jobs.resume(spec, () => this.notify()),
      );
  }

  configure(spec: Spec): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      await this.#mutex.runExclusive(async () => {
        const [running, jobs] = [this.#running, this.#jobs];
        if (running && jobs.revisionOf(running.spec) > jobs.revisionOf(spec)) return;
        if (running) await running.job.change(spec);
        else this.#adopt(spec, await jobs.begin(spec, () => this.notify()));
        if (!this.#running) return;
        this.#running.spec = spec;
        saveDocument(this.ctx.storage, SPEC, spec);
        this.skipBackoff();
      });
      await this.wake();
    });
  }

  close(keepParked: boolean): Promise<boolean> {
    return this.#mutex.runExclusive(async () => {
      const job = this.#running?.job;
      const { parked = 0, unparked = 0 } = job?.deadLetters?.counts ?? {};
      if (keepParked && (parked + unparked > 0 || job?.owesOutput)) return false;
      this.#running = null;
      await job?.idle?.(true);
      await this.ctx.storage.deleteAlarm();
      await this.ctx.storage.deleteAll();
      return true;
    });
  }

  async offer(offer: Offer): Promise<boolean> {
    const wantsMore = this.#running?.job.offer?.(offer, this.isSending) ?? false;
    await this.wake();
    return wantsMore;
  }

  wake(): Promise<void> {
    this.notify();
    return this.#arm();
  }

  isDrainedFor(successor: RegionRef): Promise<Outcome<boolean>> {
    return outcomeOf(
      async () => (await this.withJob((job) => job.succession?.isDrainedFor(successor))) ?? true,
    );
  }

  /** It never waits for the job, which may itself be calling the successor. */
  handOver(successor: RegionRef, after: string | null): Promise<Outcome<MovedStates | null>> {
    return outcomeOf(async () => {
      const running = this.#running;
      const handover = running?.job.succession?.handover;
      const view = await handover?.viewFor(successor);
      if (!handover || !view || this.#running !== running) return NO_STATES;
      if (!handover.request(successor, view) && !this.#mutex.isLocked())
        await this.withJob(() => handover.catchUp());
      if (this.#running !== running) return NO_STATES;
      const states = handover.statesFor(successor, view, after);
      await this.#arm();
      return states;
    });
  }

  spec(): Spec | null {
    return this.#running?.spec ?? null;
  }

  inherit(reader: Pick<Reader, "id" | "kind">, place: Required<TaskPlace>): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      const spec = !this.#running && (await taskOf(this.env, reader, place.sources[0]).spec());
      if (spec) unwrap(await this.configure({ ...spec, ...place } as Spec));
    });
  }

  async stateOf(range: WrittenRange): Promise<DeliveryState> {
    const outcome = await outcomeOf(() => this.withJob((job) => job.stateOf?.(range)));
    return (outcome.ok && outcome.value) || "pending";
  }

  override async alarm(): Promise<void> {
    const running = this.#running;
    if (!running) return;
    const { job, spec } = running;
    if ((job.dueAt() ?? Number.POSITIVE_INFINITY) <= Date.now()) this.#hasNews = true;
    // A step may wait long for its receiver, and progress is reported meanwhile.
    const work = this.#work();
    try {
      await this.#whileRunning(running, () => job.checkpoint?.());
      this.#checkpointBackoff = null;
    } catch (error) {
      logFailure("report failed", error, this.#jobs.labelsOf(spec));
      this.#checkpointBackoff = backOff(this.#checkpointBackoff, error, Date.now());
    }
    await work;
    if (!this.#hasNews && !this.#run) await job.idle?.(false);
    await this.#arm();
  }

  protected get running(): Readonly<Running<Spec, J>> | null {
    return this.#running;
  }

  protected get isBusy(): boolean {
    return this.#run !== null;
  }

  protected get isSending(): boolean {
    const running = this.#running;
    if (!running || !this.#jobs.isActive(running.spec, running.job)) return false;
    return (running.backoff.value?.retryAt ?? 0) <= Date.now();
  }

  /** Makes the job look for work. Returns that run's promise, which never rejects. */
  protected notify(): Promise<void> {
    this.#hasNews = true;
    return this.#work();
  }

  /** Whoever alters, starts or moves a reader has probably mended something, so it tries at once. */
  protected skipBackoff(): void {
    const backoff = this.#running?.backoff;
    if (backoff?.value) backoff.set({ ...backoff.value, failures: 0, retryAt: 0 });
  }

  /** Runs `work` between the job's steps. Null when there is no such task. */
  protected async withJob<T>(work: (job: J) => T | Promise<T>): Promise<T | null> {
    try {
      return await this.#mutex.runExclusive(() => this.#running && work(this.#running.job));
    } finally {
      void this.#work();
      await this.#arm();
    }
  }

  protected nextStep({ job }: Readonly<Running<Spec, J>>): Promise<Step | null> {
    return job.next();
  }

  #adopt(spec: Spec, job: J | null): void {
    const backoff = new Document<Backoff | null>(this.ctx.storage, "outage", null);
    this.#running = job && { spec, job, backoff };
  }

  /** A step that ends after its reader was dropped must store nothing. */
  #whileRunning<T>(running: Running<Spec, J>, work: () => T | Promise<T>): Promise<T | null> {
    return this.#mutex.runExclusive(() => (this.#running === running ? work() : null));
  }

  /** Joins the run that is under way, or starts one. */
  #work(): Promise<void> {
    const running = this.#running;
    if (!running || !this.#hasNews || !this.isSending) return this.#run ?? Promise.resolve();
    this.#run ??= this.#runSteps(running)
      .catch((error) => this.#backOff(running, error))
      .finally(() => {
        this.#run = null;
        return this.#arm();
      });
    return this.#run;
  }

  async #runSteps(running: Running<Spec, J>): Promise<void> {
    const { stepsPerRun } = settingsOf(this.env).tuning;
    for (let count = 0; count < stepsPerRun && this.#hasNews && this.isSending; count++) {
      this.#hasNews = false;
      const step = await this.#whileRunning(running, () =>
        this.isSending ? this.nextStep(running) : null,
      );
      if (step) {
        this.#hasNews = true;
        await this.#whileRunning(running, await step());
      }
      if (this.#running !== running) return;
      running.backoff.set(null);
    }
  }

  #backOff(running: Running<Spec, J>, error: unknown): void {
    this.#hasNews = true;
    if (this.#running !== running) return;
    const backoff = backOff(running.backoff.value, error, Date.now());
    running.backoff.set(backoff);
    const logged =
      error instanceof SinkError ? new HeadraceError("UNAVAILABLE", error.message) : error;
    const labels = this.#jobs.labelsOf(running.spec);
    logFailure(this.#jobs.failure, logged, { ...labels, failures: backoff.failures });
  }

  async #arm(): Promise<void> {
    if (!this.#running) return;
    const { job, spec, backoff } = this.#running;
    let workAt: number | null = null;
    if (this.#jobs.isActive(spec, job)) {
      if (this.#run) workAt = Date.now() + WATCHDOG_MS;
      else if (this.#hasNews) workAt = delayedBy(backoff.value, Date.now());
      else workAt = job.dueAt();
    }
    const checkpointAt = delayedBy(this.#checkpointBackoff, job.checkpointAt?.() ?? null);
    await armBy(this.ctx.storage, earliest(workAt, checkpointAt));
  }
}
