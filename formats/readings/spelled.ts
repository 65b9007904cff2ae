import type { Literal } from "../../core/statement/select.ts";
import { NULL } from "./reading.ts";

/** With no needless 0, so that a serial number such as "007" stays text. */
const NUMBER = /^(-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|NaN|-?Infinity)$/;
const BLOB = /^X'([0-9a-f]*)'$/i;

/** IoTDB makes text of every value, and then looks at what that spells. */
export function spelledValue(literal: Literal): Literal {
  const { kind, text } = literal;
  if (kind !== "string") return literal;
  if (NUMBER.test(text)) return { kind: "decimal", text };
  if (text === "null" || text === "NULL") return NULL;
  if (/^(true|false)$/i.test(text)) return { kind: "boolean", text };
  const hex = BLOB.exec(text)?.[1];
  if (hex !== undefined && hex.length % 2 === 0) return { kind: "blob", text: hex };
  const isQuoted = text.length > 1 && `"'`.includes(text[0]) && text.endsWith(text[0]);
  return isQuoted ? { kind, text: text.slice(1, -1) } : literal;
}
