import { fail, quoted } from "../../../core/errors.ts";
import {
  canonicalDevice,
  canonicalMeasurement,
  canonicalName,
  nodeOf,
  parsePattern,
} from "../../../core/path.ts";
import { ALL_PATHS, isExactOrSubtree } from "../../../core/pattern/path-pattern.ts";
import type { TableName } from "../../../core/statement.ts";
import { DATA_TYPES, type DataType } from "../../../core/tablet.ts";
import type { Lexeme } from "../scanner.ts";
import {
  after,
  choice,
  flag,
  optional,
  type ParseOptions,
  phrases,
  refused,
  rule,
  type Syntax,
  token,
} from "../syntax.ts";

const nameToken = choice(token("name"), token("quoted-name"));

/** Any name, in the case in which it was written. */
export const name = rule([nameToken], (lexeme) => lexeme.text);
export const text = rule([token("string")], (lexeme) => lexeme.text);
/** A pipe, topic, user or role, which people also write as a string. */
export const objectName = choice(name, text);

export const ifExists = flag("IF EXISTS", (peek) => peek(2) === "EXISTS");
export const ifNotExists = flag("IF NOT EXISTS", (peek) => peek(2) === "NOT");

export const dataType: Syntax<DataType> = choice(
  phrases(Object.fromEntries(DATA_TYPES.map((type) => [type, type]))),
  refused("OBJECT", "The type OBJECT", "Use BLOB."),
);

export function requireDistinct(names: readonly string[], what: string): void {
  const seen = new Set<string>();
  for (const one of names) {
    if (seen.has(one)) fail("SQL_SEMANTIC", `The ${what} ${quoted(one)} is given twice. Keep one.`);
    seen.add(one);
  }
}

// The table model.

export const databaseName = rule([name], (written) => canonicalName(written, "database"));
export const columnName = rule([name], (written) => canonicalName(written, "column"));

export function currentDatabase({ database }: ParseOptions): string {
  if (database) return canonicalName(database, "database");
  fail(
    "SQL_SEMANTIC",
    'No database is selected. Name it in the statement, as in farm.pumps, or set "database" in the request.',
  );
}

export const tableName = rule(
  [name, optional(after(".", name))],
  (first, second, options): TableName => ({
    database: second === null ? currentDatabase(options) : canonicalName(first, "database"),
    table: canonicalName(second ?? first, "table"),
  }),
);

// The tree model.

function spelled(lexeme: Lexeme): string {
  return lexeme.kind === "quoted-name" ? nodeOf(lexeme.text) : lexeme.text;
}

/** A node may look like a duration: `5m` is a fair name for a series. */
const node = rule([choice(nameToken, token("duration"))], spelled);
const writtenPath = choice(
  rule([token("path")], spelled),
  rule(["ROOT"], () => "root"),
);

export const measurement = rule([node], canonicalMeasurement);
export const pattern = rule([writtenPath], (path) => parsePattern(path).join("."));
/** A path without wildcards, at least one node below `root`. */
export const exactPath = rule([writtenPath], canonicalDevice);
export const optionalPattern = rule([optional(pattern)], (given) => given ?? ALL_PATHS);

/** A pattern below a FROM path, or a whole one if it starts at `root`. */
export const suffix = rule(
  [
    choice(
      node,
      rule([token("path")], spelled),
      rule(["*"], () => "*"),
    ),
  ],
  (path) =>
    /^root\./i.test(path)
      ? parsePattern(path).join(".")
      : parsePattern(`root.${path}`).slice(1).join("."),
);

/** An exact path, or one that ends in `.**`: all that TTLs and grants can name. */
export const subtree = rule([pattern], (path) => {
  if (isExactOrSubtree(path)) return path;
  fail("INVALID_PATH", `${quoted(path)} must be an exact path, or one that ends in ".**".`);
});
