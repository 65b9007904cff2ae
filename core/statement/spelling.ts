/** How names are written in a statement that both IoTDB and Headrace read. */
import { splitPath } from "../path.ts";
import type { Model } from "../tablet.ts";

/** Canonical without backticks, but IoTDB's lexer would read a literal. */
const LITERAL_NODE = /^(true|false|null|nan|infinity|now)$/i;

/** Always in quotes, since each version of IoTDB reserves other words. */
export function quoteName(name: string, dialect: Model = "table"): string {
  const quote = dialect === "tree" ? "`" : '"';
  return quote + name.replaceAll(quote, quote + quote) + quote;
}

export function printPath(path: string): string {
  return splitPath(path)
    .map((node) => (LITERAL_NODE.test(node) ? quoteName(node, "tree") : node))
    .join(".");
}

export function printTable(database: string, table: string): string {
  return `${quoteName(database)}.${quoteName(table)}`;
}

export function quoteString(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}
