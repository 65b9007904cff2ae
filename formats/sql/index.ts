import { HeadraceError, quoted } from "../../core/errors.ts";
import type { Statement } from "../../core/statement.ts";
import type { Model } from "../../core/tablet.ts";
import { RESERVED_WORDS, statementSyntax } from "./grammar/statement.ts";
import { Parser } from "./parser.ts";
import { failAt, LEXEME_LABELS, type Lexeme, scan } from "./scanner.ts";
import { notSupported, type ParseOptions } from "./syntax.ts";

export { isQuery } from "../../core/statement.ts";
export type { ParseOptions };

/** Built at first use, which keeps them out of a Worker's start-up. */
const parsers: Partial<Record<Model, Parser<Statement>>> = {};

/** These reshape a whole query, so they are named ahead of whatever else it trips over first. */
function refuseQueryShapes(lexemes: readonly Lexeme[]): void {
  const words = lexemes.map(({ kind, text }) =>
    kind === "name" || kind === "symbol" ? text.toUpperCase() : "",
  );
  if (!["SELECT", "(", "DELETE", "UPDATE"].includes(words[0])) return;
  for (const [at, word] of words.entries()) {
    if (["JOIN", "UNION", "INTERSECT", "EXCEPT"].includes(word)) notSupported(word);
    if (word === "OVER" && words[at - 1] === ")") notSupported("A window function (OVER)");
    if (word === "SELECT" && words[at - 1] === "(") notSupported("A subquery");
  }
}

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

function describeExpected(expected: readonly string[]): string {
  const labels = expected.map((label) => (/^\w/.test(label) ? label : quoted(label)));
  return labels.length > 1 ? `${labels.slice(0, -1).join(", ")} or ${labels.at(-1)}` : labels[0];
}

/** One statement, with or without a final semicolon. */
export function parseStatement(sql: string, options: ParseOptions): Statement {
  const { dialect } = options;
  const lexemes = scan(sql, dialect);
  parsers[dialect] ??= new Parser(statementSyntax(dialect), RESERVED_WORDS[dialect]);
  try {
    const parsed = parsers[dialect].parse(lexemes, options);
    if (parsed.ok) return parsed.value;
    const { found, expected } = parsed;
    const actual = describeFound(found, lexemes[lexemes.indexOf(found) - 1], expected);
    failAt(
      "SQL_SYNTAX",
      sql,
      found.start,
      `expected ${describeExpected(expected)}, but found ${actual}`,
    );
  } catch (error) {
    if (error instanceof HeadraceError) refuseQueryShapes(lexemes);
    throw error;
  }
}
