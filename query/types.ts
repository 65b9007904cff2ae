import { type DataType, isText } from "../core/tablet.ts";

/** From the narrowest to the widest, as the table dialect promotes them. */
const NUMBERS: readonly DataType[] = ["INT32", "INT64", "FLOAT", "DOUBLE"];

export function isNumeric(type: DataType): boolean {
  return NUMBERS.includes(type);
}

export function isInteger(type: DataType): boolean {
  return type === "INT32" || type === "INT64";
}

/** What can stand for a time. */
export function isTime(type: DataType): boolean {
  return type === "TIMESTAMP" || isInteger(type);
}

/** The type that values of both can share; null when there is none. */
export function commonType(a: DataType, b: DataType): DataType | null {
  if (a === b) return a;
  if (isText(a) && isText(b)) return "STRING";
  if (isNumeric(a) && isNumeric(b))
    return NUMBERS[Math.max(NUMBERS.indexOf(a), NUMBERS.indexOf(b))];
  return isTime(a) && isTime(b) ? "TIMESTAMP" : null;
}

export function areComparable(a: DataType, b: DataType): boolean {
  const isNumber = (type: DataType): boolean => isNumeric(type) || type === "TIMESTAMP";
  return commonType(a, b) !== null || (isNumber(a) && isNumber(b));
}
