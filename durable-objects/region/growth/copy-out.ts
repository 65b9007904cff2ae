/**
 * An old region's side of a growth: it copies the devices that leave, and follows its own log until
 * the switch. `rpc/growth.ts` gives the whole protocol.
 *
 * Each step stores how far it reaches, sends each new region its part, and then stores that all have
 * it. After a crash the same stretch is sent under the same number, so no cell is taken twice. Where
 * the copy cannot go on, because a log entry is damaged or a region has been put back, it begins
 * again. That overwrites the first one, cell by cell and in the same order.
 */

import { Mutex } from "async-mutex";
import { devicesOfChange } from "../../../core/catalog/change.ts";
import type { SeriesChange } from "../../../core/catalog/schema.ts";
import type { DeviceId } from "../../../core/device.ts";
import { treeDeviceId } from "../../../core/device.ts";
import { fail, isDamage } from "../../../core/errors.ts";
import { groupBy } from "../../../core/groups.ts";
import type { CopyProgress } from "../../../core/growth.ts";
import { shareOf } from "../../../core/growth.ts";
import { regionOf, regionRefs } from "../../../core/region.ts";
import type { HybridClock } from "../../../core/stamp.ts";
import { allSettled, withTimeout } from "../../../platform/async.ts";
import { isolateMemory } from "../../../platform/budget.ts";
import { Document, listDocuments, saveDocument } from "../../../platform/documents.ts";
import type { Env } from "../../../platform/env.ts";
import { growthCatalog } from "../../../rpc/catalog.ts";
import type { CopyBatch, CopyEnd } from "../../../rpc/growth.ts";
import { regionAt } from "../../../rpc/region.ts";
import type { Manifest, Tombstone } from "../../../storage/files/manifest.ts";
import { MovingDevices } from "../../../storage/moving-cells.ts";
import { Deletions } from "../../../storage/scan/deletions.ts";
import type { Fence } from "../fence.ts";
import type { Survivors } from "../survivors.ts";
import type { CopyHost, CopyPart, CopyPlace } from "./copy-reading.ts";
import { PIN, readDevices, readFiles, readLog } from "./copy-reading.ts";
import type { Switches } from "./switches.ts";

export interface CopyOutHost extends CopyHost {
  readonly switches: Switches;
  readonly clock: HybridClock;
  readonly fence: Fence;
  readonly survivors: Pick<Survivors, "areOwed">;
  readonly lastBarrier: { readonly version: number; readonly dropsDatabase: boolean };
}

interface Copy {
  readonly regionCount: number;
  /** The files hold the log up to here. */
  readonly handover: number;
  readonly place: CopyPlace;
  /** Set while a step may have reached some of the new regions. */
  readonly end?: CopyPlace;
  readonly sequence: number;
  /** By new region, the last sequence that it has taken. */
  readonly acknowledged: Readonly<Record<number, number>>;
  /** The new regions have the changes of type up to this log index. */
  readonly retypedThrough: number;
  readonly copiedBytes: number;
  readonly totalBytes: number;
  /** It has caught up once. With "told", the catalog knows. */
  readonly caughtUp?: "untold" | "told";
}

/** A tombstone since the copy began. The files' own index lets go of it once compaction has applied it. */
interface Noted {
  readonly tombstone: Tombstone;
  /** A change of a series' type, which no barrier brings to the new regions. */
  readonly change?: SeriesChange;
}

const NOTED = "copy-tombstone:";
/** Flushes and trims have their turn between rounds. */
const STEPS_PER_ROUND = 8;
/** Once it has caught up, writes are gathered for this long into one step. */
const FOLLOW_INTERVAL_MS = 500;
/** What is read, its rows by device, their stamps, and the entries that are made of them. */
const STEP_MEMORY_FACTOR = 5;
/** When the isolate has no room for a whole step, one takes this much less. */
const SPARING_DIVISOR = 16;
const STEP_TIMEOUT_MS = 30_000;

export class CopyOut {
  readonly #storage: DurableObjectStorage;
  readonly #env: Env;
  readonly #host: CopyOutHost;
  readonly #copy: Document<Copy | null>;
  readonly #mutex = new Mutex();
  readonly #memory = isolateMemory.grant("optional");
  #noted: Noted[];
  #pinned: Manifest | null = null;
  #reachedEndAt = 0;

  constructor(storage: DurableObjectStorage, env: Env, host: CopyOutHost) {
    this.#storage = storage;
    this.#env = env;
    this.#host = host;
    this.#copy = new Document<Copy | null>(storage, "copy-out", null);
    this.#noted = this.#copy.value ? listDocuments<Noted>(storage, NOTED).map(([, it]) => it) : [];
  }

  /** It needs the log after this index. */
  get heldIndex(): number {
    const copy = this.#copy.value;
    if (!copy) return Number.POSITIVE_INFINITY;
    return copy.place.stage === "log" ? copy.place.next - 1 : copy.handover;
  }

  get progress(): Omit<CopyProgress, "lastError"> | null {
    const regionCount = this.#wantedCount;
    if (!regionCount) return null;
    const { place, caughtUp, copiedBytes = 0, totalBytes = 0 } = this.#copy.value ?? {};
    const stage = caughtUp ? "waiting" : (place?.stage ?? "devices");
    const remainingEntries = Math.max(0, this.#host.log.lastIndex - this.heldIndex);
    return { regionCount, stage, copiedBytes, totalBytes, remainingEntries };
  }

  dueAt(now: number): number | null {
    if (!this.#wantedCount) return null;
    const copy = this.#copy.value;
    if (copy?.caughtUp !== "told" || copy.end) return now;
    if (this.heldIndex >= this.#host.log.lastIndex) return null;
    return this.#reachedEndAt + FOLLOW_INTERVAL_MS;
  }

  /** Call it in the transaction that records the tombstone. */
  note(tombstone: Tombstone, change?: SeriesChange): void {
    if (!this.#copy.value) return;
    saveDocument<Noted>(this.#storage, NOTED + tombstone.index, { tombstone, change });
    this.#noted.push({ tombstone, change });
  }

  /** At the switch, or when the database is dropped. */
  end(): void {
    if (!this.#copy.value) return;
    this.#unpin();
    for (const { tombstone } of this.#noted) this.#storage.kv.delete(NOTED + tombstone.index);
    this.#noted = [];
    this.#copy.set(null);
  }

  /** A bounded part of the work. */
  async run(upkeep: Upkeep): Promise<void> {
    for (let steps = 0; steps < STEPS_PER_ROUND && this.#wantedCount; steps++) {
      if (await this.#mutex.runExclusive(() => this.#step(upkeep, false))) break;
    }
    if (this.#copy.value?.caughtUp !== "untold") return;
    await growthCatalog(this.#env).noteCopied(this.#host.ref.databaseId);
    if (this.#copy.value?.caughtUp) this.#update({ caughtUp: "told" });
  }

  /** Every new region hears of it, so that all exist and have this region's clock. */
  finish(upkeep: Upkeep, isFinal: boolean): Promise<CopyEnd> {
    return this.#mutex.runExclusive(async () => {
      if (isFinal) this.#host.fence.raise();
      await upkeep.sync();
      for (let steps = 0; steps < STEPS_PER_ROUND && this.#copy.value?.caughtUp; steps++) {
        const end = await this.#step(upkeep, true);
        // Readers must get those from this region, and before its barrier.
        if (end && !this.#host.survivors.areOwed) return end;
      }
      fail("UNAVAILABLE", `Region ${this.#host.ref.id} has yet to catch up with its log.`);
    });
  }

  get #wantedCount(): number | undefined {
    const { ref, database, switches, lastBarrier } = this.#host;
    const isOld = !ref.replica && !switches.isFilling && !lastBarrier.dropsDatabase;
    return isOld && switches.regionCount === database.regionCount ? database.growingTo : undefined;
  }

  #update(changes: Partial<Copy>): void {
    if (this.#copy.value) this.#copy.set({ ...this.#copy.value, ...changes });
  }

  #unpin(): void {
    this.#host.files.unpin(PIN);
    this.#pinned = null;
  }

  #begin(regionCount: number, sequence: number): Copy {
    this.#unpin();
    const { files } = this.#host;
    const { flushedIndex: handover, tombstones } = files.pin(PIN, 0);
    const copy: Copy = {
      regionCount,
      handover,
      place: { stage: "devices", after: null },
      sequence,
      acknowledged: {},
      retypedThrough: 0,
      copiedBytes: 0,
      totalBytes: files.bytes,
    };
    this.#copy.set(copy);
    const known = new Set(this.#noted.map(({ tombstone }) => tombstone.index));
    for (const tombstone of tombstones) if (!known.has(tombstone.index)) this.note(tombstone);
    return copy;
  }

  get #tombstones(): Tombstone[] {
    return this.#noted.map(({ tombstone }) => tombstone).sort((a, b) => a.index - b.index);
  }

  /** Gives what the new regions have, if that is all that there was. */
  #step(upkeep: Upkeep, tellsAll: boolean): Promise<CopyEnd | null> {
    const { copyBytes } = this.#host.settings.tuning;
    const hasRoom = this.#memory.tryResize(STEP_MEMORY_FACTOR * copyBytes);
    const maxBytes = hasRoom ? copyBytes : copyBytes / SPARING_DIVISOR;
    return this.#copyPart(upkeep, maxBytes, tellsAll).finally(this.#memory.release);
  }

  async #copyPart(upkeep: Upkeep, maxBytes: number, tellsAll: boolean): Promise<CopyEnd | null> {
    const host = this.#host;
    const regionCount = this.#wantedCount;
    if (!regionCount) return null;
    const copy = this.#copy.value ?? this.#begin(regionCount, 1);
    const { place } = copy;
    const part =
      place.stage === "devices"
        ? readDevices(host, place.after)
        : await this.#read(copy, maxBytes, upkeep);
    if (!part || this.#copy.value !== copy) return null;

    // A page of devices is not the same when it is read again, and does no harm twice.
    const sequence = copy.sequence + Number(place.stage === "devices");
    const { lastIndex } = host.log;
    const end = { barrierVersion: host.lastBarrier.version, clock: host.clock.reading };
    const batches = this.#batchesOf({ ...copy, sequence }, part, end, tellsAll);
    if (batches.length > 0) this.#update({ sequence, end: part.end });
    const sent = batches.map((batch) => regionAt(this.#env, batch.region).takeCopy(batch));
    const results = await withTimeout(allSettled(sent), STEP_TIMEOUT_MS, "A new region");
    if (this.#copy.value?.regionCount !== regionCount) return null;

    const held = results.flatMap((it) => (it?.status === "mismatch" ? it.sequence : []));
    if (held.length > 0) this.#begin(regionCount, Math.max(sequence, ...held) + 1);
    else if (results.some((it) => it?.status !== "stored")) await upkeep.sync();
    else {
      const isAtEnd = part.end.stage === "log" && part.end.next > lastIndex;
      const taken = Object.fromEntries(batches.map(({ region }) => [region.number, sequence]));
      this.#update({
        place: part.end,
        end: undefined,
        sequence: sequence + 1,
        acknowledged: { ...copy.acknowledged, ...taken },
        retypedThrough: lastIndex,
        copiedBytes: copy.copiedBytes + part.fileBytes,
        caughtUp: copy.caughtUp ?? (isAtEnd ? "untold" : undefined),
      });
      if (isAtEnd) this.#reachedEndAt = Date.now();
      return isAtEnd ? end : null;
    }
    return null;
  }

  /** Null when the copy has moved on by itself. */
  async #read(copy: Copy, maxBytes: number, upkeep: Upkeep): Promise<CopyPart | null> {
    const host = this.#host;
    const { place, end, regionCount } = copy;
    if (place.stage === "files") {
      this.#pinned ??= host.files.pin(PIN, 0);
      const leaving = shareOf(
        host.database,
        regionCount,
        host.switches.regionCount,
        regionCount - 1,
      );
      const source = { pinned: this.#pinned, tombstones: this.#tombstones };
      const part = await readFiles(host, source, leaving, place, { maxBytes, end });
      if (part || this.#copy.value !== copy) return part;
      this.#unpin();
      this.#update({ place: { stage: "log", next: copy.handover + 1 } });
      return null;
    }
    try {
      const part = await readLog(host, this.heldIndex + 1, { maxBytes, end });
      if (part.catalogVersion > host.database.version) await upkeep.sync();
      return part;
    } catch (error) {
      if (!isDamage(error)) throw error;
      // What there is of that entry is in the files.
      await upkeep.flush();
      if (this.#copy.value === copy) this.#begin(regionCount, copy.sequence + 1);
      return null;
    }
  }

  #batchesOf(copy: Copy, part: CopyPart, end: CopyEnd, tellsAll: boolean): CopyBatch[] {
    const { database, ref, switches, log, lastBarrier } = this.#host;
    const { regionCount, sequence, acknowledged, retypedThrough } = copy;
    const targetOf = (device: DeviceId): number | null => {
      const number = regionOf(device, database, regionCount);
      return number !== ref.number && switches.holds(device) ? number : null;
    };
    const targetOfPath = (path: string): number | null => targetOf(treeDeviceId(path));
    const moving = new MovingDevices(database, new Deletions(this.#tombstones));
    const devices = groupBy(part.addTo(moving), ({ device }) => targetOfPath(device));
    const cells = moving.split(targetOf);
    const owed = this.#noted
      .flatMap(({ tombstone: { index }, change }) =>
        change && index > retypedThrough ? { index, change } : [],
      )
      .sort((a, b) => a.index - b.index);
    const retypes = groupBy(owed, ({ change }) => targetOfPath(devicesOfChange(change)[0].device));
    return regionRefs(database, database.regionCount, regionCount)
      .filter(({ number }) => tellsAll || [devices, cells, retypes].some((it) => it.has(number)))
      .map((region) => ({
        ...end,
        region,
        source: ref.number,
        sequence,
        after: acknowledged[region.number] ?? 0,
        catalogVersion: Math.max(database.version, lastBarrier.version),
        writtenAt: log.hot.last.writtenAt,
        retypes: retypes.get(region.number) ?? [],
        devices: devices.get(region.number) ?? [],
        cells: cells.get(region.number) ?? [],
      }));
  }
}

/** What the copy has the region do. */
export interface Upkeep {
  /** Fetches the schema and the barriers. */
  sync(): Promise<void>;
  flush(): Promise<void>;
}
