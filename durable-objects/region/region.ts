import type { Retype } from "../../core/catalog/change.ts";
import type { Database } from "../../core/catalog/schema.ts";
import type { SeriesOptions, SeriesPage } from "../../core/catalog/series.ts";
import type { CountedTraffic } from "../../core/cost/traffic.ts";
import type { DeviceAttributes, DeviceId } from "../../core/device.ts";
import { type Outcome, outcomeOf } from "../../core/errors.ts";
import type { CopyProgress } from "../../core/growth.ts";
import { ENTRY_BYTES_MAX } from "../../core/limits.ts";
import { growthStatement, NEAR_LIMIT_SHARE } from "../../core/load.ts";
import type { Offer, Reader, WrittenRange } from "../../core/reader.ts";
import { type RegionRef, regionOf } from "../../core/region.ts";
import type { Held } from "../../core/replication/marks.ts";
import type { WriteOnce } from "../../core/write/once.ts";
import type { DevicePage } from "../../formats/device-list.ts";
import { StoredObject } from "../../platform/stored-object.ts";
import { regionCatalog } from "../../rpc/catalog.ts";
import type {
  CopyBatch,
  CopyEnd,
  CopyResult,
  RegionSwitches,
  StoredShare,
  Writer,
  WriterBound,
} from "../../rpc/growth.ts";
import type {
  AlterRequest,
  AlterResult,
  AppendRequest,
  AppendResult,
  Beginning,
  FenceAnswer,
  FenceQuestion,
  FileView,
  PinnedFiles,
  ReadRequest,
  RegionApi,
  RegionStatus,
  SeekTarget,
  SettleRequest,
  SettleResult,
  Snapshot,
  SnapshotRequest,
  Start,
  TailOffer,
} from "../../rpc/region.ts";
import type { Served } from "../../rpc/stub.ts";
import type { DeviceQuery } from "../../storage/files/device-store.ts";
import type { FilePage, FileQuery, FileRecord } from "../../storage/files/manifest.ts";
import { alterSeries } from "./altering.ts";
import { Lifecycle, type OpenRegion } from "./lifecycle.ts";
import { attach, locate, pinAnew, pinId, pinnedFiles, read, readersOf, rewind } from "./reading.ts";
import { RetypeCheck } from "./retype-check.ts";
import { hasNewerCells } from "./survivors.ts";
import { trafficOf } from "./traffic.ts";
import { WritePath } from "./write-path.ts";
import { replicate, settle } from "./writing.ts";

/** One region of a database: its log, its readers, its series and its files. */
export class Region extends StoredObject implements Served<RegionApi> {
  readonly #lifecycle = new Lifecycle(this.ctx, this.env, (state) => this.#writes.sync(state));
  readonly #writes: WritePath = new WritePath(this.env, this.#lifecycle);

  append(request: AppendRequest): Promise<Outcome<AppendResult>> {
    return this.#writes.append(request, this.#lifecycle.open(request.region));
  }

  appendAll(requests: readonly AppendRequest[]): Promise<Outcome<AppendResult>[]> {
    const opening = this.#lifecycle.open(requests[0].region);
    return Promise.all(requests.map((request) => this.#writes.append(request, opening)));
  }

  settle(request: SettleRequest): Promise<Outcome<SettleResult>> {
    return this.#writes.writeSchema(request, (state) => settle(state, request));
  }

  alterSeries(request: AlterRequest): Promise<Outcome<AlterResult>> {
    return this.#writes.writeSchema(request, (state) => alterSeries(state, request));
  }

  checkRetype(
    region: RegionRef,
    retype: Retype,
    after: number | null,
  ): Promise<Outcome<number | null>> {
    return this.#with(region, async ({ state }) => {
      // An earlier change of type must be in force.
      await this.#writes.sync(state);
      const check = new RetypeCheck(state, retype, after);
      for (let reading = check.readStored(); reading; reading = check.readStored()) await reading;
      check.finish();
      if (after !== null) state.fence.raise();
      return check.through;
    });
  }

  recall(once: WriteOnce): Promise<Outcome<WrittenRange | null>> {
    return outcomeOf(() => this.#lifecycle.applied.recall(once) ?? null);
  }

  checkpointOf(stream: string): Held | null {
    return this.#lifecycle.applied.checkpointOf(stream);
  }

  fence(region: RegionRef, question?: FenceQuestion): Promise<Outcome<FenceAnswer | null>> {
    return this.#with(region, async ({ state }) => {
      state.fence.raise();
      const contested: boolean[] = [];
      for (const deletion of question?.deletions ?? []) {
        if (question)
          contested.push(await hasNewerCells(state, question.database, deletion, question.stamp));
      }
      return { clock: state.clock.reading, contested };
    });
  }

  replicate(region: RegionRef, offer: Offer): Promise<Outcome<number | null>> {
    return this.#with(region, ({ state }) => replicate(state, offer));
  }

  async sync(region: RegionRef): Promise<void> {
    const open = await this.#lifecycle.open(region);
    if (open) await this.#writes.syncPastFence(open.state);
    // It was registered, and its database dropped before it could take a write.
    else if (!this.#lifecycle.hasBegun) await regionCatalog(this.env).closeRegion(region);
  }

  attach(region: RegionRef, reader: Reader, beginning: Beginning): Promise<Outcome<Start | null>> {
    return this.#with(region, async ({ state, maintenance }) => {
      // Whatever was deleted before the reader was made must lie before its start.
      if (!state.readers.find(reader.id)?.start) await this.#writes.sync(state);
      return attach(state, () => maintenance.flush(), reader, beginning);
    });
  }

  detach(region: RegionRef, readerId: string): Promise<Outcome<void>> {
    return this.#do(region, ({ state }) => {
      state.readers.remove(readerId);
      state.offers.forget(readerId);
      state.files.unpinAll(pinId(readerId, ""));
    });
  }

  read(request: ReadRequest): Promise<Outcome<Offer | null>> {
    return outcomeOf(async () => {
      const open = await this.#lifecycle.open(request.region);
      return open && read(open.state, request);
    });
  }

  report(
    region: RegionRef,
    readerId: string,
    epoch: number,
    index: number,
  ): Promise<Outcome<void>> {
    return this.#do(region, ({ state }) => state.readers.report(readerId, epoch, index));
  }

  locate(region: RegionRef, target: SeekTarget): Promise<Outcome<number | null>> {
    return this.#with(region, ({ state }) => locate(state, target));
  }

  seek(
    region: RegionRef,
    readerId: string,
    target: SeekTarget,
    epoch: number,
  ): Promise<Outcome<number | null>> {
    return this.#with(region, async ({ state }) => {
      const next = await locate(state, target);
      rewind(state, readerId, epoch, next);
      return next;
    });
  }

  readLog(region: RegionRef, from: number): Promise<Outcome<TailOffer | null>> {
    return this.#with(region, async ({ state }) => {
      const { log, switches } = state;
      if (switches.isFilling) await this.#writes.sync(state);
      if (switches.isFilling) return null;
      const first = Math.max(from, state.firstReadable);
      const offer = log.offerOf(first, await log.read(first, ENTRY_BYTES_MAX));
      return { ...offer, firstOwn: switches.firstOwnIndex };
    });
  }

  awaitLog(
    region: RegionRef,
    index: number,
    waitMs: number,
    ended: () => Promise<void>,
  ): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      const since = this.#writes.appended.count;
      const open = await this.#lifecycle.open(region);
      if ((open?.state.log.lastIndex ?? 0) < index)
        await this.#writes.appended.wait(since, waitMs, ended());
    });
  }

  pin(
    region: RegionRef,
    readerId: string,
    lane: number,
    flushFirst: boolean,
  ): Promise<Outcome<PinnedFiles | null>> {
    return this.#with(region, async ({ state, maintenance }) => {
      if (!flushFirst) return pinnedFiles(state, readerId, lane);
      // A pipe may have passed over a deletion that this region has yet to hear of.
      await this.#writes.sync(state);
      return pinAnew(state, () => maintenance.flush(), readerId, lane);
    });
  }

  unpin(region: RegionRef, readerId: string, lane: number): Promise<Outcome<void>> {
    return this.#do(region, ({ state }) => state.files.unpin(pinId(readerId, lane)));
  }

  readersOf(region: RegionRef, range: WrittenRange): Promise<Outcome<Reader[] | null>> {
    return this.#with(region, ({ state }) => readersOf(state, range));
  }

  series(
    region: RegionRef,
    patterns: readonly string[],
    after: string | null,
    options: SeriesOptions = {},
  ): Promise<Outcome<SeriesPage | null>> {
    return this.#with(region, async ({ state }) => {
      const { series, switches } = state;
      const { regionCount } = options;
      if (switches.isFilling || (regionCount ?? 0) > switches.regionCount)
        await this.#writes.sync(state);
      // A listing that began before a switch may go on, and an export's has no time limit.
      if (regionCount && (after === null || !state.movedDevices.areKnownAt(regionCount)))
        switches.require(regionCount);
      const isOwn = (device: DeviceId): boolean =>
        regionOf(device, state.database, regionCount) === region.number;
      const isNarrowed = regionCount && switches.all.length > 0;
      const limit = Math.min(options.limit ?? Infinity, state.settings.tuning.pageDevices);
      const page = series.list(
        patterns,
        after,
        { ...options, limit },
        isNarrowed ? isOwn : undefined,
      );
      return { ...page, devices: state.withMounts(page.devices) };
    });
  }

  droppedSeries(
    region: RegionRef,
    patterns: readonly string[],
    after: string | null,
  ): Promise<Outcome<SeriesPage | null>> {
    return this.#with(region, ({ state }) => state.droppedSeries.list(patterns, after));
  }

  attributes(
    region: RegionRef,
    devices: readonly DeviceId[],
  ): Promise<Outcome<DeviceAttributes[] | null>> {
    return this.#with(region, ({ state }) => state.files.attributes(devices));
  }

  devicePage(region: RegionRef, query: DeviceQuery): Promise<Outcome<DevicePage | null>> {
    return this.#with(region, ({ state }) => state.files.devices(query));
  }

  filePage(region: RegionRef, query: FileQuery): Promise<Outcome<FilePage | null>> {
    return this.#with(region, ({ state: { files, lastBarrier } }) =>
      lastBarrier.dropsDatabase && query.edition === undefined ? null : files.page(query),
    );
  }

  fileRecords(
    region: RegionRef,
    ids: readonly number[],
    edition: number,
  ): Promise<Outcome<FileRecord[] | null>> {
    return this.#with(region, ({ state }) => state.files.records(ids, edition));
  }

  file(region: RegionRef, id: number, grownTo?: number): Promise<Outcome<FileView | null>> {
    return this.#with(region, async ({ state }) => {
      if ((grownTo ?? 0) > state.switches.regionCount) await this.#writes.sync(state);
      const { files, database, lastBarrier, switches } = state;
      const isCurrent = !lastBarrier.dropsDatabase && grownTo === switches.all.at(-1)?.to;
      const [file] = isCurrent ? files.records([id]) : [];
      return file ? { file, tombstones: files.tombstones, database } : null;
    });
  }

  database(region: RegionRef): Promise<Outcome<Database | null>> {
    return this.#with(region, ({ state }) =>
      state.lastBarrier.dropsDatabase ? null : state.database,
    );
  }

  snapshot(region: RegionRef, request: SnapshotRequest): Promise<Outcome<Snapshot | null>> {
    return this.#with(region, async ({ state, maintenance }) => {
      if (state.database.version < request.catalogVersion) await this.#writes.sync(state);
      while (maintenance.isBehind) await maintenance.flush();
      state.switches.require(request.regionCount);
      state.traffic.noteQuery(1 / state.database.regionCount);
      return state.snapshots.take(request);
    });
  }

  storedBefore(
    region: RegionRef,
    regionCount: number,
    once: WriteOnce,
  ): Promise<Outcome<StoredShare | null>> {
    return this.#with(region, ({ state: { applied, switches } }) => {
      const range = applied.recallBefore(once, switches.indexOf(regionCount));
      return range
        ? { number: region.number, regionCount: switches.countAt(range.last), range }
        : null;
    });
  }

  boundsBefore(
    region: RegionRef,
    regionCount: number,
    writers: readonly Writer[],
  ): Promise<Outcome<WriterBound[] | null>> {
    return this.#with(region, ({ state: { applied, switches } }) =>
      writers.map((writer) => applied.boundBefore(writer, switches.indexOf(regionCount))),
    );
  }

  takeCopy(batch: CopyBatch): Promise<Outcome<CopyResult | null>> {
    return this.#with(batch.region, async ({ state, maintenance }) => {
      if (batch.barrierVersion > state.lastBarrier.version) await this.#writes.sync(state);
      if (maintenance.isBehind) await maintenance.makeRoom();
      const result = state.copyIn.take(batch);
      await this.#writes.followUp(state);
      return result;
    });
  }

  copyProgress(region: RegionRef): Promise<Outcome<CopyProgress | null>> {
    return this.#with(region, ({ maintenance }) => maintenance.copyProgress);
  }

  finishCopy(region: RegionRef, isFinal: boolean): Promise<Outcome<CopyEnd | null>> {
    return this.#with(region, ({ maintenance }) => maintenance.finishCopy(isFinal));
  }

  switches(region: RegionRef): Promise<Outcome<RegionSwitches | null>> {
    return this.#with(region, async ({ state }) => {
      await this.#writes.sync(state);
      return {
        database: state.switches.database,
        switches: state.switches.all,
        isDropped: state.lastBarrier.dropsDatabase,
      };
    });
  }

  flush(region: RegionRef): Promise<Outcome<void>> {
    return this.#do(region, ({ maintenance }) => maintenance.flush());
  }

  compact(region: RegionRef): Promise<Outcome<void>> {
    return this.#do(region, ({ state }) => state.files.compact());
  }

  noteDamagedFile(region: RegionRef, id: number): Promise<Outcome<void>> {
    return this.#do(region, ({ state }) => state.files.noteDamage(id));
  }

  status(region: RegionRef): Promise<Outcome<RegionStatus | null>> {
    return this.#with(region, async ({ state, maintenance }) => {
      await maintenance.skipRejected();
      const { log, files, readers, safeDeleteIndex, lastBarrier } = state;
      const writtenBytes = log.hot.last.endOffset;
      const load = state.load.read(Date.now(), writtenBytes, this.ctx.storage.sql.databaseSize);
      return {
        firstIndex: state.firstReadable,
        lastIndex: log.lastIndex,
        flushedIndex: files.flushedIndex,
        safeDeleteIndex,
        hotBytes: log.hot.bytes,
        fileBytes: files.bytes,
        writtenBytes,
        dropped: lastBarrier.dropsDatabase,
        load,
        nearLimit: load.share >= NEAR_LIMIT_SHARE,
        growStatement: state.database.growingTo
          ? null
          : growthStatement(state.database, load.share),
        growth: maintenance.copyProgress,
        heldBy: readers.following().map(({ reader, index }) => ({ reader, index })),
        lastError:
          maintenance.lastError ?? files.describeDamage() ?? log.damage.describe(log.firstIndex),
        lostEntries: log.damage.lost,
      };
    });
  }

  traffic(region: RegionRef): Promise<Outcome<CountedTraffic | null>> {
    return this.#with(region, ({ state }) => trafficOf(state, this.ctx.storage.sql.databaseSize));
  }

  override alarm(): Promise<void> {
    return this.#lifecycle.runDue();
  }

  /** Null when the database is gone. Every call re-arms the alarm, in case that was lost. */
  #with<T>(
    region: RegionRef,
    work: (open: OpenRegion) => T | Promise<T>,
  ): Promise<Outcome<T | null>> {
    return outcomeOf(async () => {
      const open = await this.#lifecycle.open(region);
      if (!open) return null;
      try {
        return await work(open);
      } catch (error) {
        if (this.#lifecycle.isOpen) throw error;
        // The region closed under the call, which is answered like any that comes after.
        return null;
      } finally {
        await this.#lifecycle.arm();
      }
    });
  }

  async #do(
    region: RegionRef,
    work: (open: OpenRegion) => void | Promise<void>,
  ): Promise<Outcome<void>> {
    const outcome = await this.#with(region, work);
    return outcome.ok ? { ok: true, value: undefined } : outcome;
  }
}
