import type { SqlResult } from "../../clients/typescript/index.ts";
import type { Clock } from "../../core/local-time.ts";
import { csvLines } from "./csv.ts";

/** The browser reads the link's data some time after the click. */
const KEEP_MS = 60_000;

export function downloadCsv(name: string, result: SqlResult, clock: Clock): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(csvLines(result, clock), { type: "text/csv" }));
  link.download = `${name}.csv`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), KEEP_MS);
}
