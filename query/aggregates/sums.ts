import type { Cell, Vector } from "../batch.ts";
import type { Typed } from "../expression/typed.ts";
import type { Accumulator, Aggregate, Summary } from "./accumulator.ts";

function countPresent(nulls: Uint8Array | null, from: number, to: number): number {
  let count = to - from;
  if (nulls) for (let row = from; row < to; row++) count -= nulls[row];
  return count;
}

class Count implements Accumulator {
  #count = 0;

  add([{ nulls }]: readonly Vector[], from: number, to: number): void {
    this.#count += countPresent(nulls, from, to);
  }

  addSummary([{ count }]: readonly Summary[]): void {
    this.#count += count;
  }

  result(): Cell {
    return BigInt(this.#count);
  }
}

class Sum implements Accumulator {
  readonly #isMean: boolean;
  #count = 0;
  #sum = 0;

  constructor(isMean: boolean) {
    this.#isMean = isMean;
  }

  add([{ values, nulls }]: readonly Vector[], from: number, to: number): void {
    const doubles = values as Float64Array;
    let sum = this.#sum;
    if (!nulls) for (let row = from; row < to; row++) sum += doubles[row];
    else for (let row = from; row < to; row++) if (nulls[row] === 0) sum += doubles[row];
    this.#sum = sum;
    this.#count += countPresent(nulls, from, to);
  }

  addSummary([{ count, sum = 0 }]: readonly Summary[]): void {
    this.#count += count;
    this.#sum += sum;
  }

  result(): Cell {
    if (this.#count === 0) return null;
    return this.#isMean ? this.#sum / this.#count : this.#sum;
  }
}

export function countOf(arg: Typed): Aggregate {
  return { type: "INT64", args: [arg], isSettledBy: () => true, create: () => new Count() };
}

export function sumOf(arg: Typed, isMean: boolean): Aggregate {
  return {
    type: "DOUBLE",
    args: [arg],
    takesDoubles: true,
    isSettledBy: ([{ count, sum }]) => count === 0 || sum !== undefined,
    create: () => new Sum(isMean),
  };
}
