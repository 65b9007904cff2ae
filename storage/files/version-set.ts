import { fail, requireFormat } from "../../core/errors.ts";
import { QUERY_MS_MAX } from "../../core/limits.ts";
import type { Tuning } from "../../core/settings.ts";
import { mayAffect } from "../scan/deletions.ts";
import type { CommittedEntry, FileEntry, Inspection, Lifetime, UnusedEntry } from "./file-table.ts";
import type { FilePage, FileQuery, FileRecord, Manifest, Tombstone } from "./manifest.ts";
import {
  FIRST_UNSEQUENCE_POSITION,
  fileKeyOf,
  mayHoldTable,
  mayOverride,
  positionOf,
} from "./manifest.ts";
import type { FileState, FileStore, OlderFiles, Pin, TombstoneEntry } from "./store.ts";

/** How long an object outlives its use: for reads under way, and for a late put. */
export const GRACE_MS = 60_000;

/** A file that was replaced outlives every query that may have begun with it. */
export function deletableAt({ file, releasedAt }: UnusedEntry): number {
  return releasedAt + (file ? QUERY_MS_MAX : GRACE_MS);
}

const EMPTY: FileState = {
  format: 1,
  edition: 0,
  flushedIndex: 0,
  lastId: 0,
  lastVersion: 0,
  lastTime: 0,
  fileCount: 0,
  fileBytes: 0,
};

/** Windows overlap, so that a merge is found wherever it lies. */
const WINDOW_STEP_SHARE = 0.75;
const WINDOW_POSITIONS_MIN = 4;
const CLASSES = [0, FIRST_UNSEQUENCE_POSITION];

/** Current files in flush order. It has all the files of a position, or none. */
export interface FileWindow {
  readonly entries: readonly CommittedEntry[];
  /** The position at which the next window starts; null when this one reaches the end. */
  readonly next: number | null;
}

/** Where a window is best read again: past the rows of the files that have gone from its start. */
export function startOf(entries: FileWindow["entries"], from: number): number {
  return entries.length > 0 ? positionOf(entries[0].file) : from;
}

/** A file that is in R2 and has no name yet. */
export type UnnamedFile = Omit<FileRecord, "time" | "version" | "inner" | "cross">;

function isIn(edition: number, { added, removed }: Lifetime): boolean {
  return added <= edition && (removed === undefined || edition < removed);
}

function isHeld(lifetime: Lifetime, pins: readonly Pin[]): boolean {
  return pins.some((pin) => isIn(pin.edition, lifetime));
}

const bytesOf = (files: readonly UnnamedFile[]): number =>
  files.reduce((sum, { bytes }) => sum + bytes, 0);

function refuseLapsed(): never {
  fail(
    "QUERY_TIMEOUT",
    `The read began over ${QUERY_MS_MAX / 60_000} minutes ago, and the region no longer keeps what it held then. Read less at a time.`,
  );
}

export function isPendingFor(entry: CommittedEntry, tombstone: Tombstone): boolean {
  const inspected = entry.inspection?.deletionsThrough ?? 0;
  return tombstone.index > inspected && mayAffect(tombstone, entry.file);
}

/**
 * Which files and tombstones a region has, now, at each pin, and at the editions that queries may
 * still read. The files may be millions, so they stay in SQLite and are read a page at a time.
 */
export class VersionSet {
  /** Rises with every change, so that what is derived from the versions can be kept. */
  revision = 0;
  readonly #store: FileStore;
  readonly #tuning: Pick<Tuning, "windowFiles" | "pageFiles">;
  #flushedIndex: number | undefined;
  /** The list that the last manifest had. It is given again, so that it is prepared only once. */
  #listed: { edition: number; revision: number; tombstones: readonly Tombstone[] } | undefined;

  constructor(store: FileStore, tuning: Pick<Tuning, "windowFiles" | "pageFiles">) {
    this.#store = store;
    this.#tuning = tuning;
    // Read at once, so that a store of a newer format is refused before anything changes it.
    this.#flushedIndex = this.state().flushedIndex;
  }

  get flushedIndex(): number {
    this.#flushedIndex ??= this.state().flushedIndex;
    return this.#flushedIndex;
  }

  state(): FileState {
    const state = this.#store.state() ?? EMPTY;
    requireFormat("A region's index of files", state.format, EMPTY.format);
    return state;
  }

  #change<T>(work: () => T): T {
    this.revision++;
    try {
      return this.#store.transaction(work);
    } finally {
      this.#flushedIndex = undefined;
    }
  }

  #update(changes: Partial<FileState>): void {
    this.#store.putState({ ...this.state(), ...changes });
  }

  #nextEdition(changes: Partial<FileState> = {}): number {
    const state = this.state();
    this.#store.putState({ ...state, ...changes, edition: state.edition + 1 });
    return state.edition + 1;
  }

  /** Up to, but not including, the position `end`. */
  window(from: number, end = Number.MAX_SAFE_INTEGER): FileWindow {
    const { windowFiles } = this.#tuning;
    // A merge of many origins leaves as many files at one position, and is merged again as one.
    const positionsMin = Math.max(WINDOW_POSITIONS_MIN, windowFiles / WINDOW_POSITIONS_MIN);
    for (let limit = windowFiles; ; limit *= 2) {
      const found = this.#store.files.current(from, end, limit + 1);
      if (found.length <= limit) return { entries: found, next: null };
      const positions = [...new Set(found.map(({ file }) => positionOf(file)))];
      const cut = positions.pop() as number;
      if (positions.length < positionsMin) continue;
      const entries = found.filter(({ file }) => positionOf(file) < cut);
      return { entries, next: positions[Math.floor(WINDOW_STEP_SHARE * positions.length)] };
    }
  }

  /** Where each class of files stops being older. */
  recentFrom(): readonly number[] {
    return this.state().older?.before ?? CLASSES;
  }

  /** For each class, the first of the files that are not older. */
  recent(): FileWindow[] {
    return this.recentFrom().map((from, fileClass) => this.windowOfClass(fileClass, from));
  }

  windowOfClass(fileClass: number, from: number): FileWindow {
    return this.window(from, CLASSES[fileClass + 1]);
  }

  setOlder(older: OlderFiles): void {
    this.#change(() => {
      this.#update({ older });
      this.#dropTombstones();
    });
  }

  currentTombstones(): TombstoneEntry[] {
    return this.#store.tombstones().filter((entry) => entry.removed === undefined);
  }

  /** The files with these ids that the edition has. */
  records(ids: readonly number[], edition = this.state().edition): FileRecord[] {
    return ids.flatMap((id) => {
      const entry = this.#store.files.find(id);
      return entry?.file && isIn(edition, entry) ? entry.file : [];
    });
  }

  /** It lists its files only if they are no more than `filesMax`, and than a page. */
  manifest(filesMax = Number.POSITIVE_INFINITY, at: Omit<Pin, "id"> = this.state()): Manifest {
    const { edition, flushedIndex, fileCount } = at;
    const limit = Math.min(filesMax, this.#tuning.pageFiles);
    const all = { order: "flush", after: null, limit } as const;
    return {
      edition,
      flushedIndex,
      fileCount,
      files: fileCount > limit ? null : this.#store.files.list(edition, all),
      tombstones: this.tombstonesAt(edition),
    };
  }

  tombstonesAt(edition = this.state().edition): readonly Tombstone[] {
    const { revision } = this;
    if (this.#listed?.edition !== edition || this.#listed.revision !== revision) {
      const entries = this.#store.tombstones().filter((entry) => isIn(edition, entry));
      this.#listed = { edition, revision, tombstones: entries.map((entry) => entry.tombstone) };
    }
    return this.#listed.tombstones;
  }

  page(query: FileQuery): FilePage {
    const { edition: current, filesKeptFrom = 0 } = this.state();
    const { edition = current, order, table, overriding } = query;
    const isKept = edition >= filesKeptFrom && edition <= current;
    if (!isKept && !this.#store.pins().some((pin) => pin.edition === edition)) refuseLapsed();
    const limit = Math.min(query.limit, this.#tuning.pageFiles);
    const seen = this.#store.files.list(edition, { ...query, limit });
    const files = seen.filter(
      (file) =>
        (table === undefined || mayHoldTable(file, table)) &&
        (!overriding || mayOverride(file, overriding)),
    );
    return { edition, files, next: seen.length < limit ? null : fileKeyOf(seen[limit - 1], order) };
  }

  /**
   * The edition whose devices a reader of `edition` is given. An export may outlast the rows that it
   * began with. It then goes on with later attributes, unless that would leave out a device.
   */
  devicesEditionFor(edition: number): number {
    const { edition: current, devicesKeptFrom = 0, devicesListedFrom = 0 } = this.state();
    if (edition < devicesListedFrom || edition > current) refuseLapsed();
    return Math.max(edition, devicesKeptFrom);
  }

  /** Deletes some of the devices' rows that were replaced in `edition`. */
  forgetDevices(edition: number): void {
    this.#store.transaction(() => {
      const { devices } = this.#store;
      const lost = devices.hasRemovalIn(edition) && { devicesListedFrom: edition };
      devices.forget(edition);
      this.#update({ devicesKeptFrom: edition, ...lost });
    });
  }

  recordDeletion(tombstone: Tombstone, now: number): void {
    this.#change(() => {
      this.#store.putTombstone({ tombstone, recordedAt: now, added: this.#nextEdition() });
    });
  }

  pin(id: string, filesMax?: number, flushedAt?: number): Manifest {
    const known = this.#store.pins().find((pin) => pin.id === id);
    if (known) return this.manifest(filesMax, known);
    const { edition, flushedIndex, fileCount } = this.state();
    this.#change(() => this.#store.putPin({ id, edition, flushedIndex, fileCount, flushedAt }));
    return this.manifest(filesMax);
  }

  unpin(matches: (id: string) => boolean, now: number): void {
    const pins = this.#store.pins();
    const gone = pins.filter((pin) => matches(pin.id));
    if (gone.length === 0) return;
    const left = pins.filter((pin) => !matches(pin.id));
    const isFreed = (lifetime: Lifetime): boolean =>
      lifetime.removed !== undefined && isHeld(lifetime, gone) && !isHeld(lifetime, left);
    this.#change(() => {
      for (const pin of gone) this.#store.deletePin(pin.id);
      this.#store.files.releaseUnpinned(now);
      for (const { tombstone } of this.#store.tombstones().filter(isFreed)) {
        this.#store.deleteTombstone(tombstone.index);
      }
    });
  }

  /** Records a key that was never used before. Call it before the put, so that none is lost. */
  reserve(prefix: string, now: number): FileEntry {
    return this.#change(() => {
      const state = this.state();
      const id = state.lastId + 1;
      const entry = { id, key: `${prefix}${id}.tsfile`, added: 0, releasedAt: now };
      this.#store.putState({ ...state, lastId: id });
      this.#store.files.put(entry);
      return entry;
    });
  }

  #add(file: FileRecord, added: number, inspection?: Inspection): void {
    const { id, key, sealedAt: releasedAt } = file;
    this.#store.files.put({ id, key, file, added, releasedAt, inspection });
  }

  /** Names the files of a flush and makes them current, in one transaction with `alongside`. */
  commitFlush(
    files: readonly UnnamedFile[],
    flushedIndex: number,
    now: number,
    alongside: (edition: number) => void,
  ): void {
    this.#change(() => {
      let { lastTime, lastVersion, fileCount, fileBytes } = this.state();
      fileCount += files.length;
      fileBytes += bytesOf(files);
      const named = files.map((file) => {
        lastTime = Math.max(now, lastTime + 1);
        return { ...file, time: lastTime, version: ++lastVersion, inner: 0, cross: 0 };
      });
      const edition = this.#nextEdition({
        flushedIndex,
        lastTime,
        lastVersion,
        fileCount,
        fileBytes,
      });
      for (const file of named) this.#add(file, edition);
      alongside(edition);
      this.#dropTombstones(edition);
    });
  }

  /** Replaces `inputs`, which are in flush order, with what was made of them. */
  commitRewrite(
    inputs: readonly FileRecord[],
    outputs: readonly UnnamedFile[],
    inspection: Inspection,
    now: number,
  ): void {
    this.#change(() => {
      const { files } = this.#store;
      const newest = inputs[inputs.length - 1];
      const { time, version, cross } = newest;
      const state = this.state();
      const fileCount = state.fileCount + outputs.length - inputs.length;
      const edition = this.#nextEdition({
        fileCount,
        fileBytes: state.fileBytes + bytesOf(outputs) - bytesOf(inputs),
        older: 2 * fileCount > this.#tuning.windowFiles ? state.older : undefined,
      });
      // Results share a time and a version, so the inner count alone tells their names apart.
      const namesakes = files.current(positionOf(newest), positionOf(newest) + 1);
      let inner = Math.max(...[...inputs, ...namesakes.map((it) => it.file)].map((it) => it.inner));
      const pins = this.#store.pins();
      for (const { id } of inputs) {
        const entry = files.find(id) as FileEntry;
        files.put({ ...entry, removed: edition, releasedAt: isHeld(entry, pins) ? null : now });
      }
      for (const file of outputs) {
        this.#add({ ...file, time, version, inner: ++inner, cross }, edition, inspection);
      }
      this.#dropTombstones(edition);
    });
  }

  annotate(id: number, note: Pick<FileEntry, "inspection" | "damaged">): void {
    this.#change(() => {
      const entry = this.#store.files.find(id);
      if (entry) this.#store.files.put({ ...entry, ...note });
      this.#dropTombstones();
    });
  }

  /** Removes the tombstones that neither the unflushed log nor a current file needs. */
  #dropTombstones(edition?: number): void {
    const { flushedIndex, older } = this.state();
    const through = Math.min(flushedIndex, older?.findings.clearThrough ?? flushedIndex);
    const flushed = this.currentTombstones().filter(({ tombstone }) => tombstone.index <= through);
    if (flushed.length === 0) return;
    const recent = this.recent();
    if (recent.some(({ next }) => next !== null)) return;
    const files = [...recent.flatMap(({ entries }) => entries), ...this.#store.files.damaged()];
    const spent = flushed.filter(
      ({ tombstone }) => !files.some((entry) => isPendingFor(entry, tombstone)),
    );
    if (spent.length === 0) return;
    const removed = edition ?? this.#nextEdition();
    const pins = this.#store.pins();
    for (const entry of spent) {
      if (isHeld(entry, pins)) this.#store.putTombstone({ ...entry, removed });
      else this.#store.deleteTombstone(entry.tombstone.index);
    }
  }

  /** Call it once the objects are gone from R2. */
  forget(entries: readonly FileEntry[]): void {
    this.#change(() => {
      for (const { id } of entries) this.#store.files.delete(id);
      const ends = entries.map(({ removed = 0 }) => removed);
      this.#update({ filesKeptFrom: Math.max(this.state().filesKeptFrom ?? 0, ...ends) });
    });
  }

  forgetAll(): void {
    this.#change(() => {
      this.#store.files.deleteAll();
      const filesKeptFrom = this.state().edition + 1;
      this.#nextEdition({ fileCount: 0, fileBytes: 0, filesKeptFrom, older: undefined });
    });
  }
}
