/**
 * The times that deletions take from one series, column or device. A question costs a binary search,
 * however many deletions there are and whichever of them are pending for the data that is asked about.
 */

import { compareAt, compareStamps, OLDEST, type Stamp, type Stamps } from "../../core/stamp.ts";
import { TIME_MAX, TIME_MIN, type TimeRange } from "../../core/time.ts";

/** A time range whose cells go, apart from those with a greater stamp than `through`, if it is given. */
export interface ErasedRange extends TimeRange {
  /** Only what was written before this log index goes. */
  readonly index: number;
  readonly through?: Stamp;
}

/** Ranges in the order of time, no two of which overlap. */
type Layer = readonly ErasedRange[];

/** The layers of every target that selects something, and the log index that its data is as of. */
export interface ErasedTimes {
  readonly layers: readonly Layer[];
  readonly after: number;
}

export const NO_TIMES: ErasedTimes = { layers: [], after: 0 };

const compareTimes = (a: bigint, b: bigint): number => Number(a > b) - Number(a < b);

function compareReach(a: ErasedRange, b: ErasedRange): number {
  return compareStamps(a.through ?? OLDEST, b.through ?? OLDEST);
}

/** Whether a layer's ranges spare newer cells. Either all of them do, or none. */
export function isContested(layer: Layer): boolean {
  return layer[0].through !== undefined;
}

/**
 * Sorts ranges into runs in which each takes, where they overlap, all that the earlier ones take. So
 * at any time only the last of a run matters. A site's own deletions are one run.
 */
function runsOf(ranges: readonly ErasedRange[]): ErasedRange[][] {
  const runs: ErasedRange[][] = [];
  for (const range of ranges.toSorted((a, b) => a.index - b.index || compareReach(a, b))) {
    const run = runs.find(
      (it) => !isContested(it) === !range.through && compareReach(it[it.length - 1], range) <= 0,
    );
    if (run) run.push(range);
    else runs.push([range]);
  }
  return runs;
}

/** Cuts time at the ends of all ranges, and gives each piece to the last range that has it. */
function layerOf(run: readonly ErasedRange[]): Layer {
  const cuts = [...new Set(run.flatMap(({ start, end }) => [start, end + 1n]))].sort(compareTimes);
  const placeOf = new Map(cuts.map((time, at) => [time, at]));
  const owners: (ErasedRange | undefined)[] = new Array(cuts.length);
  // Leads from a piece that has an owner towards the next that has none.
  const skips = Int32Array.from(cuts.keys());
  const nextFree = (from: number): number => {
    let at = from;
    for (; skips[at] !== at; at = skips[at]) skips[at] = skips[skips[at]];
    return at;
  };
  for (const range of run.toReversed()) {
    const [first, limit] = [placeOf.get(range.start) ?? 0, placeOf.get(range.end + 1n) ?? 0];
    for (let at = nextFree(first); at < limit; at = nextFree(at)) {
      owners[at] = range;
      skips[at] = at + 1;
    }
  }
  return owners.flatMap((it, at) => (it ? { ...it, start: cuts[at], end: cuts[at + 1] - 1n } : []));
}

/** The ranges of all deletions that have one target. They are sorted when they are first needed. */
export class TargetRanges {
  /** The greatest log index among them. */
  lastIndex = 0;
  readonly #ranges: ErasedRange[] = [];
  #layers: readonly Layer[] | undefined;

  add(range: ErasedRange): void {
    this.lastIndex = Math.max(this.lastIndex, range.index);
    if (range.start <= range.end) this.#ranges.push(range);
  }

  get layers(): readonly Layer[] {
    this.#layers ??= runsOf(this.#ranges).map(layerOf);
    return this.#layers;
  }
}

export function timesOf(
  targets: readonly (TargetRanges | undefined)[],
  after: number,
): ErasedTimes {
  return { layers: targets.flatMap((it) => (it && it.lastIndex > after ? it.layers : [])), after };
}

/** The place of the first range that ends at or after `time`. */
function firstFrom(layer: Layer, time: bigint): number {
  let [low, high] = [0, layer.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (layer[middle].end < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Whether a pending range reaches into `range`. With `mustSpare`, one that spares newer cells. */
export function erasesAny(
  { layers, after }: ErasedTimes,
  { start, end }: TimeRange,
  mustSpare = false,
): boolean {
  return layers.some((layer) => {
    if (mustSpare && !isContested(layer)) return false;
    for (let at = firstFrom(layer, start); at < layer.length && layer[at].start <= end; at++) {
      if (layer[at].index > after) return true;
    }
    return false;
  });
}

/** Whether nothing in `range` is left, whatever its stamps. It may err towards false. */
export function erasesAll({ layers, after }: ErasedTimes, { start, end }: TimeRange): boolean {
  return layers.some((layer) => {
    for (let at = firstFrom(layer, start), next = start; at < layer.length; at++) {
      const gone = layer[at];
      if (gone.start > next || gone.index <= after || gone.through) break;
      if (gone.end >= end) return true;
      next = gone.end + 1n;
    }
    return false;
  });
}

/** Whether what has this time and stamp goes. */
export function erasesAt({ layers, after }: ErasedTimes, time: bigint, stamp: Stamp): boolean {
  return layers.some((layer) => {
    const gone = layer[firstFrom(layer, time)];
    if (!gone || gone.start > time || gone.index <= after) return false;
    return !gone.through || compareStamps(stamp, gone.through) <= 0;
  });
}

/** A byte per row, 1 where what has these stamps goes. The rows may be in any order. */
export function erasedBy(
  { layers, after }: ErasedTimes,
  timestamps: BigInt64Array,
  stamps: Stamps | undefined,
): Uint8Array {
  const marks = new Uint8Array(timestamps.length);
  for (const layer of layers) {
    // Neighbouring rows mostly lie in the same range, or in the same gap between two.
    for (let row = 0; row < marks.length; ) {
      const at = firstFrom(layer, timestamps[row]);
      const gone = layer[at]?.start <= timestamps[row] ? layer[at] : undefined;
      const start = gone?.start ?? (at > 0 ? layer[at - 1].end + 1n : TIME_MIN);
      const end = gone?.end ?? (at < layer.length ? layer[at].start - 1n : TIME_MAX);
      const first = row;
      row = endOfRowsWithin(timestamps, row, start, end);
      if (!gone || gone.index <= after) continue;
      for (let one = first; one < row; one++) {
        if (!gone.through || compareAt(stamps, one, gone.through) <= 0) marks[one] = 1;
      }
    }
  }
  return marks;
}

function endOfRowsWithin(times: BigInt64Array, first: number, start: bigint, end: bigint): number {
  let row = first + 1;
  while (row < times.length && times[row] >= start && times[row] <= end) row++;
  return row;
}
