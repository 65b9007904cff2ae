import { addDuration, type Clock, multiplyDuration } from "../../../core/local-time.ts";
import { requireBounded } from "../../../core/statement/expression.ts";
import { instantOf } from "../../../core/statement/instant.ts";
import type {
  Arithmetic,
  Comparison,
  Expression,
  Operator,
  Query,
  SortItem,
  Test,
} from "../../../core/statement/select.ts";
import { DATA_TYPES, type DataType, type Model } from "../../../core/tablet.ts";
import {
  after,
  choice,
  flag,
  keyword,
  list,
  many,
  optional,
  type Peek,
  parenthesized,
  phrases,
  recursive,
  refused,
  rule,
  type Syntax,
  when,
} from "../syntax.ts";
import { constantSyntax, duration } from "./values.ts";

const writtenType = rule([keyword(DATA_TYPES)], ({ text }) => ({
  type: text.toUpperCase() as DataType,
  written: text,
}));

function operation(operator: Operator, ...operands: Expression[]): Expression {
  return requireBounded({ kind: "operation", operator, operands });
}

function negate(operand: Expression): Expression {
  if (operand.kind !== "literal" || !/^[\d.I]/.test(operand.literal.text)) {
    return operation("negate", operand);
  }
  const { kind, text } = operand.literal;
  return kind === "integer" || kind === "decimal"
    ? { kind: "literal", literal: { kind, text: `-${text}` } }
    : operation("negate", operand);
}

/** `now() - 1h` becomes one literal, which DELETE can take too. */
function calculate(
  operator: Operator,
  left: Expression,
  right: Expression,
  clock: Clock,
): Expression {
  const isShift = (operator === "+" || operator === "-") && right.kind === "duration";
  if (!isShift || left.kind !== "literal" || !["instant", "integer"].includes(left.literal.kind)) {
    return operation(operator, left, right);
  }
  const shift = multiplyDuration(right.duration, operator === "+" ? 1 : -1);
  const time = addDuration(instantOf(left.literal, clock), shift, clock);
  return { kind: "literal", literal: { kind: "instant", text: time.toString() } };
}

function chain(
  operand: Syntax<Expression>,
  operators: Syntax<Arithmetic | "||">,
): Syntax<Expression> {
  const step = rule([operators, operand], (operator, right) => ({ operator, right }));
  return rule([operand, many(step)], (first, steps, clock) =>
    steps.reduce((left, { operator, right }) => calculate(operator, left, right, clock), first),
  );
}

function joined(operator: "and" | "or", terms: Syntax<Expression[]>): Syntax<Expression> {
  return rule(
    [terms],
    (operands): Expression =>
      operands.length === 1 ? operands[0] : { kind: "operation", operator, operands },
  );
}

export const comparison = phrases<Comparison>({
  "=|==": "=",
  "!=|<>": "!=",
  "<": "<",
  "<=": "<=",
  ">": ">",
  ">=": ">=",
});

const AFTER_QUERY = [")", "UNION", "INTERSECT", "EXCEPT", "ORDER", "LIMIT", "OFFSET"];

/** Whether the parenthesis at `distance` opens a query, and not a value or a join that starts with one. */
export function opensQuery(peek: Peek, distance = 1): boolean {
  if (peek(distance) !== "(") return false;
  if (["SELECT", "WITH", "TABLE"].includes(peek(distance + 1))) return true;
  if (!opensQuery(peek, distance + 1)) return false;
  let at = distance + 2;
  for (let depth = 1; depth > 0 && peek(at) !== ""; at++) {
    depth += Number(peek(at) === "(") - Number(peek(at) === ")");
  }
  return AFTER_QUERY.includes(peek(at));
}

/** What follows the first operand of a predicate. */
type Predicate = (subject: Expression) => Expression;

function test(operator: Test, others: readonly Expression[], isNegated = false): Predicate {
  return (subject) => ({ kind: "operation", operator, operands: [subject, ...others], isNegated });
}

function predicateSyntax(
  value: Syntax<Expression>,
  query: Syntax<Query> | null,
): Syntax<Predicate> {
  const quantified =
    (inner: Query, operator: Comparison, all: boolean): Predicate =>
    (subject) => ({ kind: "subquery", query: inner, use: { operator, all }, operands: [subject] });
  const values = rule([parenthesized(list(value))], (given) => test("in", given));
  const members = query
    ? choice(
        when(
          opensQuery,
          rule([parenthesized(query)], (it) => quantified(it, "=", false)),
        ),
        values,
      )
    : values;
  const negatable = choice<Predicate>(
    rule(["BETWEEN", value, "AND", value], (low, high) => test("between", [low, high])),
    after("IN", members),
    rule(["LIKE", value, optional(after("ESCAPE", value))], (pattern, marker) =>
      test("like", marker ? [pattern, marker] : [pattern]),
    ),
    rule(["REGEXP", value], (pattern) => test("regexp", [pattern])),
  );
  type Compared = (operator: Comparison) => Predicate;
  const withValue = rule(
    [value],
    (right): Compared =>
      (operator) =>
      (left) =>
        operation(operator, left, right),
  );
  const withQuery =
    query &&
    rule(
      [phrases({ "ANY|SOME": false, ALL: true }), parenthesized(query)],
      (all, inner): Compared =>
        (operator) =>
          quantified(inner, operator, all),
    );
  const compared = withQuery
    ? choice(
        when((peek) => opensQuery(peek, 2), withQuery),
        withValue,
      )
    : withValue;
  return choice<Predicate>(
    rule([comparison, compared], (operator, right) => right(operator)),
    rule(
      ["IS", flag("NOT"), choice(phrases({ NULL: null }), after("DISTINCT FROM", value))],
      (isNegated, other) =>
        other ? test("is distinct", [other], isNegated) : test("is null", [], isNegated),
    ),
    rule(["NOT", negatable], (inner) => (subject) => {
      const made = inner(subject);
      return made.kind === "operation" ? { ...made, isNegated: true } : operation("not", made);
    }),
    negatable,
  );
}

function caseSyntax(expression: Syntax<Expression>): Syntax<Expression> {
  const branch = rule(["WHEN", expression, "THEN", expression], (condition, result) => [
    condition,
    result,
  ]);
  const subject = optional(when((peek) => peek(1) !== "WHEN", expression));
  return rule(
    ["CASE", subject, branch, many(branch), optional(after("ELSE", expression)), "END"],
    (given, first, others, otherwise) => {
      const branches = [first, ...others].flatMap(([condition, result]) => [
        given ? operation("=", given, condition) : condition,
        result,
      ]);
      return { kind: "case", operands: otherwise ? [...branches, otherwise] : branches };
    },
  );
}

/** In the tree dialect a series may be called `case`. */
function startsCase(peek: Peek): boolean {
  if (peek(2) === "FROM" || peek(2) === "AS") return false;
  for (let at = 2; !["", "FROM", "CASE"].includes(peek(at)) || at === 2; at++) {
    if (peek(at) === "WHEN") return true;
  }
  return false;
}

export interface Dialect {
  readonly model: Model;
  /** Null where subqueries cannot stand. */
  readonly query: Syntax<Query> | null;
  /** Its function calls and names, in the order in which they are tried. */
  terms(expression: Syntax<Expression>): Syntax<Expression>[];
}

export function expressionSyntax({ model, query, terms }: Dialect): Syntax<Expression> {
  const isTree = model === "tree";
  const expression: Syntax<Expression> = recursive((): Syntax<Expression> => disjunction);
  const cast = rule(
    [phrases({ CAST: false, TRY_CAST: true }), "(", expression, "AS", writtenType, ")"],
    (isTry, operand, type): Expression => ({ kind: "cast", operands: [operand], isTry, ...type }),
  );
  const subqueries = query
    ? [
        when(
          opensQuery,
          rule(
            [parenthesized(query)],
            (it): Expression => ({ kind: "subquery", query: it, use: "scalar", operands: [] }),
          ),
        ),
        rule(
          ["EXISTS (", query, ")"],
          (it): Expression => ({ kind: "subquery", query: it, use: "exists", operands: [] }),
        ),
      ]
    : [
        when(
          (peek) => peek(2) === "SELECT",
          refused(
            "(",
            "A subquery in this statement",
            "Run it first, and write its result in its place.",
          ),
        ),
      ];
  const primary = choice<Expression>(
    rule([constantSyntax(model)], (literal) => ({ kind: "literal", literal })),
    ...subqueries,
    parenthesized(expression),
    when((peek) => !isTree || startsCase(peek), caseSyntax(expression)),
    when((peek) => peek(2) === "(", cast),
    ...terms(expression),
    rule([duration], (given) => ({ kind: "duration", duration: given })),
  );
  const signed = rule([many(phrases({ "-": true, "+": false })), primary], (signs, operand) =>
    signs.reduce((inner, isMinus) => (isMinus ? negate(inner) : inner), operand),
  );
  const product = chain(signed, phrases({ "*": "*", "/": "/", "%": "%" }));
  const sum = chain(product, phrases({ "+": "+", "-": "-" }));
  const value = isTree ? sum : chain(sum, phrases({ "||": "||" }));
  const predicate = rule([value, optional(predicateSyntax(value, query))], (subject, tested) =>
    tested ? tested(subject) : subject,
  );
  const negation = rule(
    [many(rule([isTree ? "NOT|!" : "NOT"], () => true)), predicate],
    (nots, term) => nots.reduce((inner) => operation("not", inner), term),
  );
  const conjunction = joined("and", list(negation, isTree ? "AND|&&|&" : "AND"));
  const disjunction = rule(
    [joined("or", list(conjunction, isTree ? "OR|||" : "OR"))],
    requireBounded,
  );
  return expression;
}

export function sortItem(expression: Syntax<Expression>): Syntax<SortItem> {
  return rule(
    [
      expression,
      optional(phrases({ ASC: false, DESC: true })),
      optional(after("NULLS", phrases({ FIRST: true, LAST: false }))),
    ],
    (by, descending, nullsFirst): SortItem => ({
      expression: by,
      descending: descending === true,
      nullsFirst: nullsFirst === true,
    }),
  );
}

/** An optional ORDER BY clause. */
export function sortItems(expression: Syntax<Expression>): Syntax<SortItem[]> {
  return rule([optional(after("ORDER BY", list(sortItem(expression))))], (given) => given ?? []);
}

/** The arguments of `substring(s FROM 1 FOR 2)` after the first. */
export function spanSyntax(expression: Syntax<Expression>): Syntax<Expression[]> {
  return rule(["FROM", expression, optional(after("FOR", expression))], (start, length) =>
    length ? [start, length] : [start],
  );
}
