/**
 * Tells what compaction is to do next, without reading the records of all files.
 *
 * The recent files of each class, one window of them, are looked at after every change. When there
 * are more and none can be merged, the first become older files. Of those, one stored row says through
 * which deletion they are clear and when the first expires. A pass over all files, a few windows at
 * each step, starts only when that row shows a need. Its place is stored, so a crash repeats one step.
 */
import { ttlsOf } from "../../core/catalog/ttl.ts";
import {
  bestRun,
  foldingFrom,
  inspectionSchedule,
  mergeableRuns,
  ttlSettingsOf,
} from "./compaction-plan.ts";
import type { FileJobs } from "./file-jobs.ts";
import type { CommittedEntry } from "./file-table.ts";
import { type FileRecord, positionOf } from "./manifest.ts";
import type { Findings, OlderFiles, TombstoneEntry } from "./store.ts";
import { type FileWindow, isPendingFor, startOf, type VersionSet } from "./version-set.ts";

const WINDOWS_PER_STEP = 16;
/** Passes for expired data read ten records a second on average: one a day at a million files. */
const PASS_PAUSE_MS_PER_FILE = 100;
/** Every run that automatic work would ever merge is due by then. */
const WHENEVER = Number.MAX_SAFE_INTEGER;

export type Work = { readonly merge: readonly FileRecord[] } | { readonly inspect: FileRecord };

/** Those that the next window leaves behind. */
function passedIn({ entries, next }: FileWindow): CommittedEntry[] {
  return entries.filter(({ file }) => next === null || positionOf(file) < next);
}

export class CompactionSchedule {
  readonly #jobs: FileJobs;
  readonly #versions: VersionSet;

  constructor(jobs: FileJobs) {
    this.#jobs = jobs;
    this.#versions = jobs.versions;
  }

  /** When deletions first need a look, if that is later than `now`. */
  foldingAfter(now: number): number | null {
    const from = foldingFrom(this.#jobs.platform.store.oldestTombstone());
    return from > now ? from : null;
  }

  #tombstonesDueBy(now: number): TombstoneEntry[] {
    return this.foldingAfter(now) === null ? this.#versions.currentTombstones() : [];
  }

  /** Infinite for never. It holds until `foldingAfter`. */
  dueAt(now: number): number {
    const tombstones = this.#tombstonesDueBy(now);
    const dueAtOf = this.#inspections(tombstones);
    let at = this.#passDueAt(tombstones);
    for (const { entries, next } of this.#versions.recent()) {
      let mergeAt = Infinity;
      for (const run of mergeableRuns(entries, this.#generationsMin))
        mergeAt = Math.min(mergeAt, run.dueAt);
      if (mergeAt === Infinity && next !== null) return now;
      at = Math.min(at, mergeAt, ...entries.map(dueAtOf));
    }
    return at;
  }

  /** What is due. Null when nothing is, or when this step has only moved on through the files. */
  next(now: number): Work | null {
    const tombstones = this.#tombstonesDueBy(now);
    const recent = this.#versions.recent();
    const dueAtOf = this.#inspections(tombstones);
    for (const { entries } of recent) {
      const run = bestRun(entries, now, this.#generationsMin);
      if (run) return { merge: run.files };
    }
    const due = recent.flatMap(({ entries }) => entries).find((entry) => dueAtOf(entry) <= now);
    if (due) return { inspect: due.file };
    const full = recent.findIndex((window) => this.#isSettled(window));
    if (full < 0) return this.#passDueAt(tombstones) <= now ? this.#pass(now) : null;
    this.#age(full);
    return null;
  }

  /** Call it before a damaged file, which passes have left out, counts as sound again. */
  readmit(entry: CommittedEntry): void {
    const { older } = this.#versions.state();
    const tombstones = this.#versions.currentTombstones();
    if (older)
      this.#versions.setOlder(this.#with(older, [{ ...entry, damaged: false }], tombstones));
  }

  /** Call it once every sound file has been rid of the deletions up to `index`. */
  noteClear(index: number): void {
    const { older } = this.#versions.state();
    if (!older || older.findings.clearThrough >= index) return;
    const findings = { ...older.findings, clearThrough: index };
    this.#versions.setOlder({ ...older, findings, pass: undefined });
  }

  get #generationsMin(): number {
    return this.#jobs.options.tuning.mergeGenerations;
  }

  #inspections(tombstones: readonly TombstoneEntry[]): (entry: CommittedEntry) => number {
    const { options } = this.#jobs;
    return inspectionSchedule(tombstones, options.database(), options.precision);
  }

  /** More files follow it, and none of its own is to be merged. */
  #isSettled(window: FileWindow): window is FileWindow & { next: number } {
    return window.next !== null && !bestRun(window.entries, WHENEVER, this.#generationsMin);
  }

  /** Of no files. */
  #noFindings(): Findings {
    const ttlSettings = ttlSettingsOf(this.#jobs.options.database());
    return { clearThrough: this.#versions.flushedIndex, expiresAt: null, ttlSettings };
  }

  #noted(
    findings: Findings,
    entries: readonly CommittedEntry[],
    tombstones: readonly TombstoneEntry[],
  ): Findings {
    const sound = entries.filter(({ damaged }) => !damaged);
    const pending = tombstones.find(
      ({ tombstone }) =>
        tombstone.index <= findings.clearThrough && sound.some((it) => isPendingFor(it, tombstone)),
    );
    const expiresAt = Math.min(findings.expiresAt ?? Infinity, ...sound.map(this.#inspections([])));
    const ttlSettings = ttlSettingsOf(this.#jobs.options.database());
    return {
      clearThrough: pending ? pending.tombstone.index - 1 : findings.clearThrough,
      expiresAt: expiresAt === Infinity ? null : expiresAt,
      ttlSettings: ttlSettings === findings.ttlSettings ? ttlSettings : null,
    };
  }

  /** The pass under way may be beyond them already, so it is told of them too. */
  #with(
    older: OlderFiles,
    entries: readonly CommittedEntry[],
    tombstones: readonly TombstoneEntry[],
  ): OlderFiles {
    const { findings, pass } = older;
    return {
      ...older,
      findings: this.#noted(findings, entries, tombstones),
      pass: pass && { ...pass, findings: this.#noted(pass.findings, entries, tombstones) },
    };
  }

  /** Makes the first recent files of a class older ones. */
  #age(fileClass: number): void {
    const versions = this.#versions;
    const tombstones = versions.currentTombstones();
    const before = versions.recentFrom();
    let older = versions.state().older ?? { before, findings: this.#noFindings(), passedAt: 0 };
    for (let windows = 0; windows < WINDOWS_PER_STEP; windows++) {
      const window = versions.windowOfClass(fileClass, older.before[fileClass]);
      if (!this.#isSettled(window)) break;
      older = this.#with(older, passedIn(window), tombstones);
      older = { ...older, before: older.before.with(fileClass, window.next) };
    }
    versions.setOlder(older);
  }

  #passDueAt(tombstones: readonly TombstoneEntry[]): number {
    const { older, flushedIndex, fileCount } = this.#versions.state();
    if (!older) return Infinity;
    if (older.pass) return this.#jobs.platform.now();
    const { clearThrough, expiresAt, ttlSettings } = older.findings;
    const database = this.#jobs.options.database();
    const oldest = tombstones.find(({ tombstone }) => tombstone.index > clearThrough);
    const isFlushed = oldest && oldest.tombstone.index <= flushedIndex;
    const isKnown = ttlSettings === ttlSettingsOf(database);
    const expiry = isKnown ? (expiresAt ?? Infinity) : 0;
    return Math.min(
      isFlushed ? foldingFrom(oldest) : Infinity,
      ttlsOf(database).length === 0
        ? Infinity
        : Math.max(expiry, older.passedAt + PASS_PAUSE_MS_PER_FILE * fileCount),
    );
  }

  #pass(now: number): Work | null {
    const versions = this.#versions;
    const tombstones = versions.currentTombstones();
    const older = versions.state().older as OlderFiles;
    const dueAtOf = this.#inspections([]);
    let pass = older.pass ?? { from: 0, findings: this.#noFindings() };
    const folded = tombstones.filter((it) => it.tombstone.index <= pass.findings.clearThrough);
    const isDue = (entry: CommittedEntry): boolean =>
      dueAtOf(entry) <= now ||
      (!entry.damaged && folded.some(({ tombstone }) => isPendingFor(entry, tombstone)));
    let work: Work | null = null;
    for (let windows = 0; windows < WINDOWS_PER_STEP; windows++) {
      const window = versions.window(pass.from);
      const due = window.entries.find(isDue);
      const run = bestRun(window.entries, WHENEVER, this.#generationsMin);
      work = run ? { merge: run.files } : due ? { inspect: due.file } : null;
      if (work) {
        const from = startOf(window.entries, pass.from);
        if (from > pass.from) pass = { ...pass, from };
        break;
      }
      const findings = this.#noted(pass.findings, passedIn(window), tombstones);
      if (window.next === null) {
        versions.setOlder({ before: older.before, findings, passedAt: now });
        return null;
      }
      pass = { from: window.next, findings };
    }
    if (pass !== older.pass) versions.setOlder({ ...older, pass });
    return work;
  }
}
