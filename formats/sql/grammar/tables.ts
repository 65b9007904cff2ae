import type { TableColumn } from "../../../core/catalog/schema.ts";
import { fail, hasCode, quoted } from "../../../core/errors.ts";
import { canonicalName } from "../../../core/path.ts";
import type { Statement, ViewColumn } from "../../../core/statement.ts";
import type { Category, DataType } from "../../../core/tablet.ts";
import { tableDeletion } from "../deletion.ts";
import {
  after,
  choice,
  flag,
  list,
  notSupported,
  optional,
  phrases,
  refused,
  rule,
  type Syntax,
} from "../syntax.ts";
import { WHERE } from "./condition.ts";
import {
  columnName,
  currentDatabase,
  databaseName,
  dataType,
  ifExists,
  ifNotExists,
  name,
  requireDistinct,
  tableName,
  text,
} from "./names.ts";
import { alteredTableTtl, properties, tableTtl, withProperties } from "./properties.ts";
import { page } from "./values.ts";

export const comment = rule([optional(after("COMMENT", text))], (given) =>
  given === null ? {} : { comment: given },
);

export const role = optional(
  phrases<Category | "TIME">({ TAG: "TAG", ATTRIBUTE: "ATTRIBUTE", FIELD: "FIELD", TIME: "TIME" }),
);

/** The time column, which every table has and no schema lists. */
export interface TimeColumn {
  readonly name: "time";
  readonly category: "TIME";
  readonly comment?: string;
}

export function columnOf(
  name: string,
  type: DataType | null,
  role: Category | "TIME" | null,
  remark: { comment?: string },
): ViewColumn | TimeColumn {
  if (role === "TIME" && name !== "time")
    notSupported(
      'A time column with another name than "time"',
      'Name it "time", and give it an alias in queries.',
    );
  if (name === "time") {
    if ((role ?? "TIME") === "TIME" && (type ?? "TIMESTAMP") === "TIMESTAMP")
      return { name, category: "TIME", ...remark };
    fail("SQL_SEMANTIC", 'The column "time" can only be declared as TIMESTAMP TIME.');
  }
  if (role === "TAG" || role === "ATTRIBUTE") {
    if ((type ?? "STRING") === "STRING") return { name, type: "STRING", category: role, ...remark };
    fail("SQL_SEMANTIC", `The ${role} column ${quoted(name)} must be a STRING, not ${type}.`);
  }
  return { name, type, category: "FIELD", ...remark };
}

const column = rule(
  [columnName, optional(dataType), role, comment],
  (...[name, type, given, remark]) => {
    const declared = columnOf(name, type, given, remark);
    if (declared.category === "TIME" || declared.type !== null)
      return declared as TableColumn | TimeColumn;
    fail("SQL_SEMANTIC", `The FIELD column ${quoted(name)} needs a data type.`);
  },
);

/** The declared columns apart from the time, and the comment on that. */
export function withoutTime<T extends ViewColumn>(
  declared: (T | TimeColumn)[] | null,
): [T[], { timeComment?: string }] {
  const all = declared ?? [];
  requireDistinct(
    all.map(({ name }) => name),
    "column",
  );
  const timeComment = all.find(({ category }) => category === "TIME")?.comment;
  return [
    all.filter((it): it is T => it.category !== "TIME"),
    timeComment === undefined ? {} : { timeComment },
  ];
}

export function addedColumn<T extends ViewColumn>(declared: T | TimeColumn): T {
  return (
    withoutTime<T>([declared])[0][0] ??
    fail("COLUMN_EXISTS", 'Every table has the column "time" already.')
  );
}

export const newComment = after("IS", choice(text, phrases({ NULL: null })));

type Alteration = (table: { database: string; table: string; ifExists: boolean }) => Statement;

const alteration = choice<Alteration>(
  rule(["ADD COLUMN", ifNotExists, column], (ifColumnNotExists, added) => (table) => ({
    kind: "add-column",
    ...table,
    column: addedColumn(added),
    ifColumnNotExists,
  })),
  rule(["DROP COLUMN", ifExists, columnName], (ifColumnExists, dropped) => (table) => ({
    kind: "drop-column",
    ...table,
    column: dropped,
    ifColumnExists,
  })),
  rule(["SET PROPERTIES", properties], (given) => (table) => ({
    kind: "set-table-ttl",
    ...table,
    ...alteredTableTtl(given),
  })),
  refused(
    "RENAME",
    "ALTER TABLE RENAME",
    "Create the new table or column, and fill it with INSERT INTO … SELECT.",
  ),
  rule(
    ["ALTER COLUMN", ifExists, columnName, "SET DATA TYPE", dataType],
    (ifColumnExists, altered, type) => (table) => ({
      kind: "set-column-type",
      ...table,
      column: altered,
      type,
      ifColumnExists,
    }),
  ),
);

export const tableStatements: Syntax<Statement>[] = [
  rule(
    [
      "CREATE TABLE",
      ifNotExists,
      tableName,
      optional(
        refused(
          "AS",
          "CREATE TABLE AS",
          "Create the table, and fill it with INSERT INTO … SELECT.",
        ),
      ),
      "(",
      optional(list(column)),
      ")",
      comment,
      withProperties,
    ],
    (mayExist, { database, table }, _, declared, remark, given) => {
      const [columns, time] = withoutTime(declared);
      const schema = { name: table, columns, ...tableTtl(given), ...remark, ...time };
      return { kind: "create-table", database, schema, ifNotExists: mayExist };
    },
  ),
  rule(["ALTER TABLE", ifExists, tableName, alteration], (mayBeAbsent, table, alter) =>
    alter({ ...table, ifExists: mayBeAbsent }),
  ),
  rule(["DROP TABLE", ifExists, tableName], (mayBeAbsent, table) => ({
    kind: "drop-table",
    ...table,
    ifExists: mayBeAbsent,
  })),
  rule(
    ["SHOW TABLES", flag("DETAILS"), optional(after("FROM|IN", databaseName))],
    (details, database, options) => ({
      kind: "show-tables",
      database: database ?? currentDatabase(options),
      details,
    }),
  ),
  rule(["COMMENT ON TABLE", tableName, newComment], (table, given) => ({
    kind: "set-comment",
    ...table,
    comment: given,
  })),
  rule(["COMMENT ON COLUMN", list(name, "."), newComment], (names, given, options) => {
    if (names.length < 2 || names.length > 3)
      fail("SQL_SEMANTIC", "Name the column with its table, as in pumps.rpm or farm.pumps.rpm.");
    const [written, table, database] = names.reverse();
    return {
      kind: "set-comment",
      database:
        database === undefined ? currentDatabase(options) : canonicalName(database, "database"),
      table: canonicalName(table, "table"),
      column: canonicalName(written, "column"),
      comment: given,
    };
  }),
  rule(["DELETE DEVICES FROM", tableName, WHERE.table], (table, where, clock) => {
    const statement = { kind: "drop-devices", ...table, where, clauses: null } as const;
    try {
      const deletion = tableDeletion(table, where, clock);
      return deletion.model === "table" ? { ...statement, clauses: deletion.clauses } : statement;
    } catch (error) {
      if (hasCode(error, "SQL_SEMANTIC")) return statement;
      throw error;
    }
  }),
  rule(["SHOW CREATE", phrases({ TABLE: false, VIEW: true }), tableName], (ofView, table) => ({
    kind: "show-creation",
    ...table,
    ofView,
  })),
  rule(["DESC|DESCRIBE", tableName, flag("DETAILS")], (table, details) => ({
    kind: "describe",
    ...table,
    details,
  })),
  rule(["SHOW DEVICES FROM", tableName, WHERE.table, page], (table, where, rows) => ({
    kind: "show-table-devices",
    ...table,
    where,
    ...rows,
  })),
  rule(["COUNT DEVICES FROM", tableName, WHERE.table], (table, where) => ({
    kind: "count-table-devices",
    ...table,
    where,
  })),
];
