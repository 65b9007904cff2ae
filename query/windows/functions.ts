/** Functions that give each row a value from the other rows of its partition. */
import { fail } from "../../core/errors.ts";
import type { FunctionCall } from "../../core/statement/select.ts";
import type { DataType } from "../../core/tablet.ts";
import type { Aggregate, Hold } from "../aggregates/accumulator.ts";
import { type Cell, cellOf, markedRows, rowsBetween, type Vector } from "../batch.ts";
import { type Call, constant, NULL, type Typed } from "../expression/typed.ts";
import { checkArguments, doublesOf, type Environment } from "../functions/call.ts";
import { cast } from "../functions/cast.ts";
import { firstWhere } from "../order.ts";

/** For each row, a range of rows: from `starts` up to but not including `ends`. */
export interface Ranges {
  readonly starts: Int32Array;
  readonly ends: Int32Array;
}

export interface Partition {
  readonly length: number;
  /** The rows that the window's ORDER BY does not tell apart. */
  peers(): Ranges;
  frames(): Ranges;
}

export interface WindowFunction {
  readonly type: DataType;
  readonly args: readonly Typed[];
  /** Gives a function that is asked for each row in turn. Arguments have a slot for each row. */
  over(partition: Partition, args: readonly Vector[], hold: Hold): (row: number) => Cell;
}

type Definition = (
  args: readonly Typed[],
  call: FunctionCall,
  environment: Environment,
) => WindowFunction;

function ranking(
  type: DataType,
  begin: (peers: Ranges, length: number) => (row: number) => Cell,
): Definition {
  return (args, call) => ({
    type,
    args: checkArguments(call, args, []),
    over: (partition) => begin(partition.peers(), partition.length),
  });
}

function countAt(call: FunctionCall, vector: Vector, row: number, least: number): number | null {
  const cell = cellOf(vector, row);
  if (cell === null || Number(cell) >= least) return cell === null ? null : Number(cell);
  fail(
    "SQL_SEMANTIC",
    `${call.written}() takes a count of at least ${least}, and is given ${cell}.`,
  );
}

/** The rows that count, and for any row the place among them of the first at or after it. */
function candidates(
  { nulls }: Vector,
  length: number,
  skipsNulls = false,
): [Int32Array, (row: number) => number] {
  if (!skipsNulls || !nulls) return [rowsBetween(0, length), (row) => row];
  const rows = markedRows(nulls.map((isNull) => isNull ^ 1));
  return [rows, (row) => firstWhere(0, rows.length, (at) => rows[at] >= row)];
}

function shifted(direction: 1 | -1): Definition {
  return (given, call, clock) => {
    const [value, offset = constant("INT32", 1), fallback = NULL] = checkArguments(call, given, [
      "any",
      "integer?",
      "any?",
    ]);
    const over: WindowFunction["over"] = ({ length }, [values, offsets, fallbacks]) => {
      const [rows, placeOf] = candidates(values, length, call.ignoresNulls);
      return (row) => {
        const count = countAt(call, offsets, row, 0);
        if (!count) return count === null ? null : cellOf(values, row);
        const found = rows[direction > 0 ? placeOf(row + 1) + count - 1 : placeOf(row) - count];
        return found === undefined ? cellOf(fallbacks, row) : cellOf(values, found);
      };
    };
    return { type: value.type, args: [value, offset, cast(fallback, value.type, clock)], over };
  };
}

function inFrame(which: "first" | "last" | "nth"): Definition {
  return (given, call) => {
    const args = checkArguments(call, given, which === "nth" ? ["any", "integer"] : ["any"]);
    const over: WindowFunction["over"] = (partition, [values, counts]) => {
      const [rows, placeOf] = candidates(values, partition.length, call.ignoresNulls);
      const { starts, ends } = partition.frames();
      return (row) => {
        const [from, to] = [placeOf(starts[row]), placeOf(ends[row])];
        const count =
          which === "nth" ? countAt(call, counts, row, 1) : which === "first" ? 1 : to - from;
        return count !== null && count > 0 && from + count <= to
          ? cellOf(values, rows[from + count - 1])
          : null;
      };
    };
    return { type: args[0].type, args, over };
  };
}

const ntile: Definition = (given, call) => ({
  type: "INT64",
  args: checkArguments(call, given, ["integer"]),
  over:
    ({ length }, [counts]) =>
    (row) => {
      const tiles = countAt(call, counts, row, 1);
      if (tiles === null) return null;
      // The first tiles take the rows that are left over, one each.
      const [size, spare] = [Math.floor(length / tiles), length % tiles];
      const tile = row < spare * (size + 1) ? row / (size + 1) : (row - spare) / size;
      return BigInt(Math.floor(tile) + 1);
    },
});

export const WINDOW_FUNCTIONS: ReadonlyMap<string, Definition> = new Map(
  Object.entries<Definition>({
    row_number: (args, call) => ({
      type: "INT64",
      args: checkArguments(call, args, []),
      over: () => (row) => BigInt(row + 1),
    }),
    rank: ranking(
      "INT64",
      ({ starts }) =>
        (row) =>
          BigInt(starts[row] + 1),
    ),
    dense_rank: ranking("INT64", ({ starts }) => {
      let rank = 0n;
      return (row) => (starts[row] === row ? ++rank : rank);
    }),
    percent_rank: ranking(
      "DOUBLE",
      ({ starts }, length) =>
        (row) =>
          starts[row] / Math.max(1, length - 1),
    ),
    cume_dist: ranking(
      "DOUBLE",
      ({ ends }, length) =>
        (row) =>
          ends[row] / length,
    ),
    ntile,
    lag: shifted(-1),
    lead: shifted(1),
    first_value: inFrame("first"),
    last_value: inFrame("last"),
    nth_value: inFrame("nth"),
  }),
);

/** The vectors in the form that the aggregate takes. */
export function inputsOf({ takesDoubles }: Aggregate, args: readonly Vector[]): readonly Vector[] {
  return takesDoubles
    ? args.map((arg) => ({ ...arg, type: "DOUBLE", values: doublesOf(arg) }))
    : args;
}

/** A frame that only grows, at either end, costs each row once. Any other costs its width. */
export function overFrames(aggregate: Aggregate): WindowFunction {
  const over: WindowFunction["over"] = (partition, given, hold) => {
    const args = inputsOf(aggregate, given);
    const { starts, ends } = partition.frames();
    let held = 0;
    const holdForFrame: Hold = (bytes) => {
      held += bytes;
      hold(bytes);
    };
    let accumulator = aggregate.create(holdForFrame);
    let [from, to] = [0, 0];
    let result: Cell | undefined;
    const at = (row: number): Cell => {
      if (starts[row] > from || ends[row] < to || from === to) {
        holdForFrame(-held);
        accumulator = aggregate.create(holdForFrame);
        [from, to, result] = [starts[row], starts[row], undefined];
      }
      if (starts[row] === from && ends[row] === to && result !== undefined) return result;
      accumulator.add(args, starts[row], from);
      accumulator.add(args, to, ends[row]);
      [from, to, result] = [starts[row], ends[row], accumulator.result()];
      return result;
    };
    const isShrinking = starts[partition.length - 1] > 0 && ends[0] === partition.length;
    if (!isShrinking) return at;
    const fromTheEnd = Array.from(starts, (_, back) => at(partition.length - 1 - back));
    return (row) => fromTheEnd[partition.length - 1 - row];
  };
  return { type: aggregate.type, args: aggregate.args, over };
}

/** A call that depends on earlier rows, begun anew in each partition. */
export function perPartition({ type, args, kernel }: Call): WindowFunction {
  const over: WindowFunction["over"] = ({ length }, vectors) => {
    const results = (kernel as NonNullable<typeof kernel>)()(vectors, length);
    return (row) => cellOf(results, row);
  };
  return { type, args, over };
}
