import type { DataType, Model } from "../../core/tablet.ts";
import { valueJson } from "../../formats/tablet/cells.ts";
import type { Cell } from "./tablets.ts";

/** A whole `number` is an integer. `{ double: 2 }` keeps it from integer division. */
export type Parameter = Cell | Date | { readonly double: number };

export interface SqlOptions {
  /** `table` when a database is given, and otherwise `tree`. */
  readonly dialect?: Model;
  readonly database?: string;
  /** One for each `?`. */
  readonly parameters?: readonly Parameter[];
  /** Such as `Europe/Oslo` or `+08:00`. By default that of this client's last SET TIME ZONE, or the service's. */
  readonly timezone?: string;
  /** A result with more rows fails with `TOO_MANY_ROWS`. */
  readonly rowLimit?: number;
  readonly timeoutMs?: number;
  /** Also ends the query at the service. */
  readonly signal?: AbortSignal;
}

export interface SqlResult {
  readonly columns: { readonly name: string; readonly type: DataType }[];
  readonly rows: Cell[][];
}

const READS = /^[\s(]*(select|with|explain|show|count|list|desc|describe)\b/i;

export function isReadOnly(sql: string): boolean {
  return READS.test(sql) && !/\binto\b/i.test(sql);
}

export function jsonOfParameter(parameter: Parameter): unknown {
  if (parameter instanceof Date) return { type: "TIMESTAMP", value: parameter.toISOString() };
  if (parameter instanceof Uint8Array) {
    return { type: "BLOB", value: JSON.parse(valueJson("BLOB", parameter, { int64: "number" })) };
  }
  if (typeof parameter === "number" && !Number.isFinite(parameter))
    return jsonOfParameter({ double: parameter });
  if (typeof parameter !== "object" || parameter === null) return parameter;
  const { double } = parameter;
  return { type: "DOUBLE", value: Number.isFinite(double) ? double : String(double) };
}
