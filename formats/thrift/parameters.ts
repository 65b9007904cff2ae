/** The parameters of a prepared statement, as `/v1/sql` takes them. */
import { Buffer } from "node:buffer";
import { formatDate } from "../../core/calendar.ts";
import { TOKENS_MAX } from "../../core/limits.ts";
import { RequestReader } from "./buffers.ts";
import { readTypedValue, type TypedValue } from "./values.ts";

function parameterOf(typed: TypedValue): unknown {
  if (typed === null) return null;
  const { type, value } = typed;
  if (type === "BOOLEAN") return value === 1;
  if (type === "DATE") return formatDate(value as number);
  if (type === "BLOB") return { type, value: Buffer.from(value as Uint8Array).toString("base64") };
  if (type !== "FLOAT" && type !== "DOUBLE") return value;
  return { type: "DOUBLE", value: Number.isFinite(value) ? value : String(value) };
}

export function readParameters(bytes: Uint8Array): unknown[] {
  const reader = new RequestReader(bytes, "the list of parameters");
  const count = reader.i32();
  if (count > TOKENS_MAX) reader.refuse("is longer than any statement");
  return reader.list(count, () => parameterOf(readTypedValue(reader)));
}
