/** Leads a scan of tree devices past those in which no series can match some patterns. */
import { treeDeviceId } from "../device.ts";
import { keyPast, type Seek, sortKeyOf } from "../device-order.ts";
import { splitPath } from "../path.ts";
import { firstWhere } from "../search.ts";
import { ANY_NODES, hasWildcard } from "./automaton.ts";

/** Each is tried on every device, so more of them are taken together by what they share. */
const WILD_PATTERNS_MAX = 16;
/** As many nodes as a `DeviceId` joins in its first segment. */
const JOINED_NODES = 3;
const BEYOND_SURROGATES = /[\ud800-\u{10ffff}]/u;

/** By code point, as SQLite orders text. */
export function compareTexts(a: string, b: string): number {
  if (BEYOND_SURROGATES.test(a) && BEYOND_SURROGATES.test(b)) {
    const [left, right] = [a, b].map((text) => Array.from(text, (it) => it.codePointAt(0) ?? 0));
    const at = left.findIndex((point, place) => point !== right[place]);
    return at < 0 ? left.length - right.length : left[at] - (right[at] ?? -1);
  }
  return a < b ? -1 : Number(a > b);
}

/** It sorts after `path` and all below it, since "/" follows ".". */
export const pathPast = (path: string): string => `${path}/`;

/** The patterns that the devices of matching series match, each as its nodes. */
export function devicePatternsOf(patterns: readonly string[]): string[][] {
  const texts = patterns.flatMap((pattern) => {
    const nodes = splitPath(pattern);
    const device = nodes.slice(0, -1).join(".");
    return nodes.at(-1) === ANY_NODES ? [device, pattern] : [device];
  });
  return [...new Set(texts)].filter((text) => text !== "").map(splitPath);
}

/** The longest path at or below which every matching device lies. */
export function sharedPrefixOf(devices: readonly (readonly string[])[]): string[] {
  const [first = ["root"]] = devices;
  const parting = first.findIndex(
    (node, at) => hasWildcard(node) || devices.some((other) => other[at] !== node),
  );
  return parting < 0 ? [...first] : first.slice(0, parting);
}

function seekPattern(
  pattern: readonly string[],
  path: string,
  own: readonly string[],
): string | null {
  let [parent, mayRecur] = ["", false];
  for (const [at, node] of pattern.entries()) {
    if (node === ANY_NODES) return at < own.length ? path : `${parent}.`;
    const isWild = hasWildcard(node);
    const head = isWild ? node.slice(0, node.indexOf("*")) : node;
    const prefix = at === 0 ? "" : `${parent}.`;
    if (at === own.length || !(isWild ? own[at].startsWith(head) : own[at] === node)) {
      if (compareTexts(path, prefix + head) < 0) return prefix + head;
      return mayRecur ? pathPast(parent) : null;
    }
    parent = prefix + own[at];
    mayRecur ||= isWild;
  }
  return own.length === pattern.length ? path : pathPast(parent);
}

/** For a scan in the order of paths. */
export function seekPaths(devices: readonly (readonly string[])[]): Seek {
  const isWild = (nodes: readonly string[]): boolean => nodes.some(hasWildcard);
  const exact = devices.flatMap((it) => (isWild(it) ? [] : it.join("."))).sort(compareTexts);
  const all = devices.filter(isWild);
  const shared = sharedPrefixOf(all);
  const wild = all.length > WILD_PATTERNS_MAX ? [[...shared, ANY_NODES]] : all;
  return (path) => {
    const at = firstWhere(0, exact.length - 1, (it) => compareTexts(exact[it], path) >= 0);
    let least: string | null = exact[at] ?? null;
    const own = splitPath(path);
    for (const pattern of wild) {
      const next: string | null = least === path ? null : seekPattern(pattern, path, own);
      if (next !== null && (least === null || compareTexts(next, least) < 0)) least = next;
    }
    return least;
  };
}

/** For a scan in the order of sort keys: the device at `nodes`, and those below it. */
export function seekSubtree(nodes: readonly string[]): Seek {
  const itself = sortKeyOf(treeDeviceId(nodes.join(".")));
  const first = sortKeyOf([nodes.slice(0, JOINED_NODES).join("."), ...nodes.slice(JOINED_NODES)]);
  const past = nodes.length < JOINED_NODES ? pathPast(first) : keyPast(first);
  return (key) => {
    if (key <= itself) return itself;
    return key < first ? first : key < past ? key : null;
  };
}
