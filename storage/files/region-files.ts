import { Mutex } from "async-mutex";
import type { Arena } from "../../core/arena.ts";
import type { DeviceAttributes, DeviceId } from "../../core/device.ts";
import { assert, fail } from "../../core/errors.ts";
import { FLUSH_BYTES, FLUSH_MEMORY_FACTOR, QUERY_MS_MAX } from "../../core/limits.ts";
import { type DevicePage, encodeDeviceList } from "../../formats/device-list.ts";
import { earliest } from "../../platform/alarm.ts";
import { r2Failed } from "../bucket.ts";
import { describeDamage } from "../scan/blocks.ts";
import { Deletions } from "../scan/deletions.ts";
import { AttributeStore } from "./attributes.ts";
import { Compactor } from "./compactor.ts";
import type { DeviceQuery } from "./device-store.ts";
import { FileJobs, type FileOptions, type Platform } from "./file-jobs.ts";
import { withArena, writeEntries } from "./flush.ts";
import type { FilePage, FileQuery, FileRecord, Manifest, Tombstone } from "./manifest.ts";
import type { VersionSet } from "./version-set.ts";
import { Watermarks } from "./watermarks.ts";

/**
 * A region's files, and the flush that turns its log into more. A flush only adds newer files and a
 * merge only replaces older ones, so the two run side by side; each is committed in one transaction.
 */
export class RegionFiles {
  readonly #jobs: FileJobs;
  readonly #platform: Platform;
  readonly #versions: VersionSet;
  readonly #compactor: Compactor;
  readonly #attributes: AttributeStore;
  readonly #flushes = new Mutex();
  /** As of the last flush. */
  #marks: Watermarks | null = null;
  /** When the oldest replaced row of a device may go. Undefined until that has been looked up. */
  #devicesDueAt: number | null | undefined;

  constructor(options: FileOptions, platform: Platform) {
    this.#jobs = new FileJobs(options, platform);
    this.#platform = platform;
    this.#versions = this.#jobs.versions;
    this.#compactor = new Compactor(this.#jobs);
    this.#attributes = new AttributeStore(platform.store.devices);
  }

  get bucket(): R2Bucket {
    return this.#jobs.options.bucket;
  }

  /** False when no file has a row of the device at any of `times`. It reads none of them. */
  mayHold(device: DeviceId, times: Iterable<bigint>): boolean {
    this.#marks ??= this.#storedMarks();
    return this.#marks.mayHold(device, times);
  }

  #storedMarks(): Watermarks {
    const { store } = this.#platform;
    return new Watermarks(this.#jobs.options.precision, (bucket, part) =>
      store.watermarks(bucket, part),
    );
  }

  /** Rises with every change of the files, the tombstones or the flushed devices, from the object's start. */
  get revision(): number {
    return this.#versions.revision;
  }

  get flushedIndex(): number {
    return this.#versions.flushedIndex;
  }

  /** Call it in the transaction that appends the deletion to the log. */
  recordDeletion(tombstone: Tombstone): void {
    this.#versions.recordDeletion(tombstone, this.#platform.now());
  }

  noteDamage(id: number): void {
    this.#compactor.noteDamage(id);
  }

  describeDamage(): string | null {
    const [entry] = this.#platform.store.files.damaged(1);
    return entry ? describeDamage(entry.file, "a read of it failed its check") : null;
  }

  /** Of the current files. */
  get bytes(): number {
    return this.#versions.state().fileBytes;
  }

  /** It lists its files only if they are no more than `filesMax`. */
  manifest(filesMax?: number): Manifest {
    return this.#versions.manifest(filesMax);
  }

  get tombstones(): readonly Tombstone[] {
    return this.#versions.tombstonesAt();
  }

  page(query: FileQuery): FilePage {
    return this.#versions.page(query);
  }

  /** Those of `ids` that are current, or were at `edition`. */
  records(ids: readonly number[], edition?: number): FileRecord[] {
    return this.#versions.records(ids, edition);
  }

  /** Keeps today's files and tombstones. The same id gives the same manifest until unpinned. */
  pin(id: string, filesMax?: number, flushedAt?: number): Manifest {
    return this.#versions.pin(id, filesMax, flushedAt);
  }

  /** What `pin` was first given for it. */
  flushedAtOf(id: string): number | undefined {
    return this.#platform.store.pins().find((pin) => pin.id === id)?.flushedAt ?? undefined;
  }

  unpin(id: string): void {
    this.#versions.unpin((other) => other === id, this.#platform.now());
  }

  unpinAll(idPrefix: string): void {
    this.#versions.unpin((id) => id.startsWith(idPrefix), this.#platform.now());
  }

  hasPins(): boolean {
    return this.#platform.store.pins().length > 0;
  }

  /** As of `flushedIndex`. */
  attributes(devices: readonly DeviceId[]): DeviceAttributes[] {
    return this.#attributes.find(devices);
  }

  devices(query: DeviceQuery): DevicePage {
    const edition =
      query.edition === undefined ? undefined : this.#versions.devicesEditionFor(query.edition);
    const limit = Math.min(query.limit ?? Infinity, this.#jobs.options.tuning.pageDevices);
    const { devices, next } = this.#attributes.page({ ...query, edition, limit });
    return { devices: encodeDeviceList(devices, query.stamps), next };
  }

  /** For a table's device that has moved to another region. */
  forgetDevice(device: DeviceId): void {
    const change = { edition: this.manifest(0).edition, now: this.#platform.now() };
    this.#platform.store.devices.remove(device, change);
    this.#devicesDueAt = undefined;
  }

  /** Either gets that far or fails, since callers repeat it until it has. */
  flush(throughIndex: number): Promise<void> {
    if (this.flushedIndex >= throughIndex) return Promise.resolve();
    const jobs = this.#jobs;
    return this.#flushes.runExclusive(async () => {
      while (this.flushedIndex < throughIndex) {
        if (jobs.isClosed) fail("UNAVAILABLE", "The database was dropped meanwhile. Try again.");
        const bytes = Math.min(
          FLUSH_BYTES,
          jobs.options.logBytes(this.flushedIndex + 1, throughIndex),
        );
        await jobs.force((waitMs) =>
          jobs.withMemory(FLUSH_MEMORY_FACTOR * bytes, waitMs, () =>
            withArena((arena) => this.#flushRound(throughIndex, bytes, arena)),
          ),
        );
      }
    });
  }

  async #flushRound(throughIndex: number, maxBytes: number, arena: Arena): Promise<void> {
    const { store } = this.#platform;
    const from = this.flushedIndex + 1;
    const log = this.#jobs.options.readLog(from, maxBytes, arena);
    const entries = log.filter(({ index }) => index <= throughIndex);
    assert(entries[0]?.index === from, "the log holds every entry that is not flushed");
    // Deletions after these entries apply too: the schema no longer describes what they dropped.
    const { tombstones, database } = this.#jobs.snapshot();
    const deletionsThrough = Math.max(from + entries.length - 1, tombstones.at(-1)?.index ?? 0);
    await this.#jobs.withOutputs(deletionsThrough, async (outputs) => {
      const marks = this.#storedMarks();
      const deletions = new Deletions(tombstones);
      const { last, devices } = await writeEntries(
        entries,
        database,
        deletions,
        marks,
        outputs,
        arena,
      );
      const files = await outputs.finish();
      const now = this.#platform.now();
      this.#versions.commitFlush(files, last, now, (edition) => {
        for (const row of marks.changedRows()) store.putWatermarks(row);
        this.#marks = null;
        const flushed = tombstones.filter(({ index }) => index >= from && index <= last);
        if (database.model === "tree") return;
        this.#attributes.update(database, flushed, devices, { edition, now });
        this.#devicesDueAt = undefined;
      });
    });
  }

  compact(): Promise<void> {
    return this.#compactor.compact();
  }

  dueAt(): number | null {
    return earliest(this.#compactor.dueAt(), this.#forgetDevicesAt());
  }

  /** A replaced row outlives every query that may have begun with it. */
  #forgetDevicesAt(): number | null {
    if (this.#jobs.isClosed) return null;
    if (this.#devicesDueAt === undefined) {
      const oldest = this.#platform.store.devices.oldestReplacement();
      this.#devicesDueAt = oldest ? oldest.now + QUERY_MS_MAX : null;
    }
    return this.#devicesDueAt;
  }

  async maintain(): Promise<void> {
    const isDue = (this.#forgetDevicesAt() ?? Infinity) <= this.#platform.now();
    if (!isDue) return this.#compactor.maintain();
    this.#devicesDueAt = undefined;
    const oldest = this.#platform.store.devices.oldestReplacement();
    if (oldest) this.#versions.forgetDevices(oldest.edition);
  }

  /** Removes every object under the prefix, once the work under way has ended. */
  async destroy(): Promise<void> {
    this.#jobs.isClosed = true;
    await Promise.all([this.#flushes.runExclusive(() => {}), this.#compactor.idle()]);
    const { bucket, prefix } = this.#jobs.options;
    let cursor: string | undefined;
    do {
      const page = await bucket.list({ prefix, cursor }).catch(r2Failed);
      if (page.objects.length > 0)
        await bucket.delete(page.objects.map(({ key }) => key)).catch(r2Failed);
      cursor = page.truncated ? page.cursor : undefined;
    } while (cursor !== undefined);
    this.#versions.forgetAll();
  }
}
