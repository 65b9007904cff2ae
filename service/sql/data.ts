import { requirePattern, requireTable as requirePrivilege } from "../../core/auth/checks.ts";
import { requireTable, tagNames } from "../../core/catalog/lookup.ts";
import type { Change } from "../../core/catalog/schema.ts";
import type { Deletion } from "../../core/deletion.ts";
import { fail, quoted } from "../../core/errors.ts";
import type { DataStatement } from "../../core/statement.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { databasesMatching } from "../regions.ts";
import { insertRows } from "./insert.ts";
import { patternsWithin } from "./series.ts";
import { changeCatalog, type Executors, type Session, tableDatabase } from "./session.ts";
import { updateAttributes } from "./update.ts";

/** One change for each database that the deletion reaches. */
async function changesOf(deletion: Deletion, { env, principal }: Session): Promise<Change[]> {
  if (deletion.model === "tree") {
    for (const pattern of deletion.patterns) requirePattern(principal, "WRITE_DATA", pattern);
    return databasesMatching(await schemaCatalog(env).databases(), deletion.patterns).map(
      (database) => ({
        kind: "delete",
        database: database.name,
        deletion: { ...deletion, patterns: patternsWithin(database, deletion.patterns) },
      }),
    );
  }
  const { database, table } = deletion;
  requirePrivilege(principal, "DELETE", database, table);
  const tags = tagNames(requireTable(await tableDatabase(env, database), table));
  const [stray] = deletion.clauses
    .flatMap((clause) => clause.tags)
    .filter(([name]) => !tags.includes(name));
  if (stray)
    fail(
      "SQL_SEMANTIC",
      `DELETE selects by time and by TAG columns, and ${quoted(stray[0])} is neither.`,
    );
  return [{ kind: "delete", database, deletion }];
}

export const dataExecutors: Executors<DataStatement["kind"]> = {
  insert: insertRows,

  update: updateAttributes,

  async delete({ deletion }, session) {
    await changeCatalog(session, await changesOf(deletion, session), ["DATABASE_NOT_FOUND"]);
  },
};
