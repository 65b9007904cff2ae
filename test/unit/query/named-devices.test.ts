import { expect, test } from "vitest";
import { parseStatement } from "../../../formats/sql/index.ts";
import { deviceFilter } from "../../../query/table/query.ts";

const schema = {
  name: "t",
  columns: [
    { name: "site", type: "STRING", category: "TAG" },
    { name: "v", type: "STRING", category: "ATTRIBUTE" },
    { name: "id", type: "STRING", category: "TAG" },
  ],
};

test.for([
  ["site = 'n' and v > '1' and 'a' = id", [["t", "n", "a"]]],
  [
    "site in ('n', 's') and id is null",
    [
      ["t", "n"],
      ["t", "s"],
    ],
  ],
  [
    "site is null and (id = 'a' or id = 'b')",
    [
      ["t", null, "a"],
      ["t", null, "b"],
    ],
  ],
  ["site = 'n'", null],
  ["site = 'n' and id >= 'a'", null],
  ["site = 'n' and id = site", null],
  ["site = 'n' and not id = 'a'", null],
  ["site = 'n' and (id = 'a' or v = '1')", null],
])("where %s", ([condition, devices]) => {
  const options = { dialect: "table", database: "farm", precision: "ms", now: 0n };
  const { where } = parseStatement(`count devices from t where ${condition}`, options);
  expect(deviceFilter(where, "farm", schema, options).named).toEqual(devices);
});
