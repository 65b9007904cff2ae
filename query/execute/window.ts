import { allocateValues, setValue } from "../../core/tablet.ts";
import {
  type Batch,
  type Batches,
  flatten,
  slice,
  slicesOf,
  sliceVector,
  type Vector,
  widen,
} from "../batch.ts";
import { ascending, comparatorOf, firstWhere } from "../order.ts";
import type { Window } from "../plan/plan.ts";
import { partitionOf } from "../windows/frames.ts";
import { evaluatorOf, Held, holding, type Run } from "./run.ts";
import { wholeGroups } from "./whole-groups.ts";

/** A row's result, and the two ends of its frame and of its peers. */
const ROW_BYTES = 25;
/** A wide frame makes even one row costly. */
const PACE_ROWS = 256;

function partitionEnds(rows: Batch, { partitionBy }: Window): number[] {
  const compare = comparatorOf(partitionBy.map(ascending), rows);
  const ends: number[] = [];
  for (let from = 0; from < rows.length; from = ends[ends.length - 1]) {
    ends.push(firstWhere(from + 1, rows.length, (row) => compare(from, row) !== 0));
  }
  return ends;
}

async function compute(
  plan: Window,
  call: Window["calls"][number],
  rows: Batch,
  ends: readonly number[],
  run: Run,
): Promise<Vector> {
  const { type, args, over } = call.function;
  const vectors = args.map((arg) => flatten(evaluatorOf(arg, run)(rows), rows.length));
  const [values, nulls] = [allocateValues(type, rows.length), new Uint8Array(rows.length)];
  const held = new Held(run, "A window function");
  let from = 0;
  for (const to of ends) {
    const partition = partitionOf(slice(rows, from, to), plan.orderBy, call.frame);
    const valueAt = over(
      partition,
      vectors.map((vector) => sliceVector(vector, from, to)),
      held.add,
    );
    for (let row = from; row < to; row++) {
      const cell = valueAt(row - from);
      if (cell === null) nulls[row] = 1;
      else setValue(values, row, cell);
      if (row % PACE_ROWS === 0) await run.context.governor.pace();
    }
    held.set(0);
    from = to;
  }
  return { type, values, nulls, mask: -1 };
}

export function executeWindow(plan: Window, run: Run): Batches {
  return holding(run, "A window's partition", async function* (held) {
    for await (const rows of wholeGroups(
      run.execute(plan.input),
      plan.partitionBy.map(ascending),
      held,
    )) {
      const bytes = ROW_BYTES * rows.length * plan.calls.length;
      held.add(bytes);
      const ends = partitionEnds(rows, plan);
      const added: [number, Vector][] = [];
      for (const call of plan.calls)
        added.push([call.column.id, await compute(plan, call, rows, ends, run)]);
      yield* slicesOf(widen(rows, added));
      held.add(-bytes);
    }
  });
}
