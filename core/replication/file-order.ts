/**
 * IoTDB's pipes send files in any order, side by side with newer writes, and send them again after a
 * restart. A file's name tells when it was begun and which files it beats, and that gives it a stamp.
 *
 * A file that was begun before the sender connected had taken its last write by then: a new pipe
 * flushes, and a restart seals. It is stamped at that moment, so it loses to every later write. Any
 * other file may hold the newest value of a cell, and is stamped as it arrives, though never above a
 * file that outranks it.
 */
import { clockAt, type Stamp } from "../stamp.ts";

/** As in `unsequence-root.farm-3-0-1767225600000-12-1-0.tsfile`, where the partition may be negative. */
const FILE_NAME =
  /^(sequence|unsequence)-(.+?)-(\d+)-(-?\d+)-(\d{1,15})-(\d+)-(\d+)-(\d+)\.tsfile(\.mods2?)?$/;
const VERSIONS = 2 ** 24;
const COMPACTIONS = 2 ** 7;
/** The low bits of a stamp's node count the parts of a file, since a later part wins too. */
export const FILE_PARTS = 2 ** 16;
/** A sender that mends one connection is back sooner than this, and has sealed nothing. */
const ABSENCE_MS_MIN = 1000;
const RETURNS_MAX = 64;
const FILES_MAX = 500;
/** A region counts up from the start of its millisecond. */
const HALF_MS = 500;

export interface SentFile {
  readonly database: string;
  /** Only files of one region and time partition can share a cell. */
  readonly partition: string;
  readonly begunAt: number;
  /** Of two files with the same cell, IoTDB reads it from the one that ranks higher. */
  readonly rank: number;
}

/** Null for a name that IoTDB's storage did not give, such as that of a batch. */
export function parseFileName(name: string): SentFile | null {
  const match = FILE_NAME.exec(name);
  if (!match) return null;
  const [, kind, database, region, partition, begunAt, version, inner, cross] = match;
  const order = (kind === "unsequence" ? VERSIONS : 0) + Math.min(Number(version), VERSIONS - 1);
  const compactions = Math.min(Number(inner) + Number(cross), COMPACTIONS - 1);
  return {
    database,
    partition: `${region}-${partition}`,
    begunAt: Number(begunAt),
    rank: order * COMPACTIONS + compactions,
  };
}

/** What is remembered of one IoTDB cluster. Plain JSON. */
export interface Visits {
  /** The clock at its first handshake, and at each after it had hung up. Ascending. */
  readonly returns: readonly number[];
  /** Epoch milliseconds. Absent while it is connected. */
  readonly leftAt?: number;
  /** The latest files that were stamped as they arrived. */
  readonly files: readonly (readonly [partition: string, rank: number, clock: number])[];
}

/** Above the stamp of every write that was answered before `now`. */
export function clockAfter(now: number): number {
  return clockAt(now) + HALF_MS;
}

/** A write has such a clock only as the 500th of one millisecond. */
export function isOfFile([clock]: Stamp): boolean {
  return clock % (2 * HALF_MS) === HALF_MS;
}

export function connected(visits: Visits | undefined, now: number): Visits {
  if (!visits) return { returns: [clockAfter(now)], files: [] };
  const { returns, leftAt, files } = visits;
  if (leftAt === undefined) return visits;
  if (now - leftAt < ABSENCE_MS_MIN) return { returns, files };
  const [first, ...later] = [...returns, clockAfter(now)];
  return { returns: [first, ...later.slice(1 - RETURNS_MAX)], files };
}

/** The stamp of its first part. A file that comes again gets no greater stamp than it had. */
export function stampFile(
  visits: Visits,
  { partition, begunAt, rank }: SentFile,
  now: number,
): { stamp: Stamp; visits: Visits } {
  const begun = clockAt(begunAt);
  const sealedBy = visits.returns.find((clock) => clock > begun);
  // One that came before this file was begun has none of its cells.
  const above = visits.files.filter(
    (it) => it[0] === partition && (it[1] === rank || (it[1] > rank && it[2] >= begun)),
  );
  const clock = Math.min(sealedBy ?? clockAfter(now), ...above.map((it) => it[2]));
  const isNew = sealedBy === undefined && !above.some((it) => it[1] === rank);
  const files = [...visits.files, [partition, rank, clock] as const].slice(-FILES_MAX);
  return {
    stamp: [clock, rank * FILE_PARTS + 1],
    visits: isNew ? { ...visits, files } : visits,
  };
}

/** The stamp of a further part of a file. */
export function stampOfPart([clock, node]: Stamp, part: number): Stamp {
  return [clock, node + Math.min(part, FILE_PARTS - 2)];
}
