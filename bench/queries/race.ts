/** Puts the same queries to several engines in turn, and checks that they agree. */
import type { Model } from "../../core/tablet.ts";
import type { Effort } from "../section.ts";
import { percentile } from "../support/measure.ts";
import type { Engine } from "./engines.ts";
import type { Query } from "./statements.ts";

/** Sums depend on their order. */
const RELATIVE_ERROR = 1e-9;

export interface Repeats {
  readonly warmUp: number;
  readonly timed: number;
}

/** The warm-up is long enough for a JVM to compile its planner. */
export function repeatsOf({ quick }: Effort): Repeats {
  return quick ? { warmUp: 2, timed: 3 } : { warmUp: 30, timed: 11 };
}

export interface Race {
  readonly model: Model;
  readonly queries: readonly Query[];
  /** How many each device has. */
  readonly rows: number;
  readonly repeats: Repeats;
}

/** Numbers that came as text are numbers again, and the rows are in one order. */
function comparable(rows: unknown[][], { hasTies }: Query): unknown[][] {
  const cell = (it: unknown): unknown =>
    typeof it === "string" && /^-?\d/.test(it) ? Number(it) : it;
  const cells = rows.map((row) => (hasTies ? row.slice(-1) : row).map(cell));
  const key = (row: unknown[]): string =>
    row.filter((it, at) => at < 2 && (typeof it === "string" || Number(it) > 1e12)).join();
  return hasTies ? cells : cells.sort((a, b) => (key(a) < key(b) ? -1 : 1));
}

function isSame(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== "number" || typeof b !== "number" || Math.abs(a) > 1e6) return false;
  return Math.abs(a - b) <= RELATIVE_ERROR * Math.abs(a);
}

function requireSame(ours: unknown[][], theirs: unknown[][], what: string): void {
  if (ours.length === 0 || ours.length !== theirs.length) {
    throw new Error(`${what}: ${ours.length} rows against ${theirs.length}.`);
  }
  ours.forEach((row, at) => {
    const other = theirs[at];
    if (row.length === other.length && row.every((it, column) => isSame(it, other[column]))) return;
    throw new Error(`${what}: the row ${JSON.stringify(row)} against ${JSON.stringify(other)}.`);
  });
}

/** The milliseconds of each timed repeat, by query and then by engine. */
export async function race(
  engines: readonly Engine[],
  { model, queries, rows, repeats }: Race,
): Promise<number[][][]> {
  const times = queries.map(() => engines.map((): number[] => []));
  for (let repeat = 0; repeat < repeats.warmUp + repeats.timed; repeat++) {
    for (const [at, query] of queries.entries()) {
      const sql = query.sql(repeat, rows);
      let first: unknown[][] | undefined;
      for (const [place, engine] of engines.entries()) {
        const answer = await engine.ask(model, sql);
        if (repeat >= repeats.warmUp) times[at][place].push(answer.ms);
        const found = comparable(answer.rows, query);
        first ??= found;
        requireSame(first, found, `${engines[0].name} and ${engine.name} on ${sql[model]}`);
      }
    }
  }
  return times;
}

export const median = (samples: readonly number[]): number => percentile(samples, 50);

export function geometricMean(numbers: readonly number[]): number {
  return Math.exp(numbers.reduce((sum, it) => sum + Math.log(it), 0) / numbers.length);
}
