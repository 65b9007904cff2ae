import { expect, test } from "vitest";
import { functionsOf } from "../../../query/functions/index.ts";
import { readPage } from "../../support/manual.ts";

test("the manual names every function", () => {
  const [offered] = readPage("docs/reference/sql-functions.md").split("## Left out");
  const named = new Set(Array.from(offered.matchAll(/`(\w+)[`(]/g), ([, name]) => name));
  const all = [...functionsOf("tree"), ...functionsOf("table")].map(({ name }) => name);
  expect(all.filter((name) => !named.has(name))).toEqual([]);
});
