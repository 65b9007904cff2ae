import {
  type Acknowledgement,
  acknowledged,
  NEW_RECEIVER,
  type ReceiverState,
  type Refill,
  type Sent,
} from "../../core/replication/marks.ts";
import type { Sending } from "../../formats/batch.ts";
import type { Env } from "../../platform/env.ts";
import { SinkError } from "../../plugins/sinks/sink.ts";
import { identityCatalog, regionCatalog } from "../../rpc/catalog.ts";
import type { StoredPosition } from "../progress/stored-position.ts";
import type { Window } from "../progress/window.ts";
import type { TaskSpec } from "./contract.ts";
import { metadataTaskOf } from "./contract.ts";
import type { Outgoing } from "./events.ts";

/** What a task knows of its receiver is stored with its position, so at no further row. */
export type PipePosition = StoredPosition<{ window: Window<Outgoing>; receiver?: ReceiverState }>;

interface Doubts {
  readonly all: number;
  readonly own: number;
}

/** A status that is asked for again and again asks the receiver no more often than this. */
const CHECK_INTERVAL_MS = 1000;
/** Several times as long as a sender waits for an answer. */
const LATE_REQUEST_MS = 120_000;

/** One task's view of the deployment that it sends to: what that has acknowledged, and has lost. */
export class ReceiverView {
  readonly #env: Env;
  readonly #store: PipePosition;
  readonly #spec: () => TaskSpec;
  #askedAt = Number.NEGATIVE_INFINITY;
  /** A status request wants the receiver checked, although nothing suggests a restore. */
  #isAsked = false;
  #ownDoubts = 0;
  #settledDoubts = 0;

  constructor(env: Env, store: PipePosition, spec: () => TaskSpec) {
    this.#env = env;
    this.#store = store;
    this.#spec = spec;
  }

  get state(): ReceiverState {
    return this.#store.position.receiver ?? NEW_RECEIVER;
  }

  /** There is reason to think that it was restored, so it is asked until it answers. */
  get isInDoubt(): boolean {
    return this.state.doubts !== this.doubtsNow.all || this.#ownDoubts > this.#settledDoubts;
  }

  /** How often a restore of the receiver was suspected: the catalog's count, and this task's. */
  get doubtsNow(): Doubts {
    return { all: this.#spec().doubts ?? 0, own: this.#ownDoubts };
  }

  get wantsCheck(): boolean {
    return this.#isAsked || this.isInDoubt;
  }

  update(changes: Partial<ReceiverState>): void {
    this.#store.update({ receiver: { ...this.state, ...changes } });
  }

  get lateRefillAt(): number | null {
    return this.state.lateRefill?.at ?? null;
  }

  /** The refill to start now, if any. The caller clears it and saves. */
  dueRefill(): Refill | undefined {
    const { refill, lateRefill } = this.state;
    if (!refill && lateRefill && Date.now() >= lateRefill.at)
      this.update({ refill: lateRefill.refill, lateRefill: undefined });
    return this.state.refill;
  }

  clearGap(): void {
    if (this.state.gap === undefined) return;
    this.update({ gap: undefined });
    this.#store.save();
  }

  /**
   * Requests one check of the receiver, since an idle pipe would not notice a restore. Gives
   * whether it will be checked.
   */
  ask(): boolean {
    const now = Date.now();
    if (Math.abs(now - this.#askedAt) < CHECK_INTERVAL_MS) return false;
    this.#askedAt = now;
    this.#isAsked = true;
    return true;
  }

  /** Makes it ask until it has an answer. The catalog's count, which outlasts a crash, follows. */
  doubt(): void {
    this.#ownDoubts++;
  }

  /** What a batch tells the receiver about its sender. `last` is the furthest position yet given out. */
  sending(progress: number, last: string): Sending {
    const { deploymentId: sender, pipe } = this.#spec();
    const { id: receiver, marks } = this.state;
    const checks = this.wantsCheck || receiver === undefined;
    this.#isAsked = false;
    return { sender, receiver, pipe: pipe.id, marks, progress, last, checks };
  }

  /** Tells whoever else must know what an answer has shown. It may be repeated. */
  async spread(sender: string, { gap, forked, senderRegions }: Acknowledgement): Promise<void> {
    const { pipe, region } = this.#spec();
    if (gap) {
      // First, so that the metadata task lets no data go ahead of schema that the receiver lost.
      if (region && pipe.metadataAfter !== null)
        await metadataTaskOf(this.#env, pipe.id).doubtReceiver();
      await identityCatalog(this.#env).doubtReceivers();
    } else if (forked) {
      await identityCatalog(this.#env).renewIdentity(sender);
      throw new SinkError(
        "outage",
        "The receiver has batches from a copy of this deployment, so this one is taking a new id.",
      );
    } else if (senderRegions) {
      // A region that it does not have was made after the copy, so no task is left to notice.
      const known = await regionCatalog(this.#env).locateRegions(senderRegions);
      if (senderRegions.some((id) => !known.has(id)))
        await identityCatalog(this.#env).renewIdentity(sender);
    }
  }

  /** `doubts` are those from before the batch was sent, which made it ask for a check. The caller saves. */
  take({ doubts, ...sent }: Sent & { doubts: Doubts }, answer: Acknowledgement): void {
    let state = acknowledged(this.state, sent, answer);
    const returning = state.id === this.state.id ? [] : (state.refill?.returning ?? []);
    if (returning.length > 0 && !this.#spec().pipe.config.forwarding) {
      const refill = {
        after: null,
        unlogged: false,
        returning,
        forgotten: state.refill?.forgotten,
        returnedThrough: sent.progress,
      };
      state = { ...state, lateRefill: { at: Date.now() + LATE_REQUEST_MS, refill } };
    }
    if (answer.receiver && state.doubts !== doubts.all) state = { ...state, doubts: doubts.all };
    if (answer.receiver) this.#settledDoubts = doubts.own;
    if (state !== this.state) this.#store.update({ receiver: state });
  }
}
