import { requireFormat } from "../../core/errors.ts";
import { QUERY_MS_MAX } from "../../core/limits.ts";
import { mayAffect } from "../scan/deletions.ts";
import type { FileRecord, Manifest, Tombstone } from "./manifest.ts";
import { inFlushOrder } from "./manifest.ts";
import type {
  CommittedEntry,
  FileEntry,
  FileState,
  FileStore,
  Inspection,
  Lifetime,
  Pin,
  TombstoneEntry,
} from "./store.ts";

/** How long an object outlives its use: for reads under way, and for a late put. */
export const GRACE_MS = 60_000;

/** A file that was replaced outlives every query that may have begun with it. */
export function deletableAt({ file, releasedAt }: FileEntry & { releasedAt: number }): number {
  return releasedAt + (file ? QUERY_MS_MAX : GRACE_MS);
}

const EMPTY: FileState = {
  format: 1,
  edition: 0,
  flushedIndex: 0,
  lastId: 0,
  lastVersion: 0,
  lastTime: 0,
};

/** A file that is in R2 and has no name yet. */
export type UnnamedFile = Omit<FileRecord, "time" | "version" | "inner" | "cross">;

function isIn(edition: number, { added, removed }: Lifetime): boolean {
  return added <= edition && (removed === undefined || edition < removed);
}

function isHeld(lifetime: Lifetime, pins: readonly Pin[]): boolean {
  return pins.some((pin) => isIn(pin.edition, lifetime));
}

function isCommitted(entry: FileEntry): entry is CommittedEntry {
  return entry.file !== undefined;
}

export function isPendingFor(entry: CommittedEntry, tombstone: Tombstone): boolean {
  const inspected = entry.inspection?.deletionsThrough ?? 0;
  return tombstone.index > inspected && mayAffect(tombstone, entry.file);
}

/**
 * Which files and tombstones a region has, now and at each pin. Only the files are cached: a
 * deletion or a pin may be part of a caller's transaction, which may yet be rolled back.
 */
export class VersionSet {
  /** Rises with every change, so that what is derived from the versions can be kept. */
  revision = 0;
  readonly #store: FileStore;
  #cache: Map<number, FileEntry> | undefined;
  #flushedIndex: number | undefined;
  /** The list that the last manifest had. It is given again, so that it is prepared only once. */
  #listed: { edition: number; revision: number; tombstones: readonly Tombstone[] } | undefined;

  constructor(store: FileStore) {
    this.#store = store;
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

  #entries(): Map<number, FileEntry> {
    this.#cache ??= new Map(this.#store.files().map((entry) => [entry.id, entry]));
    return this.#cache;
  }

  #put(entry: FileEntry): void {
    this.#store.putFile(entry);
    this.#entries().set(entry.id, entry);
  }

  #change<T>(work: () => T): T {
    this.revision++;
    try {
      return this.#store.transaction(work);
    } catch (error) {
      this.#cache = undefined;
      throw error;
    } finally {
      this.#flushedIndex = undefined;
    }
  }

  #nextEdition(changes: Partial<FileState> = {}): number {
    const state = this.state();
    this.#store.putState({ ...state, ...changes, edition: state.edition + 1 });
    return state.edition + 1;
  }

  #committed(): CommittedEntry[] {
    return [...this.#entries().values()].filter(isCommitted);
  }

  currentFiles(): CommittedEntry[] {
    return this.#committed().filter((entry) => entry.removed === undefined);
  }

  currentTombstones(): TombstoneEntry[] {
    return this.#store.tombstones().filter((entry) => entry.removed === undefined);
  }

  file(id: number): FileRecord | undefined {
    return this.#entries().get(id)?.file;
  }

  manifest({ edition, flushedIndex }: Omit<Pin, "id"> = this.state()): Manifest {
    const files = this.#committed().filter((entry) => isIn(edition, entry));
    return {
      flushedIndex,
      files: inFlushOrder(files.map((entry) => entry.file)),
      tombstones: this.#tombstonesAt(edition),
    };
  }

  #tombstonesAt(edition: number): readonly Tombstone[] {
    const { revision } = this;
    if (this.#listed?.edition !== edition || this.#listed.revision !== revision) {
      const entries = this.#store.tombstones().filter((entry) => isIn(edition, entry));
      this.#listed = { edition, revision, tombstones: entries.map((entry) => entry.tombstone) };
    }
    return this.#listed.tombstones;
  }

  recordDeletion(tombstone: Tombstone, now: number): void {
    this.#change(() => {
      this.#store.putTombstone({ tombstone, recordedAt: now, added: this.#nextEdition() });
    });
  }

  pin(id: string): Manifest {
    const known = this.#store.pins().find((pin) => pin.id === id);
    if (known) return this.manifest(known);
    const { edition, flushedIndex } = this.state();
    this.#change(() => this.#store.putPin({ id, edition, flushedIndex }));
    return this.manifest();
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
      for (const entry of this.#committed().filter(isFreed)) {
        this.#put({ ...entry, releasedAt: now });
      }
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
      this.#put(entry);
      return entry;
    });
  }

  #add(file: FileRecord, added: number, inspection?: Inspection): void {
    this.#put({ id: file.id, key: file.key, file, added, releasedAt: file.sealedAt, inspection });
  }

  /** Names the files of a flush and makes them current, in one transaction with `alongside`. */
  commitFlush(
    files: readonly UnnamedFile[],
    flushedIndex: number,
    now: number,
    alongside: () => void,
  ): void {
    this.#change(() => {
      let { lastTime, lastVersion } = this.state();
      const named = files.map((file) => {
        lastTime = Math.max(now, lastTime + 1);
        return { ...file, time: lastTime, version: ++lastVersion, inner: 0, cross: 0 };
      });
      const edition = this.#nextEdition({ flushedIndex, lastTime, lastVersion });
      for (const file of named) this.#add(file, edition);
      alongside();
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
      const { time, version, cross } = inputs[inputs.length - 1];
      const ids = new Set(inputs.map((file) => file.id));
      const edition = this.#nextEdition();
      // Results share a time and a version, so the inner count alone tells their names apart.
      let inner = 0;
      for (const entry of this.currentFiles()) {
        const isInput = ids.has(entry.id);
        if (isInput || entry.file.version === version) inner = Math.max(inner, entry.file.inner);
        if (isInput) this.#put({ ...entry, removed: edition, releasedAt: now });
      }
      for (const file of outputs) {
        this.#add({ ...file, time, version, inner: ++inner, cross }, edition, inspection);
      }
      this.#dropTombstones(edition);
    });
  }

  annotate(id: number, note: Pick<FileEntry, "inspection" | "damaged">): void {
    this.#change(() => {
      const entry = this.#entries().get(id);
      if (entry) this.#put({ ...entry, ...note });
      this.#dropTombstones();
    });
  }

  /** Removes the tombstones that neither the unflushed log nor a current file needs. */
  #dropTombstones(edition?: number): void {
    const { flushedIndex } = this.state();
    const files = this.currentFiles();
    const spent = this.currentTombstones().filter(
      ({ tombstone }) =>
        tombstone.index <= flushedIndex && !files.some((entry) => isPendingFor(entry, tombstone)),
    );
    if (spent.length === 0) return;
    const removed = edition ?? this.#nextEdition();
    const pins = this.#store.pins();
    for (const entry of spent) {
      if (isHeld(entry, pins)) this.#store.putTombstone({ ...entry, removed });
      else this.#store.deleteTombstone(entry.tombstone.index);
    }
  }

  /** Keys that were never committed, and retired files that no pin holds. */
  unused(): FileEntry[] {
    const idle = [...this.#entries().values()].filter(
      (entry) => !entry.file || entry.removed !== undefined,
    );
    const pins = idle.length > 0 ? this.#store.pins() : [];
    return idle.filter((entry) => !entry.file || !isHeld(entry, pins));
  }

  /** Call it once the objects are gone from R2. */
  forget(ids: readonly number[] = [...this.#entries().keys()]): void {
    this.#change(() => {
      for (const id of ids) {
        this.#store.deleteFile(id);
        this.#entries().delete(id);
      }
    });
  }
}
