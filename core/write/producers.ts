// What a region remembers of one producer, and what that says about a write of it. A producer's
// writes may arrive in any order and go to any region, so this is an exact set of sequences and no
// high-water mark: one that is missing between two stored ones is new.

import { fail } from "../errors.ts";
import { PRODUCER_HISTORY_MS_MAX, PRODUCER_WRITES_MAX, PRODUCER_WRITES_MIN } from "../limits.ts";
import type { WrittenRange } from "../reader.ts";
import type { Sequences } from "./once.ts";
import { uniteRanges } from "./receipt.ts";

/** Sequences that were stored together, and where. */
export interface StoredRun extends Sequences {
  readonly range: WrittenRange;
}

export interface ProducerHistory {
  /** The greatest sequence that has been let go, or -1. Up to it, absence proves nothing. */
  readonly forgotten: number;
  /** In the order in which they were stored. No two overlap. */
  readonly runs: readonly StoredRun[];
}

export const NO_HISTORY: ProducerHistory = { forgotten: -1, runs: [] };

/** A pause counts for no more than this, so an outage makes a region forget nothing. */
const PAUSE_MS_MAX = PRODUCER_HISTORY_MS_MAX / PRODUCER_WRITES_MIN;

export function overlap(a: Sequences, b: Sequences): number {
  return Math.max(0, Math.min(a.last, b.last) - Math.max(a.first, b.first) + 1);
}

export function greatestOf({ forgotten, runs }: ProducerHistory): number {
  return runs.reduce((greatest, { last }) => Math.max(greatest, last), forgotten);
}

export function refuseMixed(): never {
  fail(
    "IDEMPOTENCY_CONFLICT",
    "Some of these sequences are stored already, and others are not. Send them apart.",
  );
}

/** Where all of `wanted` is stored, or undefined if none of it is. Anything else is refused. */
export function findSequences(
  { forgotten, runs }: ProducerHistory,
  wanted: Sequences,
): WrittenRange | undefined {
  const { first, last, checksum } = wanted;
  const found = runs.filter((run) => overlap(run, wanted) > 0);
  if (found.reduce((sum, run) => sum + overlap(run, wanted), 0) > last - first) {
    const stored = found[0].checksum;
    if (checksum === undefined || stored === undefined || stored === checksum)
      return found.map(({ range }) => range).reduce(uniteRanges);
    fail(
      "IDEMPOTENCY_CONFLICT",
      `This producer has used sequence ${first} for another write. Give each write the next ` +
        "sequence, and take a new Producer-Id when you start counting anew.",
    );
  }
  if (first <= forgotten) {
    fail(
      "SEQUENCE_EXPIRED",
      `This producer has gone on too far since sequence ${first} to tell whether that write is ` +
        "stored. Send it under a new sequence if a second copy does no harm, or query for it first.",
      { sequence: first },
    );
  }
  return found.length > 0 ? refuseMixed() : undefined;
}

/** Whether one of the `switches`, which are log indexes, lies within the range. */
export function spansSwitch({ first, last }: WrittenRange, switches: readonly number[]): boolean {
  return switches.some((index) => first < index && index < last);
}

/**
 * Gathered messages have no checksum or receipt of their own to keep apart, and may come many times
 * a second from thousands of producers. Those of one period are one run, so they still grow old.
 * A switch parts them, since a new region asks which sequences were stored before it.
 */
function mayJoin(a: StoredRun, b: StoredRun, switches: readonly number[]): boolean {
  const periodOf = ({ range }: StoredRun): number =>
    Math.floor((range.writtenAt ?? 0) / PAUSE_MS_MAX);
  const areGathered = a.checksum === undefined && b.checksum === undefined;
  if (!areGathered || a.last + 1 !== b.first || periodOf(a) !== periodOf(b)) return false;
  return !spansSwitch(uniteRanges(a.range, b.range), switches);
}

/** The history with `added` at its end, and without what is too far back. */
export function extendHistory(
  history: ProducerHistory,
  added: readonly StoredRun[],
  switches: readonly number[],
): ProducerHistory {
  const runs = [...history.runs];
  for (const run of added) {
    const before = runs.at(-1);
    if (!before || !mayJoin(before, run, switches)) runs.push(run);
    else
      runs[runs.length - 1] = {
        first: before.first,
        last: run.last,
        range: uniteRanges(before.range, run.range),
      };
  }
  const timeOf = (at: number): number => runs[at].range.writtenAt ?? 0;
  let start = runs.length - 1;
  for (let ageMs = 0; start > 0 && runs.length - start < PRODUCER_WRITES_MAX; start--) {
    ageMs += Math.min(PAUSE_MS_MAX, timeOf(start) - timeOf(start - 1));
    if (ageMs >= PRODUCER_HISTORY_MS_MAX) break;
  }
  const forgotten = greatestOf({ forgotten: history.forgotten, runs: runs.slice(0, start) });
  return { forgotten, runs: runs.slice(start) };
}
