import { assert } from "../../core/errors.ts";
import type { EntryId, IndexRange, WrittenRange } from "../../core/reader.ts";
import type { FileCursor } from "../../storage/files/manifest.ts";

// The commit window of one reader in one region. It remembers what was handed out and is not yet
// settled, and nothing else: whatever lies before the first such span is committed.

/** How far a lane has got through the files that were pinned for it. */
export interface History {
  /** The files hold exactly the log up to here, so the log takes over at the next index. */
  readonly handover: number;
  /** When that entry was written. Release 0.1.0 did not store it. */
  readonly handoverAt?: number;
  /** The lane's progress for as long as any of its history is unsettled. */
  readonly heldIndex: number;
  /**
   * The greatest log index in the files sent so far. It is reported only when all history is
   * acknowledged, since files are not sent in log order.
   */
  readonly greatestProgress: number;
  /** The version of its database when the files were pinned. No barrier up to it follows them. */
  readonly catalogVersion: number;
  /** An estimate while some of the plan is yet to be made, and then always beyond what is planned. */
  readonly stepCount: number;
  /** The private resume position: the next step, and the place within it. */
  readonly step: number;
  readonly cursor: FileCursor | null;
}

/**
 * History, then the log. The first lane carries everything, except that what is newly discovered or
 * selected gets a lane of its own until it has caught up, so that it holds nothing else back.
 */
export interface Lane {
  readonly id: number;
  readonly history: History | null;
  /**
   * The first log index not yet handed out or passed over. A lane that starts before its handover
   * gives the deletions up to there, and then its history.
   */
  readonly next: number;
  /** The last entry that it is known to have passed, by which a restored log is noticed. */
  readonly passed?: EntryId;
}

export interface LogSpan extends WrittenRange {
  readonly kind: "log";
  readonly lane: number;
}

export interface HistorySpan {
  readonly kind: "history";
  readonly lane: number;
  readonly step: number;
  /** Null stands for the step's start, and for its end. */
  readonly from: FileCursor | null;
  readonly to: FileCursor | null;
  /** Of the step's file or deletion; 0 when the filter left nothing of it. */
  readonly progressIndex: number;
  /** The lane's from here on, when this step has planned more of its history. */
  readonly stepCount?: number;
}

/** A stretch of a lane, by which its content can be read again. */
export type Span = LogSpan | HistorySpan;

export interface Open {
  /** Rises with everything handed out, and is never used twice. */
  readonly sequence: number;
  /** Null for something that was parked and is tried again: progress has moved past it. */
  readonly span: Span | null;
}

export interface Window<T> {
  readonly lanes: readonly Lane[];
  /** In the order in which they were handed out. */
  readonly open: readonly (Open & T)[];
  readonly nextSequence: number;
  /**
   * The latest time in the log that the reader had come to when it began or last sought. Versions
   * take it until the first lane has passed an entry.
   */
  readonly reachedAt?: number;
}

export function laneOf<T>(window: Window<T>, id: number): Lane {
  const lane = window.lanes.find((it) => it.id === id);
  assert(lane, "a span's lane outlives it");
  return lane;
}

export function hasHistoryToRead(lane: Lane): lane is Lane & { history: History } {
  const { history, next } = lane;
  return history !== null && history.step < history.stepCount && next > history.handover;
}

/** Moves a lane past `span`, which then counts as done unless `handOut` holds it open. */
export function pass<T>(window: Window<T>, span: Span): Window<T> {
  const lane = laneOf(window, span.lane);
  let moved: Lane;
  if (span.kind === "log") {
    assert(!hasHistoryToRead(lane) && span.first === lane.next, "the log is read without a gap");
    moved = past({ ...lane, next: span.last + 1 }, span.last, span.writtenAt);
  } else {
    assert(lane.history?.step === span.step, "history is read step by step");
    const step = span.to === null ? span.step + 1 : span.step;
    const greatestProgress = Math.max(lane.history.greatestProgress, span.progressIndex);
    const { stepCount = lane.history.stepCount } = span;
    const history = { ...lane.history, step, stepCount, cursor: span.to, greatestProgress };
    moved = past({ ...lane, history }, history.handover, history.handoverAt);
  }
  return { ...window, lanes: window.lanes.map((it) => (it === lane ? moved : it)) };
}

function past(lane: Lane, index: number, writtenAt: number | undefined): Lane {
  return writtenAt === undefined ? lane : { ...lane, passed: { index, writtenAt } };
}

/**
 * For a log that was restored, and has other entries from `first` on. Those are yet to be
 * read, and what was open of the lost ones can no longer be.
 */
export function rewindTo<T>(window: Window<T>, first: number): Window<T> {
  const lanes = window.lanes.map((lane) =>
    lane.next > first ? { id: lane.id, history: lane.history, next: first } : lane,
  );
  const open = window.open.flatMap((it) => {
    if (it.span?.kind !== "log" || it.span.last < first) return it;
    return it.span.first < first ? { ...it, span: { ...it.span, last: first - 1 } } : [];
  });
  return { ...window, lanes, open };
}

export function handOut<T>(window: Window<T>, span: Span | null, details: T): Window<T> {
  const open = [...window.open, { ...details, sequence: window.nextSequence, span }];
  return { ...(span ? pass(window, span) : window), open, nextSequence: window.nextSequence + 1 };
}

/** Acknowledged or parked. Settling something twice changes nothing. */
export function settle<T>(window: Window<T>, sequences: readonly number[]): Window<T> {
  return { ...window, open: window.open.filter(({ sequence }) => !sequences.includes(sequence)) };
}

export function isInHistory<T>(window: Window<T>, lane: Lane): boolean {
  return (
    hasHistoryToRead(lane) ||
    lane.next <= (lane.history?.handover ?? 0) ||
    window.open.some(({ span }) => span?.kind === "history" && span.lane === lane.id)
  );
}

/** The highest index up to which everything is settled, in every lane. Never passes a gap. */
export function committedIndex<T>(window: Window<T>): number {
  let committed = Number.POSITIVE_INFINITY;
  for (const lane of window.lanes) {
    const held = lane.history && isInHistory(window, lane) ? lane.history.heldIndex : lane.next - 1;
    committed = Math.min(committed, held);
  }
  for (const { span } of window.open) {
    if (span?.kind === "log") committed = Math.min(committed, span.first - 1);
  }
  return committed;
}

/** Whether all that lies before a log index is settled, as log and in the histories that were pinned before it. */
export function isSettledBefore<T>(window: Window<T>, index: number, readsLog: boolean): boolean {
  const isInOldHistory = (lane: Lane): boolean =>
    lane.history !== null && lane.history.handover < index && isInHistory(window, lane);
  return !window.lanes.some(isInOldHistory) && (!readsLog || firstUnsettled(window) >= index);
}

/** The first log index that some lane has yet to hand out, or has open. History does not count. */
export function firstUnsettled<T>({ lanes, open }: Window<T>): number {
  const firsts = open.flatMap(({ span }) => (span?.kind === "log" ? span.first : []));
  return Math.min(...lanes.map(({ next }) => next), ...firsts);
}

/** The log entries that a span stands for. Of history, that is all up to the handover. */
export function rangeOfSpan<T>(window: Window<T>, span: Span): IndexRange {
  if (span.kind === "log") return { first: span.first, last: span.last };
  return { first: 0, last: laneOf(window, span.lane).history?.handover ?? 0 };
}

export function rangesOverlap(a: IndexRange, b: IndexRange): boolean {
  return a.first <= b.last && b.first <= a.last;
}

/** Whether some of `range` is still to be handed out or settled, as log or within history. */
export function isPending<T>(window: Window<T>, range: IndexRange): boolean {
  return (
    window.lanes.some(
      (lane) =>
        range.last >= lane.next ||
        (lane.history !== null &&
          range.first <= lane.history.handover &&
          isInHistory(window, lane)),
    ) || window.open.some(({ span }) => span?.kind === "log" && rangesOverlap(span, range))
  );
}

/** Log entries that are handed out and not settled yet. */
export function openEntries<T>({ open }: Window<T>): number {
  return open.reduce(
    (sum, { span }) => sum + (span?.kind === "log" ? span.last - span.first + 1 : 0),
    0,
  );
}

/** Steps of history that are not settled yet. */
export function remainingHistory<T>(window: Window<T>): number {
  let steps = 0;
  for (const { id, history } of window.lanes) {
    if (!history) continue;
    const unsettled = window.open.flatMap(({ span }) =>
      span?.kind === "history" && span.lane === id && span.step < history.step ? [span.step] : [],
    );
    steps += history.stepCount - history.step + new Set(unsettled).size;
  }
  return steps;
}

const DIGITS = 16;
const padded = (number: number): string => String(number).padStart(DIGITS, "0");

/** The time comes first, so that what a restored log takes in sorts above all that it has lost. */
export function versionOfIndex(index: number, writtenAt?: number): string {
  return writtenAt === undefined ? padded(index) : `${padded(writtenAt)}.${padded(index)}`;
}

/** Of one write in an entry. A hyphen sorts below the dot of all that comes after that entry. */
export function versionOfWrite(entryVersion: string, clock: number): string {
  return `${entryVersion}-${padded(clock)}`;
}

/** The version of the next message if it has no span: above all that has been handed out. */
export function versionAfterAll<T>({ lanes, nextSequence, reachedAt }: Window<T>): string {
  const [{ next, passed }] = lanes;
  return `${versionOfIndex(next - 1, passed?.writtenAt ?? reachedAt)}.${padded(nextSequence)}`;
}

/**
 * Sorts higher the later the values are. History holds the log up to its handover, so it sorts
 * just above that index, in the order in which it is read.
 */
export function versionOf<T>(window: Window<T>, { span, sequence }: Open & { span: Span }): string {
  if (span.kind === "log") return versionOfIndex(span.last, span.writtenAt);
  const { history } = laneOf(window, span.lane);
  assert(history, "a lane keeps its history while a part of it is open");
  return `${versionOfIndex(history.handover, history.handoverAt)}.${padded(sequence)}`;
}
