import { fail, quoted } from "../errors.ts";
import { isUnder } from "../path.ts";
import type { Model, Target } from "../tablet.ts";
import type { Database, TableSchema } from "./schema.ts";

export function findDatabase(
  databases: readonly Database[],
  model: Model,
  name: string,
): Database | undefined {
  return databases.find((database) => database.model === model && database.name === name);
}

export function requireDatabase(
  databases: readonly Database[],
  model: Model,
  name: string,
): Database {
  return (
    findDatabase(databases, model, name) ??
    fail("DATABASE_NOT_FOUND", `Database ${quoted(name)} does not exist.`, { name })
  );
}

/** The tree-model database in which `path` lies. Databases never nest, so there is at most one. */
export function databaseOfPath(databases: readonly Database[], path: string): Database | undefined {
  return databases.find(({ model, name }) => model === "tree" && isUnder(path, name));
}

export function databaseOfTarget(
  databases: readonly Database[],
  target: Target,
): Database | undefined {
  return target.model === "tree"
    ? databaseOfPath(databases, target.device)
    : findDatabase(databases, "table", target.database);
}

export function findTable(database: Database, name: string): TableSchema | undefined {
  return database.tables.find((table) => table.name === name);
}

export function requireTable(database: Database, name: string): TableSchema {
  return (
    findTable(database, name) ??
    fail("TABLE_NOT_FOUND", `Table ${quoted(`${database.name}.${name}`)} does not exist.`, { name })
  );
}

/** As `requireTable`, for what a view does not allow. */
export function requireBaseTable(database: Database, name: string): TableSchema {
  const table = requireTable(database, name);
  if (!table.view) return table;
  fail(
    "SQL_SEMANTIC",
    `${quoted(`${database.name}.${name}`)} is a view of ${table.view.prefix}.**, and holds no data. Write to those series, or change it with ALTER VIEW or DROP VIEW.`,
  );
}

/**
 * The database of read-only tables that describe the deployment. A real one of this name,
 * which an earlier release may have stored, takes its place.
 */
export const INFORMATION_SCHEMA = "information_schema";

export function refuseInformationSchema(database: string): void {
  if (database === INFORMATION_SCHEMA)
    fail("SQL_SEMANTIC", `The database ${quoted(database)} can only be queried.`);
}

/** The TAG columns in the order in which they make up a device id. */
export function tagNames(table: TableSchema): string[] {
  return table.columns.filter(({ category }) => category === "TAG").map(({ name }) => name);
}
