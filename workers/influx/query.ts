import { seesDatabase } from "../../core/auth/checks.ts";
import { fail, quoted } from "../../core/errors.ts";
import { canonicalName } from "../../core/path.ts";
import { catalogOf } from "../../durable-objects/common/stubs.ts";
import type { Call } from "../http.ts";
import { execute } from "../sql/execute.ts";

const CREATE_DATABASE = /^create\s+database\s+(?:"([^"]*)"|(\w+))$/i;
const SHOW_DATABASES = /^show\s+databases$/i;

/** Answers the two InfluxQL statements that writers send when they start. */
export async function startUpQuery(
  { env, principal }: Pick<Call, "env" | "principal">,
  text: string,
): Promise<object> {
  const statement = text.trim().replace(/;$/, "").trimEnd();
  const creation = CREATE_DATABASE.exec(statement);
  if (!creation && !SHOW_DATABASES.test(statement)) {
    fail(
      "NOT_SUPPORTED",
      `Of InfluxQL there is only CREATE DATABASE name and SHOW DATABASES, and "q" is ` +
        `${quoted(statement)}. Send SQL to /v1/sql.`,
    );
  }
  const names = (await catalogOf(env).databases())
    .filter(({ model, name }) => model === "table" && seesDatabase(principal, model, name))
    .map(({ name }) => name);
  if (!creation) {
    const values = names.sort().map((name) => [name]);
    return { series: [{ name: "databases", columns: ["name"], values }] };
  }
  const database = canonicalName(creation[1] ?? creation[2], "database");
  // A user who may only write would otherwise see a warning at every start.
  if (names.includes(database)) return {};
  await execute(
    { kind: "create-database", model: "table", database, options: {}, ifNotExists: true },
    { env, principal, dialect: "table", rowLimit: 0, warnings: [] },
  );
  return {};
}
