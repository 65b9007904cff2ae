import { MAIN_LANE } from "../../core/reader.ts";
import type { ReceiverState } from "../../core/replication/marks.ts";
import type { Start } from "../../rpc/region.ts";
import type { Pinned } from "../feed/history.ts";
import { dropEmptyLanes } from "./lanes.ts";
import { isInHistory, type Lane, type Window } from "./window.ts";

/** All of a feed's position, in one row. */
export interface Position<T> {
  readonly window: Window<T>;
  readonly start: Start;
  readonly epoch: number;
  /** Whatever was handed out under a lower sequence is from before a seek. */
  readonly staleBefore: number;
  readonly nextLane: number;
  /** Lanes whose pins are to be released. */
  readonly unpinning: readonly number[];
  /** What the end of the first history reported; null until then. */
  readonly historyProgress: number | null;
  /** What a pipe knows of its receiver. Absent until it has sent anything. */
  readonly receiver?: ReceiverState;
}

export function positionAt<T>(start: Start, pinned: Pinned | null): Position<T> {
  const { next, previousAt, catalogVersion, heldIndex } = start;
  const history = pinned && historyAt({ ...pinned, catalogVersion }, heldIndex);
  const lanes = [{ id: MAIN_LANE, next, history }];
  return {
    window: { lanes, open: [], nextSequence: 1, reachedAt: previousAt },
    start,
    epoch: 0,
    staleBefore: 0,
    nextLane: MAIN_LANE + 1,
    unpinning: [],
    historyProgress: null,
  };
}

/** One lane that reads the log from `next`. */
export function afterSeek<T>(position: Position<T>, next: number): Position<T> {
  const lanes = [{ id: MAIN_LANE, history: null, next }];
  return restartWith(unpin(position, position.window.lanes), lanes);
}

/**
 * As `afterSeek` to the start of the kept log, `first`. But a history that is not settled begins
 * again, since its files hold points that the log no longer has.
 */
export function afterSeekToEarliest<T>(position: Position<T>, first: number): Position<T> {
  const ended = endHistories(position);
  if (ended.window.lanes.every(({ history }) => !history)) return afterSeek(ended, first);
  const lanes = ended.window.lanes.map(({ id, history }) => ({
    id,
    history: history && historyAt(history, history.heldIndex),
    next: Math.max(first, (history?.handover ?? 0) + 1),
  }));
  return restartWith(ended, lanes);
}

/** Of what is open, only redriven items stay. */
function restartWith<T>(position: Position<T>, lanes: readonly Lane[]): Position<T> {
  const { lanes: before, open, nextSequence, reachedAt = 0 } = position.window;
  return {
    ...position,
    window: {
      lanes,
      open: open.filter(({ span }) => span === null),
      nextSequence,
      reachedAt: Math.max(reachedAt, ...before.map(({ passed }) => passed?.writtenAt ?? 0)),
    },
    staleBefore: nextSequence,
  };
}

/** Takes `nextLane`, and lists it for release before it is made, so that a crash leaves no pin behind. */
export function reserveLane<T>(position: Position<T>): Position<T> {
  const { nextLane, unpinning } = position;
  return { ...position, nextLane: nextLane + 1, unpinning: [...unpinning, nextLane] };
}

/** Starts the reserved lane `id` on its files, or before them on the deletions from `next` on. */
export function addLane<T>(
  position: Position<T>,
  id: number,
  pinned: Pinned,
  next = pinned.handover + 1,
): Position<T> {
  const { window, unpinning } = position;
  const lane = { id, next, history: historyAt(pinned, next - 1) };
  return {
    ...position,
    window: { ...window, lanes: [...window.lanes, lane] },
    unpinning: unpinning.filter((other) => other !== id),
  };
}

export function keepLanesOf<T>(
  position: Position<T>,
  carried: readonly { lane: number }[],
): Position<T> {
  const window = dropEmptyLanes(position.window, carried);
  const emptied = position.window.lanes.filter((lane) => !window.lanes.includes(lane));
  return { ...unpin(position, emptied), window };
}

/** Lets go of every history that is settled. Gives `position` itself when there is none. */
export function endHistories<T>(position: Position<T>): Position<T> {
  const { window, historyProgress } = position;
  const ended = window.lanes.filter((lane) => lane.history && !isInHistory(window, lane));
  if (ended.length === 0) return position;
  const lanes = window.lanes.map((it) => (ended.includes(it) ? { ...it, history: null } : it));
  const main = ended.find(({ id }) => id === MAIN_LANE);
  return {
    ...unpin(position, ended),
    window: { ...window, lanes },
    historyProgress: main?.history?.greatestProgress ?? historyProgress,
  };
}

function unpin<T>(position: Position<T>, lanes: readonly Lane[]): Position<T> {
  const pinned = lanes.filter(({ history }) => history).map(({ id }) => id);
  return { ...position, unpinning: [...position.unpinning, ...pinned] };
}

function historyAt(pinned: Pinned, heldIndex: number): Lane["history"] {
  return { ...pinned, heldIndex, greatestProgress: 0, step: 0, cursor: null };
}
