import { type Outcome, outcomeOf } from "../../core/errors.ts";
import { Wakeup } from "../../platform/async.ts";
import type { Env } from "../../platform/env.ts";
import { regionCatalog } from "../../rpc/catalog.ts";
import type { Addressed, AppendRequest, AppendResult } from "../../rpc/region.ts";
import { holdingAppend } from "./append-memory.ts";
import type { Lifecycle, OpenRegion } from "./lifecycle.ts";
import type { RegionState } from "./state.ts";
import { admit, isStale, Postponed, type Rest, restOf } from "./writing.ts";

/**
 * All that a write waits for on its way into a region's log: barriers, room, a fence and the answers
 * of old regions. `writing.ts` has the checks, which wait for nothing.
 */
export class WritePath {
  /** Woken whenever the log may have grown. */
  readonly appended = new Wakeup();
  readonly #env: Env;
  readonly #lifecycle: Lifecycle;
  #gathering: Promise<void> | null = null;
  #following: Promise<void> | null = null;

  constructor(env: Env, lifecycle: Lifecycle) {
    this.#env = env;
    this.#lifecycle = lifecycle;
  }

  append(
    request: AppendRequest,
    opening: Promise<OpenRegion | null>,
  ): Promise<Outcome<AppendResult>> {
    let rest: Promise<Rest> | undefined;
    const attempt = (open: OpenRegion): Promise<AppendResult | Postponed> => {
      const { state } = open;
      if (!state.earlierWrites.mayHold(request) || isStale(state, request))
        return this.#commit(open, request);
      rest ??= restOf(state, request, () => this.sync(state));
      return rest.then((it) => this.#commitRest(open, it));
    };
    return holdingAppend(request, () => this.#write(request, opening, attempt));
  }

  /** What old regions had not stored of a write before the switch. */
  async #commitRest(
    open: OpenRegion,
    { request, earlier }: Rest,
  ): Promise<AppendResult | Postponed> {
    if (request.entries.length === 0) return { status: "stored-earlier", earlier };
    const result = await this.#commit(open, request);
    return result instanceof Postponed || result.status !== "stored"
      ? result
      : { ...result, earlier };
  }

  #write<T>(
    request: Addressed,
    opening: Promise<OpenRegion | null>,
    attempt: (open: OpenRegion) => Promise<T | Postponed>,
  ): Promise<Outcome<T | { status: "stale" }>> {
    return outcomeOf(async () => {
      const open = await opening;
      if (!open) return { status: "stale" };
      const { state, maintenance } = open;
      // A write that knows of a barrier belongs after it.
      if (request.barrierVersion > state.lastBarrier.version) await this.sync(state);
      if (maintenance.isBehind) await maintenance.makeRoom();
      await this.#lifecycle.announced;
      for (;;) {
        const result = await attempt(open);
        if (!(result instanceof Postponed)) return this.followUp(state).then(() => result);
        await result.until;
      }
    });
  }

  #commit(
    { state, groupCommit }: OpenRegion,
    request: AppendRequest,
  ): Promise<AppendResult | Postponed> {
    return groupCommit.add(
      request,
      () => this.#fenced(state) ?? admit(state, request, () => this.sync(state)),
    );
  }

  writeSchema<T>(
    request: Addressed,
    work: (state: RegionState) => T | Postponed,
  ): Promise<Outcome<T | { status: "stale" }>> {
    return this.#write<T>(request, this.#lifecycle.open(request.region), async ({ state }) => {
      await this.#gather();
      return this.#fenced(state) ?? work(state);
    });
  }

  #fenced(state: RegionState): Postponed | null {
    return state.fence.isUp ? new Postponed(this.syncPastFence(state)) : null;
  }

  /** Changes that arrive together go on in the turn in which this timer fires, as one transaction. */
  #gather(): Promise<void> {
    this.#gathering ??= scheduler.wait(0).then(() => {
      this.#gathering = null;
    });
    return this.#gathering;
  }

  /** Offers and arms once for a whole group, after its last write and within its transaction. */
  followUp(state: RegionState): Promise<void> {
    this.#following ??= Promise.resolve().then(() => {
      this.#following = null;
      state.offerAppended();
      this.appended.wakeAll();
      return this.#lifecycle.arm();
    });
    return this.#following;
  }

  syncPastFence(state: RegionState): Promise<void> {
    return state.fence.lowerAfter(() => this.sync(state, state.fence.isUp));
  }

  /** Takes in the schema and the barriers that the catalog has for it. */
  async sync(state: RegionState, isFenced = false): Promise<void> {
    const view = await regionCatalog(this.#env).regionView(
      state.ref,
      state.lastBarrier.version,
      isFenced,
    );
    // A follower gets its barriers through the leader's log.
    state.learn(state.ref.replica ? { ...view, barriers: [] } : view);
    await this.followUp(state);
  }
}
