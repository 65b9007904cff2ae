/** The operators that hold nothing. */
import {
  type Batch,
  type Batches,
  batchOf,
  batchRows,
  type Cell,
  cellOf,
  keepMarked,
  narrow,
  pick,
  slice,
  slicesOf,
  vectorIn,
  vectorOf,
  widen,
} from "../batch.ts";
import { truthsOf } from "../expression/evaluate.ts";
import { isOrdered } from "../expression/typed.ts";
import type { Filter, Limit, Project, Repeat, Rows, Unpivot } from "../plan/plan.ts";
import { type Demand, evaluatorOf, type Run } from "./run.ts";

/** What many expressions make of one batch must stay small. */
const COMPUTED_CELLS_MAX = 500_000;

export async function* executeRows({ columns, rows }: Rows): Batches {
  const all = await rows();
  for (let at = 0; at < all.length; at += batchRows(columns.length)) {
    yield batchOf(columns, all.slice(at, at + batchRows(columns.length)));
  }
}

export async function* executeFilter(
  { input, condition, columns }: Filter,
  run: Run,
  demand: Demand,
): Batches {
  const passes = evaluatorOf(condition, run);
  for await (const batch of run.execute(
    input,
    isOrdered(condition) ? { ...demand, best: undefined } : demand,
  )) {
    yield keepMarked(narrow(batch, columns), truthsOf(passes(batch), batch.length));
  }
}

export async function* executeProject(
  { input, assignments }: Project,
  run: Run,
  demand: Demand,
): Batches {
  const evaluators = assignments.map(([{ id }, value]) => [id, evaluatorOf(value, run)] as const);
  const ranked = assignments.find(([{ id }]) => id === demand.best?.column.id)?.[1];
  const mayRank = ranked?.kind === "column" && !assignments.some(([, value]) => isOrdered(value));
  const best = demand.best && mayRank ? { ...demand.best, column: ranked } : undefined;
  const step = Math.ceil(
    COMPUTED_CELLS_MAX / Math.max(1, assignments.filter(([, { kind }]) => kind === "call").length),
  );
  for await (const batch of run.execute(input, { ...demand, best })) {
    for (const rows of slicesOf(batch, step)) {
      yield {
        length: rows.length,
        columns: new Map(evaluators.map(([id, evaluate]) => [id, evaluate(rows)])),
      };
    }
  }
}

export async function* executeLimit(
  { input, limit, offset }: Limit,
  run: Run,
  demand: Demand,
): Batches {
  const end = limit === null ? Number.POSITIVE_INFINITY : offset + limit;
  if (limit === 0) return;
  let seen = 0;
  for await (const batch of run.execute(input, { rows: limit === null ? demand.rows : end })) {
    const [from, to] = [Math.max(0, offset - seen), Math.min(batch.length, end - seen)];
    if (from < to) yield slice(batch, from, to);
    seen += batch.length;
    if (seen >= end) return;
  }
}

export async function* executeRepeat(
  { input, count, ordinal }: Repeat,
  run: Run,
  { rows }: Demand,
): Batches {
  const countsOf = evaluatorOf(count, run);
  for await (const batch of run.execute(input, { rows })) {
    const counts = countsOf(batch);
    const step = batchRows(batch.columns.size);
    const [places, ordinals]: [number[], bigint[]] = [[], []];
    const repeated = (): Batch =>
      widen(pick(batch, Int32Array.from(places.splice(0))), [
        [ordinal.id, vectorOf(ordinal.type, ordinals.splice(0))],
      ]);
    for (let row = 0; row < batch.length; row++) {
      const times = Number(cellOf(counts, row));
      for (let at = 0; at < times; at++) {
        ordinals.push(BigInt(at));
        if (places.push(row) === step) yield repeated();
      }
    }
    yield repeated();
  }
}

export async function* executeUnpivot({ input, columns, rows }: Unpivot, run: Run): Batches {
  for await (const batch of run.execute(input)) {
    const made: Cell[][] = [];
    for (let row = 0; row < batch.length; row++) {
      for (const cells of rows)
        made.push(
          cells.map((it) => (it.kind === "constant" ? it.value : cellOf(vectorIn(batch, it), row))),
        );
      if (made.length >= batchRows(columns.length)) yield batchOf(columns, made.splice(0));
    }
    yield batchOf(columns, made);
  }
}
