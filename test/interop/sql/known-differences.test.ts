/** Each known difference is still one, Headrace is on its right side, and the manual lists it. */
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { readPage } from "../../support/manual.ts";
import { isCrash } from "./case.ts";
import { differenceOf } from "./compare.ts";
import { type Engine, execute, type Question } from "./engines/engine.ts";
import { startHeadrace } from "./engines/headrace.ts";
import { connectIotdb } from "./engines/peers.ts";
import { isKnownToDiffer, KNOWN_DIFFERENCES } from "./known-differences.ts";
import { parseScript } from "./script.ts";

/** One example never finishes in IoTDB. */
const IOTDB_TIMEOUT_MS = 4000;
const { load } = parseScript(
  readFileSync(new URL("known-differences.sql", import.meta.url), "utf8"),
);
let iotdb: Engine;
let headrace: Engine;

beforeAll(async () => {
  [iotdb, headrace] = await Promise.all([connectIotdb(), startHeadrace()]);
  for (const engine of [iotdb, headrace]) {
    for (const question of [...load.schema, ...load.flush]) await execute(engine, question);
  }
});

afterAll(async () => {
  for (const question of load.drop) await iotdb?.ask(question);
  await Promise.all([iotdb?.stop(), headrace?.stop()]);
});

describe.for(KNOWN_DIFFERENCES)(
  "$name",
  ({ name, example: sql, zone = "UTC", rows, isIntermittent }) => {
    const question: Question = sql.includes("root.")
      ? { dialect: "tree", sql, zone }
      : { dialect: "table", database: "known", sql, zone };
    const right = rows
      ? { columns: rows[0].map((_, at) => ({ name: `column ${at}`, type: "" })), rows }
      : { error: { code: "any", message: "a refusal" } };

    test("the generator does not ask IoTDB", () => {
      expect(isKnownToDiffer(question)).toBe(true);
    });

    test.skipIf(isIntermittent)("IoTDB gets it wrong", async () => {
      const answer = await iotdb.ask({ ...question, timeoutMs: IOTDB_TIMEOUT_MS });
      if ("error" in answer) expect(isCrash(answer), answer.error.message).toBe(true);
      expect(differenceOf(right, answer, { isValuesOnly: true })).not.toBeNull();
    });

    test("Headrace gets it right", async () => {
      expect(differenceOf(right, await headrace.ask(question), { isValuesOnly: true })).toBeNull();
    });

    test("the manual lists it", () => {
      expect(readPage("docs/reference/iotdb-compatibility.md").includes(name), name).toBe(true);
    });
  },
);
