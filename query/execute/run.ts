/** What operators are given. */
import type { DataSource, DeviceScan } from "../../core/data-source.ts";
import type { Value } from "../../core/tablet.ts";
import type { TimeRange } from "../../core/time.ts";
import type { Batches } from "../batch.ts";
import type { QueryContext } from "../context.ts";
import { compile, type Evaluator } from "../expression/evaluate.ts";
import { type Constant, substitute, type Typed } from "../expression/typed.ts";
import type { OrderKey, Plan, Scan } from "../plan/plan.ts";
import type { JoinIndex } from "./join-index.ts";

/** What an operator tells its input about the rows that it wants. */
export interface Demand {
  /** Rows at other times must be left out. */
  readonly range?: TimeRange;
  /** It may well stop after about so many, so nothing is read ahead. */
  readonly rows?: number;
  /** It reads many inputs side by side, so each may hold only this many rows. */
  readonly share?: number;
  /** Rows that come after the threshold in this order may be left out. It tightens as rows arrive. */
  readonly best?: OrderKey & { threshold(): Value | undefined };
}

/** A device with the values of the scan's tags and attributes, and what it has of its fields. */
export interface ScannedDevice {
  readonly data: DeviceScan;
  readonly labels: ReadonlyMap<number, Constant>;
  readonly fields: readonly string[];
}

export interface Counts {
  /** Stretches of data, by what became of them. */
  skipped: number;
  summarized: number;
  decoded: number;
}

/** The data of one query, each part opened once, so that all its scans see the same. */
export interface Sources {
  table(scan: Scan): Promise<DataSource>;
  device(scan: Scan): Promise<DeviceScan>;
}

export interface Run {
  readonly context: QueryContext;
  readonly sources: Sources;
  readonly counts: Counts;
  /** Under EXPLAIN ANALYZE, told of the rows that each operator gives. */
  readonly countsRows?: (plan: Plan, rows: number) => void;
  /** Of each "lookup", for as long as the query runs. */
  readonly indexes: Map<Plan, JoinIndex>;
  /** The values of enclosing queries' columns, and of subqueries that have run first. */
  readonly outer: ReadonlyMap<number, Constant>;
  execute(this: Run, plan: Plan, demand?: Demand): Batches;
}

export function evaluatorOf(typed: Typed, run: Run): Evaluator {
  return compile(substitute(typed, run.outer));
}

/** One operator's part of the query's memory. */
export class Held {
  readonly #run: Run;
  readonly #holder: string;
  bytes = 0;

  /** `holder` is the subject of an error, as in "ORDER BY". */
  constructor(run: Run, holder: string) {
    this.#run = run;
    this.#holder = holder;
  }

  readonly add = (bytes: number): void => {
    this.bytes += bytes;
    this.#run.context.governor.hold(bytes, this.#holder);
  };

  set(bytes: number): void {
    this.add(bytes - this.bytes);
  }
}

/** Runs an operator, and gives back what it held however it ends. */
export async function* holding(
  run: Run,
  holder: string,
  operate: (held: Held) => Batches,
): Batches {
  const held = new Held(run, holder);
  try {
    yield* operate(held);
  } finally {
    held.set(0);
  }
}
