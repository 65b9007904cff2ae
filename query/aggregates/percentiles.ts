import { fail } from "../../core/errors.ts";
import type { DataType } from "../../core/tablet.ts";
import { isFloatType } from "../../core/value-rule.ts";
import type { Cell, Vector } from "../batch.ts";
import { constant, type Typed } from "../expression/typed.ts";
import {
  checkArguments,
  constantArgument,
  type Invocation,
  requireKind,
} from "../functions/call.ts";
import type { Accumulator, AggregateFunction, Hold } from "./accumulator.ts";

const NUMBER_BYTES = 8;
/** An estimate holds this many values before it merges neighbours, which leaves about a tenth. */
const CENTROIDS_MAX = 8192;
const COMPRESSION = 256;

function fractionOf(call: Invocation, arg: Typed): number {
  const fraction = Number(constantArgument(`The fraction of ${call.written}()`, arg));
  if (fraction >= 0 && fraction <= 1) return fraction;
  fail("SQL_SEMANTIC", `The fraction of ${call.written}() lies between 0 and 1.`);
}

function measured(call: Invocation, arg: Typed): Typed {
  return arg.type === "TIMESTAMP" ? arg : requireKind(`${call.written}()`, arg, "number");
}

function asType(value: number, type: DataType): Cell {
  if (isFloatType(type)) return value;
  return type === "INT32" ? Math.trunc(value) : BigInt(Math.min(Math.trunc(value), 2 ** 63 - 1024));
}

/** Exact, between the two nearest values. */
export const percentile: AggregateFunction = (given, call) => {
  const [arg, wanted] = checkArguments(call, given, ["any", "number"]);
  const { type } = measured(call, arg);
  const fraction = fractionOf(call, wanted);
  const create = (hold: Hold): Accumulator => {
    let all = new Float64Array(0);
    let count = 0;
    return {
      add([{ values, nulls }], from, to) {
        if (count + to - from > all.length) {
          const grown = new Float64Array(Math.ceil(1.5 * (count + to - from)));
          hold(NUMBER_BYTES * (grown.length - all.length));
          grown.set(all);
          all = grown;
        }
        for (let row = from; row < to; row++)
          if (!nulls?.[row]) all[count++] = values[row] as number;
      },
      result() {
        if (count === 0) return null;
        const sorted = all.subarray(0, count).sort();
        const place = fraction * (count - 1);
        const [low, high] = [sorted[Math.floor(place)], sorted[Math.ceil(place)]];
        return asType(low === high ? low : low + (high - low) * (place % 1), type);
      },
    };
  };
  return { type, args: [arg], takesDoubles: true, create };
};

/** A t-digest: exact for few values, and then finest near both ends. */
class Digest implements Accumulator {
  readonly #hold: Hold;
  readonly #fraction: number;
  readonly #type: DataType;
  #means: number[] = [];
  #weights: number[] = [];
  #total = 0;

  constructor(hold: Hold, fraction: number, type: DataType) {
    this.#hold = hold;
    this.#fraction = fraction;
    this.#type = type;
  }

  #inOrder(): number[] {
    return [...this.#means.keys()].sort((a, b) => this.#means[a] - this.#means[b]);
  }

  #compress(): void {
    const [means, weights]: number[][] = [[], []];
    let before = 0;
    for (const at of this.#inOrder()) {
      const [mean, weight, last] = [this.#means[at], this.#weights[at], means.length - 1];
      const share = before / this.#total;
      const room = (this.#total * Math.sqrt(share * (1 - share))) / COMPRESSION;
      if (last >= 0 && weights[last] + weight <= room && Number.isFinite(mean - means[last])) {
        weights[last] += weight;
        means[last] += ((mean - means[last]) * weight) / weights[last];
      } else {
        means.push(mean);
        weights.push(weight);
      }
      before += weight;
    }
    this.#hold(2 * NUMBER_BYTES * (means.length - this.#means.length));
    [this.#means, this.#weights] = [means, weights];
  }

  add([values, weights]: readonly Vector[], from: number, to: number): void {
    for (let row = from; row < to; row++) {
      const [value, weight] = [values.values[row] as number, weights.values[row] as number];
      if (values.nulls?.[row] || weights.nulls?.[row] || Number.isNaN(value)) continue;
      if (weight < 1)
        fail(
          "SQL_SEMANTIC",
          `A weight of approx_percentile() is at least 1, and one is ${weight}.`,
        );
      this.#hold(2 * NUMBER_BYTES);
      this.#total += weight;
      this.#weights.push(weight);
      if (this.#means.push(value) >= CENTROIDS_MAX) this.#compress();
    }
  }

  result(): Cell {
    let rank = Math.min(this.#fraction * this.#total, this.#total - 1);
    for (const at of this.#inOrder()) {
      rank -= this.#weights[at];
      if (rank < 0) return asType(this.#means[at], this.#type);
    }
    return null;
  }
}

export const approximatePercentile: AggregateFunction = (given, call) => {
  const weighted = given.length === 2 ? [given[0], constant("INT32", 1), given[1]] : given;
  const [arg, weight, wanted] = checkArguments(call, weighted, ["any", "integer", "number"]);
  const { type } = measured(call, arg);
  const fraction = fractionOf(call, wanted);
  return {
    type,
    args: [arg, weight],
    takesDoubles: true,
    create: (hold) => new Digest(hold, fraction, type),
  };
};
