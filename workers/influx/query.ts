import { INFORMATION_SCHEMA } from "../../core/catalog/lookup.ts";
import { fail, quoted } from "../../core/errors.ts";
import { canonicalName } from "../../core/path.ts";
import { collectResult } from "../../core/result.ts";
import type { Caller } from "../../service/caller.ts";
import { execute, parse } from "../../service/sql/execute.ts";
import type { Session } from "../../service/sql/session.ts";

const CREATE_DATABASE = /^create\s+database\s+(?:"([^"]*)"|(\w+))$/i;
const SHOW_DATABASES = /^show\s+databases$/i;

/** Answers the two InfluxQL statements that writers send when they start. */
export async function startUpQuery({ env, principal }: Caller, text: string): Promise<object> {
  const statement = text.trim().replace(/;$/, "").trimEnd();
  const creation = CREATE_DATABASE.exec(statement);
  if (!creation && !SHOW_DATABASES.test(statement)) {
    fail(
      "NOT_SUPPORTED",
      `Of InfluxQL there is only CREATE DATABASE name and SHOW DATABASES, and "q" is ` +
        `${quoted(statement)}. Send SQL to /v1/sql.`,
    );
  }
  const session: Session = {
    env,
    principal,
    dialect: "table",
    warnings: [],
  };
  const shown = await execute(parse("SHOW DATABASES", null, session), session);
  const names = shown
    ? (await collectResult(shown)).rows
        .map(([name]) => String(name))
        .filter((name) => name !== INFORMATION_SCHEMA)
    : [];
  if (!creation) {
    const values = names.sort().map((name) => [name]);
    return { series: [{ name: "databases", columns: ["name"], values }] };
  }
  const database = canonicalName(creation[1] ?? creation[2], "database");
  // A user who may only write would otherwise see a warning at every start.
  if (names.includes(database)) return {};
  await execute(
    { kind: "create-database", model: "table", database, options: {}, ifNotExists: true },
    session,
  );
  return {};
}
