import { fail } from "../../../core/errors.ts";
import { canonicalName } from "../../../core/path.ts";
import type {
  Expression,
  FrameBound,
  FunctionCall,
  Query,
  WindowFrame,
  WindowSpecification,
} from "../../../core/statement/select.ts";
import {
  after,
  choice,
  flag,
  list,
  optional,
  type Peek,
  phrases,
  refused,
  refusedEach,
  rule,
  type Syntax,
  token,
  when,
} from "../syntax.ts";
import { columnName, name } from "./names.ts";
import { expressionSyntax, sortItems, spanSyntax } from "./operators.ts";

const CURRENT_ROW: FrameBound = { sign: 0, offset: null };
const WINDOW_WORDS = ["PARTITION", "ROWS", "RANGE", "GROUPS"];

function callOf(written: string, operands: readonly Expression[]): FunctionCall {
  return { kind: "call", name: written.toLowerCase(), written, operands, options: [] };
}

function string(text: string): Expression {
  return { kind: "literal", literal: { kind: "string", text } };
}

function frameSyntax(expression: Syntax<Expression>): Syntax<WindowFrame> {
  const sign = phrases({ PRECEDING: -1, FOLLOWING: 1 });
  const bound = choice<FrameBound>(
    rule(["CURRENT ROW"], () => CURRENT_ROW),
    rule(["UNBOUNDED", sign], (given) => ({ sign: given, offset: null })),
    rule([expression, sign], (offset, given) => ({ sign: given, offset })),
  );
  const bounds = choice(
    rule(["BETWEEN", bound, "AND", bound], (start, end) => ({ start, end })),
    rule([bound], (start) => ({ start, end: CURRENT_ROW })),
  );
  return rule(
    [phrases({ ROWS: "rows", RANGE: "range", GROUPS: "groups" }), bounds],
    (unit, { start, end }) => {
      const isEndless = (start.sign > 0 && !start.offset) || (end.sign < 0 && !end.offset);
      if (isEndless || start.sign > end.sign) {
        fail("SQL_SEMANTIC", "A window's frame cannot start after it ends.");
      }
      return { unit, start, end };
    },
  );
}

export function windowSyntax(expression: Syntax<Expression>): Syntax<WindowSpecification> {
  return rule(
    [
      "(",
      optional(when((peek) => !WINDOW_WORDS.includes(peek(1)), columnName)),
      optional(after("PARTITION BY", list(expression))),
      sortItems(expression),
      optional(frameSyntax(expression)),
      ")",
    ],
    (base, partitionBy, orderBy, frame) => ({
      base,
      partitionBy: partitionBy ?? [],
      orderBy,
      frame,
    }),
  );
}

/** Functions whose arguments are set apart by words. */
function wordedCalls(expression: Syntax<Expression>): Syntax<Expression>[] {
  const side = phrases({ LEADING: "ltrim", TRAILING: "rtrim", BOTH: "trim" });
  const trim = rule(
    ["TRIM (", side, optional(expression), "FROM", expression, ")"],
    (called, characters, text) => callOf(called, characters ? [text, characters] : [text]),
  );
  const hasSide = (peek: Peek): boolean =>
    peek(2) === "(" && ["LEADING", "TRAILING", "BOTH"].includes(peek(3)) && peek(4) !== ")";
  return [
    when(hasSide, trim),
    rule(["EXTRACT (", name, "FROM", expression, ")"], (field, time) =>
      callOf("extract", [string(field.toLowerCase()), time]),
    ),
    rule(["CURRENT_DATABASE"], () => callOf("current_database", [])),
    rule(["CURRENT_USER"], () => callOf("current_user", [])),
  ];
}

function callSyntax(expression: Syntax<Expression>): Syntax<Expression> {
  const star = rule(["*"], (): Expression[] => [{ kind: "word", word: "*" }]);
  const named = rule(
    [columnName],
    (base): WindowSpecification => ({ base, partitionBy: [], orderBy: [], frame: null }),
  );
  const nulls = phrases({ "IGNORE NULLS": true, "RESPECT NULLS": false });
  return rule(
    [
      token("name"),
      "(",
      flag("DISTINCT"),
      optional(choice(star, list(expression))),
      optional(spanSyntax(expression)),
      ")",
      optional(
        when(
          (peek) => peek(2) === "(",
          refused(
            "FILTER",
            "FILTER after an aggregate",
            "Filter its argument, as in sum(CASE WHEN test THEN x END).",
          ),
        ),
      ),
      optional(when((peek) => peek(2) === "NULLS", nulls)),
      optional(
        when((peek) => peek(2) !== "FROM", after("OVER", choice(windowSyntax(expression), named))),
      ),
    ],
    ({ text }, isDistinct, given, more, _, ignoresNulls, over) => {
      // `trim(characters FROM text)` has its subject last.
      const parts = /^trim$/i.test(text) ? [more, given] : [given, more];
      const call = callOf(
        text,
        parts.flatMap((part) => part ?? []),
      );
      return { ...call, isDistinct, ignoresNulls: ignoresNulls === true, over: over ?? undefined };
    },
  );
}

const column = rule([list(name, ".")], (parts): Expression => {
  const written = parts[parts.length - 1];
  if (parts.length > 2) {
    fail(
      "SQL_SEMANTIC",
      "A column is named as column or table.column. Paths belong to the tree dialect.",
    );
  }
  const qualifier = parts.length === 2 ? canonicalName(parts[0], "table") : null;
  return { kind: "column", qualifier, name: canonicalName(written, "column"), written };
});

export function tableExpression(query: Syntax<Query> | null): Syntax<Expression> {
  return expressionSyntax({
    model: "table",
    query,
    terms: (expression) => [
      ...wordedCalls(expression),
      ...refusedEach("ROLLUP, CUBE, GROUPING", "Combine a query for each grouping with UNION ALL."),
      when((peek) => peek(2) === "(", callSyntax(expression)),
      column,
    ],
  });
}
