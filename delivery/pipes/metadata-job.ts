import type { AuthChange } from "../../core/auth/change.ts";
import { isAuthChange } from "../../core/auth/change.ts";
import { snapshotAuth } from "../../core/auth/state.ts";
import type { VersionedEntry } from "../../core/catalog/metadata-log.ts";
import { settingOf } from "../../core/catalog/metadata-log.ts";
import type { Change } from "../../core/catalog/schema.ts";
import type { RegionRef } from "../../core/region.ts";
import type { ReceiverState } from "../../core/replication/marks.ts";
import { allSettled } from "../../platform/async.ts";
import { Document } from "../../platform/documents.ts";
import type { Env } from "../../platform/env.ts";
import { accountsOf } from "../../rpc/accounts.ts";
import { type CatalogSnapshot, changeLog } from "../../rpc/catalog.ts";
import { dropBehind } from "../../storage/removals.ts";
import { takesOrigin } from "../feed/item.ts";
import { StoredPosition } from "../progress/stored-position.ts";
import type { Window } from "../progress/window.ts";
import type { Job, Step } from "../task.ts";
import { CONTINUE } from "../task.ts";
import { Arrivals, arrived, called, isOwedCall } from "./barrier-alignment.ts";
import type { CapturedEvent } from "./captured-event.ts";
import type { BarrierPosition, Host, Progress, TaskSpec, Watermark } from "./contract.ts";
import { keepsStamps, pipeTaskOf } from "./contract.ts";
import type { EventDeadLetters } from "./dead-letters.ts";
import type { Outgoing } from "./events.ts";
import { captureFor, gainedSchema, mayGainSchema } from "./gained-schema.ts";
import { describeGap, obstacleTo } from "./refill.ts";
import { Sender } from "./sender.ts";

interface Position {
  /** Every change up to this catalog version is queued, sent or parked. */
  readonly version: number;
  readonly window: Window<Outgoing>;
  readonly receiver?: ReceiverState;
  readonly past?: Past;
}

/**
 * Earlier changes that another deployment is owed. A removal from before the pipe is among them,
 * since the receiver may hold older cells that it beats, and would otherwise keep those for good.
 */
interface Past {
  /** The catalog version up to which they are queued. */
  readonly after: number;
  /** Drops are followed by all that exists now, which makes again what came after them. */
  readonly removals: "none" | "deletions" | "all";
  /** Also whatever the receiver made itself under these ids. */
  readonly returning: readonly string[];
}

type Snapshot = Omit<CatalogSnapshot, "changes"> & { changes: (Change | AuthChange)[] };

/**
 * Accounts are read after the schemas, so they may be newer than the snapshot's version. Those
 * changes are then sent again from the log.
 */
async function snapshotFor(env: Env, pipeId: string): Promise<Snapshot | null> {
  const snapshot = await changeLog(env).snapshot(pipeId);
  if (!snapshot) return null;
  const accounts = snapshotAuth(await accountsOf(env).withVerifiers());
  return { ...snapshot, changes: [...snapshot.changes, ...accounts] };
}

/** Sends the catalog's changes, each barrier's once, when all the pipe's regions have come up to it. */
export class MetadataJob extends StoredPosition<Position> implements Job<TaskSpec> {
  readonly sender: Sender;
  readonly #host: Host;
  readonly #arrivals: Arrivals;
  /** The last watermark that was given to a region's task. */
  readonly #watermark: Document<Watermark>;
  #spec: TaskSpec;
  #capture: ReturnType<typeof captureFor>;
  private constructor(host: Host, spec: TaskSpec, position: Position, isSaved: boolean) {
    const { storage } = host.ctx;
    super(storage, position, isSaved);
    this.#host = host;
    this.#spec = spec;
    this.#capture = captureFor(spec);
    this.#arrivals = new Arrivals(storage);
    this.#watermark = new Document<Watermark>(storage, "clearance", {
      edition: 0,
      through: -1,
      holds: [],
    });
    this.sender = new Sender(
      host,
      {
        position: this,
        progress: () => this.position.version,
        reread: async () => null,
        refresh: async (event) => event,
        holds: () => [],
      },
      spec,
    );
  }

  static resume(host: Host, spec: TaskSpec): MetadataJob | null {
    const position = StoredPosition.load<Position>(host.ctx.storage);
    return position ? new MetadataJob(host, spec, position, true) : null;
  }

  /** Null when the pipe has been dropped, and then nothing is stored. */
  static async begin(host: Host, spec: TaskSpec): Promise<MetadataJob | null> {
    const { id, config, metadataAfter } = spec.pipe;
    const snapshot = await snapshotFor(host.env, id);
    if (!snapshot) return null;
    const window = { lanes: [], open: [], nextSequence: 1 };
    const job = new MetadataJob(host, spec, { version: metadataAfter ?? 0, window }, false);
    if (config.history && keepsStamps(spec.pipe)) job.#owePast("all", []);
    else if (config.history) job.#queueExisting(snapshot.changes.map(job.#capture), snapshot);
    job.save();
    return job;
  }

  get isDone(): boolean {
    return !this.#spec.pipe.config.realtime && this.sender.isIdle && !this.position.past;
  }

  get settled(): number {
    const { nextSequence, open } = this.position.window;
    return nextSequence - open.length;
  }

  /** What is newly listed or selected gets its schema ahead of its backfill. */
  async change(spec: TaskSpec): Promise<void> {
    const snapshot = mayGainSchema(this.#spec, spec)
      ? await snapshotFor(this.#host.env, spec.pipe.id)
      : null;
    const gained = await gainedSchema(this.#host, this.#spec, spec, snapshot?.changes ?? []);
    const isAltered = JSON.stringify(this.#spec.pipe.config) !== JSON.stringify(spec.pipe.config);
    if (isAltered && snapshot && keepsStamps(spec.pipe)) this.#owePast("deletions", []);
    this.#spec = spec;
    this.#capture = captureFor(spec);
    this.sender.change(spec);
    if (snapshot) this.#queueExisting(gained, snapshot);
    this.save();
  }

  /** Gives the watermark if `wanted` is through already. Otherwise the region's task will be called. */
  arrive(region: RegionRef, position: BarrierPosition): Watermark | null {
    const watermark = this.#currentWatermark();
    this.#arrivals.put(arrived(region, this.#arrivals.of(region.id), position, watermark));
    return watermark;
  }

  async next(): Promise<Step | null> {
    const { sender } = this;
    this.#refill();
    sender.takeRedriven();
    if (!sender.isIdle) return sender.next();
    const check = await sender.check();
    if (check) return check;
    if (this.position.past) return this.#queuePast(this.position.past);
    const before = this.position;
    for (const entry of await this.#pending()) {
      const change = this.#captureEntry(entry);
      // What is queued goes first, since the regions may need it to get as far as the barrier.
      if (this.#mustWait(entry, change !== null)) break;
      this.#queue(change, { origin: entry.origin, version: entry.version, stamp: entry.stamp });
      this.update({ version: entry.version });
    }
    this.save();
    const calls = this.#callsOwed();
    if (calls) return calls;
    return this.position === before ? null : CONTINUE;
  }

  get deadLetters(): EventDeadLetters {
    return this.sender.deadLetters;
  }

  idle(): Promise<void> {
    return this.sender.closeSinks();
  }

  dueAt(): number | null {
    return this.sender.receiver.lateRefillAt;
  }

  async status(): Promise<Progress> {
    const pending = await this.#pending();
    const captured = pending.filter((entry) => this.#captureEntry(entry)).length;
    const owed = this.position.past || this.sender.receiver.state.refill ? 1 : 0;
    return { remainingEvents: captured + owed + this.deadLetters.counts.unparked };
  }

  async #pending(): Promise<VersionedEntry[]> {
    const { id, config } = this.#spec.pipe;
    return config.realtime ? changeLog(this.#host.env).changesAfter(id, this.position.version) : [];
  }

  /**
   * A barrier that is sent waits for its regions to come up to it. One that is left out waits for
   * their tasks to begin: a task that began under a wider selection would send what the barrier
   * removed.
   */
  #mustWait({ regions, version }: VersionedEntry, isSent: boolean): boolean {
    const needed = isSent ? version : 0;
    return regions.some((id) => (this.#arrivals.of(id)?.reached ?? -1) < needed);
  }

  /** Goes back to the last change that the receiver still has. */
  #refill(): void {
    const { receiver } = this.sender;
    const refill = receiver.dueRefill();
    if (!refill) return;
    const { pipe } = this.#spec;
    const obstacle = obstacleTo(this.#spec);
    if (refill.after !== null && obstacle) receiver.update({ gap: describeGap(obstacle) });
    else if (refill.after !== null) {
      const version = Math.max(
        pipe.metadataAfter ?? 0,
        Math.min(this.position.version, refill.after),
      );
      this.update({ version });
      if (refill.unlogged && pipe.config.history) this.#owePast("all", []);
    }
    if (!obstacle && !pipe.config.forwarding && refill.returning.length > 0)
      this.#owePast("none", refill.returning);
    receiver.update({ refill: undefined });
    this.save();
  }

  #owePast(wanted: Past["removals"], ids: readonly string[]): void {
    const { removals = "none", returning = [] } = this.position.past ?? {};
    const most =
      (["all", "deletions"] as const).find((it) => it === wanted || it === removals) ?? "none";
    this.update({
      past: { after: 0, removals: most, returning: [...new Set([...returning, ...ids])] },
    });
  }

  /** Queues one page of past changes, and after the last page the current schema. */
  async #queuePast(past: Past): Promise<Step> {
    const { after, removals, returning } = past;
    const entries = await changeLog(this.#host.env).pastChanges(
      after,
      returning.length > 0 ? "all" : "removals",
    );
    const snapshot =
      entries.length === 0 && removals === "all"
        ? await snapshotFor(this.#host.env, this.#spec.pipe.id)
        : null;
    for (const entry of entries) {
      const { change, origin, version, stamp, removal } = entry;
      const about = { origin, version, stamp, isExisting: true } as const;
      const isOwed = removals === "all" || (removals === "deletions" && change.kind === "delete");
      if (returning.includes(origin[0]?.deployment)) {
        this.#queue(this.#captureEntry({ ...entry, origin: [] }), { ...about, isReturned: true });
      } else if (isOwed && removal === "shared" && version <= this.position.version) {
        this.#queue(this.#captureEntry(entry), about);
      }
    }
    if (snapshot) this.#queueExisting(snapshot.changes.map(this.#capture), snapshot);
    const last = entries.at(-1);
    this.update({ past: last && { ...past, after: last.version } });
    this.save();
    return CONTINUE;
  }

  #queueExisting(
    changes: readonly (Change | AuthChange | null)[],
    { version, clock, settings }: Snapshot,
  ): void {
    for (const change of changes) {
      const stamp =
        change && (isAuthChange(change) ? ([clock, 0] as const) : settings.get(settingOf(change)));
      this.#queue(change, { origin: [], version, stamp: stamp ?? undefined, isExisting: true });
    }
  }

  #captureEntry({ change, origin, isInert, spares }: VersionedEntry): Change | AuthChange | null {
    const { pipe } = this.#spec;
    const rules = {
      forwards: pipe.config.forwarding,
      keepsStamps: keepsStamps(pipe),
      reader: pipe,
    };
    // Only a receiver with stamps remembers a removal. For others, the entries before it say the same.
    if (isInert && !rules.keepsStamps) return null;
    if (!takesOrigin(rules, origin)) return null;
    if (spares && rules.keepsStamps && (change.kind === "delete" || change.kind === "drop-series"))
      return this.#capture({ ...change, spares });
    // A receiver without stamps gets the drop itself, and from the regions what outlived it.
    const drop = rules.keepsStamps ? null : dropBehind(change);
    return (drop && this.#capture(drop)) ?? this.#capture(change);
  }

  #queue(change: Change | AuthChange | null, about: Omit<CapturedEvent, "payload">): void {
    if (change) this.sender.keep({ payload: { type: "change", change }, ...about });
  }

  /** Null while anything is unsent. A change of what is held is owed to every region. */
  #currentWatermark(): Watermark | null {
    const { sender } = this;
    const owes = this.position.past || sender.receiver.state.refill || sender.doubtsReceiver;
    if (!sender.isIdle || owes) return null;
    const last = this.#watermark.value;
    const through = this.#spec.pipe.config.realtime
      ? this.position.version
      : Number.POSITIVE_INFINITY;
    const holds = this.deadLetters.subjectsBefore();
    const holdsChanged = JSON.stringify(holds) !== JSON.stringify(last.holds);
    for (const it of holdsChanged ? this.#arrivals.all() : [])
      this.#arrivals.put({ ...it, waiting: true });
    if (holdsChanged || through !== last.through)
      this.#watermark.set({ edition: last.edition + 1, through, holds });
    return this.#watermark.value;
  }

  #callsOwed(): Step | null {
    const watermark = this.#currentWatermark();
    const owed = this.#arrivals.all().filter((it) => watermark && isOwedCall(it, watermark));
    if (!watermark || owed.length === 0) return null;
    const { env } = this.#host;
    return async () => {
      await allSettled(
        owed.map(({ region }) =>
          pipeTaskOf(env, this.#spec.pipe.id, region).acceptWatermark(watermark),
        ),
      );
      return () => {
        // One that has arrived again meanwhile may be owed another call.
        for (const it of owed) {
          if (this.#arrivals.of(it.region.id) === it) this.#arrivals.put(called(it, watermark));
        }
      };
    };
  }
}
