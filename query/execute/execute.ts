/** Runs a plan. Each operator pulls batches from its inputs, so a reader that stops stops them all. */
import { type Batches, narrow } from "../batch.ts";
import type { QueryContext } from "../context.ts";
import { optimize } from "../plan/optimize.ts";
import type { EachDevice, Plan, Union } from "../plan/plan.ts";
import { executeFill } from "./fill.ts";
import { executeGapFill } from "./gap-fill.ts";
import { executeGrouping } from "./group.ts";
import { executeJoin, executeLookup } from "./join.ts";
import { executeTimeJoin, mergeOnTime } from "./merge-on-time.ts";
import { chainAhead } from "./read-ahead.ts";
import {
  executeFilter,
  executeLimit,
  executeProject,
  executeRepeat,
  executeRows,
  executeUnpivot,
} from "./row-operators.ts";
import type { Counts, Demand, Run, Sources } from "./run.ts";
import { executeScan } from "./scan.ts";
import { executeSort } from "./sort.ts";
import { executeApply, executeLet } from "./subquery.ts";
import { executeTimeWindows } from "./time-windows.ts";
import { executeWindow } from "./window.ts";

const DEVICES_AHEAD = 2;

async function* executeUnion({ inputs, columns }: Union, run: Run, demand: Demand): Batches {
  for (const input of inputs)
    for await (const batch of run.execute(input, demand)) yield narrow(batch, columns);
}

function executeEachDevice(
  { count, planOf, columns, mergeBy }: EachDevice,
  run: Run,
  demand: Demand,
): Batches {
  // Each device's plan is dropped after its turn, so its rows are not counted.
  const uncounted = { ...run, countsRows: undefined };
  const open = (at: number, share?: number): Batches =>
    uncounted.execute(optimize(planOf(at), columns), { ...demand, share });
  if (mergeBy) return mergeOnTime({ count, cells: count * columns.length, open }, mergeBy, run);
  return chainAhead(count, demand.rows === undefined && !demand.best ? DEVICES_AHEAD : 1, open);
}

type Operators = {
  readonly [K in Plan["kind"]]: (
    plan: Extract<Plan, { kind: K }>,
    run: Run,
    demand: Demand,
  ) => Batches;
};

const OPERATORS: Operators = {
  scan: executeScan,
  rows: executeRows,
  filter: executeFilter,
  project: executeProject,
  group: executeGrouping,
  "time-windows": executeTimeWindows,
  sort: executeSort,
  limit: executeLimit,
  window: executeWindow,
  join: executeJoin,
  "time-join": executeTimeJoin,
  union: executeUnion,
  "each-device": executeEachDevice,
  repeat: executeRepeat,
  unpivot: executeUnpivot,
  fill: executeFill,
  "gap-fill": executeGapFill,
  apply: executeApply,
  let: executeLet,
  lookup: executeLookup,
};

/** An operator may give empty batches, which are dropped here. */
async function* execute(this: Run, plan: Plan, demand: Demand = {}): Batches {
  const operate = OPERATORS[plan.kind] as (plan: Plan, run: Run, demand: Demand) => Batches;
  this.countsRows?.(plan, 0);
  // Each `await` before asking the input unwinds the stack, which a deep plan would overflow.
  await undefined;
  for await (const batch of operate(plan, this, demand)) {
    this.countsRows?.(plan, batch.length);
    if (batch.length > 0) yield batch;
    await this.context.governor.pace(batch.length * (1 + batch.columns.size));
  }
}

export function newRun(
  context: QueryContext,
  sources: Sources,
  countsRows?: Run["countsRows"],
): Run {
  const counts: Counts = { skipped: 0, summarized: 0, decoded: 0 };
  return { context, sources, counts, countsRows, indexes: new Map(), outer: new Map(), execute };
}
