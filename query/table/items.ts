/** The select list, with its stars spelled out. */
import { RE2JS } from "re2js";
import { fail, quoted } from "../../core/errors.ts";
import { COLUMNS_MAX } from "../../core/limits.ts";
import { compileRegex } from "../../core/pattern/regex.ts";
import { partsOf, replaceParts, requireBounded } from "../../core/statement/expression.ts";
import type { Expression, SelectBlock, SelectItem } from "../../core/statement/select.ts";
import { type Field, findField } from "./scope.ts";

export interface Item extends Pick<Field, "name" | "heading"> {
  readonly expression: Expression;
}

function itemOf(field: Field, place: number): Item {
  const { name, heading } = field;
  return {
    name,
    heading,
    expression: {
      kind: "column",
      qualifier: null,
      name: name ?? "",
      written: heading ?? "",
      place,
    },
  };
}

function itemsWhere(fields: readonly Field[], test: (field: Field) => boolean): Item[] {
  return fields.flatMap((field, place) => (test(field) ? itemOf(field, place) : []));
}

function named(heading: string | null, expression: Expression): Item {
  return { name: heading?.toLowerCase() ?? null, heading, expression };
}

/** `max(COLUMNS('^t'))` is one item for each column that matches. In its alias, `$1` is a group. */
function spread(
  { expression, alias }: SelectItem,
  fields: readonly Field[],
  place: number,
): Item[] | null {
  const isColumns = (part: Expression): boolean => part.kind === "call" && part.name === "columns";
  const patterns = partsOf(expression).flatMap((part) => {
    if (part.kind !== "call" || !isColumns(part)) return [];
    const [given] = part.operands;
    if (given?.kind === "word") return ".*";
    return given?.kind === "literal"
      ? given.literal.text
      : fail("SQL_SEMANTIC", "COLUMNS() takes * or a regular expression.");
  });
  if (patterns.length === 0) return null;
  if (new Set(patterns).size > 1) {
    fail("SQL_SEMANTIC", "The COLUMNS() of one expression must all have the same pattern.");
  }
  const matches = compileRegex(patterns[0], {
    code: "SQL_SEMANTIC",
    subject: "The pattern of COLUMNS()",
  });
  const found = itemsWhere(
    fields,
    ({ name, isHidden }) => name !== null && !isHidden && matches(name),
  );
  if (found.length === 0) fail("SQL_SEMANTIC", `No column matches ${quoted(patterns[0])}.`);
  const headingOf = ({ name, heading }: Item, at: number): string | null => {
    if (alias === null) return isColumns(expression) ? heading : `_col${place + at}_${name}`;
    const groups = RE2JS.compile(patterns[0]).exec(name as string);
    return alias.replace(/\$(\d)/g, (mark, group) => groups?.[Number(group)] ?? mark);
  };
  return found.map((item, at) =>
    named(
      headingOf(item, at),
      replaceParts(expression, (part) => (isColumns(part) ? item.expression : undefined)),
    ),
  );
}

/** A name that no field has may be the alias of an item. */
export function withAliases(
  expression: Expression,
  items: readonly Item[],
  fields: readonly Field[],
): Expression {
  return requireBounded(
    replaceParts(expression, (part) => {
      const mayBeAlias =
        part.kind === "column" &&
        part.qualifier === null &&
        part.place === undefined &&
        !findField(fields, part);
      return mayBeAlias ? items.find(({ name }) => name === part.name)?.expression : undefined;
    }),
  );
}

export function itemsOf(written: SelectBlock["items"], fields: readonly Field[]): Item[] {
  const items: Item[] = [];
  for (const item of written) {
    if ("allOf" in item) {
      const all = itemsWhere(fields, ({ qualifier, isHidden }) =>
        item.allOf === null ? !isHidden : qualifier === item.allOf,
      );
      if (all.length === 0)
        fail(
          "SQL_SEMANTIC",
          item.allOf === null
            ? "SELECT * needs FROM."
            : `There is no table ${quoted(item.allOf)} in FROM.`,
        );
      items.push(...all);
    } else {
      const { expression, alias } = item;
      const heading = alias ?? (expression.kind === "column" ? expression.written : null);
      items.push(
        ...(spread(item, fields, items.length) ?? [
          named(heading, withAliases(expression, items, fields)),
        ]),
      );
    }
    if (items.length > COLUMNS_MAX + 1)
      fail("TOO_LARGE", `A result has at most ${COLUMNS_MAX} columns beside the time.`);
  }
  return items;
}

/** In GROUP BY, ORDER BY and FILL, a number is a place in the select list. */
export function itemAt<T>(items: readonly T[], position: number, clause: string): T {
  return (
    items[position - 1] ??
    fail(
      "SQL_SEMANTIC",
      `${clause} names column ${position}, and the select list has ${items.length}.`,
    )
  );
}

export function positionIn(expression: Expression): number | null {
  return expression.kind === "literal" && expression.literal.kind === "integer"
    ? Number(expression.literal.text)
    : null;
}
