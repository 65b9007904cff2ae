/** Aggregates over the distinct values, which they must remember. */
import { valueText } from "../../core/convert.ts";
import { fail } from "../../core/errors.ts";
import type { Value } from "../../core/tablet.ts";
import { bytesOfCell, type Cell, cellOf, type Vector } from "../batch.ts";
import { checkArguments, constantArgument } from "../functions/call.ts";
import { cellsAt, keyOfCell, keyOfCells, orderValues } from "../order.ts";
import {
  type Accumulator,
  type Aggregate,
  type AggregateFunction,
  ENTRY_BYTES,
  type Hold,
} from "./accumulator.ts";

/** The aggregate of each distinct combination of its first `count` arguments, once. */
export function distinct(aggregate: Aggregate, count: number): Aggregate {
  const create = (hold: Hold): Accumulator => {
    const inner = aggregate.create(hold);
    const seen = new Set<unknown>();
    return {
      add(args, from, to) {
        const written = args.slice(0, count);
        for (let row = from; row < to; row++) {
          const key = keyOfCells(cellsAt(written, row));
          if (seen.has(key)) continue;
          seen.add(key);
          hold(ENTRY_BYTES + bytesOfCell(key));
          inner.add(args, row, row + 1);
        }
      },
      result: () => inner.result(),
    };
  };
  return {
    type: aggregate.type,
    args: aggregate.args,
    takesDoubles: aggregate.takesDoubles,
    create,
  };
}

interface Frequency {
  readonly value: Value;
  count: number;
}

/** The most frequent first, and the least value among equals. */
function byFrequency(a: Frequency, b: Frequency): number {
  return b.count - a.count || orderValues(a.value, b.value);
}

function counting(finish: (all: Frequency[], nulls: number) => Cell): Aggregate["create"] {
  return (hold) => {
    const counts = new Map<unknown, Frequency>();
    let nulls = 0;
    return {
      add([vector], from, to) {
        for (let row = from; row < to; row++) {
          const value = cellOf(vector, row);
          const known = value === null ? undefined : counts.get(keyOfCell(value));
          if (value === null) nulls++;
          else if (known) known.count++;
          else {
            counts.set(keyOfCell(value), { value, count: 1 });
            hold(2 * ENTRY_BYTES + bytesOfCell(value));
          }
        }
      },
      result: () => finish([...counts.values()], nulls),
    };
  };
}

/** In the table dialect null competes too, and wins only outright. */
export const mode: AggregateFunction = (given, call, { dialect }) => {
  const args = checkArguments(call, given, ["any"]);
  const create = counting((all, nulls) => {
    if (all.length === 0) return null;
    const { value, count } = all.reduce((a, b) => (byFrequency(a, b) <= 0 ? a : b));
    return dialect === "table" && nulls > count ? null : value;
  });
  return { type: args[0].type, args, create };
};

/** The counts are exact, so the capacity that IoTDB asks for is not needed. */
export const mostFrequent: AggregateFunction = (given, call) => {
  const [value, top] = checkArguments(call, given, ["any", "integer", "integer"]);
  const count = Number(constantArgument(`The count of ${call.written}()`, top));
  if (count < 1) fail("SQL_SEMANTIC", `${call.written}() gives at least one value.`);
  const member = (it: Frequency): string =>
    `${JSON.stringify(valueText(it.value, value.type))}:${it.count}`;
  const create = counting((all) => `{${all.sort(byFrequency).slice(0, count).map(member)}}`);
  return { type: "STRING", args: [value], create };
};

/** Up to here a count is exact. */
const EXACT_VALUES_MAX = 4096;
const ERROR_MIN = 0.0040625;
const ERROR_MAX = 0.26;
const DEFAULT_ERROR = 0.023;

/** FNV-1a, and then Murmur3's finish, which spreads it over all 32 bits. */
function hashOf(text: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

/** A set at first, and then HyperLogLog. */
class DistinctEstimate implements Accumulator {
  readonly #hold: Hold;
  readonly #bits: number;
  #seen: Set<string> | Uint8Array = new Set();

  constructor(hold: Hold, bits: number) {
    this.#hold = hold;
    this.#bits = bits;
  }

  #note(text: string): void {
    const seen = this.#seen;
    if (seen instanceof Uint8Array) {
      const hash = hashOf(text);
      const register = hash >>> (32 - this.#bits);
      seen[register] = Math.max(seen[register], Math.clz32(hash << this.#bits) + 1);
    } else if (!seen.has(text)) {
      this.#hold(ENTRY_BYTES + text.length);
      if (seen.add(text).size <= EXACT_VALUES_MAX) return;
      this.#seen = new Uint8Array(2 ** this.#bits);
      this.#hold(this.#seen.length);
      for (const earlier of seen) {
        this.#hold(-ENTRY_BYTES - earlier.length);
        this.#note(earlier);
      }
    }
  }

  add([{ values, nulls }]: readonly Vector[], from: number, to: number): void {
    for (let row = from; row < to; row++)
      if (!nulls?.[row]) this.#note(String(keyOfCell(values[row])));
  }

  result(): Cell {
    if (this.#seen instanceof Set) return BigInt(this.#seen.size);
    const size = this.#seen.length;
    const empty = this.#seen.filter((rank) => rank === 0).length;
    const raw =
      ((0.7213 / (1 + 1.079 / size)) * size * size) /
      this.#seen.reduce((sum, rank) => sum + 2 ** -rank, 0);
    return BigInt(Math.round(raw <= 2.5 * size && empty > 0 ? size * Math.log(size / empty) : raw));
  }
}

export const approximateDistinct: AggregateFunction = (given, call) => {
  const [value, wanted] = checkArguments(call, given, ["any", "number?"]);
  const error = wanted
    ? Number(constantArgument(`The error of ${call.written}()`, wanted))
    : DEFAULT_ERROR;
  if (!(error >= ERROR_MIN && error <= ERROR_MAX)) {
    fail(
      "SQL_SEMANTIC",
      `The error of ${call.written}() lies between ${ERROR_MIN} and ${ERROR_MAX}.`,
    );
  }
  const bits = Math.ceil(Math.log2((1.04 / error) ** 2));
  return { type: "INT64", args: [value], create: (hold) => new DistinctEstimate(hold, bits) };
};
