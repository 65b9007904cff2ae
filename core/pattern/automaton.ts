import { splitPath } from "../path.ts";

/** Stands for one or more nodes of a path. */
export const ANY_NODES = "**";

export function hasWildcard(node: string): boolean {
  return node.includes("*") && !node.startsWith("`");
}

/** Whether a wildcard node takes `node`. As in IoTDB, a node's backticks count as its text. */
export function globMatches(glob: string, node: string): boolean {
  if (glob === "*") return true;
  const parts = glob.split("*");
  const last = parts[parts.length - 1];
  if (!node.startsWith(parts[0]) || !node.endsWith(last)) return false;
  let at = parts[0].length;
  for (const part of parts.slice(1, -1)) {
    const found = node.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return at <= node.length - last.length;
}

interface State {
  literals?: Map<string, State>;
  wildcards?: Map<string, State>;
  /** Reached by `**`, which may go on to take further nodes. */
  readonly loops: boolean;
  accepts: boolean;
}

/** No real node is empty, so only a wildcard that takes every node takes this one. */
const UNKNOWN_NODE = "";

function step(states: Iterable<State>, node: string): Set<State> {
  const next = new Set<State>();
  for (const state of states) {
    if (state.loops) next.add(state);
    const literal = state.literals?.get(node);
    if (literal) next.add(literal);
    for (const [glob, target] of state.wildcards ?? []) {
      if (target.loops || globMatches(glob, node)) next.add(target);
    }
  }
  return next;
}

/** Where some node that `glob` takes may lead. Two wildcards are taken to meet. */
function stepByGlob(states: Iterable<State>, glob: string): Set<State> {
  const next = new Set<State>();
  for (const state of states) {
    if (state.loops) next.add(state);
    for (const [node, target] of state.literals ?? []) {
      if (globMatches(glob, node)) next.add(target);
    }
    for (const target of state.wildcards?.values() ?? []) next.add(target);
  }
  return next;
}

function accepts(states: Iterable<State>): boolean {
  for (const state of states) if (state.accepts) return true;
  return false;
}

/**
 * Any number of canonical patterns, merged into one tree and followed along all branches at once.
 * Nothing backtracks, and patterns that part from a path cost nothing further.
 */
export class PatternAutomaton {
  readonly #start: State = { loops: false, accepts: false };
  #longest = 0;
  /** A tablet asks about all its columns in turn, so the walk to their device is kept. */
  #last: { path: string; states: ReadonlySet<State> } | null = null;

  constructor(patterns: Iterable<string>) {
    for (const pattern of patterns) this.#add(splitPath(pattern));
  }

  #add(nodes: readonly string[]): void {
    let state = this.#start;
    for (const node of nodes) {
      const kind = hasWildcard(node) ? "wildcards" : "literals";
      state[kind] ??= new Map();
      const next = state[kind].get(node) ?? { loops: node === ANY_NODES, accepts: false };
      state[kind].set(node, next);
      state = next;
    }
    state.accepts = true;
    this.#longest = Math.max(this.#longest, nodes.length);
  }

  #walk(path: string): ReadonlySet<State> {
    if (this.#last?.path === path) return this.#last.states;
    let states = new Set([this.#start]);
    for (const node of splitPath(path)) {
      states = step(states, node);
      if (states.size === 0) break;
    }
    this.#last = { path, states };
    return states;
  }

  matches(path: string): boolean {
    return accepts(this.#walk(path));
  }

  matchesSeries(device: string, measurement: string): boolean {
    const states = this.#walk(device);
    return states.size > 0 && accepts(step(states, measurement));
  }

  /** Whether `prefix` itself or some path below it matches. */
  mayMatchUnder(prefix: string): boolean {
    return this.#walk(prefix).size > 0;
  }

  /** False only if no path matches both one of these patterns and the canonical `pattern`. */
  mayMeet(pattern: string): boolean {
    let states = new Set([this.#start]);
    for (const node of splitPath(pattern)) {
      if (node === ANY_NODES) return stepByGlob(states, "*").size > 0;
      states = hasWildcard(node) ? stepByGlob(states, node) : step(states, node);
    }
    return accepts(states);
  }

  /** Whether every path below `prefix` matches. */
  coversAllUnder(prefix: string): boolean {
    let states = this.#walk(prefix);
    // Past the longest pattern only a `**` can still accept, and then it does so at any depth.
    for (let depth = 0; depth <= this.#longest; depth++) {
      states = step(states, UNKNOWN_NODE);
      if (!accepts(states)) return false;
    }
    return true;
  }
}
