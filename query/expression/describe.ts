import { formatValue } from "../../core/convert.ts";
import type { Typed } from "./typed.ts";

const DETAIL_CHARACTERS_MAX = 80;
/** A column is named by its expression, so each subquery could otherwise double a name. */
const CHARACTERS_MAX = 2000;

function cut(text: string): string {
  return text.length > CHARACTERS_MAX ? `${text.slice(0, CHARACTERS_MAX)}…` : text;
}

/** For plans and messages. It need not parse. */
export function describe(typed: Typed): string {
  if (typed.kind === "column") return cut(typed.name);
  if (typed.kind === "constant") {
    if (typed.value === null) return "NULL";
    const text = formatValue(typed.type, typed.value);
    return typeof typed.value === "string" ? `'${text}'` : text;
  }
  const args = typed.args.map((arg) => cut(describe(arg)));
  if (typed.name === "outer") return args[0];
  const isInfix = /^(\W+|and|or)$/.test(typed.name);
  if (isInfix) return cut(`(${args.join(` ${typed.name.toUpperCase()} `)})`);
  if (typed.detail) args.push(typed.detail.slice(0, DETAIL_CHARACTERS_MAX));
  return cut(`${typed.name}(${args.join(", ")})`);
}
