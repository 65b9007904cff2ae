import { PATH_CHARACTERS_MAX, PATH_NODES_MAX } from "../limits.ts";
import { parsePattern, splitPath } from "../path.ts";
import { ANY_NODES, globMatches, hasWildcard, PatternAutomaton } from "./automaton.ts";

/** A wildcard pattern. Every path that it is asked about is canonical. */
export interface PathPattern {
  readonly text: string;
  matches(path: string): boolean;
  /** Whether `prefix` itself or some path below it matches. */
  mayMatchUnder(prefix: string): boolean;
  /** Whether every path below `prefix` matches. */
  coversAllUnder(prefix: string): boolean;
}

export const ALL_PATHS = "root.**";

export function canonicalPattern(pattern: string): string {
  return parsePattern(pattern).join(".");
}

export function literalPrefixOf(canonical: string): string {
  const nodes = splitPath(canonical);
  const wildcard = nodes.findIndex(hasWildcard);
  return wildcard < 0 ? canonical : nodes.slice(0, wildcard).join(".");
}

/** Whether a canonical pattern is an exact path or `prefix.**`, the forms that grants take. */
export function isExactOrSubtree(canonical: string): boolean {
  const prefix = literalPrefixOf(canonical);
  return canonical === prefix || canonical === `${prefix}.${ANY_NODES}`;
}

export function compilePattern(pattern: string): PathPattern {
  const text = canonicalPattern(pattern);
  const automaton = new PatternAutomaton([text]);
  return {
    text,
    matches: (path) => automaton.matches(path),
    mayMatchUnder: (prefix) => automaton.mayMatchUnder(prefix),
    coversAllUnder: (prefix) => automaton.coversAllUnder(prefix),
  };
}

/** Whether `patterns`, compiled, are sure to match all that the canonical `pattern` matches. */
export function coveredBy(pattern: string, patterns: PatternAutomaton): boolean {
  const prefix = literalPrefixOf(pattern);
  return prefix === pattern ? patterns.matches(pattern) : patterns.coversAllUnder(prefix);
}

/** Two patterns full of `**` can meet in exponentially many ways. A subtree gives far fewer. */
const INTERSECTIONS_MAX = 1024;

/** The node that takes what both take. Of two partial wildcards, such as `d*` and `*1`, `a` stays. */
function meet(a: string, b: string): string | null {
  if (!hasWildcard(a)) return a === b || (hasWildcard(b) && globMatches(b, a)) ? a : null;
  if (!hasWildcard(b)) return globMatches(a, b) ? b : null;
  if (a === ANY_NODES) return b;
  return b !== ANY_NODES && /^\*+$/.test(a) ? b : a;
}

/**
 * Patterns that together match what both `a` and `b` match. Exact when either is an exact path or
 * `prefix.**`. Otherwise it may, rarely, match more of `a`, but never less than both.
 */
export function intersectPatterns(a: string, b: string): string[] {
  const left = parsePattern(a);
  const right = parsePattern(b);
  const known = new Map<number, readonly string[]>();
  let overflowed = false;

  const endings = (i: number, j: number): readonly string[] => {
    if (i === left.length || j === right.length) {
      return i === left.length && j === right.length ? [""] : [];
    }
    const key = i * (right.length + 1) + j;
    const cached = known.get(key);
    if (cached) return cached;
    const node = overflowed ? null : meet(left[i], right[j]);
    const rests = new Set(
      node === null
        ? []
        : [
            ...endings(i + 1, j + 1),
            ...(left[i] === ANY_NODES ? endings(i, j + 1) : []),
            ...(right[j] === ANY_NODES ? endings(i + 1, j) : []),
          ],
    );
    overflowed ||= rests.size > INTERSECTIONS_MAX;
    const found = overflowed ? [] : [...rests].map((rest) => `.${node}${rest}`);
    known.set(key, found);
    return found;
  };

  const found = endings(1, 1).map((ending) => `root${ending}`);
  if (overflowed) return [left.join(".")];
  return withoutCovered(
    found.filter(
      (pattern) =>
        pattern.length <= PATH_CHARACTERS_MAX && splitPath(pattern).length <= PATH_NODES_MAX,
    ),
  );
}

/** Patterns that match exactly what `pattern` matches below the canonical `prefix`. */
export function narrowPattern(pattern: string, prefix: string): string[] {
  return intersectPatterns(pattern, `${prefix}.${ANY_NODES}`);
}

/** Leaves out repeats, and the canonical patterns that lie inside another's `prefix.**`. */
export function withoutCovered(patterns: Iterable<string>): string[] {
  const all = new Set(patterns);
  return [...all].filter((pattern) => {
    let prefix = "";
    for (const node of splitPath(pattern).slice(0, -1)) {
      if (hasWildcard(node)) break;
      prefix += `${node}.`;
      const subtree = prefix + ANY_NODES;
      if (subtree !== pattern && all.has(subtree)) return false;
    }
    return true;
  });
}
