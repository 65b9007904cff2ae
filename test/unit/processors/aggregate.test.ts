import { expect, test } from "vitest";
import { TIME_MAX, TIME_MIN } from "../../../core/time.ts";
import { open, pointsOf, recordsOf, treeTablet } from "./support.ts";

const aggregator = (operators, more = {}) =>
  open({ processor: "aggregate-processor", operators, "sliding.seconds": "1", ...more });
const series = (times, values, type = "DOUBLE", device = undefined) =>
  treeTablet(times, { s: [type, values] }, device);
const feed = (processor, ...tablets) => processor.process(tablets, "root.farm", 0);

/** The outputs of one window of `values`. */
function summary(operators, values, type) {
  const times = [...values.map((_, row) => row), 1000];
  return feed(aggregator(operators), series(times, [...values, values[0]], type));
}

test.for([
  ["avg", 7.5],
  ["max", 16],
  ["min", 1],
  ["peak", 16],
  ["rms", Math.sqrt(88.5)],
  ["var", 32.25],
  ["skew", 75 / 32.25 ** 1.5],
  ["kurt", 1790.0625 / 32.25 ** 2],
  ["ff", Math.sqrt(88.5) / 7.5],
  ["cf", 16 / Math.sqrt(88.5)],
  ["pf", 16 / 7.5],
  ["ce", 16 / 2.5 ** 2],
])("%s of 4, 1, 16 and 9", ([operator, expected]) => {
  expect(recordsOf(summary(operator, [4, 1, 16, 9]))[0][operator]).toBeCloseTo(expected, 12);
});

test.for([
  ["INT32", [-(2 ** 31), 5], { min: -(2 ** 31), max: 5, peak: 2 ** 31 - 1 }],
  ["INT32", [2e9, 2e9], { avg: 2e9, rms: 2e9 }],
  ["INT64", [TIME_MAX - 1n, TIME_MAX - 3n], { max: TIME_MAX - 1n, min: TIME_MAX - 3n, var: 1 }],
  ["INT64", [TIME_MIN, 0n], { peak: TIME_MAX }],
  ["INT64", [-7n, 3n], { peak: 7n }],
  ["TIMESTAMP", [5n, 6n], { max: 6n }],
  ["DOUBLE", [1e9 + 1, 1e9 + 3], { var: 1, skew: 0, kurt: 1 }],
  ["DOUBLE", [1, Number.NaN], { avg: Number.NaN, max: Number.NaN }],
  ["DOUBLE", [0, 0], { peak: 0 }],
])("%s values neither overflow nor cancel: case %#", ([type, values, expected]) => {
  const output = summary(Object.keys(expected).join(), values, type);
  expect(recordsOf(output)).toEqual([{ time: 0, ...expected }]);
});

test("names its output after the series, under the output database", () => {
  const processor = aggregator("avg, Peak", {
    "output.measurements": "`a b`",
    "output.database": "root.stats.hourly",
  });
  expect(pointsOf(feed(processor, series([1, 1000], [-2, 0], "FLOAT")))).toEqual([
    { series: "root.stats.hourly.p1.s.`a b`", time: 0n, type: "DOUBLE", value: -2 },
    { series: "root.stats.hourly.p1.s.Peak", time: 0n, type: "FLOAT", value: 2 },
  ]);
});

test("windows start at the boundary; late points and empty windows give nothing", () => {
  const processor = aggregator("max", { "sliding.boundary-time": "1970-01-01T00:00:00.250Z" });
  const writes = [
    [249, 90],
    [250, 1],
    [1249, 2],
    [5300, 3],
    [1000, 91],
    [5250, 4],
    [6250, 5],
  ];
  const tablets = writes.map(([time, value]) => series([time], [value]));
  expect(recordsOf(feed(processor, ...tablets))).toEqual([
    { time: 250, max: 2 },
    { time: 5250, max: 4 },
  ]);
});

test("disorder within one tablet makes no point late", () => {
  const output = feed(aggregator("avg"), series([1000, 2, 1], [9, 1, 3]));
  expect(recordsOf(output)).toEqual([{ time: 0, avg: 2 }]);
});

test("windows reach both ends of time", () => {
  const processor = aggregator("max", {
    "sliding.boundary-time": `${TIME_MIN}`,
    "output.max-delay-seconds": "0",
  });
  const output = [
    ...feed(processor, series([TIME_MIN, TIME_MAX], [1, 2])),
    ...processor.emitDue(0),
  ];
  expect(pointsOf(output).map(({ time }) => time)).toEqual([TIME_MIN, TIME_MAX - 615n]);
});

test("values that are not numbers are left out", () => {
  const columns = {
    t: ["TEXT", ["a", "b"]],
    b: ["BOOLEAN", [0, 1]],
    d: ["DATE", [20260101, 20260101]],
  };
  const processor = aggregator("max");
  expect(feed(processor, treeTablet([0, 1000], columns))).toEqual([]);
  expect(processor.save()).not.toContain("p1");
});

test("a change of type sends the window so far", () => {
  const output = feed(aggregator("max"), series([1], [7n], "INT64"), series([2, 1000], [0.5, 0]));
  expect(pointsOf(output).map(({ value }) => value)).toEqual([7n, 0.5]);
});

test("after the greatest delay, windows that have grown are sent and stay open", () => {
  const processor = aggregator("avg", { "output.max-delay-seconds": "5" });
  expect(processor.dueAt()).toBeNull();
  processor.process(
    [series([1], [2]), series([1], [8], "DOUBLE", "root.farm.p2")],
    "root.farm",
    100,
  );
  expect(processor.dueAt()).toBe(5100);
  expect(processor.emitDue(5099)).toEqual([]);
  expect(recordsOf(processor.emitDue(5100)).map(({ avg }) => avg)).toEqual([2, 8]);
  expect(processor.dueAt()).toBeNull();
  processor.process([series([2], [4])], "root.farm", 6000);
  expect(recordsOf(processor.emitDue(11_000))).toEqual([{ time: 0, avg: 3 }]);
});

test("without a greatest delay nothing is ever due", () => {
  const processor = aggregator("avg");
  feed(processor, series([1], [2]));
  expect(processor.dueAt()).toBeNull();
});

test("a window that no longer fits in memory is sent, not lost", () => {
  const processor = aggregator("avg", { "down-sampling.memory-limit-in-bytes": "250" });
  const output = feed(processor, series([1], [2]), series([1], [8], "DOUBLE", "root.farm.p2"));
  expect(pointsOf(output)).toMatchObject([{ series: "root.farm.p1.s.avg", value: 2 }]);
});
