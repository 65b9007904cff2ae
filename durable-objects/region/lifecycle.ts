import type { RegionRef } from "../../core/region.ts";
import { type Backoff, backOff } from "../../core/retry.ts";
import { settingsOf } from "../../core/settings.ts";
import { KEY_LIFETIME_MS } from "../../core/write/once.ts";
import { armBy } from "../../platform/alarm.ts";
import { withTimeout } from "../../platform/async.ts";
import { diskError, requireDiskRoom } from "../../platform/disk.ts";
import { Document } from "../../platform/documents.ts";
import type { Env } from "../../platform/env.ts";
import { logFailure } from "../../platform/log.ts";
import { regionCatalog } from "../../rpc/catalog.ts";
import { AppliedWrites } from "./applied-writes.ts";
import { GroupCommit } from "./group-commit.ts";
import { Maintenance } from "./maintenance.ts";
import { found, RegionState } from "./state.ts";

/** A dropped database's region is "closing" once drained, and "closed" once its files are gone. */
interface Phase {
  readonly ref: RegionRef;
  readonly stage: "open" | "closing" | "closed";
  /** When it was closed: the ids of writes outlive the data. */
  readonly since: number;
}

export interface OpenRegion {
  readonly state: RegionState;
  readonly maintenance: Maintenance;
  readonly groupCommit: GroupCommit;
}

/** How long a region's first writes wait for its readers to learn of it. */
const ANNOUNCE_TIMEOUT_MS = 2000;
/** A region from its first call to the deletion of its storage, and the alarm that takes it there. */
export class Lifecycle {
  readonly #ctx: DurableObjectState;
  readonly #env: Env;
  readonly #sync: (state: RegionState) => Promise<void>;
  readonly #phase: Document<Phase | null>;
  #region: OpenRegion | null = null;
  #backoff: Backoff | null = null;
  #announced: Promise<void> | null = null;

  constructor(ctx: DurableObjectState, env: Env, sync: (state: RegionState) => Promise<void>) {
    this.#ctx = ctx;
    this.#env = env;
    this.#sync = sync;
    this.#phase = new Document<Phase | null>(ctx.storage, "life", null);
  }

  get hasBegun(): boolean {
    return this.#phase.value !== null;
  }

  get isOpen(): boolean {
    return this.#phase.value?.stage === "open";
  }

  /** Settles once a new region's readers have been told of it. */
  get announced(): Promise<void> | null {
    return this.#announced;
  }

  /** It opens no region, and outlives a dropped database. */
  get applied(): AppliedWrites {
    const phase = this.#phase.value;
    if (phase?.stage === "open") return this.#wake(phase.ref).state.applied;
    return new AppliedWrites(this.#ctx.storage, null);
  }

  /** Every call begins here. Registers the region if it is new. Null when its database is gone. */
  async open(region: RegionRef): Promise<OpenRegion | null> {
    if (!this.hasBegun) {
      const birth = await regionCatalog(this.#env).openRegion(region);
      if (birth && !this.hasBegun) {
        found(this.#ctx.storage, birth.database, birth.readers, settingsOf(this.#env).precision);
        this.#phase.set({ ref: region, stage: "open", since: Date.now() });
        if (birth.readers.length > 0) {
          // They hold the log already. This only lets a poll right after the write find it.
          const announced = withTimeout(
            regionCatalog(this.#env).announce(region),
            ANNOUNCE_TIMEOUT_MS,
            "Binding",
          );
          this.#announced = announced.catch(() => {});
        }
      }
    }
    const open = this.isOpen ? this.#wake(region) : null;
    open?.state.load.noteRequest(Date.now(), open.state.log.hot.last.endOffset);
    return open;
  }

  async arm(): Promise<void> {
    if (!this.#region || !this.isOpen) return;
    const { state, maintenance } = this.#region;
    await armBy(this.#ctx.storage, isDrained(state) ? Date.now() : maintenance.dueAt());
  }

  /** The alarm's work. */
  async runDue(): Promise<void> {
    const phase = this.#phase.value;
    if (!phase) return;
    try {
      const open = phase.stage === "open" ? this.#wake(phase.ref) : null;
      if (open && !isDrained(open.state)) {
        await open.maintenance.run();
        await this.arm();
      } else await this.#close(phase);
      this.#backoff = null;
    } catch (error) {
      logFailure("alarm failed", error, { region: phase.ref.id });
      this.#backoff = backOff(this.#backoff, error, Date.now());
      await armBy(this.#ctx.storage, this.#backoff.retryAt);
    }
  }

  #wake(region: RegionRef): OpenRegion {
    if (this.#region) return this.#region;
    const state = new RegionState(this.#ctx, this.#env, region);
    const maintenance = new Maintenance(
      state,
      () => this.#sync(state),
      () => requireDiskRoom(this.#env),
    );
    this.#region = { state, maintenance, groupCommit: new GroupCommit(state) };
    return this.#region;
  }

  async #close(phase: Phase): Promise<void> {
    const { storage } = this.#ctx;
    if (phase.stage === "closed") {
      const end = phase.since + KEY_LIFETIME_MS;
      if (Date.now() < end) return armBy(storage, end);
      this.#phase.set(null);
      return storage.deleteAll();
    }
    const { state } = this.#wake(phase.ref);
    if (phase.stage === "open") state.applied.checkpoint();
    this.#phase.set({ ...phase, stage: "closing" });
    const needsRoom = (await diskError(this.#env)) !== null;
    await state.files.destroy();
    await regionCatalog(this.#env).closeRegion(phase.ref);
    if (needsRoom) await this.#shrink();
    else state.log.hot.removeThrough(state.log.lastIndex);
    this.#region = null;
    this.#phase.set({ ...phase, stage: "closed", since: Date.now() });
    await armBy(storage, Date.now() + KEY_LIFETIME_MS);
  }

  /**
   * Deleting rows leaves SQLite's file as large as it was, and only deleting everything gives the
   * disk its room back. The documents, with the keys of writes among them, are then put back.
   */
  async #shrink(): Promise<void> {
    const { storage } = this.#ctx;
    const documents = [...storage.kv.list()];
    await storage.deleteAll();
    for (const [key, value] of documents) storage.kv.put(key, value);
  }
}

/** The database is dropped, and every reader has had all of it. */
function isDrained({ lastBarrier, readers, files }: RegionState): boolean {
  return (
    lastBarrier.dropsDatabase &&
    !files.hasPins() &&
    readers.following().every(({ index }) => index >= lastBarrier.index)
  );
}
