import { fail, quoted } from "../../../core/errors.ts";
import type { SqlDialect } from "./backend.ts";

// A custom query is run as a subquery, in which no dialect's grammar allows a write. This guard
// keeps it there: its parentheses balance and it has no semicolon. For that it must find strings and
// comments exactly where the server will, so it refuses whatever a server might read in two ways.

const SINGLE_QUOTED = "'[^']*'";
const DOUBLE_QUOTED = '"[^"]*"';
const BACKTICKED = "`[^`]*`";
const BLOCK_COMMENT = String.raw`/\*[^]*?\*/`;

interface Lexicon {
  readonly comments: readonly string[];
  /** A doubled quote reads as two strings side by side, which ends in the same place. */
  readonly quotes: readonly string[];
  /** Characters that start a parameter, a variable or another kind of string. */
  readonly refused: RegExp;
}

const LEXICONS: Record<SqlDialect, Lexicon> = {
  sqlite: {
    comments: [String.raw`--[^\n]*`, BLOCK_COMMENT],
    quotes: [SINGLE_QUOTED, DOUBLE_QUOTED, BACKTICKED, String.raw`\[[^\]]*\]`],
    refused: /^[?$@:#[]$/,
  },
  postgresql: {
    comments: [String.raw`--[^\n\r]*`, BLOCK_COMMENT],
    quotes: [SINGLE_QUOTED, DOUBLE_QUOTED],
    refused: /^\$$/,
  },
  mysql: {
    comments: [String.raw`(?:#|--(?=[\x00-\x20\x7f]|$))[^\n]*`, BLOCK_COMMENT],
    quotes: [SINGLE_QUOTED, DOUBLE_QUOTED, BACKTICKED],
    refused: /^\?$/,
  },
};

/** The words by which a statement that starts like a query can still write or lock. */
const WRITING_WORD = /^(into|update|delete)$/i;
/** What SQLite lets a SELECT call although it writes. A name may stand in any kind of quotes. */
const SQLITE_WRITING_TABLE = /^\W?pragma_optimize\W?$/i;
const SQLITE_WRITING_FUNCTION = /^\W?(optimize|load_extension|fts3_tokenizer)\W?$/i;

interface Token {
  readonly text: string;
  readonly at: number;
}

function refuse(cause: string): never {
  fail("INVALID_VALUE", `it must be one SELECT that changes nothing, but ${cause}.`);
}

function tokenize(sql: string, dialect: SqlDialect): Token[] {
  const { comments, quotes, refused } = LEXICONS[dialect];
  const lexer = new RegExp(
    String.raw`(\s+|${comments.join("|")})|(${quotes.join("|")})|[A-Za-z_\x80-\uffff][\w$\x80-\uffff]*|/\*|[^]`,
    "g",
  );
  const tokens: Token[] = [];
  for (const { 0: text, 1: blank, 2: string, index: at } of sql.matchAll(lexer)) {
    const where = `at character ${at + 1}`;
    if (blank !== undefined) {
      // PostgreSQL nests comments, and MySQL runs those that start with "!".
      if (/^\/\*(M?!|.*\/\*)/s.test(blank)) refuse(`the comment ${where} is nested or executable`);
      continue;
    }
    if (string === undefined) {
      if (/^(['"`]|\/\*)$/.test(text)) refuse(`the quote or comment ${where} is never closed`);
      if (refused.test(text)) refuse(`it has ${quoted(text)} ${where}, and takes no parameters`);
    } else if (dialect !== "sqlite" && endsInEscape(string)) {
      refuse(`the string ${where} has a backslash before a quote. Double the quote instead`);
    }
    tokens.push({ text, at });
  }
  return tokens;
}

/** Whether a backslash escapes the closing quote depends on the server's settings. */
function endsInEscape(string: string): boolean {
  let backslashes = 0;
  while (string[string.length - 2 - backslashes] === "\\") backslashes++;
  return backslashes % 2 === 1;
}

/** The query without its final semicolon. */
export function checkedSelect(sql: string, dialect: SqlDialect): string {
  if (sql.includes("\0")) refuse("it holds a NUL character");
  const tokens = tokenize(sql, dialect);
  let end = sql.length;
  while (tokens.at(-1)?.text === ";") end = tokens.pop()?.at ?? end;
  const first = tokens.find((token) => token.text !== "(");
  if (!first) refuse("it is empty");
  if (!/^(select|with)$/i.test(first.text)) refuse(`it starts with ${quoted(first.text)}`);
  let depth = 0;
  tokens.forEach(({ text, at }, index) => {
    const where = `at character ${at + 1}`;
    if (text === ";") refuse(`a second statement follows the semicolon ${where}`);
    if (text === "(") depth++;
    if (text === ")" && --depth < 0) refuse(`the parenthesis ${where} closes nothing`);
    const called = tokens[index + 1]?.text === "(";
    const writes =
      (WRITING_WORD.test(text) && tokens[index - 1]?.text !== ".") ||
      (dialect === "sqlite" &&
        (SQLITE_WRITING_TABLE.test(text) || (called && SQLITE_WRITING_FUNCTION.test(text))));
    if (writes) refuse(`it has ${quoted(text)} ${where}`);
  });
  if (depth > 0) refuse("a parenthesis is never closed");
  return sql.slice(0, end);
}

const IDENTIFIER = /^[\p{L}_][\p{L}\p{N}_$]*(-[\p{L}\p{N}_$]+)*$/u;
/** PostgreSQL's limit, the least of the three. */
const IDENTIFIER_CHARACTERS_MAX = 63;

/** A name in the dialect's quotes, and so matched as written. A table's may have a qualifier. */
export function quoteIdentifier(
  name: string,
  dialect: SqlDialect,
  what: "table" | "column",
): string {
  const parts = name.trim().split(".");
  const legal = (part: string): boolean =>
    part.length <= IDENTIFIER_CHARACTERS_MAX && IDENTIFIER.test(part);
  if (parts.length > (what === "table" ? 2 : 1) || !parts.every(legal)) {
    fail(
      "INVALID_VALUE",
      `a ${what} name is 1 to ${IDENTIFIER_CHARACTERS_MAX} letters, digits and underscores. For anything else, give a subscribe-query.`,
    );
  }
  // Not SQLite's double quotes: it reads them as a string when no column has the name.
  const quote = dialect === "postgresql" ? '"' : "`";
  return parts.map((part) => quote + part + quote).join(".");
}
