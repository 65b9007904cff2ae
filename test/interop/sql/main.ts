/** Compares Headrace with IoTDB, and prints what disagrees. */
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { deserialize, serialize } from "node:v8";
import { messageOf } from "../../../core/errors.ts";
import { type Iotdb, JUDGE_OPTIONS, startIotdb } from "../support/iotdb.ts";
import { CACHE_DIR } from "../support/tools.ts";
import type { Answers, Case } from "./case.ts";
import { type Engine, execute, NO_ANSWER, type Question } from "./engines/engine.ts";
import { startHeadrace } from "./engines/headrace.ts";
import { connectIotdb, IOTDB_PORT_VARIABLE, startDuckdb } from "./engines/peers.ts";
import { casesOf } from "./generator/cases.ts";
import { datasetOf } from "./generator/dataset.ts";
import { duckdbLoad, type Load, loadOf } from "./generator/load.ts";
import { report } from "./report.ts";
import { parseScript } from "./script.ts";
import { judge, STAGES, type Stage, staged, tryDuckdb, tryStages, type Verdict } from "./trial.ts";

const USAGE = `Usage: npx tsx test/interop/sql/main.ts [options]
  --seeds N[..M]   the generator's seeds (1)
  --rounds N       statements from each template, for each seed (2)
  --file PATH…     files of statements in place of the generator; see script.ts
  --sql TEXT       one statement on the seed's data, with both answers; give --zone if needed
  --family REGEX   only these families, such as tree/ or table/join
  --stages LIST    of ${STAGES.join(", ")}; or all (mixed)
  --engine NAME    what is compared with IoTDB: headrace, duckdb or iotdb itself (headrace)
  --show N         disagreements shown for each family (3)
  --refusals       also lists what IoTDB refuses
  --prefix NAME    of the databases, which are dropped before and after (proof)
IoTDB is started when an answer of it is not yet kept, unless ${IOTDB_PORT_VARIABLE} names a port.`;

const { values: options, positionals: files } = parseArgs({
  allowPositionals: true,
  options: {
    file: { type: "boolean" },
    seeds: { type: "string", default: "1" },
    rounds: { type: "string", default: "2" },
    sql: { type: "string", multiple: true },
    zone: { type: "string" },
    family: { type: "string", default: "" },
    stages: { type: "string", default: "mixed" },
    engine: { type: "string", default: "headrace" },
    show: { type: "string", default: "3" },
    help: { type: "boolean" },
    refusals: { type: "boolean" },
    prefix: { type: "string", default: "proof" },
  },
});
const STARTERS: Record<string, () => Promise<Engine>> = {
  headrace: startHeadrace,
  duckdb: startDuckdb,
  iotdb: connect,
};
const stages = options.stages === "all" ? STAGES : (options.stages.split(",") as Stage[]);
const isValid =
  Boolean(options.file) === files.length > 0 &&
  options.engine in STARTERS &&
  stages.every((stage) => STAGES.includes(stage)) &&
  /^\d+(\.\.\d+)?$/.test(options.seeds);
if (!isValid || options.help) {
  console.error(USAGE);
  process.exit(2);
}

interface Trial {
  cases: Case[];
  iotdb: Load;
  headrace: Load;
  duckdb: Question[];
}

function* trials(): Generator<Trial> {
  if (options.file) {
    for (const file of files) {
      const { load, cases } = parseScript(readFileSync(file, "utf8"));
      yield { cases, iotdb: load, headrace: load, duckdb: [] };
    }
    return;
  }
  const [first, last = first] = options.seeds.split("..").map(Number);
  for (let seed = first; seed <= last; seed++) {
    const [dataset, database] = [datasetOf(seed), `${options.prefix}${seed}`];
    const given = options.sql?.map(
      (sql): Case => ({
        ...{ family: "given", sql, zone: options.zone },
        ...(sql.includes("root.")
          ? { dialect: "tree" }
          : { dialect: "table", database, duckdb: sql }),
      }),
    );
    yield {
      cases: given ?? casesOf(seed, dataset, database, Number(options.rounds)),
      iotdb: loadOf(dataset, database, "iotdb"),
      headrace: loadOf(dataset, database, "headrace"),
      duckdb: duckdbLoad(dataset, database),
    };
  }
}

let server: Iotdb | undefined;
let iotdb: Engine | undefined;
let duckdb: Engine | undefined;

async function connect(): Promise<Engine> {
  if (process.env[IOTDB_PORT_VARIABLE] === undefined) server ??= await startIotdb(JUDGE_OPTIONS);
  return connectIotdb(server?.thriftPort);
}

/** IoTDB's answers are kept by data and statement, so that a repeated run need not ask it. */
async function judged(trial: Trial, cases: Case[]): Promise<Answers[]> {
  const directory = join(CACHE_DIR, "sql-answers");
  const file = join(
    directory,
    createHash("sha256")
      .update(JSON.stringify([JUDGE_OPTIONS, trial.iotdb]))
      .digest("hex"),
  );
  const kept: Map<string, Answers> = existsSync(file) ? deserialize(readFileSync(file)) : new Map();
  const keyOf = (item: Case): string => JSON.stringify(item);
  const isSettled = (answers?: Answers): boolean =>
    answers?.every((it) => !("error" in it) || it.error.code !== NO_ANSWER) ?? false;
  const missing = cases.filter((item) => !isSettled(kept.get(keyOf(item))));
  if (missing.length > 0) {
    iotdb ??= await connect();
    duckdb ??= await startDuckdb();
    for (const question of trial.duckdb) await execute(duckdb, question);
    for (const [at, answers] of (await judge(iotdb, duckdb, trial.iotdb, missing)).entries())
      kept.set(keyOf(missing[at]), answers);
    mkdirSync(directory, { recursive: true });
    writeFileSync(file, serialize(kept));
  }
  return cases.map((item) => kept.get(keyOf(item)) as Answers);
}

function print(name: string, [answer]: Answers): void {
  const lines =
    "error" in answer
      ? [`${answer.error.code}: ${answer.error.message}`]
      : [answer.columns.map(({ name, type }) => `${name}:${type}`), ...answer.rows].map((row) =>
          row.map(String).join(", "),
        );
  console.log(`${name}: ${lines.join("\n  ")}`);
}

/** A set-up that fails in part still lets most statements be compared. */
const failedSetUp: string[] = [];
const run = (engine: Engine, question: Question): Promise<unknown> =>
  execute(engine, question).catch((error) => failedSetUp.push(messageOf(error)));

const engine = await STARTERS[options.engine]();
const verdicts: Verdict[] = [];
try {
  for (const trial of trials()) {
    const cases = trial.cases
      .filter(({ family }) => new RegExp(options.family).test(family))
      .filter(({ isJudgedByDuckdb }) => !isJudgedByDuckdb || options.engine === "headrace");
    const expected = await judged(trial, cases);
    for (const [at, answers] of expected.entries()) {
      if (options.sql || (options.refusals && "error" in answers[0]))
        print(`${cases[at].sql}\n  IoTDB`, answers);
    }
    const shown: Engine = {
      ...engine,
      async ask(question) {
        const answer = await engine.ask(question);
        if (options.sql) print(options.engine, [answer]);
        return answer;
      },
    };
    if (options.engine === "duckdb")
      for (const question of trial.duckdb) await execute(engine, question);
    const load = options.engine === "iotdb" ? trial.iotdb : trial.headrace;
    verdicts.push(
      ...(options.engine === "duckdb"
        ? await tryDuckdb(engine, cases, expected)
        : await tryStages(shown, staged(engine, load, stages, run), cases, expected)),
    );
  }
} finally {
  await Promise.all([engine.stop(), iotdb?.stop(), duckdb?.stop(), server?.stop()]);
}
if (failedSetUp.length > 0)
  console.log(`${failedSetUp.length} set-up statements failed, first:\n${failedSetUp[0]}`);
console.log(report(verdicts, Number(options.show)));
process.exitCode = Number(
  failedSetUp.length > 0 || verdicts.some(({ difference }) => difference !== null),
);
