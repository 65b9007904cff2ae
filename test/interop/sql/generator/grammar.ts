/**
 * Expands templates into SQL, and beside it into DuckDB's dialect. In a template,
 *
 * - `{name}` is any rule of that symbol, and `{a|b|}` is one of the texts;
 * - `{name!}` is an operand, put in parentheses if it has an operator of its own;
 * - `{name@1}` is the same text wherever the template repeats it.
 */
import type { Random } from "../../../workload/random.ts";

/**
 * A template that DuckDB reads as it is, or one with its translation, in which `$0` is the first
 * placeholder. A translation of null says that DuckDB has no equal.
 */
export type Rule = string | [template: string, duckdb: string | null];

export interface Context {
  random: Random;
  zone: string;
  /** Prefers the rules that DuckDB can run. */
  isPortable: boolean;
}

/** An expression nests by its `branches` and ends in its `leaves`. */
export type Production =
  Rule[] | { leaves: Rule[]; branches: Rule[] } | ((context: Context) => Rule);
export type Grammar = Record<string, Production>;

export interface Expansion {
  sql: string;
  duckdb: string | null;
}

const PLACEHOLDER = /\{([a-zA-Z]+!?(?:@\d)?|[^{}]*\|[^{}]*)\}/g;
/** The chance of a branch at each depth. */
const BRANCH_PERCENT = [65, 40, 20];

export function iotdbOnly(...templates: string[]): Rule[] {
  return templates.map((template) => [template, null]);
}

/** The text without what is quoted or in parentheses. */
export function outermost(sql: string): string {
  let text = sql.replace(/'[^']*'/g, "''");
  for (let before = ""; before !== text; ) [before, text] = [text, text.replace(/\([^()]*\)/g, "")];
  return text;
}

export function expand(rule: Rule, grammar: Grammar, context: Context, depth = 0): Expansion {
  const [template, translation] = typeof rule === "string" ? [rule, undefined] : rule;
  const bound = new Map<string, Expansion>();
  const parts = Array.from(template.matchAll(PLACEHOLDER), ([, name]) => {
    const part = bound.get(name) ?? expandSymbol(name.replace(/@\d$/, ""), grammar, context, depth);
    if (/@\d$/.test(name)) bound.set(name, part);
    return part;
  });
  const filled = (side: keyof Expansion): string => {
    let at = 0;
    return template.replace(PLACEHOLDER, () => parts[at++][side] ?? "");
  };
  const sql = filled("sql");
  if (translation === null || parts.some((part) => part.duckdb === null))
    return { sql, duckdb: null };
  return {
    sql,
    duckdb: translation?.replace(/\$(\d)/g, (_, at) => parts[at].duckdb ?? "") ?? filled("duckdb"),
  };
}

function expandSymbol(name: string, grammar: Grammar, context: Context, depth: number): Expansion {
  const { random, isPortable } = context;
  if (name.includes("|")) return expand(random.pick(name.split("|")), grammar, context);
  if (name.endsWith("!")) {
    const { sql, duckdb } = expandSymbol(name.slice(0, -1), grammar, context, depth);
    return { sql: /^-| /.test(outermost(sql)) ? `(${sql})` : sql, duckdb: duckdb && `(${duckdb})` };
  }
  const pick = (rules: Rule[]): Rule => {
    const portable = isPortable ? rules.filter((rule) => rule[1] !== null) : [];
    return random.pick(portable.length > 0 ? portable : rules);
  };
  const production = grammar[name];
  if (production === undefined) throw new Error(`The grammar has no symbol "${name}".`);
  if (typeof production === "function") return expand(production(context), grammar, context, depth);
  if (Array.isArray(production)) return expand(pick(production), grammar, context, depth);
  const rules = random.percent(BRANCH_PERCENT[depth] ?? 0)
    ? production.branches
    : production.leaves;
  return expand(pick(rules), grammar, context, depth + 1);
}
