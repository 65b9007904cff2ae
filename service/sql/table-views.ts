/** Tables that are views over tree data. Each statement stores the whole of the view anew. */
import { requirePattern, requireTable as requirePrivilege } from "../../core/auth/checks.ts";
import {
  addColumns,
  dropColumn,
  requireColumn,
  withColumn,
  withComment,
} from "../../core/catalog/apply.ts";
import { findTable, requireTable } from "../../core/catalog/lookup.ts";
import type { Change, TableColumn, TableSchema } from "../../core/catalog/schema.ts";
import { type ErrorCode, fail, hasCode, quoted } from "../../core/errors.ts";
import { canonicalName, nodeOf, splitPath, textOf } from "../../core/path.ts";
import type {
  TableName,
  TableViewStatement,
  ViewAlteration,
  ViewColumn,
} from "../../core/statement.ts";
import type { DataType } from "../../core/tablet.ts";
import type { TableBasis } from "../../rpc/catalog.ts";
import { visibleSeries } from "./listings.ts";
import { changeCatalog, type Executors, type Session, tableDatabase } from "./session.ts";

type View = TableSchema & Required<Pick<TableSchema, "view">>;

const measurementOf = ({ name, from }: ViewColumn): string => from ?? nodeOf(name);

function showing(column: ViewColumn, measurement: string): ViewColumn {
  return { ...column, from: measurement === nodeOf(column.name) ? undefined : measurement };
}

/** The types of the measurements on the devices that lie no deeper than the view has tags. */
async function measurementTypes(
  session: Session,
  prefix: string,
  tagCount: number,
): Promise<Map<string, Set<DataType>>> {
  const depth = splitPath(prefix).length + tagCount;
  const types = new Map<string, Set<DataType>>();
  for await (const found of visibleSeries(session, [`${prefix}.**`])) {
    const near = found.filter(({ device }) => splitPath(device).length <= depth);
    for (const { name, type, view } of near.flatMap(({ series }) => series)) {
      if (!view) types.set(name, (types.get(name) ?? new Set<DataType>()).add(type));
    }
  }
  return types;
}

/** Gives each FIELD a type. With `findsFields`, a view that declares none gets one for each measurement. */
async function typedColumns(
  session: Session,
  prefix: string,
  declared: readonly ViewColumn[],
  findsFields: boolean,
): Promise<TableColumn[]> {
  requirePattern(session.principal, "READ_SCHEMA", `${prefix}.**`);
  const fields = declared.filter(({ category }) => category === "FIELD");
  const shown = fields.map(measurementOf);
  const twice = shown.find((it, at) => shown.indexOf(it) !== at);
  if (twice) fail("SQL_SEMANTIC", `Two columns show the measurement ${quoted(twice)}. Keep one.`);
  const findsAll = findsFields && fields.length === 0;
  const types =
    findsAll || fields.some(({ type }) => type === null)
      ? await measurementTypes(session, prefix, declared.length - fields.length)
      : new Map<string, Set<DataType>>();
  const found = (findsAll ? [...types.keys()] : []).map((measurement) =>
    showing(
      { name: canonicalName(textOf(measurement), "column"), type: null, category: "FIELD" },
      measurement,
    ),
  );
  return [...declared, ...found.sort((a, b) => (a.name < b.name ? -1 : 1))].map((column) => {
    const [type = null, other] = column.type
      ? [column.type]
      : (types.get(measurementOf(column)) ?? []);
    if (type && !other) return { ...column, type };
    const [subject, remedy] = [
      quoted(measurementOf(column)),
      `Give the column ${quoted(column.name)} its type`,
    ];
    if (type)
      fail(
        "TYPE_MISMATCH",
        `${subject} is both ${type} and ${other} below ${quoted(prefix)}. ${remedy}.`,
        { iotdbCode: 614 },
      );
    return fail("SERIES_NOT_FOUND", `No device of the view has a series ${subject}. ${remedy}.`, {
      iotdbCode: 528,
    });
  });
}

async function altered(
  session: Session,
  view: View,
  alteration: ViewAlteration,
): Promise<TableSchema> {
  const has = (name: string): boolean =>
    name === "time" || view.columns.some((it) => it.name === name);
  switch (alteration.kind) {
    case "rename":
      return { ...view, name: alteration.to };
    case "ttl":
      return { ...view, ttlMs: alteration.ttlMs };
    case "comment":
      return withComment(view, alteration);
    case "drop-column":
      return alteration.ifExists && !has(alteration.column)
        ? view
        : dropColumn(view, alteration.column);
    case "add-column": {
      const { column, ifNotExists } = alteration;
      if (has(column.name))
        return ifNotExists ? view : addColumns(view, [{ ...column, type: "STRING" }]);
      return {
        ...view,
        columns: await typedColumns(session, view.view.prefix, [...view.columns, column], false),
      };
    }
    case "rename-column": {
      const { column: name, to, ifExists } = alteration;
      if (ifExists && !has(name)) return view;
      const column = requireColumn(view, name);
      // A tag's place says which node it stands for. A field goes to the end, as in IoTDB.
      if (has(to)) return addColumns(view, [{ ...column, name: to }]);
      if (column.category === "TAG") return withColumn(view, name, { name: to });
      const { from } = showing({ ...column, name: to }, measurementOf(column));
      return addColumns(dropColumn(view, name), [{ ...column, name: to, from }]);
    }
  }
}

async function requireView({ env }: Session, { database, table }: TableName): Promise<View> {
  const schema = requireTable(await tableDatabase(env, database), table);
  if (schema.view) return schema as View;
  fail(
    "SQL_SEMANTIC",
    `${quoted(`${database}.${table}`)} is a table, and not a view. Use ALTER TABLE or DROP TABLE.`,
  );
}

/** Each step puts `schema` in the place of `before`, unless someone has changed that meanwhile. */
function store(
  session: Session,
  database: string,
  steps: readonly [table: string, before: TableSchema | null, schema: TableSchema | null][],
): Promise<void> {
  const changes = steps.map(
    ([table, , schema]): Change => ({ kind: "set-view", database, table, schema }),
  );
  const basis = steps.map(([table, schema]): TableBasis => ({ database, table, schema }));
  return changeCatalog(session, changes, [], basis);
}

async function unlessAbsent(ifExists: boolean, work: () => Promise<void>): Promise<void> {
  const absent: ErrorCode[] = ifExists ? ["DATABASE_NOT_FOUND", "TABLE_NOT_FOUND"] : [];
  await work().catch((error) => {
    if (!hasCode(error, ...absent)) throw error;
  });
}

export const tableViewExecutors: Executors<TableViewStatement["kind"]> = {
  async "create-table-view"({ database, schema, columns: declared, replaces }, session) {
    const { name } = schema;
    requirePrivilege(session.principal, "CREATE", database, name);
    const known = findTable(await tableDatabase(session.env, database), name);
    const before = replaces && known?.view ? known : null;
    if (before) requirePrivilege(session.principal, "ALTER", database, name);
    const columns = await typedColumns(session, schema.view.prefix, declared, true);
    await store(session, database, [[name, before, { ...schema, columns }]]);
  },

  "alter-table-view": (statement, session) =>
    unlessAbsent(statement.ifExists, async () => {
      const { database, table } = statement;
      requirePrivilege(session.principal, "ALTER", database, table);
      const view = await requireView(session, statement);
      const schema = await altered(session, view, statement.alteration);
      if (schema === view) return;
      if (schema.name === table) return store(session, database, [[table, view, schema]]);
      requirePrivilege(session.principal, "CREATE", database, schema.name);
      await store(session, database, [
        [schema.name, null, schema],
        [table, view, null],
      ]);
    }),

  "drop-table-view": (statement, session) =>
    unlessAbsent(statement.ifExists, async () => {
      const { database, table } = statement;
      requirePrivilege(session.principal, "DROP", database, table);
      await store(session, database, [[table, await requireView(session, statement), null]]);
    }),
};
