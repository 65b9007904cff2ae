import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { frameOf } from "../../../console/chart/frame.ts";
import { gapsIn } from "../../../console/chart/gaps.ts";
import { LINES_MAX, linesOf } from "../../../console/chart/lines.ts";
import { shifted, zoomedIn, zoomedOut } from "../../../console/chart/range.ts";
import { timeTicks } from "../../../console/chart/ticks.ts";
import { parseInstant } from "../../../core/calendar.ts";
import { ALL_TIME, PRECISIONS } from "../../../core/time.ts";

function resultOf(heading: string, rows: unknown[][]) {
  const columns = heading.split(" ").map((it) => {
    const [name, type] = it.split(":");
    return { name, type };
  });
  return { columns, rows: rows.map(([time, ...rest]) => [BigInt(time), ...rest]) };
}
const spelled = ({ lines }) =>
  lines.map(
    ({ label, points, isScattered }) =>
      `${label}: ${points.map((it) => it.value)}${isScattered ? " scattered" : ""}`,
  );
const pointsAt = (times) => times.map((time) => ({ time: BigInt(time), value: 1 }));

describe("the lines of a result", () => {
  const rows = [
    [1, "a", "ok", 10],
    [2, "b", "ok", 70],
    [3, "a", "hot", 11],
    [4, "b", "ok", 71],
  ];

  test("follow the tags, also where no time repeats, and not a text field", () => {
    const result = resultOf("time:TIMESTAMP id:STRING state:STRING rpm:INT32", rows);
    expect(spelled(linesOf(result, { columns: [1], omitted: [] }))).toEqual([
      "a · rpm: 10,11",
      "b · rpm: 70,71",
    ]);
  });

  test("follow the tree's Device column", () => {
    const result = resultOf("Time:TIMESTAMP Device:TEXT state:TEXT rpm:INT32", rows.toReversed());
    expect(spelled(linesOf(result, undefined))).toEqual(["b · rpm: 70,71", "a · rpm: 10,11"]);
  });

  test("follow other text where only that tells equal times apart", () => {
    const result = resultOf("t:TIMESTAMP state:STRING n:INT64", [
      [1, "ok", 5n],
      [1, "hot", 6n],
    ]);
    expect(spelled(linesOf(result, { columns: [], omitted: [] }))).toEqual([
      "ok · n: 5",
      "hot · n: 6",
    ]);
  });

  test.for([[[1, 1, 2]], [[1, 3, 2]]])(
    "do not join devices that cannot be told apart: %j",
    ([times]) => {
      const result = resultOf(
        "time:TIMESTAMP v:DOUBLE",
        times.map((time) => [time, 0]),
      );
      expect(spelled(linesOf(result, { columns: [], omitted: ["id"] }))).toEqual([
        "v: 0,0,0 scattered",
      ]);
    },
  );

  test("are counted past their bound, as are values with no place", () => {
    const many = Array.from({ length: 40 }, (_, at) => [1, `d${at}`, at === 0 ? Number.NaN : at]);
    const found = linesOf(resultOf("time:TIMESTAMP id:STRING v:DOUBLE", many), {
      columns: [1],
      omitted: [],
    });
    expect([found.lines.length, found.count, found.undrawn]).toEqual([LINES_MAX, 39, 1]);
  });
});

test.for([
  ["one missing reading", [0, 10, 20, 40, 50, 60], [3]],
  ["a late reading", [0, 10, 20, 34, 40, 50], []],
  ["a change of pace", [0, 1, 2, 3, 4, 5, 65, 125, 185, 245, 305], []],
  ["events at random", [0, 3, 4, 13, 15, 21, 22, 40, 44], []],
  ["a silence among them", [0, 3, 4, 13, 15, 921, 922, 940, 944], [5]],
])("gaps: %s", ([, times, gaps]) => {
  expect([...gapsIn(pointsAt(times))]).toEqual(gaps);
});

test("a frame keeps nanoseconds apart, breaks a line at its gap, and passes over other lines' times", () => {
  const start = ALL_TIME.end - 100n;
  const lines = [
    [0, 2, 4, 10],
    [1, 7],
  ].map((times) => ({ label: "", points: pointsAt(times.map((it) => start + BigInt(it))) }));
  const { offsets, traces } = frameOf(lines, { start, end: start + 10n });
  const _ = undefined;
  expect(offsets).toEqual([0, 1, 2, 4, 4, 7, 10]);
  expect(traces.map(({ values }) => values)).toEqual([
    [1, _, 1, 1, null, null, 1],
    [_, 1, _, _, _, 1, _],
  ]);
  expect(traces[0].lone).toEqual([6]);
});

describe("the marks of the time axis", () => {
  test.for([
    [
      "2026-03-28 18:00",
      "2026-03-29 12:00",
      "ms",
      "18:00\n2026-03-28|00:00\n2026-03-29|06:00|12:00",
    ],
    [
      "2026-01-02 03:04:05.000000001",
      "2026-01-02 03:04:05.000000007",
      "ns",
      ":05.000000002\n2026-01-02 03:04|:05.000000004|:05.000000006",
    ],
    ["2026-01-15", "2026-11-15", "us", "2026-04|2026-07|2026-10"],
    ["1961-01-01", "2026-01-01", "ms", "1980|2000|2020"],
  ])("from %s to %s in Oslo", ([from, to, precision, labels]) => {
    const [start, end] = [from, to].map((it) => parseInstant(it, precision, "Europe/Oslo"));
    const ticks = timeTicks({ start, end }, 4, { precision, zone: "Europe/Oslo" });
    expect(ticks.map(({ label }) => label).join("|")).toBe(labels);
  });

  test("are few and within any range, which stays in 64 bits however it is moved", () => {
    const time = fc
      .integer({ min: 1, max: 64 })
      .chain((bits) => fc.bigInt(-(2n ** BigInt(bits - 1)), 2n ** BigInt(bits - 1) - 1n));
    const property = fc.property(time, time, fc.constantFrom(...PRECISIONS), (a, b, precision) => {
      fc.pre(a !== b);
      const given = a < b ? { start: a, end: b } : { start: b, end: a };
      for (const range of [
        zoomedIn(given),
        zoomedOut(given),
        shifted(given, 1n),
        shifted(given, -1n),
      ]) {
        expect(
          ALL_TIME.start <= range.start && range.start < range.end && range.end <= ALL_TIME.end,
        ).toBe(true);
        const ticks = timeTicks(range, 8, { precision, zone: "Asia/Kathmandu" });
        expect(ticks.length).toBeLessThanOrEqual(10);
        expect(ticks.filter((it) => it.time < range.start || it.time > range.end)).toEqual([]);
      }
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });
});
