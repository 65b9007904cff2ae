import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect, test } from "vitest";
import { columnOf } from "../../../core/tablet.ts";
import { textCell } from "../../../formats/csv/text-cell.ts";
import { headerLine, rowLines } from "../../../formats/csv/write.ts";
import { SEEDED, VALUES } from "../formats/support.ts";
import { read, TABLE } from "./support.ts";

const AWKWARD = fc.oneof(
  fc.string({ unit: fc.constantFrom(..."\\\\,,nr\"'=- \t\r\n;1é"), maxLength: 6 }),
  fc.constantFrom("null", "n/a", "007", "true"),
);
const CELLS = { ...VALUES, TEXT: AWKWARD };

test("every type reads back as it was written", async () => {
  const anyRow = fc.record({
    time: VALUES.INT64,
    ...Object.fromEntries(
      Object.entries(CELLS).map(([type, it]) => [type.toLowerCase(), fc.option(it)]),
    ),
  });
  const anyStyle = fc.record({
    precision: fc.constantFrom("ms", "us", "ns"),
    times: fc.constantFrom("iso", "integer"),
    types: fc.constant(true),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(anyRow), anyStyle, async (rows, style) => {
      const columns = Object.keys(CELLS).map((type) => {
        const name = type.toLowerCase();
        return columnOf(
          { name, type, category: "FIELD" },
          rows.map((row) => row[name]),
        );
      });
      const times = BigInt64Array.from(rows, ({ time }) => time);
      const file = [
        headerLine(["time"], columns, "table", style),
        ...rowLines(times, columns, style),
      ];
      const { precision } = style;
      const back = await read(file.join(""), { ...TABLE, precision }, { precision });
      expect(back.rows).toEqual(
        rows.map((row) => Object.fromEntries(Object.entries(row).filter(([, it]) => it !== null))),
      );
    }),
    { ...SEEDED, numRuns: 500 },
  );
});

test.for([
  ['a "b",\nc', 'a "b",\nc'],
  ["C:\\new", "C:\\new"],
  ["'tis", "'tis"],
  ["=1+1", "'=1+1"],
  [" @SUM(A1)", "' @SUM(A1)"],
  ["\t-2", "'\t-2"],
  ["'+1", "''+1"],
])("another reader sees %j as %j", ([text, seen]) => {
  expect(parse(`1,${textCell(text)}\n`)).toEqual([["1", seen]]);
});
