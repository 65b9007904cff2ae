/** Functions whose value in a row depends on the rows before it. */
import { fail } from "../../core/errors.ts";
import type { Segments } from "../../core/statement/select.ts";
import type { DataType, Value } from "../../core/tablet.ts";
import { type Cell, flatten } from "../batch.ts";
import type { Call, Typed } from "../expression/typed.ts";
import { orderValues } from "../order.ts";
import { isInteger } from "../types.ts";
import { checkedInteger } from "./arithmetic.ts";
import {
  type Compute,
  checkArguments,
  constantArgument,
  eachRow,
  optionOf,
  requireKind,
  type ScalarFunction,
} from "./call.ts";

/** `begin` gives a function that is called for each row in turn, nulls included. */
function inOrder(
  name: string,
  type: DataType,
  args: readonly Typed[],
  detail: string,
  begin: () => Compute,
): Call {
  const kernel: Call["kernel"] = () => {
    const step = eachRow(type, begin(), true);
    return (vectors, length) =>
      step(
        vectors.map((vector) => flatten(vector, length)),
        length,
      );
  };
  return { kind: "call", type, name, args, detail, kernel, isOrdered: true };
}

export const diff: ScalarFunction = (given, call, { dialect }) => {
  const [value, flag] = checkArguments(
    call,
    given,
    dialect === "tree" ? ["number"] : ["number", "boolean?"],
  );
  const skipsNulls = flag
    ? constantArgument("The second argument of diff()", flag) === 1
    : optionOf(call, "ignoreNull")?.toLowerCase() !== "false";
  return inOrder("diff", "DOUBLE", [value], skipsNulls ? "" : "false", () => {
    let previous: Cell = null;
    return (cell: Cell) => {
      const before = previous;
      if (cell !== null || !skipsNulls) previous = cell;
      return cell === null || before === null ? null : Number(cell) - Number(before);
    };
  });
};

type Point = { readonly value: number | bigint; readonly time: bigint };

/** A function of each point and the one before it. A `type` of null is that of the series. */
function ofSteps(
  type: DataType | null,
  compute: (from: Point, to: Point, type: DataType) => Value,
): ScalarFunction {
  return (given, call, { time }) => {
    const [value] = checkArguments(call, given, [
      call.name === "time_difference" ? "any" : "number",
    ]);
    if (!time) fail("SQL_SEMANTIC", `${call.written}() needs rows that have a time.`);
    return inOrder(call.name, type ?? value.type, [value, time], "", () => {
      let previous: Point | null = null;
      return (cell: Point["value"] | null, at: bigint) => {
        if (cell === null) return null;
        const before = previous;
        previous = { value: cell, time: at };
        return before && compute(before, previous, value.type);
      };
    });
  };
}

function change(from: Point, to: Point, type: DataType): number | bigint {
  return isInteger(type)
    ? checkedInteger(BigInt(to.value) - BigInt(from.value), type)
    : Number(to.value) - Number(from.value);
}

function slope(from: Point, to: Point): number {
  return (Number(to.value) - Number(from.value)) / Number(to.time - from.time);
}

/** A row in which all of these are null, and nothing else is selected, is left out. */
export const STEP_FUNCTIONS: Readonly<Record<string, ScalarFunction>> = {
  change_points(given, call) {
    const args = checkArguments(call, given, ["any"]);
    return inOrder(call.name, args[0].type, args, "", () => {
      let previous: Cell = null;
      return (cell: Cell) => {
        if (cell === null || (previous !== null && orderValues(previous, cell) === 0)) return null;
        previous = cell;
        return cell;
      };
    });
  },
  difference: ofSteps(null, change),
  non_negative_difference: ofSteps(null, (from, to, type) =>
    to.value < from.value ? change(to, from, type) : change(from, to, type),
  ),
  time_difference: ofSteps("INT64", (from, to) => to.time - from.time),
  derivative: ofSteps("DOUBLE", slope),
  non_negative_derivative: ofSteps("DOUBLE", (from, to) => Math.abs(slope(from, to))),
};

/** Tells of each row whether it opens a new segment, joins the current one, or is in none. */
type Cutter = (cell: Cell) => "opens" | "joins" | "out";

function cutterOf(segments: Segments): Cutter {
  let held: Cell | undefined;
  let rows = 0;
  return (cell) => {
    if (cell === null && (segments.kind === "session" || segments.ignoresNulls)) return "out";
    const before = held;
    switch (segments.kind) {
      case "session": {
        held = cell;
        const gap = before === undefined ? null : (cell as bigint) - (before as bigint);
        return gap === null || gap > segments.gap || -gap > segments.gap ? "opens" : "joins";
      }
      case "variation":
        if (before !== undefined && isNear(before, cell, segments.delta)) return "joins";
        held = cell;
        return "opens";
      case "condition":
        held = cell;
        return cell !== 1 ? "out" : before === 1 ? "joins" : "opens";
      case "count":
        return rows++ % segments.rows === 0 ? "opens" : "joins";
    }
  };
}

function isNear(base: Cell, cell: Cell, delta: number): boolean {
  if (base === null || cell === null) return base === cell;
  if (delta === 0) return orderValues(base, cell) === 0;
  const distance =
    typeof cell === "bigint" ? Number(cell - (base as bigint)) : Number(cell) - Number(base);
  return Math.abs(distance) <= delta;
}

/** The number of each row's segment, from 0. A row that is in none has null, or with `keepsAll` the latest. */
export function segmentNumbers(segments: Segments, given: Typed, keepsAll = false): Call {
  const needsNumber = segments.kind === "variation" && segments.delta !== 0;
  const kind = segments.kind === "condition" ? "boolean" : needsNumber ? "number" : "any";
  const control = requireKind(segments.kind.toUpperCase(), given, kind);
  return inOrder(segments.kind, "INT64", [control], "", () => {
    const cut = cutterOf(segments);
    let number = -1n;
    return (cell: Cell) => {
      const place = cut(cell);
      if (place === "opens") number++;
      if (place !== "out") return number;
      return !keepsAll ? null : number < 0n ? 0n : number;
    };
  });
}
