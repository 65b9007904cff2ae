import type { TableSchema } from "../../core/catalog/schema.ts";
import { fail, quoted } from "../../core/errors.ts";
import { nodeOf } from "../../core/path.ts";
import type { Relation } from "../../core/statement/select.ts";
import type { Category } from "../../core/tablet.ts";
import { TIME_MIN } from "../../core/time.ts";
import { type Column, constant, newColumn, TRUE } from "../expression/typed.ts";
import { compare } from "../functions/comparison.ts";
import type { Plan, Scan } from "../plan/plan.ts";
import { planJoin } from "./join.ts";
import { countRelation, renamed, type Scope, type Table } from "./scope.ts";
import { planTableFunction } from "./table-functions.ts";

export function scanOf(database: string, schema: TableSchema): Scan {
  const time = newColumn("time", "TIMESTAMP");
  const columns = schema.columns.map(({ name, type }) => newColumn(name, type));
  const ofCategory = (category: Category): Column[] =>
    columns.filter((_, at) => schema.columns[at].category === category);
  return {
    kind: "scan",
    source: { kind: "table", database, schema },
    time,
    tags: ofCategory("TAG"),
    attributes: ofCategory("ATTRIBUTE"),
    fields: schema.columns.flatMap(({ name, category, from }, at) =>
      category === "FIELD"
        ? { column: columns[at], name: schema.view ? (from ?? nodeOf(name)) : name }
        : [],
    ),
    filter: TRUE,
    columns: [time, ...columns],
    descending: false,
  };
}

export function tableOf(
  plan: Plan & { readonly columns: readonly Column[] },
  qualifier: string,
): Table {
  return {
    plan,
    fields: plan.columns.map((column) => ({
      name: column.name,
      heading: column.name,
      qualifier,
      column,
    })),
  };
}

/** Storage knows the TTLs of what it holds, but not that of a view over it. */
function unexpired(database: string, schema: TableSchema, { catalog }: Scope): Scan {
  const scan = scanOf(database, schema);
  const start = schema.view ? catalog.firstAlive(database, schema.name) : TIME_MIN;
  if (start === TIME_MIN) return scan;
  return { ...scan, filter: compare(">=", scan.time, constant("TIMESTAMP", start), catalog) };
}

function planTable(
  { database: given, name }: Extract<Relation, { kind: "table" }>,
  scope: Scope,
): Table {
  const named = given === null ? scope.queries.get(name) : undefined;
  if (named) return renamed(scope.plan(named.query, named.scope), named);
  const database =
    given ??
    scope.database ??
    fail(
      "SQL_SEMANTIC",
      `No database is selected for ${quoted(name)}. Name it in the statement, as in farm.pumps, or set "database" in the request.`,
      { name },
    );
  const table = scope.catalog.table(database, name);
  if (!("rows" in table)) return tableOf(unexpired(database, table, scope), name);
  const columns = table.columns.map((it) => newColumn(it.name, it.type));
  return tableOf({ kind: "rows", columns, rows: () => table.rows() }, name);
}

export function planRelation(relation: Relation, scope: Scope): Table {
  if (relation.kind === "alias") return renamed(planRelation(relation.relation, scope), relation);
  if (relation.kind === "query") return scope.plan(relation.query, scope);
  countRelation(scope);
  if (relation.kind === "table") return planTable(relation, scope);
  if (relation.kind === "function")
    return planTableFunction(relation, planRelation(relation.data, scope), scope);
  return planJoin(
    relation,
    planRelation(relation.left, scope),
    planRelation(relation.right, scope),
    scope,
  );
}
