/** The tree dialect's `GROUP BY ([start, end), interval, step)`. */

import {
  addDuration,
  type Clock,
  multiplyDuration,
  ticksPerSecond,
} from "../../core/local-time.ts";
import { lowerBound, spanOf } from "../../core/rows.ts";
import type { TimeWindows } from "../../core/statement/select.ts";
import type { TimeRange } from "../../core/time.ts";
import { DAY_SECONDS } from "../../core/zone.ts";
import type { Accumulator } from "../aggregates/accumulator.ts";
import { type Batches, batchOf, batchRows } from "../batch.ts";
import { isOrdered } from "../expression/typed.ts";
import { firstWhere } from "../order.ts";
import type { TimeGrouping } from "../plan/plan.ts";
import { columnsOf } from "../plan/shape.ts";
import { addRows, addSummaries, portionsOf } from "./feeds.ts";
import { ACCUMULATOR_BYTES } from "./group.ts";
import { type Demand, type Held, holding, type Run } from "./run.ts";

/** Windows are worked out in blocks with about so many accumulators, each a pass over its own range. */
const ACCUMULATORS_MAX = 200_000;
const BLOCK_WINDOWS_MAX = 65_536;
/** A share is counted in cells, and an accumulator takes as much as this many. */
const ACCUMULATOR_CELLS = ACCUMULATOR_BYTES / 8;
const WINDOW_BYTES = 24;
/** Less than any month, whatever its zone does in it. */
const MONTH_SECONDS_MIN = BigInt(26 * DAY_SECONDS);

/** Both ends are counted from the first start, so that 31 January is followed by 31 March. */
function windowAt(
  { start, end, interval, step, isLeftOpen }: TimeWindows,
  index: number,
  clock: Clock,
): TimeRange {
  const offset = multiplyDuration(step, index);
  const from = addDuration(start, offset, clock);
  const to = addDuration(
    start,
    { months: offset.months + interval.months, ticks: offset.ticks + interval.ticks },
    clock,
  );
  const cut = to < end ? to : end;
  return isLeftOpen ? { start: from + 1n, end: cut } : { start: from, end: cut - 1n };
}

function countWindows({ start, end, step }: TimeWindows, clock: Clock): number {
  const shortest = step.ticks + BigInt(step.months) * MONTH_SECONDS_MIN * ticksPerSecond(clock);
  const most = Math.min(Number((end - start - 1n) / shortest) + 1, Number.MAX_SAFE_INTEGER);
  return step.months === 0
    ? most
    : firstWhere(
        0,
        most,
        (index) => addDuration(start, multiplyDuration(step, index), clock) >= end,
      );
}

async function* blockOf(
  plan: TimeGrouping,
  first: number,
  count: number,
  run: Run,
  held: Held,
): Batches {
  held.set(WINDOW_BYTES * count);
  const [starts, ends] = [new BigInt64Array(count), new BigInt64Array(count)];
  for (let at = 0; at < count; at++)
    ({ start: starts[at], end: ends[at] } = windowAt(plan.windows, first + at, run.context));
  const create = (): Accumulator[] => plan.calls.map(({ aggregate }) => aggregate.create(held.add));
  const groups = new Array<Accumulator[] | undefined>(count);
  const groupAt = (at: number): Accumulator[] => {
    if (!groups[at]) held.add(ACCUMULATOR_BYTES * plan.calls.length);
    groups[at] ??= create();
    return groups[at];
  };
  const overlapping = ({ start, end }: TimeRange): [from: number, to: number] => [
    lowerBound(ends, start),
    lowerBound(starts, end + 1n),
  ];
  const areAlike = ({ range }: { range: TimeRange }): boolean => {
    const [from, to] = overlapping(range);
    return from >= to || (starts[to - 1] <= range.start && ends[from] >= range.end);
  };
  for await (const portion of portionsOf(
    plan,
    { range: { start: starts[0], end: ends[count - 1] }, areAlike },
    run,
  )) {
    const times = "piece" in portion ? null : (portion.keys[0].values as BigInt64Array);
    const [from, to] = overlapping(
      "piece" in portion ? portion.piece.range : spanOf(times as BigInt64Array),
    );
    for (let at = from; at < to; at++) {
      if ("piece" in portion) addSummaries(portion, groupAt(at));
      else {
        const [low, high] = [starts[at], ends[at] + 1n].map((time) =>
          lowerBound(times as BigInt64Array, time),
        );
        if (low < high) addRows(portion, groupAt(at), low, high);
      }
      if (at % batchRows(1) === 0) await run.context.governor.pace();
    }
  }
  const columns = columnsOf(plan);
  const empty = create().map((it) => it.result());
  for (let done = 0; done < count; done += batchRows(columns.length)) {
    const rows = Array.from(
      { length: Math.min(batchRows(columns.length), count - done) },
      (_, row) => {
        const at = plan.descending ? count - 1 - done - row : done + row;
        return [
          plan.windows.isLeftOpen ? ends[at] : starts[at],
          ends[at],
          ...(groups[at]?.map((it) => it.result()) ?? empty),
        ];
      },
    );
    yield batchOf(columns, rows);
  }
}

export function executeTimeWindows(plan: TimeGrouping, run: Run, { rows, share }: Demand): Batches {
  return holding(run, "Grouping by time", async function* (held) {
    const total = countWindows(plan.windows, run.context);
    const most = Math.min(
      BLOCK_WINDOWS_MAX,
      Math.ceil(ACCUMULATORS_MAX / Math.max(1, plan.calls.length)),
      share === undefined ? total : Math.ceil(share / ACCUMULATOR_CELLS),
    );
    // A function such as `diff` would forget its last row between two blocks.
    const remembers = plan.feeds.some(
      ({ input, targets }) =>
        (input.kind === "filter" && isOrdered(input.condition)) ||
        targets.some(({ args }) => args.some(isOrdered)),
    );
    for (
      let done = 0, size = remembers ? total : Math.min(most, rows ?? most);
      done < total;
      size = Math.min(most, 2 * size)
    ) {
      const count = Math.min(Math.max(1, size), total - done);
      yield* blockOf(plan, plan.descending ? total - done - count : done, count, run, held);
      done += count;
    }
  });
}
