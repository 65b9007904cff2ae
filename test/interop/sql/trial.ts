/** Loads the engines with the same data, asks them the same statements, and gives the verdicts. */
import { type Answers, answersTo, type Case, comparisonOf, disagreement } from "./case.ts";
import { differenceOf } from "./compare.ts";
import { type Engine, execute, type Question } from "./engines/engine.ts";
import type { Load } from "./generator/load.ts";

/** Where the data lies. `mixed` has files of several generations, and the last in the log. */
export const STAGES = ["unflushed", "mixed", "flushed", "compacted"] as const;
export type Stage = (typeof STAGES)[number];

export interface Verdict {
  item: Case;
  stage: string;
  /** Whether the judge gave a result. */
  isAnswered: boolean;
  difference: string | null;
}

/** Runs a statement of the set-up. */
export type Runner = (engine: Engine, question: Question) => Promise<unknown>;

/** Brings the engine to each of the stages in turn, and removes the data at the end. */
export async function* staged(
  engine: Engine,
  load: Load,
  stages: readonly Stage[],
  run: Runner = execute,
): AsyncGenerator<Stage> {
  const runAll = async (questions: Question[]): Promise<void> => {
    for (const question of questions) await run(engine, question);
  };
  const drop = async (): Promise<void> => {
    for (const question of load.drop) await engine.ask(question);
  };
  const reload = async (between: Question[]): Promise<void> => {
    await drop();
    await runAll([
      ...load.schema,
      ...load.generations.flatMap((it, at) => (at === 0 ? it : [...between, ...it])),
    ]);
  };
  const steps: Record<Stage, () => Promise<void>> = {
    unflushed: () => reload([]),
    mixed: () => reload(load.flush),
    flushed: () => runAll(load.flush),
    compacted: () => runAll(load.compact),
  };
  const last = Math.max(...stages.map((stage) => STAGES.indexOf(stage)));
  try {
    for (const stage of STAGES.slice(stages.includes("unflushed") ? 0 : 1, last + 1)) {
      await steps[stage]();
      if (stages.includes(stage)) yield stage;
    }
  } finally {
    await drop();
  }
}

/** The answers to expect: IoTDB's, or for some statements those of a DuckDB that has the data. */
export async function judge(
  iotdb: Engine,
  duckdb: Engine,
  load: Load,
  cases: Case[],
): Promise<Answers[]> {
  const answers: Answers[] = [];
  for await (const _ of staged(iotdb, load, ["flushed"])) {
    for (const item of cases) {
      const sql = item.isJudgedByDuckdb ? item.duckdb : undefined;
      answers.push(
        sql === undefined ? await answersTo(iotdb, item) : [await duckdb.ask({ ...item, sql })],
      );
    }
  }
  return answers;
}

/** Compares the engine's answers at each stage with the judge's. */
export async function tryStages(
  engine: Engine,
  stages: AsyncIterable<Stage>,
  cases: Case[],
  expected: Answers[],
): Promise<Verdict[]> {
  const verdicts: Verdict[] = [];
  for await (const stage of stages) {
    for (const [at, item] of cases.entries()) {
      const difference = disagreement(item, expected[at], await answersTo(engine, item));
      verdicts.push({ item, stage, isAnswered: !("error" in expected[at][0]), difference });
    }
  }
  return verdicts;
}

/** Compares the values of DuckDB with IoTDB's, where that answered a portable statement. */
export async function tryDuckdb(
  duckdb: Engine,
  cases: Case[],
  expected: Answers[],
): Promise<Verdict[]> {
  const verdicts: Verdict[] = [];
  for (const [at, item] of cases.entries()) {
    const [judged] = expected[at];
    if (item.duckdb === undefined || item.isJudgedByDuckdb || "error" in judged) continue;
    const answer = await duckdb.ask({ ...item, sql: item.duckdb });
    const difference = differenceOf(judged, answer, { ...comparisonOf(item), isValuesOnly: true });
    verdicts.push({ item, stage: "DuckDB", isAnswered: true, difference });
  }
  return verdicts;
}
