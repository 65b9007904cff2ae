/** Tables that are views over tree data. */

import { fail, quoted } from "../../../core/errors.ts";
import { canonicalMeasurement, canonicalName, nodeOf, parsePath } from "../../../core/path.ts";
import type { Statement, ViewAlteration, ViewColumn } from "../../../core/statement.ts";
import { after, choice, flag, list, optional, phrases, rule, type Syntax } from "../syntax.ts";
import { columnName, dataType, ifExists, ifNotExists, name, tableName } from "./names.ts";
import { alteredTableTtl, properties, tableTtl, withProperties } from "./properties.ts";
import {
  addedColumn,
  columnOf,
  comment,
  newComment,
  role,
  type TimeColumn,
  withoutTime,
} from "./tables.ts";

/** Measurements keep their case, so a FIELD that is written with capitals shows the one that has them. */
const column = rule(
  [name, optional(dataType), role, optional(after("FROM", name)), comment],
  (written, type, given, source, remark): ViewColumn | TimeColumn => {
    const declared = columnOf(canonicalName(written, "column"), type, given, remark);
    if (declared.category === "FIELD") {
      const shown = source ?? written;
      return shown === declared.name
        ? declared
        : { ...declared, from: canonicalMeasurement(nodeOf(shown)) };
    }
    if (declared.category !== "ATTRIBUTE" && source === null) return declared;
    fail(
      "SQL_SEMANTIC",
      `A view's column ${quoted(written)} is a TAG, or a FIELD with or without FROM.`,
    );
  },
);

/** `**`, which no name can be taken for. Null stands for `*`. */
const ANY_NODES = true;

const node = choice<string | true | null>(
  name,
  rule(["*", flag("*")], (isDouble) => (isDouble ? ANY_NODES : null)),
  phrases({ "**": ANY_NODES }),
);

const source = rule([list(node, ".")], ([root, ...nodes]) => {
  const isSubtree = nodes.pop() === ANY_NODES && typeof root === "string";
  if (isSubtree && nodes.every((it) => typeof it === "string"))
    return parsePath([root, ...nodes.map(nodeOf)].join(".")).join(".");
  fail(
    "SQL_SEMANTIC",
    'A view shows all below one path: end it in ".**", and use no other wildcard.',
  );
});

const alteration = choice<ViewAlteration>(
  rule(["RENAME TO", name], (to) => ({ kind: "rename", to: canonicalName(to, "table") })),
  rule(["RENAME COLUMN", ifExists, columnName, "TO", columnName], (mayBeAbsent, renamed, to) => ({
    kind: "rename-column",
    column: renamed,
    to,
    ifExists: mayBeAbsent,
  })),
  rule(["ADD COLUMN", ifNotExists, column], (mayExist, added) => ({
    kind: "add-column",
    column: addedColumn(added),
    ifNotExists: mayExist,
  })),
  rule(["DROP COLUMN", ifExists, columnName], (mayBeAbsent, dropped) => ({
    kind: "drop-column",
    column: dropped,
    ifExists: mayBeAbsent,
  })),
  rule(["SET PROPERTIES", properties], (given) => ({ kind: "ttl", ...alteredTableTtl(given) })),
);

export const tableViewStatements: Syntax<Statement>[] = [
  ...["CREATE VIEW", "CREATE OR REPLACE VIEW"].map((words) =>
    rule(
      [
        words,
        tableName,
        "(",
        optional(list(column)),
        ")",
        comment,
        flag("RESTRICT"),
        withProperties,
        "AS",
        source,
      ],
      ({ database, table }, declared, remark, restrict, given, prefix): Statement => {
        const [columns, time] = withoutTime(declared);
        const view = { prefix, ...(restrict && { restrict }) };
        const schema = { name: table, ...tableTtl(given), ...remark, ...time, view };
        return {
          kind: "create-table-view",
          database,
          schema,
          columns,
          replaces: words.includes("REPLACE"),
        };
      },
    ),
  ),
  rule(["ALTER VIEW", ifExists, tableName, alteration], (mayBeAbsent, table, given) => ({
    kind: "alter-table-view",
    ...table,
    alteration: given,
    ifExists: mayBeAbsent,
  })),
  rule(["COMMENT ON VIEW", tableName, newComment], (table, given) => ({
    kind: "alter-table-view",
    ...table,
    alteration: { kind: "comment", comment: given },
    ifExists: false,
  })),
  rule(["DROP VIEW", ifExists, tableName], (mayBeAbsent, table) => ({
    kind: "drop-table-view",
    ...table,
    ifExists: mayBeAbsent,
  })),
];
