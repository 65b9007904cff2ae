import type { Database } from "../../core/catalog/schema.ts";
import { ttlsOf } from "../../core/catalog/ttl.ts";
import { MIB } from "../../core/limits.ts";
import { type Precision, TICKS_PER_MS } from "../../core/time.ts";
import type { CommittedEntry } from "./file-table.ts";
import type { FileRecord } from "./manifest.ts";
import { inFlushOrder } from "./manifest.ts";
import { OriginNumbers } from "./outputs.ts";
import type { TombstoneEntry } from "./store.ts";
import { isPendingFor } from "./version-set.ts";
import { hashText } from "./watermarks.ts";

/** Automatic work leaves younger files alone, since more may come that one step could take in. */
const FILE_AGE_MS_MIN = 60_000;
/** A deletion waits this long to be folded in, so that a run of them rewrites a file once. */
const FOLD_DELAY_MS = 10 * 60_000;
/** The inputs of one merge, whose output is built in memory. */
const MERGE_BYTES_MAX = 12 * MIB;
/** Bounds the CPU time of one merge, since regular data takes very few bytes. */
const MERGE_POINTS_MAX = 16_000_000;
const MERGE_GENERATIONS_MAX = 32;
/** The last moment that a Date, and so an alarm, can name. */
const EPOCH_MS_MAX = 8.64e15;

/** The files of one version: those of one merge, which share no cell, and merge again as one. */
interface Generation {
  readonly files: FileRecord[];
  readonly origins: Set<number>;
  bytes: number;
  points: number;
  sealedAt: number;
  damaged: boolean;
}

/** Neighbouring files of one class, in flush order. */
export interface Run {
  readonly files: readonly FileRecord[];
  readonly bytes: number;
  /** When it may be merged automatically; infinite when only COMPACT would. */
  readonly dueAt: number;
}

function generationsOf(entries: readonly CommittedEntry[]): Generation[] {
  const damaged = new Set(entries.filter((entry) => entry.damaged).map((entry) => entry.id));
  const origins = new OriginNumbers();
  const generations: Generation[] = [];
  for (const file of inFlushOrder(entries.map((entry) => entry.file))) {
    let last = generations.at(-1);
    if (last?.files[0].version !== file.version) {
      last = { files: [], origins: new Set(), bytes: 0, points: 0, sealedAt: 0, damaged: false };
      generations.push(last);
    }
    last.files.push(file);
    last.origins.add(origins.numberOf(file.origin));
    last.bytes += file.bytes;
    last.points += file.points;
    last.sealedAt = Math.max(last.sealedAt, file.sealedAt);
    last.damaged ||= damaged.has(file.id);
  }
  return generations;
}

/**
 * Every run whose merge would leave fewer files. An automatic merge at least doubles the size of
 * each generation in it, so a byte is rewritten a logarithmic number of times.
 */
export function* mergeableRuns(
  entries: readonly CommittedEntry[],
  generationsMin: number,
): Generator<Run> {
  const generations = generationsOf(entries);
  for (let first = 0; first < generations.length; first++) {
    const origins = new Set<number>();
    let files: FileRecord[] = [];
    let [count, bytes, points, largest, sealedAt] = [0, 0, 0, 0, 0];
    for (const next of generations.slice(first, first + MERGE_GENERATIONS_MAX)) {
      bytes += next.bytes;
      points += next.points;
      if (next.damaged || bytes > MERGE_BYTES_MAX || points > MERGE_POINTS_MAX) break;
      if (next.files[0].sequence !== generations[first].files[0].sequence) break;
      files = [...files, ...next.files];
      for (const origin of next.origins) origins.add(origin);
      largest = Math.max(largest, next.bytes);
      sealedAt = Math.max(sealedAt, next.sealedAt);
      if (++count < 2 || files.length <= origins.size) continue;
      const balanced = count >= generationsMin && 2 * largest <= bytes;
      // With no room for another file like its last, a run gains nothing by waiting.
      const isFull =
        bytes + next.bytes > MERGE_BYTES_MAX || points + next.points > MERGE_POINTS_MAX;
      const dueAt = sealedAt + (isFull ? 0 : FILE_AGE_MS_MIN);
      yield { files, bytes, dueAt: balanced ? dueAt : Infinity };
    }
  }
}

/** The run due by `now` that takes in the most files for the fewest bytes. */
export function bestRun(
  entries: readonly CommittedEntry[],
  now: number,
  generationsMin: number,
): Run | undefined {
  let best: Run | undefined;
  for (const run of mergeableRuns(entries, generationsMin)) {
    if (run.dueAt > now) continue;
    if (!best || (run.files.length - best.files.length || best.bytes - run.bytes) > 0) best = run;
  }
  return best;
}

export function ttlSettingsOf({ ttlMs, ttlRules, tables }: Database): number {
  const ofTables = tables.filter((t) => t.ttlMs !== undefined).map((t) => [t.name, t.ttlMs]);
  return hashText(JSON.stringify([ttlMs, ttlRules, ofTables]));
}

/** No file is due for a deletion before then, so until then the others need not be read. */
export function foldingFrom(oldest: TombstoneEntry | undefined): number {
  return oldest ? oldest.recordedAt + FOLD_DELAY_MS : Infinity;
}

/** Says when each file should be looked at for deleted or expired data; infinite for never. */
export function inspectionSchedule(
  tombstones: readonly TombstoneEntry[],
  database: Database,
  precision: Precision,
): (entry: CommittedEntry) => number {
  const ttls = ttlsOf(database);
  const settings = ttlSettingsOf(database);
  return (entry) => {
    if (entry.damaged) return Infinity;
    const { file, inspection } = entry;
    const oldest = tombstones.find(({ tombstone }) => isPendingFor(entry, tombstone));
    let dueAt = foldingFrom(oldest);
    const inspectedAt = inspection?.ttlSettings === settings ? inspection.at : -Infinity;
    // Waiting until a TTL has passed the file's last point rewrites it at most once for each TTL.
    for (const ttl of ttls) {
      const expiresAt = Number(BigInt(file.range.end) / TICKS_PER_MS[precision]) + ttl + 1;
      if (expiresAt > inspectedAt && expiresAt <= EPOCH_MS_MAX) dueAt = Math.min(dueAt, expiresAt);
    }
    return Math.max(dueAt, file.sealedAt + FILE_AGE_MS_MIN);
  };
}
