import type { Database } from "../../core/catalog/schema.ts";
import { deviceKey, treeDeviceId } from "../../core/device.ts";
import { rowsByDevice } from "../../core/device-rows.ts";
import { READ_BYTES_MAX } from "../../core/limits.ts";
import type { LogEntry } from "../../core/log-entry.ts";
import { joinRanges } from "../../core/rows.ts";
import { clockRangeOf } from "../../core/stamp.ts";
import type { Tablet } from "../../core/tablet.ts";
import { loadRange, overlaps, type TimeRange } from "../../core/time.ts";
import { decodeTablet } from "../../formats/tablet/binary.ts";
import { Conflicts, type Footprint, layoutsOf, type Winners } from "../../storage/conflicts.ts";
import { survivingDevices } from "../../storage/files/attributes.ts";
import {
  type FileKey,
  type FilePage,
  type FileRecord,
  mayHoldDevice,
} from "../../storage/files/manifest.ts";
import type { RegionFiles } from "../../storage/files/region-files.ts";
import type { RegionLog } from "../../storage/log/log.ts";
import { BlockReader } from "../../storage/scan/blocks.ts";
import { Deletions } from "../../storage/scan/deletions.ts";
import { DeviceGatherer } from "../../storage/scan/devices.ts";
import { Merge } from "../../storage/scan/merge.ts";
import { StoredFile } from "../../storage/scan/stored-file.ts";

/** Where a region's cells are. */
export interface RegionContents {
  readonly database: Database;
  readonly log: RegionLog;
  readonly files: RegionFiles;
  readonly unflushedIndex: UnflushedIndex;
}

const KEPT_BLOCK_BYTES = READ_BYTES_MAX;
const FILES_PER_READ = 256;

interface Summary {
  readonly range: TimeRange;
  /** The greatest clock among its stamps. */
  readonly clock: number;
  readonly hasAttributes: boolean;
}

/**
 * Which unflushed entries write to which devices. It is built when a pipe's write is older than
 * something here, so a region that no pipe writes to never pays for it.
 */
export class UnflushedIndex {
  readonly #state: RegionContents;
  readonly #summaries = new Map<number, Summary>();
  readonly #indexesByDevice = new Map<string, number[]>();
  #basis = "";
  #through = 0;

  constructor(state: RegionContents) {
    this.#state = state;
  }

  /** The entries that may beat something of `footprints`, in order. */
  rivalsOf(footprints: readonly Footprint[]): number[] {
    this.#catchUp();
    const rivals = new Set<number>();
    for (const { key, range, clock, hasAttributes } of footprints) {
      for (const index of this.#indexesByDevice.get(key) ?? []) {
        const entry = this.#summaries.get(index) as Summary;
        const mayMeet = (hasAttributes && entry.hasAttributes) || overlaps(entry.range, range);
        if (entry.clock >= clock && mayMeet) rivals.add(index);
      }
    }
    return [...rivals].sort((a, b) => a - b);
  }

  #catchUp(): void {
    const { files, database, log } = this.#state;
    // A device's key depends on its table's tags.
    const basis = `${files.flushedIndex}/${database.version}`;
    if (basis !== this.#basis) {
      this.#summaries.clear();
      this.#indexesByDevice.clear();
      [this.#basis, this.#through] = [basis, files.flushedIndex];
    }
    while (this.#through < log.lastIndex) {
      for (const entry of log.readForFlush(this.#through + 1, READ_BYTES_MAX)) {
        this.#add(entry);
        this.#through = entry.index;
      }
    }
  }

  #add(entry: LogEntry): void {
    if (entry.kind !== "insert" || entry.survivors || entry.frames.length === 0) return;
    const { frames, index } = entry;
    const keys = frames.flatMap((frame) => {
      if (frame.header.model === "tree") return deviceKey(treeDeviceId(frame.header.device));
      const tablet = decodeTablet(frame) as Tablet & { model: "table" };
      const tags = layoutsOf(this.#state.database, [tablet]).tagsOf(tablet.table);
      return [...rowsByDevice(tablet, tags).keys()];
    });
    for (const key of new Set(keys)) {
      if (!this.#indexesByDevice.get(key)?.push(index)) this.#indexesByDevice.set(key, [index]);
    }
    const stamps = frames.flatMap(({ stamps }) => [stamps?.rows, ...(stamps?.columns ?? [])]);
    this.#summaries.set(index, {
      range: frames.map(({ header }) => header.range).reduce(joinRanges),
      clock: clockRangeOf(stamps).greatest,
      hasAttributes: frames.some(({ header }) =>
        header.columns.some((it) => it.category === "ATTRIBUTE"),
      ),
    });
  }
}

/**
 * Finds the cells of stamped tablets that lose to what a region holds, so that they never enter its
 * log. Call `readFiles` until it gives null, and then `winners` with no await before the append.
 */
export class ConflictCheck {
  readonly #state: RegionContents;
  readonly #conflicts: Conflicts;
  readonly #readFiles = new Set<number>();

  constructor(
    state: RegionContents,
    tablets: readonly Tablet[],
    options?: { dropsRepeats: boolean },
  ) {
    this.#state = state;
    this.#conflicts = new Conflicts(tablets, state.database, options);
  }

  /** Null when no unread file can hold a rival, which is so for rows later than all that is flushed. */
  readFiles(): Promise<void> | null {
    const { files } = this.#state;
    const conflicts = this.#conflicts;
    const exposed = conflicts.footprints.filter(({ id, key }) =>
      files.mayHold(id, conflicts.timesOf(key)),
    );
    if (exposed.length === 0) return null;
    const reads: { file: FileRecord; rivals: Footprint[] }[] = [];
    const range = exposed.map((it) => it.range).reduce(joinRanges);
    let after: FileKey | null = null;
    do {
      const page: FilePage = files.page({ order: "start", range, after, limit: FILES_PER_READ });
      for (const file of page.files.filter(({ id }) => !this.#readFiles.has(id))) {
        const own = loadRange(file.range);
        const rivals = exposed.filter(
          (it) =>
            (file.clock ?? 0) >= it.clock && overlaps(own, it.range) && mayHoldDevice(file, it.id),
        );
        if (rivals.length > 0) reads.push({ file, rivals });
      }
      after = page.next;
    } while (after && reads.length < FILES_PER_READ);
    if (reads.length === 0) return null;
    const blocks = new BlockReader(files.bucket, KEPT_BLOCK_BYTES);
    const deletions = Deletions.of(files.tombstones);
    return (async () => {
      for (const { file, rivals } of reads) await this.#meetFile(blocks, file, deletions, rivals);
    })();
  }

  /** Null when all stands. */
  winners(): Winners | null {
    const { files, log, database, unflushedIndex } = this.#state;
    const conflicts = this.#conflicts;
    const withAttributes = conflicts.footprints.filter(({ hasAttributes }) => hasAttributes);
    const rivals = unflushedIndex.rivalsOf(conflicts.footprints);
    if (withAttributes.length + rivals.length === 0) return conflicts.winners();

    const deletions = Deletions.of(files.tombstones);
    for (const { id, key } of withAttributes) {
      const [stored] = survivingDevices(
        database,
        files.attributes([id]),
        deletions,
        files.flushedIndex,
      );
      conflicts.meetAttributes(key, stored?.values ?? []);
    }
    for (const index of rivals) {
      const [entry] = log.readForFlush(index, 0);
      const gatherer = new DeviceGatherer(database.tables, deletions);
      for (const frame of entry.kind === "insert" ? entry.frames : [])
        gatherer.add(decodeTablet(frame), index, 0);
      for (const { id, parts, attributes } of gatherer.devices()) {
        const key = deviceKey(id);
        if (!conflicts.has(key)) continue;
        const merge = new Merge(parts, database.model === "table", true);
        for (const [start, end] of merge.slices()) conflicts.meetRows(key, merge.rows(start, end));
        conflicts.meetAttributes(key, attributes?.values() ?? []);
      }
    }
    return conflicts.winners();
  }

  async #meetFile(
    blocks: BlockReader,
    record: FileRecord,
    deletions: Deletions,
    rivals: readonly Footprint[],
  ): Promise<void> {
    const ranges = new Map(rivals.map(({ key, range }) => [key, range]));
    const file = await StoredFile.open(blocks, record);
    for await (const device of file.devices(deletions, {
      accepts: (id) => ranges.has(deviceKey(id)),
    })) {
      const key = deviceKey(device.id);
      for (const piece of await device.pieces({
        range: ranges.get(key) as TimeRange,
        stamps: true,
      })) {
        this.#conflicts.meetRows(key, await piece.read());
      }
    }
    this.#readFiles.add(record.id);
  }
}
