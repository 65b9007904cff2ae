/** The way in: plan a query, and then run it or explain it. */
import { MIB } from "../core/limits.ts";
import type { ColumnBatch, ResultStream } from "../core/result.ts";
import type { Select, TreeSelect } from "../core/statement/select.ts";
import { type Batches, batchRows, bytesOfCell, type Cell, cellOf, vectorIn } from "./batch.ts";
import type { Catalog, QueryContext } from "./context.ts";
import { newRun } from "./execute/execute.ts";
import { OpenSources } from "./execute/sources.ts";
import type { Column } from "./expression/typed.ts";
import type { PlannedQuery } from "./plan/build.ts";
import { explainPlan } from "./plan/explain.ts";
import { optimize } from "./plan/optimize.ts";
import type { Plan } from "./plan/plan.ts";
import { resultTags } from "./plan/tags.ts";
import { planTableSelect } from "./table/query.ts";
import { attemptsOf } from "./tree/first-devices.ts";
import { planTreeSelect } from "./tree/query.ts";

export async function planSelect(select: Select, catalog: Catalog): Promise<PlannedQuery> {
  return select.model === "tree"
    ? planTreeSelect(select, catalog)
    : planTableSelect(select, catalog);
}

/** With `opensFirst`, every table is opened before the first row, for a statement that then writes. */
export async function* runQuery(
  { plan, outputs }: PlannedQuery,
  context: QueryContext,
  opensFirst = false,
): Batches {
  const optimized = optimize(plan, outputs);
  const sources = new OpenSources(context.reader, optimized);
  if (opensFirst) await sources.openTables();
  yield* newRun(context, sources).execute(optimized);
}

async function* cellsOf(batches: Batches, outputs: readonly Column[]): AsyncGenerator<ColumnBatch> {
  const step = batchRows(outputs.length);
  for await (const batch of batches) {
    for (let from = 0; from < batch.length; from += step) {
      const to = Math.min(from + step, batch.length);
      yield outputs.map((output) => {
        const vector = vectorIn(batch, output);
        const cells: Cell[] = [];
        for (let row = from; row < to; row++) cells.push(cellOf(vector, row));
        return cells;
      });
    }
  }
}

/** Nothing is read until the batches are asked for. */
export function streamQuery(query: PlannedQuery, context: QueryContext): ResultStream {
  return {
    shape: query.shape,
    columns: query.columns,
    batches: cellsOf(runQuery(query, context), query.outputs),
    tags: query.shape === "table" ? () => resultTags(query) : undefined,
  };
}

/** An attempt's rows are held until it is known to have them all. */
const ATTEMPT_BYTES_MAX = 2 * MIB;

/** Each attempt reads at one moment of its own. Null when the query needs all its devices. */
async function onFirstDevices(
  select: TreeSelect,
  context: QueryContext,
): Promise<ResultStream | null> {
  for await (const { query, isSure } of attemptsOf(select, context)) {
    const result = streamQuery(query, context);
    if (isSure) return result;
    const held: ColumnBatch[] = [];
    let [rows, bytes] = [0, 0];
    for await (const batch of result.batches) {
      rows += batch[0].length;
      for (const cells of batch) for (const cell of cells) bytes += bytesOfCell(cell);
      if (bytes > ATTEMPT_BYTES_MAX) return null;
      held.push(batch);
    }
    if (rows === select.limit) return { ...result, batches: inTurn(held) };
  }
  return null;
}

export async function runSelect(select: Select, context: QueryContext): Promise<ResultStream> {
  const early = select.model === "tree" && (await onFirstDevices(select, context));
  return early || streamQuery(await planSelect(select, context), context);
}

async function* inTurn(batches: readonly ColumnBatch[]): AsyncGenerator<ColumnBatch> {
  yield* batches;
}

export function explainQuery({ plan, outputs }: PlannedQuery): string[] {
  return explainPlan(optimize(plan, outputs));
}

/** Runs the query, drops its rows, and tells what each operator gave and what was read. */
export async function analyzeQuery(
  { plan, outputs }: PlannedQuery,
  context: QueryContext,
): Promise<string[]> {
  const optimized = optimize(plan, outputs);
  const rowsOf = new Map<Plan, number>();
  const run = newRun(context, new OpenSources(context.reader, optimized), (operator, rows) => {
    rowsOf.set(operator, (rowsOf.get(operator) ?? 0) + rows);
  });
  for await (const _ of run.execute(optimized));
  const { regions, files, fileBytes, logBytes } = context.reader.reads;
  const { skipped, summarized, decoded } = run.counts;
  return [
    ...explainPlan(optimized, rowsOf),
    `Read: ${regions} regions, ${files} files, ${fileBytes} bytes of files, ${logBytes} bytes of log`,
    `Chunks and pages: ${decoded} decoded, ${summarized} answered by statistics, ${skipped} skipped by statistics`,
  ];
}
