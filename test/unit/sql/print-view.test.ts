import fc from "fast-check";
import { expect, test } from "vitest";
import { CHANGE } from "../../../formats/change.ts";
import { parseTreeExpression } from "../../../formats/sql/index.ts";
import { printView } from "../../../formats/sql/print-view.ts";

const parse = (sql: string) => parseTreeExpression(sql, { precision: "us", zone: "UTC", now: 0n });

const LEAVES = [
  ..."root.a.b root.a.`x.y*``z` root.a.`now` root.a.5m root.a.case time 1 -1 1.5e3 -Infinity NaN true null X'CAFE'".split(
    " ",
  ),
  `'it''s "so"'`,
];
/** Each `?` is an operand. */
const FORMS = [
  ..."+ - * / % AND OR".split(" ").flatMap((it) => [`? ${it} ?`, `? ${it} ? ${it} ?`]),
  ...[
    "? = ?",
    "? != ?",
    "? >= ?",
    "-?",
    "NOT ?",
    "? + 1mo2h",
    "? IS NOT NULL",
    "? IS DISTINCT FROM ?",
    "? NOT IN (?, ?)",
  ],
  ...["? BETWEEN ? AND ?", "? NOT LIKE ? ESCAPE '#'", "? REGEXP ?", "CAST(? AS text)"],
  ...["CASE WHEN ? THEN ? END", "CASE root.a.b WHEN ? THEN ? ELSE ? END", "Sin(?, 'k'='v''w')"],
  "substring(? FROM 1 FOR 2)",
];

const { expression } = fc.letrec<{ expression: string }>((tie) => ({
  expression: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom(...LEAVES),
    fc
      .tuple(fc.constantFrom(...FORMS), fc.array(tie("expression"), { minLength: 4, maxLength: 4 }))
      .map(([form, operands]) => form.replaceAll("?", () => `(${operands.pop()})`)),
  ),
}));

test("a printed expression parses to itself", () => {
  fc.assert(
    fc.property(expression, (sql) => {
      const parsed = parse(sql);
      // A time that was worked out is printed as an integer, and a comparison of strings is an option.
      fc.pre(
        !/"instant"|"operands":\[\]/.test(
          JSON.stringify(parsed, (_, it) => (typeof it === "bigint" ? "" : it)),
        ),
      );
      expect(parse(printView(parsed, "us"))).toEqual(parsed);
    }),
    { numRuns: 1000 },
  );
});

test.for([
  ["root.a.b + 1", true],
  ["root.a.b FROM root; x", false],
  ["root.a.*", false],
  ["b", false],
])("another deployment's view %s is taken: %s", ([view, isTaken]) => {
  const devices = [
    { device: "root.a", aligned: false, series: [{ name: "v", type: "DOUBLE", view }] },
  ];
  expect(CHANGE.safeParse({ kind: "create-series", database: "root.a", devices }).success).toBe(
    isTaken,
  );
});
