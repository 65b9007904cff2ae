import { formatValue } from "../../core/convert.ts";
import type { Typed } from "./typed.ts";

const DETAIL_CHARACTERS_MAX = 80;

/** For plans and messages. It need not parse. */
export function describe(typed: Typed): string {
  if (typed.kind === "column") return typed.name;
  if (typed.kind === "constant") {
    if (typed.value === null) return "NULL";
    const text = formatValue(typed.type, typed.value);
    return typeof typed.value === "string" ? `'${text}'` : text;
  }
  const args = typed.args.map(describe);
  if (typed.name === "outer") return args[0];
  const isInfix = /^(\W+|and|or)$/.test(typed.name);
  if (isInfix) return `(${args.join(` ${typed.name.toUpperCase()} `)})`;
  if (typed.detail) args.push(typed.detail.slice(0, DETAIL_CHARACTERS_MAX));
  return `${typed.name}(${args.join(", ")})`;
}
