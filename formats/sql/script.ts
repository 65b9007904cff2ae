import type { Model } from "../../core/tablet.ts";
import { enclosureEnd } from "./scanner.ts";

/** Between statements, comments are allowed in the tree dialect too, whose grammar has none. */
const GAP = /[\s;]+|--.*|\/\*[\s\S]*?\*\//y;

/**
 * Cuts each statement only after the one before has run, since that may change the dialect and
 * with it what is a comment. The last one may lack its semicolon.
 */
export function* statementsOf(
  script: string,
  session: { readonly dialect: Model },
): Generator<{ sql: string; start: number; isEnded: boolean }> {
  for (let at = 0; at < script.length; ) {
    GAP.lastIndex = at;
    if (GAP.test(script)) {
      at = GAP.lastIndex;
      continue;
    }
    const start = at;
    while (at < script.length && script[at] !== ";") {
      const end = enclosureEnd(script, at, session.dialect);
      at = end < 0 ? script.length : Math.max(end, at + 1);
    }
    yield { sql: script.slice(start, at), start, isEnded: at < script.length };
  }
}
