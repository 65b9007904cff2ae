import { Buffer } from "node:buffer";
import { parseDate } from "../../core/calendar.ts";
import { fail, quoted } from "../../core/errors.ts";
import type { Clock } from "../../core/local-time.ts";
import { instantOf } from "../../core/statement/instant.ts";
import type { Literal } from "../../core/statement/select.ts";
import type { DataType, Model } from "../../core/tablet.ts";
import { isInteger } from "../types.ts";
import { type Constant, constant, NULL, type Typed } from "./typed.ts";

/** A longer integer is beyond 64 bits in any case. */
const INTEGER_CHARACTERS_MAX = 40;

/** An integer beyond 64 bits is a DOUBLE. */
function integerOf(text: string, isWide: boolean): Constant {
  const value = text.length <= INTEGER_CHARACTERS_MAX ? BigInt(text) : null;
  if (value === null || BigInt.asIntN(64, value) !== value) return constant("DOUBLE", Number(text));
  const isNarrow = !isWide && BigInt.asIntN(32, value) === value;
  return isNarrow ? constant("INT32", Number(value)) : constant("INT64", value);
}

export function constantOf(literal: Literal, dialect: Model): Constant {
  const { kind, text } = literal;
  const isTree = dialect === "tree";
  switch (kind) {
    case "null":
      return NULL;
    case "boolean":
      return { ...constant("BOOLEAN", Number(text === "true")), literal };
    case "integer":
    case "instant":
      return { ...integerOf(text, isTree || kind === "instant"), literal };
    case "decimal":
      return { ...constant("DOUBLE", Number(text)), literal };
    case "string":
      return { ...constant(isTree ? "TEXT" : "STRING", text), literal };
    case "blob":
      return { ...constant("BLOB", new Uint8Array(Buffer.from(text, "hex"))), literal };
  }
}

/** A NULL takes any type, and a string is read as a time or a date where one is expected. */
export function adapt(typed: Typed, type: DataType, clock: Clock): Typed {
  const literal = typed.kind === "constant" ? typed.literal : undefined;
  if (literal?.kind === "null") return constant(type, null);
  if (literal?.kind !== "string") return typed;
  if (type === "TIMESTAMP") return constant(type, instantOf(literal, clock));
  if (type !== "DATE") return typed;
  const date = parseDate(literal.text);
  return constant(
    type,
    date ?? fail("SQL_SEMANTIC", `${quoted(literal.text)} is not a date such as '2026-01-02'.`),
  );
}

/**
 * A constant in the form in which it compares with values of `type`. So `x = 1.1` finds the FLOAT
 * that writing 1.1 stored, and a time is compared as a 64-bit integer.
 */
export function adaptNumber(typed: Typed, type: DataType): Typed {
  if (typed.kind !== "constant" || typed.type === "BOOLEAN" || typed.type === "DATE") return typed;
  const { value } = typed;
  if (typeof value !== "number" && typeof value !== "bigint") return typed;
  const number = Number(value);
  if (type === "FLOAT" && typed.literal) return constant(type, Math.fround(number));
  const isExact = typeof value === "number" || BigInt(number) === value;
  if (type === "DOUBLE" && (isExact || typed.literal)) return constant(type, number);
  if (typeof value === "number" && !Number.isInteger(value)) return typed;
  const bits = type === "INT32" ? 32 : 64;
  const fits =
    (isInteger(type) || type === "TIMESTAMP") &&
    BigInt.asIntN(bits, BigInt(value)) === BigInt(value);
  return fits ? constant(type, bits === 32 ? number : BigInt(value)) : typed;
}
