import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import * as limits from "../../../core/limits.ts";
import { PAGE, TABLES, withLimitsTables } from "../../../scripts/limits-table.ts";

/** The platform's own, and those that only split work. */
const UNSEEN = [
  "SQLITE_ROW_BYTES_MAX",
  "RPC_BYTES_MAX",
  "ENTRY_HEADER_BYTES_MAX",
  "READ_BYTES_MAX",
  "CALL_DEPTH_MAX",
];

test('the manual has the limits of the code. Run "npm run limits" if not', () => {
  const page = readFileSync(PAGE, "utf8").replaceAll(/ +/g, " ").replaceAll(/-{4,}/g, "---");
  expect(page).toContain("| A request's body, also after decompression | 16 MiB |");
  expect(withLimitsTables(page.replace("| 16 MiB |", "| 17 MiB |"))).toBe(page);
});

test("every limit has a row", () => {
  const missing = Object.keys(limits).filter(
    (name) => name.endsWith("_MAX") && !JSON.stringify(TABLES).includes(`{${name}}`),
  );
  expect(missing.sort()).toEqual(UNSEEN.toSorted());
});
