import { requirePattern, requireTable as requirePrivilege } from "../../core/auth/checks.ts";
import { requireTable, tagNames } from "../../core/catalog/lookup.ts";
import type { Change, TableSchema } from "../../core/catalog/schema.ts";
import type { Deletion } from "../../core/deletion.ts";
import { fail, quoted } from "../../core/errors.ts";
import type { DataStatement, Insert } from "../../core/statement.ts";
import type { ColumnSchema, Tablet, Target } from "../../core/tablet.ts";
import { columnsOfLiterals, inferType } from "../../core/write/literals.ts";
import { checkTablet } from "../../formats/tablet/check.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { databasesMatching } from "../regions.ts";
import { ingest } from "../write/ingest.ts";
import { typesForWrite } from "../write/known-types.ts";
import { patternsWithin } from "./series.ts";
import { changeCatalog, clockOf, type Executors, type Session, tableDatabase } from "./session.ts";
import { updateAttributes } from "./update.ts";

function requireColumn(table: TableSchema, name: string): ColumnSchema {
  return (
    table.columns.find((column) => column.name === name) ??
    fail(
      "COLUMN_NOT_FOUND",
      `Table ${quoted(table.name)} has no column ${quoted(name)}. Add it with ALTER TABLE.`,
    )
  );
}

/** Each column's schema; null for a new series that is given only nulls. */
async function schemasOf(
  insert: Insert,
  { env, principal }: Session,
): Promise<(ColumnSchema | null)[]> {
  if (insert.model === "table") {
    requirePrivilege(principal, "INSERT", insert.database, insert.table);
    const table = requireTable(await tableDatabase(env, insert.database), insert.table);
    return insert.columns?.map((name) => requireColumn(table, name)) ?? [...table.columns];
  }
  const paths = insert.columns.map((name) => `${insert.device}.${name}`);
  for (const path of paths) requirePattern(principal, "WRITE_DATA", path);
  const known = (await typesForWrite(env, [insert.device], insert.columns)).get(insert.device);
  return insert.columns.map((name, at) => {
    const type = known?.get(name) ?? inferType(insert.rows.map((row) => row[at]));
    return type && { name, type, category: "FIELD" };
  });
}

async function tabletOf(insert: Insert, session: Session): Promise<Tablet> {
  const schemas = await schemasOf(insert, session);
  const { length } = insert.rows[0];
  if (length !== schemas.length) {
    fail(
      "SQL_SEMANTIC",
      `The table has ${schemas.length} columns besides time, and each row gives ${length}.`,
    );
  }
  const target: Target =
    insert.model === "tree"
      ? { model: "tree", device: insert.device, aligned: insert.aligned }
      : { model: "table", database: insert.database, table: insert.table };
  const columns = columnsOfLiterals(target, schemas, insert.rows, clockOf(session));
  return checkTablet({ ...target, timestamps: BigInt64Array.from(insert.times), columns });
}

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
  async insert(insert, session) {
    const { env, principal, key } = session;
    const { expiredRows } =
      (await key?.earlierReply()) ??
      (await ingest(env, [await tabletOf(insert, session)], { principal, key }));
    session.expiredRows = expiredRows;
  },

  update: updateAttributes,

  async delete({ deletion }, session) {
    await changeCatalog(session, await changesOf(deletion, session), ["DATABASE_NOT_FOUND"]);
  },
};
