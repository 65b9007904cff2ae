import type { ResultSet } from "../../core/result.ts";
import type { SessionStatement } from "../../core/statement.ts";
import type { DataType, Value } from "../../core/tablet.ts";
import { version } from "../../package.json";
import { listFunctions } from "./functions.ts";
import { type Executors, listing } from "./session.ts";

async function single(name: string, type: DataType, value: Value | null): Promise<ResultSet> {
  return listing([{ name, type }], [[value]]);
}

export const currentExecutors: Executors<SessionStatement["kind"]> = {
  "show-version": async () => listing(["Version", "BuildInfo"], [[version, "Headrace"]]),
  "show-functions": async (_, { dialect }) =>
    listing(
      ["FunctionName", "FunctionType", "ClassName(UDF)", "State"],
      listFunctions(dialect).map((it) => [...it, "", "AVAILABLE"]),
    ),
  "show-current-user": (_, { principal }) => single("CurrentUser", "STRING", principal.name),
  "show-current-dialect": (_, { dialect }) =>
    single("CurrentSqlDialect", "STRING", dialect.toUpperCase()),
  "show-current-database": ({ database }) => single("CurrentDatabase", "STRING", database),
  "show-current-time": ({ time }) => single("CurrentTimestamp", "TIMESTAMP", time),
};
