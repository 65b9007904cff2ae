import type { Change, TableColumn, TableSchema } from "../../core/catalog/schema.ts";
import type { Deletion, DeletionClause } from "../../core/deletion.ts";
import { splitPath, textOf } from "../../core/path.ts";
import { printPath, printTable, quoteName, quoteString } from "../../core/statement/spelling.ts";
import {
  ALL_TIME,
  loadRange,
  type Precision,
  type StoredRange,
  storeRange,
  TIME_MAX,
  TIME_MIN,
} from "../../core/time.ts";
import { printSeriesChange } from "./print-series.ts";

export { quoteName, quoteString };

function printTtl(ttlMs: number | null | undefined): string {
  return ttlMs === undefined ? "TTL=DEFAULT" : `TTL=${ttlMs ?? "'INF'"}`;
}

function printComment(comment: string | undefined): string {
  return comment === undefined ? "" : ` COMMENT ${quoteString(comment)}`;
}

function printColumn({ name, type, category, from, comment }: TableColumn): string {
  const source = from === undefined ? "" : ` FROM ${quoteName(textOf(from))}`;
  return `${quoteName(name)} ${type} ${category}${source}${printComment(comment)}`;
}

function timeColumn({ timeComment }: TableSchema): string {
  return `"time" TIMESTAMP TIME${printComment(timeComment)}`;
}

/** All that follows the name of a table or a view. `properties` go in its WITH clause. */
function printDefinition(schema: TableSchema, columns: string, properties: string): string {
  const { comment, view } = schema;
  const nodes = view ? splitPath(view.prefix).slice(1) : [];
  const source = ["root", ...nodes.map((node) => quoteName(textOf(node))), "**"].join(".");
  return [
    `(${columns})${printComment(comment)}`,
    ...(view?.restrict ? ["RESTRICT"] : []),
    ...(properties ? [`WITH (${properties})`] : []),
    ...(view ? [`AS ${source}`] : []),
  ].join(" ");
}

function printSchema(schema: TableSchema): string {
  const { columns, timeComment, ttlMs } = schema;
  const all = [
    ...(timeComment === undefined ? [] : [timeColumn(schema)]),
    ...columns.map(printColumn),
  ];
  return printDefinition(schema, all.join(", "), ttlMs === undefined ? "" : printTtl(ttlMs));
}

/** As SHOW CREATE TABLE and SHOW CREATE VIEW give it. `ttlMs` is the TTL that holds for it. */
export function printCreation(schema: TableSchema, ttlMs: number | null): string {
  const columns = [timeColumn(schema), ...schema.columns.map(printColumn)].join(",");
  const properties = `ttl=${ttlMs ?? "'INF'"}${schema.view ? "" : ", need_last_cache=true"}`;
  const definition = printDefinition(schema, columns, properties);
  return `CREATE ${schema.view ? "VIEW" : "TABLE"} ${quoteName(schema.name)} ${definition}`;
}

function dropDevices(table: string, devices: readonly DeletionClause["tags"][]): string[] {
  const range = storeRange(ALL_TIME);
  // IoTDB takes no OR here.
  return devices.map((tags) => {
    const where = testsOf({ tags, range }).join(" AND ");
    return `DELETE DEVICES FROM ${table}${where && ` WHERE ${where}`}`;
  });
}

function hasTime({ range }: { range: StoredRange }): boolean {
  const { start, end } = loadRange(range);
  return start <= end;
}

function testsOf({ tags, range }: DeletionClause): string[] {
  const { start, end } = loadRange(range);
  return [
    ...tags.map(
      ([tag, value]) =>
        `${quoteName(tag)} ${value === null ? "IS NULL" : `= ${quoteString(value)}`}`,
    ),
    ...(start > TIME_MIN ? [`time >= ${start}`] : []),
    ...(end < TIME_MAX ? [`time <= ${end}`] : []),
  ];
}

function deleteFrom(target: string, clauses: readonly DeletionClause[]): string[] {
  const alternatives = clauses.filter(hasTime).map((clause) => testsOf(clause).join(" AND "));
  if (alternatives.length === 0 || target === "") return [];
  if (alternatives.includes("")) return [`DELETE FROM ${target}`];
  const where = alternatives.length === 1 ? alternatives[0] : `(${alternatives.join(") OR (")})`;
  return [`DELETE FROM ${target} WHERE ${where}`];
}

function dropColumn(table: string, column: string): string[] {
  return [`ALTER TABLE IF EXISTS ${table} DROP COLUMN IF EXISTS ${quoteName(column)}`];
}

function printDeletion(deletion: Deletion): string[] {
  if (deletion.model === "tree") {
    return deleteFrom(deletion.patterns.map(printPath).join(", "), [
      { tags: [], range: deletion.range },
    ]);
  }
  // SQL can delete one column's cells, or the devices themselves, only by the drop that did so here.
  const table = printTable(deletion.database, deletion.table);
  if (deletion.devices) return [`DROP TABLE IF EXISTS ${table}`];
  return deletion.column === undefined
    ? deleteFrom(table, deletion.clauses)
    : dropColumn(table, deletion.column);
}

/** A rule here covers a path and all below it. IoTDB needs one for each, except at a database. */
function ttlTargets(path: string): string[] {
  const depth = splitPath(path).length;
  if (depth === 1) return ["root.**"];
  return depth === 2 ? [printPath(path)] : [printPath(path), `${printPath(path)}.**`];
}

function setTtl(path: string, ttlMs: number | null): string[] {
  return ttlTargets(path).map((target) => `SET TTL TO ${target} ${ttlMs ?? "INF"}`);
}

/**
 * The statements that make `change`, for IoTDB and Headrace alike; repeatable wherever IoTDB has
 * IF [NOT] EXISTS. Placement is left out, as it belongs to one deployment. Times are printed as
 * integers, so the receiver must have the same precision.
 */
export function printChange(change: Change, _precision: Precision): string[] {
  switch (change.kind) {
    case "create-database": {
      const { ttlMs } = change.options;
      const ttl = typeof ttlMs === "number" ? printTtl(ttlMs) : null;
      return change.model === "tree"
        ? [`CREATE DATABASE ${printPath(change.database)}${ttl ? ` WITH ${ttl}` : ""}`]
        : [
            `CREATE DATABASE IF NOT EXISTS ${quoteName(change.database)}${ttl ? ` WITH (${ttl})` : ""}`,
          ];
    }
    case "grow-database":
      return [];
    case "set-database-ttl":
      // Only a tree database has a dot in its name.
      return change.database.startsWith("root.")
        ? setTtl(change.database, change.ttlMs)
        : [`ALTER DATABASE ${quoteName(change.database)} SET PROPERTIES ${printTtl(change.ttlMs)}`];
    case "drop-database":
      return change.model === "tree"
        ? [`DELETE DATABASE ${printPath(change.database)}`]
        : [`DROP DATABASE IF EXISTS ${quoteName(change.database)}`];
    case "create-table": {
      const { database, schema } = change;
      return [
        `CREATE TABLE IF NOT EXISTS ${printTable(database, schema.name)} ${printSchema(schema)}`,
      ];
    }
    case "set-view": {
      const view = printTable(change.database, change.table);
      return [
        change.schema
          ? `CREATE OR REPLACE VIEW ${view} ${printSchema(change.schema)}`
          : `DROP VIEW IF EXISTS ${view}`,
      ];
    }
    case "set-column-type":
      return [
        `ALTER TABLE ${printTable(change.database, change.table)} ALTER COLUMN ${quoteName(change.column)} SET DATA TYPE ${change.type}`,
      ];
    case "set-comment": {
      const { database, table, column, comment } = change;
      const subject =
        column === undefined
          ? `TABLE ${printTable(database, table)}`
          : `COLUMN ${printTable(database, table)}.${quoteName(column)}`;
      return [`COMMENT ON ${subject} IS ${comment === null ? "NULL" : quoteString(comment)}`];
    }
    case "drop-devices":
      return dropDevices(printTable(change.database, change.table), change.devices);
    case "add-columns": {
      const table = printTable(change.database, change.table);
      return change.columns.map(
        (column) => `ALTER TABLE ${table} ADD COLUMN IF NOT EXISTS ${printColumn(column)}`,
      );
    }
    case "drop-column":
      return dropColumn(printTable(change.database, change.table), change.column);
    case "set-table-ttl":
      return [
        `ALTER TABLE ${printTable(change.database, change.table)} SET PROPERTIES ${printTtl(change.ttlMs)}`,
      ];
    case "drop-table":
      return [`DROP TABLE IF EXISTS ${printTable(change.database, change.table)}`];
    case "set-ttl":
      return setTtl(change.path, change.ttlMs);
    case "unset-ttl":
      return ttlTargets(change.path).map((target) => `UNSET TTL TO ${target}`);
    case "delete":
      return printDeletion(change.deletion);
    default:
      return printSeriesChange(change);
  }
}
