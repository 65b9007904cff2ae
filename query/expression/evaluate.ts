import { HeadraceError } from "../../core/errors.ts";
import { allocateValues, setValue } from "../../core/tablet.ts";
import {
  type Batch,
  constantVector,
  markedRows,
  narrow,
  pick,
  pickVector,
  type Vector,
  vectorIn,
} from "../batch.ts";
import { type Call, columnsIn, isOrdered, type Typed } from "./typed.ts";

export type Evaluator = (batch: Batch) => Vector;
/** Its values matter only in the rows that `open` marks. */
type PartialEvaluator = (batch: Batch, open: Uint8Array) => Vector;

/** A byte per row, 1 where the condition is neither false nor null. */
export function truthsOf(condition: Vector, length: number): Uint8Array {
  const { nulls, mask } = condition;
  const values = condition.values as Uint8Array;
  if (mask === 0) return new Uint8Array(length).fill(nulls?.[0] ? 0 : values[0]);
  if (!nulls) return values;
  const truths = new Uint8Array(length);
  for (let row = 0; row < length; row++) truths[row] = values[row] & (nulls[row] ^ 1);
  return truths;
}

/**
 * `b != 0 AND a / b > 1` must not fail where b is 0. All rows are tried first, which is fastest,
 * and only after a failure are the rows that matter picked out.
 */
function compilePartial(typed: Typed): PartialEvaluator {
  const evaluate = compile(typed);
  // Were all rows tried again after a failure, each level of nesting would double the work.
  let hasFailed = false;
  return (batch, open) => {
    try {
      if (!hasFailed) return evaluate(batch);
    } catch (error) {
      if (!(error instanceof HeadraceError) || isOrdered(typed)) throw error;
      hasFailed = true;
    }
    const rows = markedRows(open);
    if (rows.length === 0) return constantVector(typed.type, null);
    const places = new Int32Array(batch.length).fill(-1);
    for (let at = 0; at < rows.length; at++) places[rows[at]] = at;
    const used = narrow(batch, [...columnsIn([typed]).values()]);
    return pickVector(evaluate(pick(used, rows)), places, true);
  };
}

/** A shorter array lies on the heap, and would be moved to give its buffer. */
const WORDWISE_ROWS_MIN = 64;

/** Closes the rows in which `term` has the `decisive` value. */
function decide({ values, nulls, mask }: Vector, decisive: number, open: Uint8Array): void {
  const truths = values as Uint8Array;
  if (!nulls) {
    // Four rows at a step, where both arrays allow it.
    const count =
      mask !== 0 && open.length > WORDWISE_ROWS_MIN && truths.byteOffset % 4 === 0
        ? open.length >>> 2
        : 0;
    if (count > 0) {
      const from = new Int32Array(truths.buffer, truths.byteOffset, count);
      const into = new Int32Array(open.buffer, 0, count);
      const flip = decisive * 0x01010101;
      for (let at = 0; at < count; at++) into[at] &= from[at] ^ flip;
    }
    for (let row = 4 * count; row < open.length; row++) open[row] &= truths[row & mask] ^ decisive;
  } else {
    for (let row = 0; row < open.length; row++) {
      open[row] &= (truths[row & mask] ^ decisive) | nulls[row & mask];
    }
  }
}

function compileLogic({ name, args }: Call): Evaluator {
  const terms = args.map(compilePartial);
  const decisive = name === "or" ? 1 : 0;
  return (batch) => {
    const { length } = batch;
    const open = new Uint8Array(length).fill(1);
    let nulls: Uint8Array | null = null;
    for (const term of terms) {
      const vector = term(batch, open);
      decide(vector, decisive, open);
      if (!vector.nulls) continue;
      nulls ??= new Uint8Array(length);
      for (let row = 0; row < length; row++) nulls[row] |= vector.nulls[row & vector.mask];
    }
    if (nulls) for (let row = 0; row < length; row++) nulls[row] &= open[row];
    if (decisive) for (let row = 0; row < length; row++) open[row] ^= 1;
    return { type: "BOOLEAN", values: open, nulls, mask: -1 };
  };
}

/** The arguments are each condition and its result, and then the ELSE. */
function compileCase({ type, args }: Call): Evaluator {
  const parts = args.map(compilePartial);
  return (batch) => {
    const { length } = batch;
    const open = new Uint8Array(length).fill(1);
    const values = allocateValues(type, length);
    const nulls = new Uint8Array(length);
    for (let at = 0; at < parts.length; at += 2) {
      const isElse = at === parts.length - 1;
      const truths = isElse ? open : truthsOf(parts[at](batch, open), length);
      const taken = open.map((isOpen, row) => isOpen & truths[row]);
      const result = parts[isElse ? at : at + 1](batch, taken);
      for (const row of markedRows(taken)) {
        setValue(values, row, result.values[row & result.mask]);
        nulls[row] = result.nulls?.[row & result.mask] ?? 0;
        open[row] = 0;
      }
    }
    return { type, values, nulls, mask: -1 };
  };
}

/** One evaluator serves one run over the rows, since a function such as `diff` remembers. */
export function compile(typed: Typed): Evaluator {
  if (typed.kind === "column") return (batch) => vectorIn(batch, typed);
  if (typed.kind === "constant") {
    const vector = constantVector(typed.type, typed.value);
    return () => vector;
  }
  if (!typed.kernel) return typed.name === "case" ? compileCase(typed) : compileLogic(typed);
  const kernel = typed.kernel();
  const args = typed.args.map(compile);
  return (batch) =>
    kernel(
      args.map((arg) => arg(batch)),
      batch.length,
    );
}
