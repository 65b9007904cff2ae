import { fail } from "../errors.ts";
import type { DataType } from "../tablet.ts";

const OF_NUMBERS = ["PLAIN", "RLE", "TS_2DIFF", "GORILLA", "CHIMP", "SPRINTZ", "RLBE"];
const OF_INTEGERS = [...OF_NUMBERS, "ZIGZAG"];
/** What IoTDB takes for each type, so that a pipe can declare there any series that we accept. */
export const ENCODINGS: Record<DataType, readonly string[]> = {
  BOOLEAN: ["PLAIN", "RLE"],
  INT32: OF_INTEGERS,
  INT64: OF_INTEGERS,
  TIMESTAMP: OF_INTEGERS,
  DATE: OF_INTEGERS,
  FLOAT: [...OF_NUMBERS, "GORILLA_V1"],
  DOUBLE: [...OF_NUMBERS, "GORILLA_V1", "CAMEL"],
  TEXT: ["PLAIN", "DICTIONARY"],
  STRING: ["PLAIN", "DICTIONARY"],
  BLOB: ["PLAIN"],
};

export function requireEncoding(type: DataType, encoding: string): string {
  if (ENCODINGS[type].includes(encoding)) return encoding;
  fail(
    "SQL_SEMANTIC",
    `The encoding ${encoding} does not suit ${type}. Use one of ${ENCODINGS[type].join(", ")}.`,
    { iotdbCode: 507 },
  );
}
