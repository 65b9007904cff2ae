/** What a scan costs in files, gets and memory, and that its short ways give what the long ones do. */
import { describe, expect, test } from "vitest";
import { treeDeviceId } from "../../../core/device.ts";
import { KIB, MIB, OPTIONAL_BYTES_MAX } from "../../../core/limits.ts";
import { cellAt, columnOf } from "../../../core/tablet.ts";
import { ALL_TIME, storeRange } from "../../../core/time.ts";
import { MemoryBudget } from "../../../platform/budget.ts";
import { ScanCache, SizedCache } from "../../../storage/scan/cache.ts";
import { ScanContext } from "../../../storage/scan/scan-context.ts";
import { seeded } from "../tsfile/samples.ts";
import { TestRegion, treeTablet } from "./harness.ts";

const count = (length, value = (at) => at) => Array.from({ length }, (_, at) => value(at));
const between = (start, end) => ({ start: BigInt(start), end: BigInt(end) });
const aligned = (...args) => ({ ...treeTablet(...args), aligned: true });
const name = (device) => `d${String(device).padStart(4, "0")}`;

/** One query. */
function queryOf(region, cache = new ScanCache(), range = ALL_TIME) {
  const context = new ScanContext(region.bucket, cache);
  const scans = region.source(context).treeScans(range);
  const before = region.bucket.gets;
  const scan = (device, request) =>
    scans(treeDeviceId(`root.db.${device}`)).stretches({
      fields: null,
      range,
      descending: false,
      ...request,
    });
  const stretches = async (device, request) => {
    const all = [];
    for await (const stretch of scan(device, request)) all.push(stretch);
    return all;
  };
  return {
    context,
    reads: context.reads,
    scan,
    stretches,
    gets: () => region.bucket.gets - before,
  };
}

/** Each as `[time, value]`, nulls left out. */
async function pointsOf(stretches, field) {
  const all = await Promise.all(stretches.map((stretch) => stretch.read()));
  return all.flatMap(({ timestamps, columns }) => {
    const column = columns.find((it) => it.name === field);
    const points = Array.from(timestamps, (time, row) => [
      Number(time),
      column ? cellAt(column, row) : null,
    ]);
    return points.filter(([, value]) => value !== null);
  });
}

describe.each([20, 200])("over %i files", (files) => {
  const made = (async () => {
    const region = new TestRegion("tree");
    for (let file = 0; file < files; file++) {
      const times = count(10, (row) => 10 * file + row);
      for (const device of ["a", "b"]) region.write(aligned(device, times, { s: times }));
      await region.flush();
    }
    return region;
  })();

  test.for([true, false])("the first stretch opens two, descending: %s", async (descending) => {
    const query = queryOf(await made);
    const { value } = await query.scan("b", { descending }).next();
    expect(value.summary.fields[0].last).toBe(descending ? 10 * files - 1 : 9);
    expect([query.reads.files, query.gets()]).toEqual([2, 2]);
  });

  test("a narrow range opens those that it lies in", async () => {
    const query = queryOf(await made, undefined, between(58, 61));
    expect(await pointsOf(await query.stretches("a"), "s")).toEqual(
      [58, 59, 60, 61].map((it) => [it, it]),
    );
    expect([query.reads.files, query.gets()]).toEqual([2, 2]);
  });

  test("a whole scan gives each file's stretch with its summary, in either order", async () => {
    const query = queryOf(await made);
    const firsts = async (descending) =>
      (await query.stretches("a", { descending })).map(({ summary }) => summary.fields[0].first);
    expect(await firsts(false)).toEqual(count(files, (file) => 10 * file));
    expect(await firsts(true)).toEqual(count(files, (file) => 10 * file).reverse());
    expect(await query.stretches("absent")).toEqual([]);
  });
});

test.for(count(8))("files opened late still win where they should, seed %i", async (seed) => {
  const random = seeded(seed);
  const region = new TestRegion("tree");
  const expected = new Map();
  for (let write = 0; write < 40; write++) {
    const [start, step] = [random(1000), 1 + random(random(4) === 0 ? 60 : 3)];
    const times = count(1 + random(12), (row) => start + row * step);
    region.write(aligned("d", times, { s: times.map(() => write) }));
    for (const time of times) expected.set(time, write);
    if (write < 38) await region.flush();
  }
  const ascending = [...expected].sort(([a], [b]) => a - b);
  const query = queryOf(region);
  expect(await pointsOf(await query.stretches("d"), "s")).toEqual(ascending);
  const backwards = await query.stretches("d", { descending: true, range: between(100, 900) });
  const inside = ascending.filter(([time]) => time >= 100 && time <= 900);
  // Out of order, at once, and twice.
  expect(await pointsOf(backwards.toReversed(), "s")).toEqual(inside);
  expect(await pointsOf(backwards.toReversed(), "s")).toEqual(inside);
});

describe("over 100 devices of 20 kB in one file", () => {
  const DEVICES = 100;
  /** The two blocks that it lies in. */
  const INDEX_BYTES = 129 * KIB;
  const random = seeded(1);
  const times = count(1000);
  const noise = () => times.map(() => random(2 ** 30) / 3);
  const written = count(DEVICES, () => ({ a: noise(), b: noise(), c: noise() }));
  const made = (async () => {
    const region = new TestRegion("tree");
    for (const [at, fields] of written.entries()) region.write(aligned(name(at), times, fields));
    await region.flush();
    return region;
  })();
  const scanAll = async (query, devices = count(DEVICES)) => {
    for (const at of devices) {
      const points = await pointsOf(await query.stretches(name(at), { fields: ["b"] }), "b");
      expect(points.map(([, value]) => value)).toEqual(written[at].b);
    }
    return query;
  };

  test("a scan in order takes few gets, and a second one none", async () => {
    const [region, cache] = [await made, new ScanCache()];
    const [{ bytes }] = region.files.manifest().files;
    const first = await scanAll(queryOf(region, cache));
    expect(first.gets()).toBeLessThanOrEqual(8);
    expect(first.reads.fileBytes).toBeLessThan(0.4 * bytes);
    expect(cache.data.bytes).toBeLessThan(0.45 * bytes + INDEX_BYTES);
    const second = await scanAll(queryOf(region, cache));
    expect([second.gets(), second.reads]).toEqual([0, first.reads]);
  });

  test("reads that are all under way at once share their gets", async () => {
    const query = queryOf(await made);
    const all = await Promise.all(
      count(DEVICES, (at) => query.stretches(name(at), { fields: ["b"] })),
    );
    expect(await pointsOf(all.flat(), "b")).toHaveLength(DEVICES * times.length);
    expect(query.gets()).toBeLessThanOrEqual(8);
  });

  test("a scan that is larger than the cache finds its start there the next time", async () => {
    const memory = new MemoryBudget();
    // With no room to read ahead, each device that is not kept takes a get.
    memory.grant("optional").force(OPTIONAL_BYTES_MAX);
    const [region, cache] = [await made, new ScanCache({ dataBytes: 700 * KIB, memory })];
    await scanAll(queryOf(region, cache));
    for (const _ of count(2))
      expect((await scanAll(queryOf(region, cache))).gets()).toBeLessThan(DEVICES / 2);
  });

  test("scattered devices bring no others along", async () => {
    const cache = new ScanCache();
    await scanAll(queryOf(await made, cache), [70, 10, 40]);
    expect(cache.data.bytes).toBeLessThan(3 * 10 * KIB + INDEX_BYTES);
  });

  test.for([0, 40 * KIB])("a cache of %i bytes costs only gets", async (bytes) => {
    const cache = new ScanCache({
      listBytes: bytes,
      dataBytes: bytes,
    });
    await scanAll(queryOf(await made, cache));
    expect(Math.max(cache.data.bytes, cache.lists.bytes)).toBeLessThanOrEqual(bytes);
  });

  test("a query with little room for each file finds every device, in any order", async () => {
    const query = queryOf(await made);
    query.context.files = 1e6;
    await scanAll(query, [99, 0, 50, 51, 49, ...count(DEVICES)]);
    for (const absent of ["a", `${name(20)}x`, "z"])
      expect(await query.stretches(absent)).toEqual([]);
  });

  test("what fails its checksum is not kept", async () => {
    const [region, cache] = [await made, new ScanCache()];
    const [{ key }] = region.files.manifest().files;
    const sound = region.bucket.objects.get(key);
    region.bucket.objects.set(key, sound.with(100, sound[100] ^ 1));
    await expect(scanAll(queryOf(region, cache), [0])).rejects.toMatchObject({
      code: "DATA_DAMAGED",
    });
    region.bucket.objects.set(key, sound);
    await scanAll(queryOf(region, cache), [0]);
  });
});

test("an unflushed tablet has a summary while nothing overlaps, cuts or deletes it", async () => {
  const region = new TestRegion("tree");
  const times = count(200);
  const summaries = async (range) =>
    (await queryOf(region, undefined, range).stretches("d")).map(
      ({ summary }) => summary?.fields[0],
    );
  region.write(aligned("d", times, { s: times }));
  expect(await summaries()).toMatchObject([{ count: 200, min: 0, max: 199, sum: 19_900 }]);
  expect(await summaries(between(1, 300))).toEqual([undefined]);
  region.delete({ model: "tree", patterns: ["root.db.d.s"], range: storeRange(between(9, 9)) });
  expect(await summaries()).toEqual([undefined]);
  region.write(aligned("d", times, { s: times.map(() => 1) }));
  expect(await summaries()).toEqual([undefined]);
  expect(await pointsOf(await queryOf(region).stretches("d"), "s")).toEqual(
    times.map((it) => [it, 1]),
  );
});

test("another file under the same key is not taken for the cached one", async () => {
  const cache = new ScanCache();
  for (const value of [1, 2]) {
    const region = new TestRegion("tree");
    region.write(aligned("d", [0], { s: [value] }));
    await region.flush();
    expect(await pointsOf(await queryOf(region, cache).stretches("d"), "s")).toEqual([[0, value]]);
  }
});

describe.each([true, false])("aligned: %s", (isAligned) => {
  const regionOf = async (times, columns) => {
    const region = new TestRegion("tree");
    region.write({ ...treeTablet("d", times, {}), columns, aligned: isAligned });
    await region.flush();
    return region;
  };
  const field = (name, type, cells) => columnOf({ name, type, category: "FIELD" }, cells);
  const pointsIn = (cells) => cells.flatMap((cell, time) => (cell === null ? [] : [[time, cell]]));
  const random = seeded(3);
  const decimals = (spread, more = []) => [
    ...count(900, () => (random(spread) - 90) / 100),
    ...more,
  ];

  test.for([
    ["one byte", "DOUBLE", decimals(256)],
    ["two bytes", "DOUBLE", decimals(65_536)],
    ["the ends of 32 bits", "DOUBLE", decimals(1e9, [21_474_836.47, -21_474_836.48])],
    ["nulls", "DOUBLE", decimals(500).map((it, at) => (at % 7 < 2 ? null : it))],
    ["floats", "FLOAT", decimals(500).map(Math.fround)],
    ["a negative zero", "DOUBLE", decimals(500, [-0])],
    ["a NaN and a third", "DOUBLE", decimals(500, [Number.NaN, 1 / 3])],
    [
      "texts longer than their guess",
      "TEXT",
      count(100, () => count(2000, () => random(1e6)).join()),
    ],
  ])("the cache gives values back to the bit: %s", async ([, type, cells]) => {
    const region = await regionOf(count(cells.length), [
      field("s", type, cells),
      field("t", "INT32", count(cells.length)),
    ]);
    const cache = new ScanCache();
    for (const _ of ["from R2", "from the cache"]) {
      const stretches = await queryOf(region, cache).stretches("d", { fields: ["s"] });
      expect(await pointsOf(stretches, "s")).toEqual(pointsIn(cells));
    }
  });

  test("short decimals take less than half their size in the file", async () => {
    const cells = count(4000, () => random(60_000) / 100);
    const query = queryOf(await regionOf(count(cells.length), [field("s", "DOUBLE", cells)]));
    const stretches = await query.stretches("d");
    const before = query.context.cache.data.bytes;
    await pointsOf(stretches, "s");
    expect(query.context.cache.data.bytes - before).toBeLessThan(query.reads.fileBytes / 2);
  });

  describe("pages", () => {
    const ROWS = 35_000;
    const cells = count(ROWS, (row) => (row >= 10_000 && row < 20_000 && isAligned ? null : row));
    const made = () =>
      regionOf(count(ROWS), [field("s", "INT32", cells), field("t", "INT32", count(ROWS))]);
    const fields = ["s"];

    test("have summaries of their own where the range covers them", async () => {
      const range = between(5000, 31_000);
      const [stretch] = await queryOf(await made()).stretches("d", { fields, range });
      const pages = await stretch.pages();
      expect(stretch.summary).toBeUndefined();
      expect(pages.map(({ summary }) => summary?.fields[0].max)).toEqual(
        isAligned ? [undefined, 29_999, undefined] : [undefined, 19_999, 29_999, undefined],
      );
      const expected = pointsIn(cells).filter(([time]) => time >= 5000 && time <= 31_000);
      expect(await pointsOf(pages, "s")).toEqual(expected);
      expect(await pointsOf([stretch], "s")).toEqual(expected);
    });

    test("lose only the summary that a deletion touches", async () => {
      const region = await made();
      region.delete({
        model: "tree",
        patterns: ["root.db.d.t"],
        range: storeRange(between(29_990, 29_999)),
      });
      const [stretch] = await queryOf(region).stretches("d", { fields: ["t"] });
      const pages = await stretch.pages();
      expect(pages.map(({ summary }) => summary?.fields[0].count)).toEqual([
        10_000,
        10_000,
        undefined,
        5000,
      ]);
      expect(await pointsOf(pages, "t")).toHaveLength(ROWS - 10);
    });
  });
});

test("a cache keeps what was used last, and nothing that would crowd out the rest", () => {
  const cache = new SizedCache(4 * MIB);
  for (const key of ["a", "b", "c"]) cache.set(key, key, 1.2 * MIB);
  cache.get("a");
  cache.set("d", "d", 1.2 * MIB);
  cache.set("e", "e", 3 * MIB);
  expect(["a", "b", "c", "d", "e"].filter((key) => cache.has(key))).toEqual(["a", "c", "d"]);
});
