import { fail } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import type { Comparison } from "../../core/statement/select.ts";
import type { Value } from "../../core/tablet.ts";
import { ENTRY_BYTES } from "../aggregates/accumulator.ts";
import {
  type Batches,
  bytesOfCell,
  type Cell,
  cellOf,
  vectorIn,
  vectorOf,
  widen,
} from "../batch.ts";
import { HOLDS } from "../expression/bounds.ts";
import { constant } from "../expression/typed.ts";
import { cellsAt, compareValues, keyOfCell, keyOfCells } from "../order.ts";
import type { Apply, Let, Subquery } from "../plan/plan.ts";
import { type Demand, evaluatorOf, type Held, holding, type Run } from "./run.ts";

/** Of a correlated subquery's earlier answers. Past this they are forgotten. */
const REMEMBERED_BYTES_MAX = 4 * MIB;

const OPPOSITE: Readonly<Record<Comparison, Comparison>> = {
  "=": "!=",
  "!=": "=",
  "<": ">=",
  "<=": ">",
  ">": "<=",
  ">=": "<",
};

/** A subquery's result for a row, given that row's operand of ANY or ALL. */
type Answer = (operand: Cell) => Cell;

async function scalarOf({ plan, output, use }: Subquery, run: Run): Promise<Cell> {
  let found: Cell | undefined;
  for await (const batch of run.execute(plan, { rows: 2 })) {
    if (use === "exists") return 1;
    if (found !== undefined || batch.length > 1)
      fail("SQL_SEMANTIC", "A subquery that stands for one value gives several rows.");
    found = cellOf(vectorIn(batch, output), 0);
  }
  return use === "exists" ? 0 : (found ?? null);
}

/** `x > ALL (…)` is `NOT (x <= ANY (…))`. Only equality needs every value; the rest need the two ends. */
async function quantified(
  { plan, output }: Subquery,
  given: Comparison,
  all: boolean,
  run: Run,
  held: Held,
): Promise<Answer> {
  const operator = all ? OPPOSITE[given] : given;
  const members = new Set<unknown>();
  let ends: [least: Value, greatest: Value] | undefined;
  let [hasRows, hasNull, hasNaN] = [false, false, false];
  // Only != holds of NaN, so there a comparison and its opposite can both fail.
  const isSettledByNaN = (given === "!=") !== all;
  for await (const batch of run.execute(plan)) {
    const vector = vectorIn(batch, output);
    hasRows = true;
    for (let row = 0; row < batch.length; row++) {
      const cell = cellOf(vector, row);
      if (cell === null) hasNull = true;
      else if (Number.isNaN(cell)) hasNaN = true;
      else if (operator === "=")
        held.add(
          members.size < members.add(keyOfCell(cell)).size ? ENTRY_BYTES + bytesOfCell(cell) : 0,
        );
      else {
        ends ??= [cell, cell];
        if (compareValues(cell, ends[0]) < 0) ends[0] = cell;
        if (compareValues(cell, ends[1]) > 0) ends[1] = cell;
      }
    }
  }
  return (operand) => {
    if (!hasRows) return Number(all);
    if (operand === null) return null;
    const meetsNaN = hasNaN || (Number.isNaN(operand) && (members.size > 0 || ends !== undefined));
    const holds =
      (meetsNaN && isSettledByNaN) ||
      members.has(keyOfCell(operand)) ||
      ends?.some((end) => HOLDS[operator](compareValues(operand, end)));
    return holds ? Number(!all) : hasNull ? null : Number(all);
  };
}

async function answerOf(subquery: Subquery, run: Run, held: Held): Promise<Answer> {
  const { use } = subquery;
  if (typeof use !== "string") return quantified(subquery, use.operator, use.all, run, held);
  const cell = await scalarOf(subquery, run);
  held.add(bytesOfCell(cell));
  return () => cell;
}

export function executeApply({ input, subquery }: Apply, run: Run, { rows }: Demand): Batches {
  const { outer, use, result } = subquery;
  return holding(run, "A subquery", async function* (held) {
    const answers = new Map<unknown, Answer>();
    const operandOf = typeof use === "string" ? null : evaluatorOf(use.operand, run);
    const outerOf = outer.map((column) => evaluatorOf(column, run));
    for await (const batch of run.execute(input, { rows })) {
      const [operands, values] = [operandOf?.(batch), outerOf.map((it) => it(batch))];
      const cells: Cell[] = [];
      for (let row = 0; row < batch.length; row++) {
        const known = cellsAt(values, row);
        let answer = answers.get(keyOfCells(known));
        if (!answer) {
          if (held.bytes > REMEMBERED_BYTES_MAX) {
            answers.clear();
            held.set(0);
          }
          const bound = outer.map(({ id, type }, at) => [id, constant(type, known[at])] as const);
          answer = await answerOf(
            subquery,
            { ...run, outer: new Map([...run.outer, ...bound]) },
            held,
          );
          answers.set(keyOfCells(known), answer);
          held.add(3 * ENTRY_BYTES);
          await run.context.governor.pace();
        }
        cells.push(answer(operands ? cellOf(operands, row) : null));
      }
      yield widen(batch, [[result.id, vectorOf(result.type, cells)]]);
    }
  });
}

export async function* executeLet({ input, subquery }: Let, run: Run, demand: Demand): Batches {
  const { id, type } = subquery.result;
  const outer = new Map(run.outer).set(id, constant(type, await scalarOf(subquery, run)));
  yield* { ...run, outer }.execute(input, demand);
}
