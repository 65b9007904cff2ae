import { fail, quoted } from "./errors.ts";
import { NAME_CHARACTERS_MAX, PATH_CHARACTERS_MAX, PATH_NODES_MAX } from "./limits.ts";

// A path has one canonical spelling, IoTDB's: a node is in backticks exactly when it needs them.
// Nodes are kept in that spelling everywhere, so joining them with dots is never ambiguous.

const PLAIN_NODE = /^[\w\u2E80-\u9FFF]+$/;
const WILDCARD_NODE = /^[\w\u2E80-\u9FFF*]+$/;
const NUMBER = /^\d+(e\d+)?$/i;
const RESERVED = /^(root|time|timestamp)$/i;
const LONE_SURROGATE = /\p{Surrogate}/u;

/** The canonical node for any text. */
export function nodeOf(text: string): string {
  const plain = PLAIN_NODE.test(text) && !NUMBER.test(text) && !RESERVED.test(text);
  return plain ? text : `\`${text.replaceAll("`", "``")}\``;
}

/** The text that a canonical node stands for. */
export function textOf(node: string): string {
  return node.startsWith("`") ? node.slice(1, -1).replaceAll("``", "`") : node;
}

/** Splits at the dots outside backticks, checking nothing. */
export function splitPath(path: string): string[] {
  if (!path.includes("`")) return path.split(".");
  const nodes: string[] = [];
  let start = 0;
  let inBackticks = false;
  for (let at = 0; at < path.length; at++) {
    if (path[at] === "`") inBackticks = !inBackticks;
    else if (path[at] === "." && !inBackticks) {
      nodes.push(path.slice(start, at));
      start = at + 1;
    }
  }
  return [...nodes, path.slice(start)];
}

/** A series' path as its device and its name. */
export function partPath(path: string): [device: string, name: string] {
  const nodes = splitPath(path);
  return [nodes.slice(0, -1).join("."), nodes[nodes.length - 1]];
}

function refuse(path: string, cause: string): never {
  fail("INVALID_PATH", `${quoted(path)} is not a legal path: ${cause}.`);
}

function canonicalNode(node: string, path: string, wildcards: boolean): string {
  if (node.length > NAME_CHARACTERS_MAX) {
    refuse(path, `a node has at most ${NAME_CHARACTERS_MAX} characters`);
  }
  if (node === "" || node === "``") refuse(path, "a node is empty");
  if (/^`([^`]|``)+`$/.test(node)) {
    if (LONE_SURROGATE.test(node)) refuse(path, "it is not well-formed Unicode");
    return nodeOf(textOf(node));
  }
  if (wildcards && node.includes("*") && WILDCARD_NODE.test(node)) return node;
  if (nodeOf(node) !== node) refuse(path, `write the node ${quoted(node)} in backticks`);
  return node;
}

function parse(path: string, wildcards: boolean): string[] {
  if (path.length > PATH_CHARACTERS_MAX) {
    refuse(path, `a path has at most ${PATH_CHARACTERS_MAX} characters`);
  }
  const [root, ...nodes] = splitPath(path);
  if (root.toLowerCase() !== "root") refuse(path, 'it must start with "root."');
  if (nodes.length >= PATH_NODES_MAX) refuse(path, `a path has at most ${PATH_NODES_MAX} nodes`);
  return ["root", ...nodes.map((node) => canonicalNode(node, path, wildcards))];
}

/** The canonical nodes of a user's path, `root` first. */
export function parsePath(path: string): string[] {
  return parse(path, false);
}

/** As `parsePath`, but `*` and `**` may stand outside backticks. */
export function parsePattern(pattern: string): string[] {
  return parse(pattern, true);
}

export function canonicalDevice(path: string): string {
  const nodes = parsePath(path);
  if (nodes.length < 2) refuse(path, "a device lies in a database, as in root.farm.p1");
  return nodes.join(".");
}

/** The `database` of an import, for the devices of a file that do not start with `root.`. */
export function parentOfDevices(database: string): string {
  if (splitPath(database)[0].toLowerCase() === "root") return parsePath(database).join(".");
  refuse(database, `devices go under a path, as in database=root.${database}`);
}

export function canonicalMeasurement(name: string): string {
  return canonicalNode(name, name, false);
}

/** Whether the canonical `path` is `prefix` or lies below it. */
export function isUnder(path: string, prefix: string): boolean {
  return path === prefix || (path.startsWith(prefix) && path[prefix.length] === ".");
}

/** The canonical name of a table-model database, table or column. */
export function canonicalName(name: string, what: "database" | "table" | "column"): string {
  const max = what === "database" ? 64 : NAME_CHARACTERS_MAX;
  if (name === "" || name.length > max || LONE_SURROGATE.test(name)) {
    fail(
      "INVALID_PATH",
      `The ${what} name ${quoted(name)} must be 1 to ${max} characters of text.`,
    );
  }
  if (what === "database" && !PLAIN_NODE.test(name.replaceAll("-", "_"))) {
    fail(
      "INVALID_PATH",
      `The database name ${quoted(name)} may hold only letters, digits, "_" and "-".`,
    );
  }
  return name.toLowerCase();
}
