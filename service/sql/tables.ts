import {
  requireTable as requirePrivilege,
  seesDatabase,
  seesTable,
} from "../../core/auth/checks.ts";
import { ROOT } from "../../core/auth/grants.ts";
import { findTable, requireBaseTable, requireTable, tagNames } from "../../core/catalog/lookup.ts";
import type { Change } from "../../core/catalog/schema.ts";
import { ttlOfTable } from "../../core/catalog/ttl.ts";
import type { ErrorCode } from "../../core/errors.ts";
import { fail, quoted } from "../../core/errors.ts";
import { DELETE_CLAUSES_MAX } from "../../core/limits.ts";
import type { ResultSet } from "../../core/result.ts";
import type { TableName, TableStatement } from "../../core/statement.ts";
import { ALL_TIME, covers, loadRange, storeRange } from "../../core/time.ts";
import { printCreation } from "../../formats/sql/print.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { describeTables, informationTable, isInformationSchema } from "./information-schema.ts";
import {
  changeCatalog,
  type Executors,
  listing,
  type Session,
  type StatementOf,
  tableDatabase,
} from "./session.ts";
import { countDevices, matchingDevices, showDevices } from "./table-devices.ts";
import { tableViewExecutors } from "./table-views.ts";

const TABLE_DETAILS = [
  "Status",
  "Comment",
  "TableType",
  { name: "NeedLastCache", type: "BOOLEAN" } as const,
];

function alter(
  session: Session,
  privilege: "ALTER" | "DROP",
  change: Change & TableName,
  ifExists: boolean,
  tolerated: readonly ErrorCode[] = [],
): Promise<void> {
  requirePrivilege(session.principal, privilege, change.database, change.table);
  const absent: ErrorCode[] = ifExists ? ["DATABASE_NOT_FOUND", "TABLE_NOT_FOUND"] : [];
  return changeCatalog(session, [change], [...absent, ...tolerated]);
}

/**
 * A condition on tags alone is stored as it is, and so holds for devices that only another site has.
 * Any other stands for the devices that meet it now.
 */
async function dropDevices(
  statement: StatementOf<"drop-devices">,
  session: Session,
): Promise<ResultSet> {
  const { database, table, clauses: given } = statement;
  requirePrivilege(session.principal, "DELETE", database, table);
  const tags = tagNames(requireBaseTable(await tableDatabase(session.env, database), table));
  const isOfTags = given?.every(
    (it) => covers(loadRange(it.range), ALL_TIME) && it.tags.every(([name]) => tags.includes(name)),
  );
  const clauses = given && isOfTags ? [...given] : [];
  const principal = isOfTags ? ROOT : session.principal;
  let count = 0;
  for await (const { id } of matchingDevices(
    { ...session, principal, replica: undefined },
    statement,
  )) {
    count++;
    if (isOfTags) continue;
    if (count > DELETE_CLAUSES_MAX)
      fail(
        "TOO_LARGE",
        `That is over ${DELETE_CLAUSES_MAX} devices. Select them by their tags with =, or in several statements.`,
      );
    clauses.push({
      tags: tags.map((tag, at) => [tag, id[at + 1] ?? null]),
      range: storeRange(ALL_TIME),
    });
  }
  // The deletion is for the readers that take deletions and no changes of schema.
  const changes: Change[] = [
    { kind: "delete", database, deletion: { model: "table", database, table, clauses } },
    { kind: "drop-devices", database, table, devices: clauses.map((it) => it.tags) },
  ];
  await changeCatalog(session, clauses.length > 0 ? changes : []);
  return listing(["num_of_deleted_devices"], [[String(count)]]);
}

export const tableExecutors: Executors<TableStatement["kind"]> = {
  async "create-table"({ database, schema, ifNotExists }, session) {
    requirePrivilege(session.principal, "CREATE", database, schema.name);
    const change: Change = { kind: "create-table", database, schema };
    await changeCatalog(session, [change], ifNotExists ? ["TABLE_EXISTS"] : []);
  },

  "add-column": ({ database, table, column, ifExists, ifColumnNotExists }, session) =>
    alter(
      session,
      "ALTER",
      { kind: "add-columns", database, table, columns: [column] },
      ifExists,
      ifColumnNotExists ? ["COLUMN_EXISTS"] : [],
    ),

  "drop-column": ({ kind, database, table, column, ifExists, ifColumnExists }, session) =>
    alter(
      session,
      "ALTER",
      { kind, database, table, column },
      ifExists,
      ifColumnExists ? ["COLUMN_NOT_FOUND"] : [],
    ),

  "set-table-ttl": ({ ifExists, ...change }, session) => alter(session, "ALTER", change, ifExists),

  "set-column-type": ({ ifExists, ifColumnExists, ...change }, session) =>
    alter(session, "ALTER", change, ifExists, ifColumnExists ? ["COLUMN_NOT_FOUND"] : []),

  async "set-comment"(change, session) {
    const { database, table } = change;
    requirePrivilege(session.principal, "ALTER", database, table);
    const { view } = requireTable(await tableDatabase(session.env, database), table);
    if (!view || change.column === undefined) return alter(session, "ALTER", change, false);
    const alteration = { ...change, kind: "comment" } as const;
    await tableViewExecutors["alter-table-view"](
      { kind: "alter-table-view", database, table, alteration, ifExists: false },
      session,
    );
  },

  async "drop-table"({ ifExists, ...change }, session) {
    requirePrivilege(session.principal, "DROP", change.database, change.table);
    const [database] = await schemaCatalog(session.env).databases([
      { model: "table", name: change.database },
    ]);
    if (database && findTable(database, change.table)) requireBaseTable(database, change.table);
    await alter(session, "DROP", change, ifExists);
  },

  "drop-devices": dropDevices,

  async "show-creation"({ database: name, table, ofView }, { env, principal }) {
    if (!seesTable(principal, name, table)) requirePrivilege(principal, "SELECT", name, table);
    const database = await tableDatabase(env, name);
    const schema = requireTable(database, table);
    if (ofView && !schema.view)
      fail("SQL_SEMANTIC", `${quoted(table)} is a table, and not a view. Use SHOW CREATE TABLE.`);
    const word = schema.view ? "View" : "Table";
    return listing(
      [word, `Create ${word}`],
      [[table, printCreation(schema, ttlOfTable(database, table))]],
    );
  },

  async "show-tables"({ database: name, details }, session) {
    const { env, principal } = session;
    const isSystem = await isInformationSchema(session, name);
    if (!isSystem && !seesDatabase(principal, "table", name))
      requirePrivilege(principal, "SELECT", name, null);
    const tables = describeTables(session, isSystem ? null : await tableDatabase(env, name));
    const columns = ["TableName", "TTL(ms)", ...(details ? TABLE_DETAILS : [])];
    return listing(
      columns,
      tables.map((it) => [it.name, ...it.details].slice(0, columns.length)),
    );
  },

  async describe({ database: name, table, details }, session) {
    const { env, principal } = session;
    const isSystem = await isInformationSchema(session, name);
    if (isSystem) informationTable(table, session);
    else if (!seesTable(principal, name, table)) requirePrivilege(principal, "SELECT", name, table);
    const database = isSystem ? null : await tableDatabase(env, name);
    const tables = describeTables(
      session,
      database && { ...database, tables: [requireTable(database, table)] },
    );
    const columns = [
      "ColumnName",
      "DataType",
      "Category",
      ...(details ? ["Status", "Comment"] : []),
    ];
    const rows = tables.flatMap((it) => (it.name === table ? it.columns : []));
    return listing(
      columns,
      rows.map((row) => row.slice(0, columns.length)),
    );
  },

  "show-table-devices": showDevices,
  "count-table-devices": countDevices,
};
