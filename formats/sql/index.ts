import { distance } from "fastest-levenshtein";
import { fail, HeadraceError, hasCode, quoted } from "../../core/errors.ts";
import type { Expression } from "../../core/statement/select.ts";
import type { Statement } from "../../core/statement.ts";
import type { Model } from "../../core/tablet.ts";
import { RESERVED_WORDS, statementSyntax } from "./grammar/statement.ts";
import { treeExpression } from "./grammar/tree-expression.ts";
import { withParameters } from "./parameters.ts";
import { Parser } from "./parser.ts";
import { withPlace } from "./place.ts";
import { failAt, LEXEME_LABELS, type Lexeme, scan } from "./scanner.ts";
import { type ParseOptions, rule, token } from "./syntax.ts";

export { isQuery } from "../../core/statement.ts";
export type { ParseOptions };

/** Built at first use, which keeps them out of a Worker's start-up. */
const parsers: Partial<Record<Model, Parser<Statement>>> = {};

function describeFound(
  found: Lexeme,
  before: Lexeme | undefined,
  expected: readonly string[],
): string {
  // A password may also be a word that lacks its quotes, or the rest of a string closed too early.
  const mayBeSecret =
    expected.includes(LEXEME_LABELS.string) ||
    (before?.kind === "string" && before.end === found.start);
  const isOpaque = ["string", "quoted-name", "blob", "end"].includes(found.kind);
  const isPunctuation = found.kind === "symbol" && "(),;=".includes(found.text);
  return isOpaque || (mayBeSecret && !isPunctuation)
    ? LEXEME_LABELS[found.kind]
    : quoted(found.text);
}

/** Where all that `sign` stands among was expected, one label stands for it. */
const FAMILIES = [
  {
    sign: "CASE",
    label: "an expression",
    members:
      /^(an? .*|now\(\)|[-+(!*]|NOT|NULL|TRUE|FALSE|NAN|INFINITY|CASE|(TRY_)?CAST|EXISTS|EXTRACT|TRIM|CURRENT_\w+|TIME(STAMP)?)$/,
  },
  {
    sign: "%",
    label: "an operator",
    members: /^([-+*/%=<>!&|]+|AND|OR|NOT|IS|IN|BETWEEN|LIKE|REGEXP)$/,
  },
];

function describeExpected(all: readonly string[]): string {
  const expected = FAMILIES.reduce(
    (left, { sign, label, members }) =>
      left.includes(sign) ? [label, ...left.filter((it) => !members.test(it))] : left,
    all,
  );
  const labels = expected.map((label) => (/^\w/.test(label) ? label : quoted(label)));
  return labels.length > 1 ? `${labels.slice(0, -1).join(", ")} or ${labels.at(-1)}` : labels[0];
}

const CLAUSES = ["FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT"];

/** A misspelt keyword passes for an alias, so the error is found only at the token after it. */
function misspelling(before: Lexeme | undefined, expected: readonly string[]): string {
  const word = before?.kind === "name" ? before.text.toUpperCase() : "";
  const isNear = (clause: string): boolean =>
    [1, 2].includes(distance(word, clause)) && word[0] === clause[0];
  const meant = CLAUSES.find((clause) => expected.includes(clause) && isNear(clause));
  return meant ? `. Perhaps ${quoted(word)} is meant to be ${meant}` : "";
}

function parse<T>(parser: Parser<T>, sql: string, options: ParseOptions): T {
  const lexemes = withParameters(scan(sql, options.dialect), options.parameters ?? []);
  const parsed = parser.parse(lexemes, options);
  if (parsed.ok) return parsed.value;
  if ("error" in parsed) throw withPlace(parsed.error, sql, parsed);
  const { found, expected } = parsed;
  const before = lexemes[lexemes.indexOf(found) - 1];
  const actual = describeFound(found, before, expected);
  const cause = `expected ${describeExpected(expected)}, but found ${actual}`;
  failAt("SQL_SYNTAX", sql, found.start, cause + misspelling(before, expected));
}

function parseIn(dialect: Model, sql: string, options: ParseOptions): Statement {
  parsers[dialect] ??= new Parser(statementSyntax(dialect), RESERVED_WORDS[dialect]);
  return parse(parsers[dialect], sql, { ...options, dialect });
}

function isOfDialect(dialect: Model, sql: string, options: ParseOptions): boolean {
  try {
    parseIn(dialect, sql, { ...options, database: options.database ?? "any" });
    return true;
  } catch (error) {
    if (error instanceof HeadraceError) return false;
    throw error;
  }
}

/** One statement, with or without a final semicolon. */
export function parseStatement(sql: string, options: ParseOptions): Statement {
  try {
    return parseIn(options.dialect, sql, options);
  } catch (error) {
    const other = options.dialect === "tree" ? "table" : "tree";
    if (!hasCode(error, "SQL_SYNTAX", "SQL_SEMANTIC") || !isOfDialect(other, sql, options))
      throw error;
    const hint = `This is a statement of the ${other} dialect, and was sent in the ${options.dialect} dialect.`;
    fail(error.code, `${error.message} ${hint}`, error.details);
  }
}

let expressionParser: Parser<Expression> | undefined;

/** An expression of the tree dialect, as a view stores it. */
export function parseTreeExpression(
  sql: string,
  options: Omit<ParseOptions, "dialect">,
): Expression {
  const whole = rule(["SELECT", treeExpression, token("end")], (expression) => expression);
  expressionParser ??= new Parser(whole, RESERVED_WORDS.tree);
  return parse(expressionParser, `SELECT ${sql}`, { ...options, dialect: "tree" });
}
