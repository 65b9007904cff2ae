import type { Clock } from "../../core/local-time.ts";
import type { FillMethod, Literal } from "../../core/statement/select.ts";
import { type DataType, isText, type Model } from "../../core/tablet.ts";
import type { Cell } from "../batch.ts";
import { constantOf } from "../expression/literals.ts";
import { type Column, constant } from "../expression/typed.ts";
import { callOf, eachRow } from "../functions/call.ts";
import { castValue } from "../functions/cast.ts";
import { commonType, isInteger, isNumeric } from "../types.ts";
import { extend } from "./build.ts";
import type { Assignment, Fill, Plan } from "./plan.ts";

/** What a constant fills a column of `type` with, by IoTDB's rules; null where it does not suit. */
function fillerOf(literal: Literal, type: DataType, dialect: Model, clock: Clock): Cell {
  const { value, type: own } = constantOf(literal, dialect);
  if (value === null) return null;
  if (isText(type) && own !== "BLOB")
    return dialect === "tree" ? literal.text : castValue(value, own, type, clock);
  if (type === "BLOB" || own === "BLOB") return own === type ? value : null;
  if (dialect === "tree") {
    const suits = isText(own)
      ? type === "DATE"
      : commonType(own, type) === type || (isInteger(own) && isNumeric(type));
    return suits || (own === "DOUBLE" && type === "FLOAT")
      ? castValue(value, own, type, clock)
      : null;
  }
  if (own === "BOOLEAN" && (type === "DATE" || type === "TIMESTAMP")) return null;
  if (type === "BOOLEAN" && isText(own)) return Number(/^true$/i.test(literal.text));
  const truncates = own === "DOUBLE" && (isInteger(type) || type === "TIMESTAMP");
  return castValue(truncates ? Math.trunc(value as number) : value, own, type, clock);
}

export function planFill(
  input: Plan,
  method: FillMethod,
  { targets, time, groups }: Pick<Fill, "targets" | "time" | "groups">,
  environment: Clock & { readonly dialect: Model },
): Plan {
  if (method.kind !== "constant") {
    const suits = ({ type }: Column): boolean =>
      method.kind !== "linear" || isNumeric(type) || type === "TIMESTAMP" || type === "DATE";
    return {
      kind: "fill",
      input,
      method,
      targets: [...new Set(targets)].filter(suits),
      time,
      groups,
    };
  }
  const fillings = targets.flatMap((column): Assignment[] => {
    const { type } = column;
    const filler = fillerOf(method.literal, type, environment.dialect, environment);
    const kernel = eachRow(type, (cell: Cell, otherwise: Cell) => cell ?? otherwise, true);
    return filler === null
      ? []
      : [[column, callOf("coalesce", type, [column, constant(type, filler)], kernel)]];
  });
  return extend(input, fillings);
}
