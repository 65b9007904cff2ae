import {
  addDuration,
  type Clock,
  dateOf,
  multiplyDuration,
  startOfDate,
} from "../../core/local-time.ts";
import { type DataType, setValue, type Value } from "../../core/tablet.ts";
import { TIME_MAX, TIME_MIN } from "../../core/time.ts";
import { isFloatType } from "../../core/value-rule.ts";
import {
  type Batch,
  type Batches,
  bytesOf,
  type Cell,
  cellOf,
  flatten,
  pickVector,
  rowsBetween,
  type Vector,
  vectorIn,
  widen,
} from "../batch.ts";
import type { Column } from "../expression/typed.ts";
import { cellsAt, forEachRun, keyOfCells } from "../order.ts";
import type { Fill } from "../plan/plan.ts";
import { type Demand, holding, type Run } from "./run.ts";

interface Point {
  readonly value: Value;
  readonly time: bigint;
}

/** Rows of a copy that is still being filled. */
interface Span {
  readonly vector: Vector & { readonly nulls: Uint8Array };
  readonly times: Vector | null;
  readonly from: number;
  readonly to: number;
  /** The count of batches before its own. */
  readonly batch: number;
}

function between(before: Point, after: Point, time: bigint, type: DataType, clock: Clock): Value {
  const share =
    after.time === before.time ? 0 : Number(time - before.time) / Number(after.time - before.time);
  if (type === "DATE") {
    const [a, b] = [before, after].map((it) => ({
      ...it,
      value: startOfDate(it.value as number, clock),
    }));
    return dateOf(between(a, b, time, "TIMESTAMP", clock) as bigint, clock);
  }
  const rise = Number((after.value as number) - (before.value as number));
  const value = Number(before.value) + (type === "FLOAT" ? Math.fround(rise) : rise) * share;
  if (isFloatType(type)) return value;
  // Between two devices time runs backwards, and the line may leave the type's range.
  if (type === "INT32") return Math.max(-(2 ** 31), Math.min(2 ** 31 - 1, Math.trunc(value)));
  // A double has too few digits for a large integer, so there only the step is one.
  if (Number.isSafeInteger(Math.trunc(value))) return BigInt(Math.trunc(value));
  const wide = (before.value as bigint) + BigInt(Math.trunc(rise * share));
  return wide < TIME_MIN ? TIME_MIN : wide > TIME_MAX ? TIME_MAX : wide;
}

/** Fills one column. Nulls that wait for a later value are `pending`, and hold their batches back. */
class Filler {
  readonly #method: Fill["method"];
  readonly #clock: Clock;
  #previous: Point | null = null;
  pending: Span[] = [];

  constructor(method: Fill["method"], clock: Clock) {
    this.#method = method;
    this.#clock = clock;
  }

  endGroup(): void {
    this.#previous = null;
    this.pending = [];
  }

  #valueAt(time: bigint, next: Point | null, type: DataType): Cell {
    const [method, previous] = [this.#method, this.#previous];
    if (method.kind === "linear")
      return previous && next && between(previous, next, time, type, this.#clock);
    const source = method.kind === "next" ? next : previous;
    if (!source || !method.bound) return source?.value ?? null;
    const reach = addDuration(
      source.time,
      multiplyDuration(method.bound, time < source.time ? -1 : 1),
      this.#clock,
    );
    return (time < source.time ? time >= reach : time <= reach) ? source.value : null;
  }

  #fill({ vector, times, from, to }: Span, next: Point | null): void {
    for (let row = from; row < to; row++) {
      const time = times ? (cellOf(times, row) as bigint | null) : 0n;
      const value = time === null ? null : this.#valueAt(time, next, vector.type);
      if (value === null) continue;
      setValue(vector.values, row, value);
      vector.nulls[row] = 0;
    }
  }

  add(span: Span): void {
    const { vector, times, to } = span;
    const isGap = (row: number): boolean =>
      vector.nulls[row] === 1 || (times !== null && cellOf(times, row) === null);
    const pointAt = (row: number): Point => ({
      value: vector.values[row],
      time: times ? (cellOf(times, row) as bigint) : 0n,
    });
    for (let from = span.from, end = from + 1; from < to; from = end++) {
      const isOfNulls = isGap(from);
      while (end < to && isGap(end) === isOfNulls) end++;
      if (!isOfNulls) {
        for (const waiting of this.pending.splice(0)) this.#fill(waiting, pointAt(from));
        this.#previous = pointAt(end - 1);
      } else if (this.#method.kind === "previous") this.#fill({ ...span, from, to: end }, null);
      else if (this.#previous || this.#method.kind === "next")
        this.pending.push({ ...span, from, to: end });
    }
  }
}

function copyOf(batch: Batch, column: Column): Span["vector"] {
  const vector = flatten(vectorIn(batch, column), batch.length);
  return pickVector(vector, rowsBetween(0, batch.length), true) as Span["vector"];
}

export function executeFill(
  { input, method, targets, time, groups }: Fill,
  run: Run,
  { rows }: Demand,
): Batches {
  return holding(run, "FILL", async function* (held) {
    const fillers = targets.map(() => new Filler(method, run.context));
    const waiting: { batch: Batch; bytes: number }[] = [];
    let given = 0;
    let group: unknown;
    for await (const batch of run.execute(input, { rows })) {
      const copies = targets.map((column) => copyOf(batch, column));
      const keys = groups.map((column) => vectorIn(batch, column));
      const place = { times: time && vectorIn(batch, time), batch: given + waiting.length };
      forEachRun(keys, batch.length, (from, to) => {
        const own = keyOfCells(cellsAt(keys, from));
        for (const [at, filler] of fillers.entries()) {
          if (own !== group) filler.endGroup();
          filler.add({ ...place, vector: copies[at], from, to });
        }
        group = own;
      });
      const bytes = bytesOf(batch);
      held.add(bytes);
      waiting.push({
        batch: widen(
          batch,
          targets.map(({ id }, at) => [id, copies[at]]),
        ),
        bytes,
      });
      const ready = fillers.reduce(
        (least, { pending }) => Math.min(least, pending[0]?.batch ?? least),
        given + waiting.length,
      );
      for (const done of waiting.splice(0, ready - given)) {
        held.add(-done.bytes);
        yield done.batch;
      }
      given = ready;
    }
    for (const { batch } of waiting) yield batch;
  });
}
