import fc from "fast-check";
import { expect, test } from "vitest";
import { treeDeviceId } from "../../../core/device.ts";
import { ALL_TIME, storeRange, TIME_MAX, TIME_MIN } from "../../../core/time.ts";
import { Deletions } from "../../../storage/scan/deletions.ts";
import {
  erasedBy,
  erasesAll,
  erasesAny,
  TargetRanges,
  timesOf,
} from "../../../storage/scan/erased-times.ts";

const TIMES = [TIME_MIN, ...Array.from({ length: 12 }, (_, at) => BigInt(at)), TIME_MAX];
const time = fc.constantFrom(...TIMES);
const range = fc.record({
  start: time,
  end: time,
  index: fc.integer({ min: 1, max: 6 }),
  through: fc.option(fc.tuple(fc.nat(4), fc.constant(0)), { nil: undefined, freq: 2 }),
});

test("layers take exactly what their ranges take one by one", () => {
  const rows = fc.array(fc.tuple(time, fc.nat(5)), { minLength: 2, maxLength: 20 });
  const property = fc.property(fc.array(range), rows, fc.nat(6), (ranges, cells, after) => {
    const target = new TargetRanges();
    for (const one of ranges) target.add(one);
    const times = timesOf([target], after);
    const takers = (at: bigint) =>
      ranges.filter(({ start, end, index }) => index > after && start <= at && at <= end);
    const marks = erasedBy(
      times,
      BigInt64Array.from(cells, ([at]) => at),
      Float64Array.from(cells.flatMap(([, clock]) => [clock, 0])),
    );
    expect([...marks]).toEqual(
      cells.map(([at, clock]) => +takers(at).some((it) => !it.through || clock <= it.through[0])),
    );
    const [start, end] = [2n, 5n];
    const within = [2n, 3n, 4n, 5n].map(takers);
    expect(erasesAny(times, { start, end })).toBe(within.flat().length > 0);
    expect(erasesAny(times, { start, end }, true)).toBe(within.flat().some((it) => it.through));
    expect(erasesAll(times, { start, end })).toBe(
      within.every((some) => some.some((it) => !it.through)),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

const each = (count: number, deletionAt: (at: number) => object) =>
  new Deletions(
    Array.from({ length: count }, (_, at) => ({
      index: at + 1,
      origin: [],
      deletion: deletionAt(at),
    })),
  );
const EVER = storeRange(ALL_TIME);

test("a series or a device meets only the deletions that name it, in one layer", () => {
  const sizes = ({ layers }) => layers.map((layer) => layer.length);
  const tree = each(1000, (at) => ({
    model: "tree",
    patterns: [`root.a.d${at % 100}.*`],
    range: { start: `${at}`, end: `${at}` },
  }));
  expect(sizes(tree.erasureOf(treeDeviceId("root.a.d7"), null, 0).cells("s"))).toEqual([10]);
  expect(sizes(tree.erasureOf(treeDeviceId("root.a.d700"), null, 0).cells("s"))).toEqual([]);
  const table = each(1000, (at) => ({
    model: "table",
    table: "t",
    clauses: [{ tags: [["id", `d${at % 100}`]], range: EVER }],
  }));
  expect(sizes(table.erasureOf(["t", "d7"], ["id"], 0).rows)).toEqual([1]);
  expect(table.erasureOf(["t", "d7"], ["id"], 908)).toBeNull();
  expect(table.erasureOf(["t", "d700"], ["id"], 0)).toBeNull();
});
