/** A statement to compare, and what its text says about how. */
import { type Comparison, differenceOf } from "./compare.ts";
import { type Answer, type Engine, NO_ANSWER, type Question } from "./engines/engine.ts";
import { outermost } from "./generator/grammar.ts";

export interface Case extends Question {
  family: string;
  /** The same question in DuckDB's dialect, if it has one. */
  duckdb?: string;
  /** IoTDB is known to get it wrong, so DuckDB gives the values to expect. */
  isJudgedByDuckdb?: boolean;
  /** Clears the target of a statement that writes. It is refused if there is nothing to clear. */
  before?: string[];
  /** Shows what the statement wrote. */
  readBack?: string;
}

/** The statement's answer, and then that of `readBack`. */
export type Answers = Answer[];

/** With IoTDB's codes for an exception that it did not expect, and for a query that it gave up. */
const CRASH_CODES = [NO_ANSWER, "301", "305", "715", "720"];
const INEXACT =
  /\b(sum|avg|stddev\w*|var(iance|_pop|_samp)|corr|covar_\w+|regr_\w+|skewness|kurtosis|percentile|i?rate|increase|delta|a?(sin|cos|tan)h?|exp|ln|log10|degrees|radians)\s*\(/i;
const WILDCARD = /\.\w*\*|\*\.|\(\*|(select|,)\s+\*/i;

export function comparisonOf({ dialect, sql }: Question): Comparison {
  const isApproximate = INEXACT.test(sql);
  if (dialect === "table")
    return { isApproximate, isOrdered: /\border\s+by\b/i.test(outermost(sql)) };
  const isListing = /^\s*(show|count|select\s+last)\s|\b(tags\s*\(|into\s)/i.test(sql);
  return {
    isApproximate,
    isOrdered: !isListing || /\border\s+by\b/i.test(sql),
    // IoTDB lists the matches of a wildcard in the order of a hash table.
    hasLooseColumns: WILDCARD.test(sql),
  };
}

export async function answersTo(engine: Engine, item: Case): Promise<Answers> {
  for (const sql of item.before ?? []) await engine.ask({ ...item, sql });
  const answer = await engine.ask(item);
  if (item.readBack === undefined || "error" in answer) return [answer];
  return [answer, await engine.ask({ ...item, sql: item.readBack })];
}

export function isCrash(answer: Answer): boolean {
  return "error" in answer && CRASH_CODES.includes(answer.error.code);
}

/** Our answer and, where IoTDB may have left out an empty last bin, the same without such a row. */
function readings({ sql }: Question, theirs: Answer, ours: Answer): Answer[] {
  if ("error" in theirs || "error" in ours || !/^SELECT date_bin_gapfill/.test(sql)) return [ours];
  const { rows } = ours;
  const last = rows.filter(([bin]) => rows.every(([other]) => other <= bin));
  return [ours, ...last.map((row) => ({ ...ours, rows: rows.filter((it) => it !== row) }))];
}

export function disagreement(item: Case, expected: Answers, actual: Answers): string | null {
  // A crash of the judge says nothing about the statement, but ours must still be an answer.
  if (isCrash(expected[0])) return isCrash(actual[0]) ? differenceOf(expected[0], actual[0]) : null;
  const how = { ...comparisonOf(item), isValuesOnly: item.isJudgedByDuckdb };
  const differences = readings(item, expected[0], actual[0]).map((it) =>
    differenceOf(expected[0], it, how),
  );
  const first = differences.includes(null) ? null : differences[0];
  if (first !== null || item.readBack === undefined || expected.length === 1) return first;
  const second = differenceOf(
    expected[1],
    actual[1],
    comparisonOf({ ...item, sql: item.readBack }),
  );
  return second && `read back, ${second}`;
}
