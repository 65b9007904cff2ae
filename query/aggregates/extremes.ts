/** Aggregates that keep one row: the least, the greatest, the earliest or the latest. */
import type { Value } from "../../core/tablet.ts";
import { type Cell, cellOf, type Vector } from "../batch.ts";
import type { Typed } from "../expression/typed.ts";
import { compareValues } from "../order.ts";
import type { Accumulator, Aggregate, Summary } from "./accumulator.ts";

/** 1 keeps the greatest key, and -1 the least. */
type Direction = 1 | -1;

/** Any value beats a NaN. */
function beats(key: Value, held: Value, direction: Direction): boolean {
  return Number.isNaN(held) || direction * compareValues(key, held) > 0;
}

/** The first of the rows with the best key, among those in which neither vector is null; or -1. */
function bestRow(
  keys: Vector,
  required: Vector,
  direction: Direction,
  from: number,
  to: number,
): number {
  const { values } = keys;
  const [a, b] = [keys.nulls, required.nulls];
  let best = -1;
  if (values instanceof BigInt64Array) {
    for (let row = from; row < to; row++) {
      if (a?.[row] || b?.[row]) continue;
      if (best < 0 || (direction > 0 ? values[row] > values[best] : values[row] < values[best]))
        best = row;
    }
  } else if (values instanceof Float64Array) {
    let held = Number.NaN;
    for (let row = from; row < to; row++) {
      const key = direction * values[row];
      if (key <= held || a?.[row] || b?.[row] || (best >= 0 && Number.isNaN(key))) continue;
      held = key;
      best = row;
    }
  } else {
    for (let row = from; row < to; row++) {
      if (!a?.[row] && !b?.[row] && (best < 0 || beats(values[row], values[best], direction)))
        best = row;
    }
  }
  return best;
}

/** The best key of summarized rows and its value; null for no rows, and undefined if unknown. */
type Finder = (args: readonly Summary[]) => { key: Value; value: Cell } | null | undefined;

/** Its arguments are the value to give, the key, and what must not be null. */
class Best implements Accumulator {
  readonly #direction: Direction;
  readonly #find: Finder;
  #key: Cell = null;
  #value: Cell = null;

  constructor(direction: Direction, find: Finder) {
    this.#direction = direction;
    this.#find = find;
  }

  #offer(key: Value, value: Cell): void {
    if (this.#key !== null && !beats(key, this.#key, this.#direction)) return;
    this.#key = key;
    this.#value = value;
  }

  add([values, keys = values, required = keys]: readonly Vector[], from: number, to: number): void {
    const row = bestRow(keys, required, this.#direction, from, to);
    if (row >= 0) this.#offer(keys.values[row], cellOf(values, row));
  }

  addSummary(args: readonly Summary[]): void {
    const found = this.#find(args);
    if (found) this.#offer(found.key, found.value);
  }

  isFinalAt(time: bigint): boolean {
    return this.#key !== null && !beats(time, this.#key, this.#direction);
  }

  result(): Cell {
    return this.#value;
  }
}

function bestOf(args: readonly Typed[], direction: Direction, find: Finder): Aggregate {
  return {
    type: args[0].type,
    args,
    isSettledBy: (summaries) => find(summaries) !== undefined,
    create: () => new Best(direction, find),
  };
}

export function extremeOf(arg: Typed, which: "min" | "max"): Aggregate {
  return bestOf([arg], which === "max" ? 1 : -1, ([summary]) => {
    const value = summary[which];
    if (summary.count === 0) return null;
    return value === undefined ? undefined : { key: value, value };
  });
}

export function extremeBy(value: Typed, key: Typed, which: "min" | "max"): Aggregate {
  return bestOf([value, key], which === "max" ? 1 : -1, ([, keys]) =>
    keys.count === 0 ? null : undefined,
  );
}

/** `value` in the earliest or latest row in which `required` is not null. */
export function edgeOf(
  value: Typed,
  time: Typed,
  required: Typed,
  edge: "first" | "last",
): Aggregate {
  const [end, direction] = edge === "last" ? (["end", 1] as const) : (["start", -1] as const);
  const find: Finder = ([values, times, present]) => {
    if (present.count === 0) return null;
    if (!times.isTime) return undefined;
    const key = present.range[end];
    if (values.isTime) return { key, value: key };
    if (values.count === 0 || beats(key, values.range[end], direction)) return { key, value: null };
    const known = values.range[end] === key ? values[edge] : undefined;
    return known === undefined ? undefined : { key, value: known };
  };
  return { ...bestOf([value, time, required], direction, find), edge };
}

/** Two aggregates of the same arguments, as one. */
export function combined(
  first: Aggregate,
  second: Aggregate,
  combine: (a: Value, b: Value) => Value,
): Aggregate {
  return {
    type: first.type,
    args: first.args,
    isSettledBy: (args) => [first, second].every((it) => it.isSettledBy?.(args)),
    create(hold) {
      const both = [first.create(hold), second.create(hold)];
      return {
        add(args, from, to) {
          for (const one of both) one.add(args, from, to);
        },
        addSummary(args) {
          for (const one of both) one.addSummary?.(args);
        },
        result() {
          const [a, b] = both.map((one) => one.result());
          return a === null || b === null ? null : combine(a, b);
        },
      };
    },
  };
}
