import { fail, quoted } from "../../../core/errors.ts";
import { instantOf } from "../../../core/statement/instant.ts";
import type { Literal, TableSelect } from "../../../core/statement/select.ts";
import type { Statement } from "../../../core/statement.ts";
import type { Model } from "../../../core/tablet.ts";
import { tableDeletion, treeDeletion } from "../deletion.ts";
import {
  choice,
  flag,
  list,
  optional,
  type ParseOptions,
  parenthesized,
  refused,
  rule,
  type Syntax,
  token,
  when,
} from "../syntax.ts";
import { WHERE } from "./condition.ts";
import {
  columnName,
  exactPath,
  measurement,
  name,
  pattern,
  requireDistinct,
  tableName,
} from "./names.ts";
import { opensQuery } from "./operators.ts";
import { tableSelect } from "./table-select.ts";
import { literalSyntax } from "./values.ts";

/** No measurement is spelled so: a node named "time" keeps its backticks. */
const TIME = "time";

function valuesSyntax(dialect: Model): Syntax<Literal[][]> {
  const run = choice(
    rule([token("rows")], ({ rows }) => rows as Literal[][]),
    rule([parenthesized(list(literalSyntax(dialect)))], (row) => [row]),
  );
  return rule(["VALUES", list(run)], (runs) => (runs.length === 1 ? runs[0] : runs.flat()));
}

/** Takes the times out of the rows. Without `columns` the time comes first. */
function timed(
  columns: string[] | null,
  rows: Literal[][],
  options: ParseOptions,
): { times: bigint[]; rows: Literal[][] } {
  requireDistinct(columns ?? [], "column");
  const width = columns?.length ?? rows[0].length;
  const timeAt = columns?.indexOf(TIME) ?? 0;
  if (timeAt < 0 && rows.length > 1 && options.dialect === "tree") {
    fail("SQL_SEMANTIC", "An INSERT of several rows needs a time column.");
  }
  if (timeAt >= 0 && width === 1) fail("SQL_SEMANTIC", "An INSERT needs a column beside the time.");
  const times = rows.map((row, at) => {
    if (row.length !== width) {
      fail(
        "SQL_SEMANTIC",
        `Row ${at + 1} has ${row.length} values, but there are ${width} columns.`,
      );
    }
    return timeAt < 0
      ? options.now
      : instantOf(row.splice(timeAt, 1)[0], options, `Row ${at + 1}: `);
  });
  return { times, rows };
}

function withoutTime(columns: string[]): string[] {
  return columns.filter((column) => column !== TIME);
}

const treeWrites: Syntax<Statement>[] = [
  rule(
    [
      "INSERT INTO",
      exactPath,
      parenthesized(
        list(
          choice(
            rule(["TIME|TIMESTAMP"], () => TIME),
            measurement,
          ),
        ),
      ),
      flag("ALIGNED"),
      choice(
        valuesSyntax("tree"),
        refused("SELECT", "INSERT with a query in the tree dialect", "Use SELECT … INTO."),
      ),
    ],
    (device, columns, aligned, rows, options) => ({
      kind: "insert",
      model: "tree",
      device,
      aligned,
      columns: withoutTime(columns),
      ...timed(columns, rows, options),
    }),
  ),
  rule(["DELETE FROM", list(pattern), WHERE.tree], (patterns, where, clock) => ({
    kind: "delete",
    deletion: treeDeletion(patterns, where, clock),
  })),
];

const assignment = rule(
  [
    columnName,
    "=",
    choice(
      literalSyntax("table"),
      refused(name, "An expression in UPDATE", "Set the attribute to a string."),
    ),
    optional(refused("||", "An expression in UPDATE", "Set the attribute to a string.")),
  ],
  (column, { kind, text }) => {
    if (kind === "string" || kind === "null")
      return { column, value: kind === "null" ? null : text };
    fail(
      "SQL_SEMANTIC",
      `UPDATE sets only attributes, which are STRING: put the value of ${quoted(column)} in single quotes.`,
    );
  },
);

const tableWrites: Syntax<Statement>[] = [
  rule(
    [
      "INSERT INTO",
      tableName,
      optional(when((peek) => !opensQuery(peek), parenthesized(list(columnName)))),
      choice<Literal[][] | TableSelect>(valuesSyntax("table"), tableSelect),
    ],
    (table, columns, given, options): Statement => {
      if (!Array.isArray(given)) {
        requireDistinct(columns ?? [], "column");
        return { kind: "insert-select", ...table, columns, select: given };
      }
      return {
        kind: "insert",
        model: "table",
        ...table,
        columns: columns && withoutTime(columns),
        ...timed(columns, given, options),
      };
    },
  ),
  rule(["UPDATE", tableName, "SET", list(assignment), WHERE.table], (table, assignments, where) => {
    requireDistinct(
      assignments.map(({ column }) => column),
      "column",
    );
    return { kind: "update", ...table, assignments, where };
  }),
  rule(["DELETE FROM", tableName, WHERE.table], (table, where, clock) => ({
    kind: "delete",
    deletion: tableDeletion(table, where, clock),
  })),
];

export const WRITES: Readonly<Record<Model, Syntax<Statement>[]>> = {
  tree: treeWrites,
  table: tableWrites,
};
