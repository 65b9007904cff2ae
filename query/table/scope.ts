/** What the names in a query of the table dialect stand for. */

import { fail, quoted } from "../../core/errors.ts";
import { RELATIONS_MAX } from "../../core/limits.ts";
import type { ColumnName, Query, Renaming } from "../../core/statement/select.ts";
import type { Catalog } from "../context.ts";
import { type Column, columnsIn, outerValue, type Typed } from "../expression/typed.ts";
import type { Environment } from "../functions/call.ts";
import type { Plan } from "../plan/plan.ts";

export interface Field {
  /** Null for a computed column without an alias. */
  readonly name: string | null;
  /** The name in the case in which it was written. */
  readonly heading: string | null;
  readonly qualifier: string | null;
  readonly column: Column;
  /** It is found only with its qualifier, as each side's column of a USING is. */
  readonly isHidden?: boolean;
  /** It is a bare NULL, which in a set operation takes the type of the other side. */
  readonly isUntyped?: boolean;
}

export interface Table {
  readonly plan: Plan;
  readonly fields: readonly Field[];
}

/** The query around a subquery. */
export interface Enclosing {
  readonly fields: readonly Field[];
  readonly parent: Enclosing | null;
  /** Those of its columns that the subquery uses. */
  readonly used: Set<Column>;
}

export interface Scope {
  readonly catalog: Catalog;
  readonly environment: Environment;
  readonly database: string | null;
  /** Those of WITH, each with the scope in which it was defined. */
  readonly queries: ReadonlyMap<
    string,
    Renaming & { readonly query: Query; readonly scope: Scope }
  >;
  readonly outer: Enclosing | null;
  /** Of the whole statement. */
  readonly counts: { relations: number; parts: number; outerNames: number };
  plan(query: Query, scope: Scope): Table;
}

/** Counted before it is planned, which keeps a long chain from the end of the stack. */
export function countRelation({ counts }: Scope): void {
  if (++counts.relations <= RELATIONS_MAX) return;
  fail(
    "TOO_LARGE",
    `A query has at most ${RELATIONS_MAX} tables, joins, subqueries, set operations and different windows.`,
  );
}

function spelled({ qualifier, name }: Pick<ColumnName, "qualifier" | "name">): string {
  return quoted(qualifier === null ? name : `${qualifier}.${name}`);
}

export function findField(
  fields: readonly Field[],
  wanted: Pick<ColumnName, "qualifier" | "name">,
): Field | undefined {
  const { qualifier, name } = wanted;
  const found = fields.filter(
    (it) => it.name === name && (qualifier === null ? !it.isHidden : it.qualifier === qualifier),
  );
  if (found.some(({ column }) => column !== found[0].column)) {
    fail(
      "SQL_SEMANTIC",
      `The column ${spelled(wanted)} is ambiguous. Put its table's name or alias before it.`,
    );
  }
  return found[0];
}

export function noSuchColumn(wanted: Pick<ColumnName, "qualifier" | "name">): never {
  fail(
    "COLUMN_NOT_FOUND",
    `There is no column ${spelled(wanted)} here. DESC lists a table's columns, and text goes in single quotes.`,
    { name: wanted.name, ...(wanted.qualifier !== null && { qualifier: wanted.qualifier }) },
  );
}

export function resolveColumn(wanted: ColumnName, fields: readonly Field[], scope: Scope): Typed {
  const own = wanted.place === undefined ? findField(fields, wanted) : fields[wanted.place];
  if (own) return own.column;
  for (let outer = scope.outer; outer; outer = outer.parent) {
    const found = findField(outer.fields, wanted);
    if (!found) continue;
    outer.used.add(found.column);
    scope.counts.outerNames++;
    return outerValue(found.column);
  }
  noSuchColumn(wanted);
}

/** What `first` and `last` go by, unless they are told. */
export function timeOf(fields: readonly Field[]): Column | undefined {
  const times = fields.filter(({ column }) => column.type === "TIMESTAMP");
  return (times.find(({ name }) => name === "time") ?? times[0])?.column;
}

/** The `time` of the table that has all the columns of `value`. */
export function ownTimeOf(value: Typed, fields: readonly Field[]): Column | undefined {
  const times = fields.filter(({ name, column }) => name === "time" && column.type === "TIMESTAMP");
  if (times.length < 2) return undefined;
  const used = columnsIn([value]);
  const tables = new Set(fields.flatMap((it) => (used.has(it.column.id) ? [it.qualifier] : [])));
  return tables.size === 1
    ? times.find(({ qualifier }) => tables.has(qualifier))?.column
    : undefined;
}

export function renamed({ plan, fields }: Table, { name, columns }: Renaming): Table {
  const shown = fields.filter((field) => !field.isHidden);
  if (columns && columns.length !== shown.length) {
    fail(
      "SQL_SEMANTIC",
      `${quoted(name)} names ${columns.length} columns, and its query has ${shown.length}.`,
    );
  }
  return {
    plan,
    fields: shown.map((field, at) => ({
      ...field,
      qualifier: name,
      ...(columns && { name: columns[at], heading: columns[at] }),
    })),
  };
}
