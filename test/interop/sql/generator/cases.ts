/** A seed's statements: every template of every family, filled in at random. */
import { Random } from "../../../workload/random.ts";
import type { Case } from "../case.ts";
import { isKnownToDiffer } from "../known-differences.ts";
import type { Dataset } from "./dataset.ts";
import { expand, type Grammar, type Rule } from "./grammar.ts";
import { literalsOf, ZONES } from "./literals.ts";
import { TABLE_EXPRESSIONS } from "./table-expressions.ts";
import { TABLE_CLAUSES, TABLE_FAMILIES, TABLE_TARGET } from "./table-statements.ts";
import { TREE_EXPRESSIONS } from "./tree-expressions.ts";
import { TREE_CLAUSES, TREE_FAMILIES, TREE_TARGET } from "./tree-statements.ts";

const DIALECTS = [
  {
    dialect: "tree",
    symbols: { ...TREE_EXPRESSIONS, ...TREE_CLAUSES },
    families: TREE_FAMILIES,
    target: TREE_TARGET,
  },
  {
    dialect: "table",
    symbols: { ...TABLE_EXPRESSIONS, ...TABLE_CLAUSES },
    families: TABLE_FAMILIES,
    target: TABLE_TARGET,
  },
] as const;
const PORTABLE_PERCENT = 60;
const DRAWS_MAX = 100;

/** A further round adds statements and leaves those of the earlier rounds as they were. */
export function casesOf(seed: number, dataset: Dataset, database: string, rounds: number): Case[] {
  const root = `root.${database}`;
  const literals = { ...literalsOf(dataset), root: [root] };
  const rooted = (sql: string): string => sql.replace("{root}", root);
  const streams = new Random(~seed);
  const round = (): Case[] =>
    DIALECTS.flatMap(({ dialect, symbols, families, target }) =>
      Object.entries(families).flatMap(([name, rules]) =>
        rules.map((rule) => {
          const drawn = draw(dialect, rule, { ...literals, ...symbols }, streams.fork());
          const readBack = { before: target.before.map(rooted), readBack: rooted(target.readBack) };
          return {
            ...drawn,
            family: `${dialect}/${name}`,
            ...(dialect === "table" && { database }),
            ...(drawn.sql.includes("INTO ") && readBack),
          };
        }),
      ),
    );
  return Array.from({ length: rounds }, round).flat();
}

/** A statement that IoTDB is known to get wrong goes to DuckDB if it can, or is drawn again. */
function draw(
  dialect: Case["dialect"],
  rule: Rule,
  grammar: Grammar,
  random: Random,
): Omit<Case, "family"> {
  for (let draws = 0; draws < DRAWS_MAX; draws++) {
    const zone = random.pick(ZONES);
    const isPortable = random.percent(PORTABLE_PERCENT);
    const { sql, duckdb } = expand(rule, grammar, { random, zone, isPortable });
    const isKnown = isKnownToDiffer({ dialect, sql, zone });
    if (dialect === "table" && duckdb !== null)
      return { dialect, sql, zone, duckdb, isJudgedByDuckdb: isKnown };
    if (!isKnown) return { dialect, sql, zone };
  }
  throw new Error(`The known differences leave nothing of: ${rule}`);
}
