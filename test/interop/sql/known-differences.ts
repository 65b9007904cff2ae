/**
 * Where IoTDB 2.0.12 is plainly wrong, crashes or hangs, and Headrace gives the right answer.
 * The generator gives a statement that matches a `pattern` to DuckDB, or draws another.
 */
import type { Cell, Question } from "./engines/engine.ts";

export interface KnownDifference {
  /** As docs/reference/iotdb-compatibility.md has it. */
  name: string;
  reason: string;
  dialects: Question["dialect"][];
  /** Tested against the session's zone, a space and the statement. */
  pattern: RegExp;
  /** On the data of known-differences.sql. A statement that names `root` is of the tree dialect. */
  example: string;
  zone?: string;
  /** It depends on how IoTDB has placed the data, so the example does not always show it. */
  isIntermittent?: boolean;
  /** The right answer, in any order; null if that is a refusal. */
  rows: Cell[][] | null;
}

export const KNOWN_DIFFERENCES: KnownDifference[] = [
  {
    name: "A local time in another season",
    reason: "IoTDB reads it with the offset that the session's zone has today.",
    dialects: ["tree", "table"],
    pattern: /^(Europe|America).*\d[T ]\d\d:\d\d:\d\d(\.\d+)?(?![.+\d])/,
    example: "SELECT 2024-01-01T01:00:00, 2024-07-01T02:00:00",
    zone: "Europe/Berlin",
    rows: [[1704067200000n, 1719792000000n]],
  },
  {
    name: "Comparing integers beyond 2^53",
    reason: "Outside a scan's own filter, IoTDB compares them as doubles.",
    dialects: ["tree", "table"],
    pattern: /^(?!.*edge\S* WHERE big \S+ \S+$).*\bbig [<>=!]+ -?\d{16}/,
    example: "SELECT big > 9007199254740992 FROM m WHERE big IS NOT NULL",
    rows: [[true]],
  },
  {
    name: "CASE with coalesce",
    reason: "With one inside the other, IoTDB gives nulls.",
    dialects: ["table"],
    pattern: /^(?=.*coalesce)(?=.*(CASE|\bif\())/,
    example: "SELECT CASE WHEN n > 4 THEN coalesce(s, 'q') ELSE 'z' END FROM m WHERE id = 'b'",
    rows: [["z"], ["p"]],
  },
  {
    name: "CASE under AND or OR",
    reason: "IoTDB fails with an internal error on some rows.",
    dialects: ["table"],
    pattern: /(AND|OR) .*(CASE|\bif\()/,
    example: "SELECT time FROM m WHERE ok AND n > CASE n WHEN 1 THEN n WHEN 5 THEN 2 END",
    rows: [[4n]],
  },
  {
    name: "ASOF LEFT JOIN with a key",
    reason: "IoTDB misses matches after a key that the right side lacks.",
    dialects: ["table"],
    isIntermittent: true,
    pattern: /ASOF LEFT JOIN .* ON a\.id/,
    example: "SELECT a.time, b.time FROM m a ASOF LEFT JOIN r b ON a.id = b.id AND a.time < b.time",
    rows: [
      [1n, null],
      [2n, null],
      [3n, null],
      [1n, 2n],
      [4n, null],
    ],
  },
  {
    name: "IN with a subquery and nulls",
    reason: "IoTDB repeats some rows whose value is null, and keeps them under NOT IN.",
    dialects: ["table"],
    pattern: /SELECT time, n (NOT )?IN \(SELECT|NOT IN \(SELECT/,
    example: "SELECT time FROM m WHERE s NOT IN (SELECT id FROM e) AND id = 'a'",
    rows: [[1n], [3n]],
  },
  {
    name: "Sums in a moving frame",
    reason:
      "IoTDB subtracts the rows that leave, so it gives 0, NaN or a residue where no value is left.",
    dialects: ["table"],
    pattern: /(sum|avg|stddev|var_pop)\(\w+\) OVER .*(ROWS|RANGE|GROUPS) (?!BETWEEN UNBOUNDED)/,
    example: "SELECT sum(n) OVER (ORDER BY time ROWS 2 PRECEDING) FROM w",
    rows: [[1], [1], [1], [null], [null]],
  },
  {
    name: "A filter on row_number",
    reason: "IoTDB turns nulls into zeros, or sends a block that cannot be decoded.",
    dialects: ["table"],
    pattern: /row_number.* WHERE r </,
    example:
      "SELECT * FROM (SELECT time, id, d, row_number() OVER (PARTITION BY id ORDER BY time DESC) AS r FROM m) WHERE r <= 1",
    rows: [
      [3n, "a", null, 1n],
      [4n, "b", 1, 1n],
    ],
  },
  {
    name: "A window ordered by an aggregate that is not selected",
    reason: "IoTDB fails with an internal error.",
    dialects: ["table"],
    pattern: /count\(\*\), rank\(\) OVER \(ORDER BY max/,
    example: "SELECT id, count(*), rank() OVER (ORDER BY max(n)) FROM m GROUP BY id",
    rows: [
      ["a", 3n, 1n],
      ["b", 2n, 2n],
    ],
  },
  {
    name: "Counting distinct bins",
    reason: "IoTDB takes the bin for the grouping key, and drops the real one.",
    dialects: ["table"],
    pattern: /count\(DISTINCT date_bin/,
    example: "SELECT id, count(DISTINCT date_bin(1d, time)) FROM m GROUP BY id",
    rows: [
      ["a", 1n],
      ["b", 1n],
    ],
  },
  {
    name: "Monthly bins by device",
    reason: "When they are computed in the scan, IoTDB may never finish.",
    dialects: ["table"],
    pattern: /date_bin\(\d(mo|y), .*GROUP BY (1, id|site, id)/,
    example: "SELECT date_bin(1mo, time), id, count(*), first(time) FROM months GROUP BY 1, id",
    zone: "America/New_York",
    rows: [
      [1704067200000n, "a", 1n, 1704067200000n],
      [1706745600000n, "a", 1n, 1709247600000n],
      [1709251200000n, "a", 2n, 1711839600000n],
    ],
  },
  {
    name: "NOT before a comparison in a tree filter",
    reason: "IoTDB fails with an internal error.",
    dialects: ["tree"],
    pattern: /WHERE .*(NOT |!)\(/,
    example: "SELECT n FROM root.known.a WHERE NOT (n > 1)",
    rows: [[1n, 1]],
  },
  {
    name: "VARIATION of a STRING",
    reason: "IoTDB takes TEXT, but fails on STRING with an internal error.",
    dialects: ["tree"],
    pattern: /VARIATION\(s\b/,
    example: "SELECT count(s) FROM root.known.a GROUP BY VARIATION(s)",
    rows: [[1n, 2n]],
  },
  {
    name: "max_by on a device that lacks a series",
    reason: "Under ALIGN BY DEVICE, IoTDB fails with an internal error.",
    dialects: ["tree"],
    pattern: /(max|min)_by.* ALIGN BY DEVICE/,
    example: "SELECT max_by(s, n) FROM root.known.a, root.known.b ALIGN BY DEVICE",
    rows: [["root.known.a", "x"]],
  },
  {
    name: "Ordering LAST over several paths",
    reason: "IoTDB fails with an internal error.",
    dialects: ["tree"],
    pattern: /SELECT LAST .* FROM \S+, .* ORDER BY/,
    example: "SELECT LAST n FROM root.known.a, root.known.b ORDER BY VALUE",
    rows: [
      [2n, "root.known.a.n", "2.0", "DOUBLE"],
      [1n, "root.known.b.n", "3.0", "DOUBLE"],
    ],
  },
  {
    name: "NOT LIKE in a tree expression",
    reason: "Outside WHERE, IoTDB drops the NOT.",
    dialects: ["tree"],
    pattern: /NOT LIKE.* FROM /,
    example: "SELECT s NOT LIKE 'y' FROM root.known.a LIMIT 1",
    rows: [[1n, true]],
  },
  {
    name: "An integer time less a duration",
    reason: "In a tree filter, IoTDB may then find no rows.",
    dialects: ["tree"],
    pattern: /time >=? \d+ - \d+[a-z]/,
    example: "SELECT n FROM root.known.c WHERE time >= 1706746800000 - 90m",
    rows: [[1706746800000n, 1]],
  },
  {
    name: "The absolute value of the least INT64",
    reason: "IoTDB leaves it negative.",
    dialects: ["table"],
    pattern: /abs\(big\)/,
    example: "SELECT abs(big) FROM (SELECT -9223372036854775807 - 1 AS big)",
    rows: null,
  },
  {
    name: "A linear fill of large integers",
    reason: "IoTDB computes it in doubles, which round it or overflow.",
    dialects: ["tree", "table"],
    pattern: /\bbig\b.*LINEAR/,
    example: "SELECT time, big FROM wide FILL METHOD LINEAR",
    rows: [
      [1n, 9007199254740992n],
      [2n, 9007199254740993n],
      [3n, 9007199254740994n],
    ],
  },
  {
    name: "Shifting by 8 bits or more",
    reason: "IoTDB takes the type's bytes for its bits, and gives 0.",
    dialects: ["table"],
    pattern: /_shift\w*\(.*, \d\d\)/,
    example: "SELECT bitwise_left_shift(n, 12) FROM r",
    rows: [[4096]],
  },
  {
    name: "The last bin of date_bin_gapfill",
    reason:
      "IoTDB leaves it out if it is empty. Other such statements are compared without that row.",
    dialects: ["table"],
    pattern: /date_bin_gapfill\(2ms/,
    example:
      "SELECT date_bin_gapfill(2ms, time), max(n) FROM r WHERE time BETWEEN 2 AND 5 GROUP BY 1",
    rows: [
      [2n, 1],
      [4n, null],
    ],
  },
  {
    name: "A linear fill of dates",
    reason: "IoTDB interpolates the digits, and makes dates that do not exist.",
    dialects: ["table"],
    pattern: /\bdt\b.*LINEAR/,
    example: "SELECT time, dt FROM wide FILL METHOD LINEAR",
    rows: [
      [1n, "2023-12-30"],
      [2n, "2023-12-31"],
      [3n, "2024-01-01"],
    ],
  },
  {
    name: "Multiplying a series by a negative number",
    reason: "IoTDB reads `n * -1` as the wildcard `n*`, less 1.",
    dialects: ["tree"],
    pattern: /[a-z] \* -/,
    example: "SELECT n * -1 FROM root.known.b",
    rows: [[1n, -3]],
  },
];

export function isKnownToDiffer({ dialect, sql, zone }: Question): boolean {
  return KNOWN_DIFFERENCES.some(
    (it) => it.dialects.includes(dialect) && it.pattern.test(`${zone} ${sql}`),
  );
}
