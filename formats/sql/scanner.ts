import { type ErrorCode, fail } from "../../core/errors.ts";
import {
  INSERT_CELLS_MAX,
  NESTING_MAX,
  PATH_CHARACTERS_MAX,
  TOKENS_MAX,
} from "../../core/limits.ts";
import type { Literal } from "../../core/statement/select.ts";
import type { Model } from "../../core/tablet.ts";
import { scanPlainRows } from "./plain-rows.ts";

/** How an error names each kind of token. */
export const LEXEME_LABELS = {
  name: "a name",
  "quoted-name": "a name",
  path: "a path",
  string: "a string",
  integer: "an integer",
  decimal: "a number",
  duration: "a duration such as 5m",
  "date-time": "a date-time",
  now: "now()",
  blob: "a blob such as X'CAFE'",
  rows: "(",
  symbol: "a symbol",
  end: "the end of the statement",
} as const;

export type LexemeKind = keyof typeof LEXEME_LABELS;

export interface Lexeme {
  readonly kind: LexemeKind;
  /** As written; but strings, blobs and quoted names are without their quoting. */
  readonly text: string;
  readonly start: number;
  readonly end: number;
  /** What a "rows" token holds. */
  readonly rows?: Literal[][];
}

const LETTER = String.raw`\w\u2E80-\u9FFF`;
const SPACE = /\s+/y;
const WORD = new RegExp(`[${LETTER}]+`, "y");
const ENDS_VALUE = new RegExp(`[${LETTER})\`]`);
const PATH = new RegExp(`(?:[${LETTER}*.]|\`[^\`]*\`){1,${PATH_CHARACTERS_MAX + 1}}`, "y");
const PRODUCT = new RegExp(`^(?:select\\*|[${LETTER}]+\\*[${LETTER}][^.]*$)`, "i");
/** In an expression, a star between two names multiplies. */
const FACTOR = new RegExp(
  `^(?:[${LETTER}*.]|\`[^\`]*\`)*?(?:[${LETTER}]|\`[^\`]*\`)(?=\\*[${LETTER}\`(])`,
);
const TARGET = new RegExp(
  `(?:[${LETTER}.]|::|\\$\\{\\d+\\}|\`[^\`]*\`){1,${PATH_CHARACTERS_MAX + 1}}`,
  "y",
);
const SYMBOL = /<=|=>|>=|<>|!=|==|&&|\|\||./suy;
const NUMERALS: readonly (readonly [LexemeKind, RegExp])[] = [
  [
    "date-time",
    /\d{4}[-/.]\d\d?[-/.]\d\d?(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?/iy,
  ],
  ["integer", new RegExp(String.raw`\d+(?![${LETTER}.])`, "y")],
  ["decimal", new RegExp(String.raw`(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?(?![${LETTER}.])`, "iy")],
  [
    "duration",
    new RegExp(String.raw`(?:\d{1,19}(?:mo|[mun]s|[ywdhms])){1,10}(?![${LETTER}.])`, "iy"),
  ],
];
const NOW = /now\s*\(\s*\)/iy;
const BLOB = /x'[^']*'/iy;

/** Both count from 1, and the column in UTF-16 units. */
export function positionOf(sql: string, offset: number): { line: number; column: number } {
  let line = 1;
  let lineStart = 0;
  for (let at = sql.indexOf("\n"); at >= 0 && at < offset; at = sql.indexOf("\n", at + 1)) {
    line++;
    lineStart = at + 1;
  }
  return { line, column: offset - lineStart + 1 };
}

export function failAt(code: ErrorCode, sql: string, offset: number, cause: string): never {
  const { line, column } = positionOf(sql, offset);
  fail(code, `Line ${line}, column ${column}: ${cause}.`, { line, column });
}

function matchEnd(pattern: RegExp, sql: string, start: number): number {
  pattern.lastIndex = start;
  return pattern.test(sql) ? pattern.lastIndex : -1;
}

/** Where the quoted text or comment at `start` ends: `start` if there is none, -1 if never. */
export function enclosureEnd(sql: string, start: number, dialect: Model): number {
  const quote = sql[start];
  if (quote === "'" || quote === '"' || quote === "`") {
    let close = sql.indexOf(quote, start + 1);
    while (close >= 0 && sql[close + 1] === quote) close = sql.indexOf(quote, close + 2);
    return close < 0 ? -1 : close + 1;
  }
  if (dialect === "table" && sql.startsWith("--", start)) {
    const close = sql.indexOf("\n", start);
    return close < 0 ? sql.length : close;
  }
  if (dialect === "table" && sql.startsWith("/*", start)) {
    const close = sql.indexOf("*/", start + 2);
    return close < 0 ? -1 : close + 2;
  }
  return start;
}

/** What a clause of the tree dialect holds, which decides what a star or a colon is. */
type Clause = "expressions" | "targets" | "views" | "paths";

const CLAUSES = new Map<string, Clause>([
  ["SELECT", "expressions"],
  ["WHERE", "expressions"],
  ["BY", "expressions"],
  ["HAVING", "expressions"],
  ["FROM", "paths"],
]);

/** The clauses whose paths may hold placeholders, and the words that are no path there. */
const KEYWORDS_AMONG_TARGETS: Partial<Record<Clause, RegExp>> = {
  targets: /^(from|aligned)$/i,
  views: /^as$/i,
};

function clauseAfter(word: string, clause: Clause, before: readonly Lexeme[]): Clause {
  if (word === "INTO" && clause === "expressions") return "targets";
  if (word === "VIEW" && before.length === 1 && /^create$/i.test(before[0].text)) return "views";
  return word === "AS" && clause === "views" ? "paths" : (CLAUSES.get(word) ?? clause);
}

/** Where a path of several nodes, or with a wildcard, ends; -1 if there is none at `start`. */
function pathEnd(sql: string, start: number, clause: Clause): number {
  const end = matchEnd(PATH, sql, start);
  if (end < 0) return -1;
  const factor = clause === "expressions" ? FACTOR.exec(sql.slice(start, end + 1)) : null;
  const text = factor?.[0] ?? sql.slice(start, end);
  // The star of `SELECT*FROM` and of `a*2` is no wildcard.
  const isSymbol =
    /^\*(from)?$/i.test(text) || (text[0] === "*" && ENDS_VALUE.test(sql[start - 1] ?? ""));
  if (isSymbol || PRODUCT.test(text)) return -1;
  return /[.*]/.test(text.replace(/`[^`]*`/g, "")) ? start + text.length : -1;
}

/** The token at `start`, or the end of the space or comment there. */
function scanOne(sql: string, start: number, dialect: Model, clause: Clause): Lexeme | number {
  const upTo = (kind: LexemeKind, end: number): Lexeme | null =>
    end < 0 ? null : { kind, text: sql.slice(start, end), start, end };
  const spaceEnd = matchEnd(SPACE, sql, start);
  if (spaceEnd >= 0) return spaceEnd;

  const keywords = KEYWORDS_AMONG_TARGETS[clause];
  const target = keywords && upTo("path", matchEnd(TARGET, sql, start));
  if (target && !keywords.test(target.text)) return target;

  const first = sql[start];
  if (first === "." || (first >= "0" && first <= "9")) {
    for (const [kind, pattern] of NUMERALS) {
      const numeral = upTo(kind, matchEnd(pattern, sql, start));
      if (numeral) return numeral;
    }
  }
  const path = dialect === "tree" ? upTo("path", pathEnd(sql, start, clause)) : null;
  if (path) return path;

  const end = enclosureEnd(sql, start, dialect);
  if (end < 0) {
    failAt("SQL_SYNTAX", sql, start, `expected a closing ${first === "/" ? "*/" : first} for this`);
  }
  if (end > start) {
    if (first === "-" || first === "/") return end;
    if (first === "`" && dialect === "table") {
      failAt("SQL_SYNTAX", sql, start, "expected double quotes around a name, not backticks");
    }
    const isName = first === (dialect === "tree" ? "`" : '"');
    const text = sql.slice(start + 1, end - 1).replaceAll(first + first, first);
    return { kind: isName ? "quoted-name" : "string", text, start, end };
  }

  const blob = upTo("blob", matchEnd(BLOB, sql, start));
  if (blob) {
    const text = blob.text.slice(2, -1).replace(/\s/g, "");
    if (text.length % 2 === 0 && !/[^\da-f]/i.test(text)) return { ...blob, text };
    failAt("SQL_SYNTAX", sql, start, "expected pairs of hex digits in this blob");
  }
  return (
    upTo("now", matchEnd(NOW, sql, start)) ??
    upTo("name", matchEnd(WORD, sql, start)) ??
    (upTo("symbol", matchEnd(SYMBOL, sql, start)) as Lexeme)
  );
}

/**
 * The tokens of one statement, the last of kind "end". This is not chevrotain's lexer, which
 * cannot be stopped at a limit and would make millions of tokens of a large INSERT.
 */
export function scan(sql: string, dialect: Model): Lexeme[] {
  const lexemes: Lexeme[] = [];
  let depth = 0;
  let cells = 0;
  let inValues = false;
  let clause = "paths" as Clause;
  let cases = 0;
  for (let at = 0; at < sql.length; ) {
    const plain = inValues && depth === 0 ? scanPlainRows(sql, at, INSERT_CELLS_MAX - cells) : null;
    cells += plain?.cells ?? 0;
    const next: Lexeme | number = plain
      ? { kind: "rows", text: "(", start: at, end: plain.end, rows: plain.rows }
      : scanOne(sql, at, dialect, clause);
    if (typeof next === "number") {
      at = next;
      continue;
    }
    if (next.kind === "symbol") depth += Number(next.text === "(") - Number(next.text === ")");
    const word: string = next.kind === "name" ? next.text.toUpperCase() : "";
    if (word === "VALUES") inValues = /^insert$/i.test(lexemes[0]?.text ?? "");
    if (dialect === "tree" && depth === 0) clause = clauseAfter(word, clause, lexemes);
    cases = Math.max(0, cases + Number(word === "CASE") - Number(word === "END"));
    if (depth + cases > NESTING_MAX) {
      failAt("SQL_SYNTAX", sql, at, `expected at most ${NESTING_MAX} nested parentheses and CASEs`);
    }
    if (lexemes.push(next) > TOKENS_MAX || cells > INSERT_CELLS_MAX) {
      const limit = `${TOKENS_MAX} tokens, and an INSERT at most ${INSERT_CELLS_MAX} values`;
      fail("TOO_LARGE", `A statement has at most ${limit}. Split it into several.`);
    }
    at = next.end;
  }
  lexemes.push({ kind: "end", text: "", start: sql.length, end: sql.length });
  return lexemes;
}
