import type { Cell, DataType, SqlResult } from "../../clients/typescript/index.ts";
import type { Clock } from "../../core/local-time.ts";
import { isText } from "../../core/tablet.ts";
import { headerCell, textCell } from "../../formats/csv/text-cell.ts";
import { cellText, isoText } from "./cells.ts";

/** Excel recognises UTF-8 only by this mark. */
const BYTE_ORDER_MARK = "\ufeff";

function csvCell(cell: Cell, type: DataType, clock: Clock): string {
  if (cell === null) return "";
  if (type === "TIMESTAMP") return isoText(cell as bigint, clock);
  return isText(type) ? textCell(cell as string) : cellText(cell, type, clock);
}

/** Spelled as an export is: text that a spreadsheet would run as a formula gets an apostrophe. */
export function csvLines({ columns, rows }: SqlResult, clock: Clock): string[] {
  return [
    `${BYTE_ORDER_MARK}${columns.map(({ name }) => headerCell(name)).join(",")}\n`,
    ...rows.map(
      (row) => `${row.map((cell, at) => csvCell(cell, columns[at].type, clock)).join(",")}\n`,
    ),
  ];
}
