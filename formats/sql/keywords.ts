import type { Model } from "../../core/tablet.ts";
import { RESERVED_WORDS, statementSyntax } from "./grammar/statement.ts";
import { childrenOf } from "./parser.ts";
import type { Node } from "./syntax.ts";

/** Every word of a dialect's grammar in order, and whether it is a name only in quotes. */
export function keywordsOf(dialect: Model): [word: string, isReserved: boolean][] {
  const words = new Set(RESERVED_WORDS[dialect]);
  const nodes = new Set<Node>([statementSyntax(dialect)]);
  for (const node of nodes) {
    if (node.type === "word") for (const word of node.spellings) words.add(word);
    for (const child of childrenOf(node)) nodes.add(child);
  }
  return [...words]
    .filter((word) => /^\w/.test(word))
    .sort()
    .map((word) => [word, RESERVED_WORDS[dialect].includes(word)]);
}
