/** The aggregate functions of each dialect. */
import { fail } from "../../core/errors.ts";
import type { Keep } from "../../core/statement/select.ts";
import type { Model } from "../../core/tablet.ts";
import { HOLDS } from "../expression/bounds.ts";
import { NULL, TRUE, type Typed } from "../expression/typed.ts";
import {
  checkArguments,
  type Environment,
  type Invocation,
  optionOf,
  requireKind,
  subjectOf,
} from "../functions/call.ts";
import { choose } from "../functions/conditional.ts";
import type { Aggregate, AggregateFunction } from "./accumulator.ts";
import { COUNTER_AGGREGATES } from "./counters.ts";
import { combined, edgeOf, extremeBy, extremeOf } from "./extremes.ts";
import { approximateDistinct, mode, mostFrequent } from "./frequencies.ts";
import { MOMENT_AGGREGATES } from "./moments.ts";
import { approximatePercentile, percentile } from "./percentiles.ts";
import { countOf, sumOf } from "./sums.ts";

type Edge = "first" | "last";

function timeOf(call: Invocation, { time }: Environment, given?: Typed): Typed {
  if (given) return requireKind(`${call.written}()`, given, "time");
  return (
    time ?? fail("SQL_SEMANTIC", `${call.written}() needs a time. Give one as its last argument.`)
  );
}

function ofOne(
  kind: "any" | "number",
  make: (arg: Typed, call: Invocation, environment: Environment) => Aggregate,
): AggregateFunction {
  return (args, call, environment) =>
    make(checkArguments(call, args, [kind])[0], call, environment);
}

function by(which: "min" | "max"): AggregateFunction {
  return (args, call) => {
    const [value, key] = checkArguments(call, args, ["any", "any"]);
    return extremeBy(value, key, which);
  };
}

const SHARED: Readonly<Record<string, AggregateFunction>> = {
  ...MOMENT_AGGREGATES,
  count: ofOne("any", countOf),
  sum: ofOne("number", (arg) => sumOf(arg, false)),
  avg: ofOne("number", (arg) => sumOf(arg, true)),
  extreme: ofOne("number", (arg) =>
    combined(extremeOf(arg, "min"), extremeOf(arg, "max"), (min, max) =>
      -(min as number) > (max as number) ? min : max,
    ),
  ),
  max_by: by("max"),
  min_by: by("min"),
  mode,
};

function treeExtreme(which: "min" | "max"): AggregateFunction {
  return ofOne("any", (arg, call) =>
    ["BOOLEAN", "TEXT", "BLOB"].includes(arg.type)
      ? fail(
          "SQL_SEMANTIC",
          `${call.written}() takes numbers, STRING, DATE or TIMESTAMP, and ${subjectOf(arg)}.`,
        )
      : extremeOf(arg, which),
  );
}

function edgeTime(arg: Typed, time: Typed, edge: Edge): Aggregate {
  return { ...edgeOf(time, time, arg, edge), type: "INT64" };
}

/** The tree dialect's `count_if`: the runs of true rows whose length is as `keep` asks. */
export function countRuns(args: readonly Typed[], call: Invocation, keep: Keep): Aggregate {
  const skipsNulls = optionOf(call, "ignoreNull")?.toLowerCase() !== "false";
  const counts = (rows: number): number =>
    Number(rows > 0 && HOLDS[keep.operator](rows - keep.rows));
  const create: Aggregate["create"] = () => {
    let [runs, rows] = [0, 0];
    return {
      add([{ values, nulls }], from, to) {
        for (let row = from; row < to; row++) {
          if (nulls?.[row] && skipsNulls) continue;
          if (!nulls?.[row] && values[row]) rows++;
          else [runs, rows] = [runs + counts(rows), 0];
        }
      },
      result: () => BigInt(runs + counts(rows)),
    };
  };
  return { type: "INT64", args: checkArguments(call, args, ["boolean"]), create };
}

const TREE: Readonly<Record<string, AggregateFunction>> = {
  min_value: treeExtreme("min"),
  max_value: treeExtreme("max"),
  first_value: ofOne("any", (arg, call, it) => edgeOf(arg, timeOf(call, it), arg, "first")),
  last_value: ofOne("any", (arg, call, it) => edgeOf(arg, timeOf(call, it), arg, "last")),
  min_time: ofOne("any", (arg, call, it) => edgeTime(arg, timeOf(call, it), "first")),
  max_time: ofOne("any", (arg, call, it) => edgeTime(arg, timeOf(call, it), "last")),
  time_duration: ofOne("any", (arg, call, it) => {
    const [first, last] = (["first", "last"] as const).map((edge) =>
      edgeTime(arg, timeOf(call, it), edge),
    );
    return combined(first, last, (start, end) => (end as bigint) - (start as bigint));
  }),
  count_time: () => countOf(TRUE),
  // With its second argument, the planner calls `countRuns`.
  count_if: (_, call) =>
    fail(
      "SQL_SEMANTIC",
      `${call.written}() takes a condition, and a count of rows such as KEEP >= 2.`,
    ),
};

function tableEdge(edge: Edge, isBy: boolean): AggregateFunction {
  return (given, call, environment) => {
    const args = checkArguments(call, given, isBy ? ["any", "any", "any?"] : ["any", "any?"]);
    const [value, required, time] = isBy ? args : [args[0], ...args];
    return edgeOf(value, timeOf(call, environment, time), required, edge);
  };
}

const TABLE: Readonly<Record<string, AggregateFunction>> = {
  ...COUNTER_AGGREGATES,
  min: ofOne("any", (arg) => extremeOf(arg, "min")),
  max: ofOne("any", (arg) => extremeOf(arg, "max")),
  first: tableEdge("first", false),
  last: tableEdge("last", false),
  first_by: tableEdge("first", true),
  last_by: tableEdge("last", true),
  count_if: (args, call, environment) =>
    countOf(choose([...checkArguments(call, args, ["boolean"]), TRUE, NULL], environment)),
  percentile,
  approx_percentile: approximatePercentile,
  approx_count_distinct: approximateDistinct,
  approx_most_frequent: mostFrequent,
};

export const AGGREGATES: Readonly<Record<Model, ReadonlyMap<string, AggregateFunction>>> = {
  tree: new Map(Object.entries({ ...SHARED, ...TREE })),
  table: new Map(Object.entries({ ...SHARED, ...TABLE })),
};
