import { afterEach, describe, expect, test, vi } from "vitest";
import { FILE_WORK_BYTES_MAX, MIB, QUERY_MS_MAX } from "../../../core/limits.ts";
import { columnOf } from "../../../core/tablet.ts";
import { ALL_TIME, storeRange } from "../../../core/time.ts";
import { pinAnew } from "../../../durable-objects/region/reading.ts";
import { TsFileWriter } from "../../../formats/tsfile/index.ts";
import { fileName, inFlushOrder, inProgressOrder } from "../../../storage/files/manifest.ts";
import { exportFile, tabletsToTsFile } from "../../../storage/scan/export.ts";
import { cellsOfTablets, cellsOfTsFile, EVERYTHING, TestRegion, treeTablet } from "./harness.ts";

const WEEK = 7 * 86_400_000;
const count = (length, value = (at) => at) => Array.from({ length }, (_, at) => value(at));
const noise = (at) => Math.sin(at);
const filesOf = (region) => region.files.manifest().files;

async function flushed(...tablets) {
  const region = new TestRegion("tree");
  for (const tablet of tablets) {
    region.write(tablet);
    await region.flush();
  }
  return region;
}

const point = (time, value = time, device = "d") => treeTablet(device, [time], { s: [value] });

afterEach(() => vi.restoreAllMocks());

/** Another region's merge holds all the room for as long as `work` waits. */
async function withoutMemory(region, work) {
  vi.useFakeTimers();
  const grant = region.memory.grant("files").keepAlive();
  grant.force(FILE_WORK_BYTES_MAX);
  try {
    await Promise.all([work(), vi.advanceTimersByTimeAsync(30_000)]);
  } finally {
    grant.release();
    vi.useRealTimers();
  }
}

describe("flush", () => {
  test.for([
    { name: "a later time", second: point(11), sequence: true },
    { name: "the same time", second: point(10), sequence: false },
    { name: "an earlier time", second: point(9), sequence: false },
    { name: "another device", second: point(9, 9, "e"), sequence: true },
    { name: "an earlier partition", second: point(-1), sequence: true },
    { name: "a later partition", second: point(WEEK), sequence: true },
  ])("after time 10, $name is in sequence: $sequence", async ({ second, sequence }) => {
    const region = await flushed(point(10), second);
    expect(filesOf(region).map((file) => file.sequence)).toEqual([true, sequence]);
  });

  test("times rise though the clock stands still, and late rows write no watermark", async () => {
    const region = await flushed(point(10), point(5), point(6));
    expect(filesOf(region).map(fileName)).toEqual([
      "1000000-1-0-0.tsfile",
      "1000001-2-0-0.tsfile",
      "1000002-3-0-0.tsfile",
    ]);
    expect(region.tables.statements.filter((it) => it.includes("INTO watermarks")).length).toBe(1);
  });

  test("a flush that finds no memory gives up, and a later one succeeds", async () => {
    const region = new TestRegion("tree");
    region.write(point(1));
    await withoutMemory(region, () =>
      expect(region.flush()).rejects.toMatchObject({ code: "OVERLOADED" }),
    );
    await region.flush();
    expect(region.files.flushedIndex).toBe(1);
  });

  test("the object of a put that never returned is removed after a restart", async () => {
    const region = new TestRegion("tree");
    region.write(point(1));
    await new Promise((stored) => {
      region.bucket.onPut = () => region.bucket.objects.size > 0 && new Promise(() => stored());
      region.flush();
    });
    region.bucket.onPut = () => {};
    region.restart();
    await region.flush();
    expect(region.bucket.objects.size).toBe(2);
    await region.settle();
    expect([...region.bucket.objects.keys()]).toEqual([filesOf(region)[0].key]);
  });

  test("rows that each name a device are flushed in several rounds", async () => {
    const t1 = { name: "t1", type: "STRING", category: "TAG" };
    const region = new TestRegion("table", [{ name: "pumps", columns: [t1] }]);
    const columns = [columnOf(t1, count(1000, String))];
    for (const time of count(110)) {
      const timestamps = new BigInt64Array(1000).fill(BigInt(time));
      region.write({ model: "table", database: "db", table: "pumps", timestamps, columns });
    }
    await region.flush();
    expect(filesOf(region).length).toBe(2);
    const stretches = await region.stretches({ table: "pumps" });
    expect(stretches.reduce((sum, { rows }) => sum + rows.timestamps.length, 0)).toBe(110_000);
  }, 30_000);

  test("large text is cut into groups and files of bounded size", async () => {
    const bytes = Uint8Array.from({ length: 900_000 }, (_, at) => noise(at) * 1e9);
    const blob = columnOf({ name: "b", type: "BLOB", category: "FIELD" }, [bytes]);
    const region = new TestRegion("tree");
    for (const time of count(20)) region.write({ ...point(time), columns: [blob] });
    await region.flush();
    const sizes = (await region.stretches()).map(({ rows }) => rows.timestamps.length);
    expect(sizes.reduce((a, b) => a + b)).toBe(20);
    expect(Math.max(...sizes)).toBe(4);
    expect(Math.max(...filesOf(region).map((file) => file.bytes))).toBeLessThan(16 * MIB);
  });
});

describe("compaction", () => {
  test("the result has its newest input's name, and may pass a file that overwrites it", async () => {
    const region = await flushed(point(10, 1), point(10, 2), point(11));
    await region.files.compact();
    const files = filesOf(region);
    expect(inFlushOrder(files).map(fileName)).toEqual([
      "1000002-3-1-0.tsfile",
      "1000001-2-0-0.tsfile",
    ]);
    expect(inProgressOrder(files).map((file) => file.progressIndex)).toEqual([2, 3]);
    expect(await region.cells()).toEqual({ "root.db.d|10|s": 2, "root.db.d|11|s": 11 });
  });

  test("left to itself it waits a minute, and keeps retired files for the longest query", async () => {
    const region = await flushed(...count(4, (time) => point(time)));
    const [first] = filesOf(region);
    const { edition } = region.files.manifest();
    expect(region.files.dueAt()).toBe(region.now + 60_000);
    region.now += 59_999;
    await region.files.maintain();
    expect(filesOf(region).length).toBe(4);
    region.now += 1;
    await region.files.maintain();
    expect(filesOf(region).length).toBe(1);
    expect(region.files.records([first.id], edition)).toEqual([first]);
    expect(region.files.dueAt()).toBe(region.now + QUERY_MS_MAX);
    await region.settle();
    expect(region.files.records([first.id], edition)).toEqual([]);
  });

  test("a run with no room for another file does not wait", async () => {
    const large = (file) => {
      const times = count(280_000, (at) => file * 280_000 + at);
      return treeTablet("d", times, { s: times.map(noise) });
    };
    const region = await flushed(...count(4, large));
    expect(region.files.dueAt()).toBe(region.now + 60_000);
    region.write(large(4));
    await region.flush();
    expect(region.files.dueAt()).toBe(region.now);
    await region.files.maintain();
    expect(filesOf(region).map(({ points }) => points)).toEqual([5 * 280_000]);
  });

  test("large groups that nothing touches are copied, and the others are merged", async () => {
    const run = (from, rows, value) =>
      treeTablet(
        "d",
        count(rows, (at) => from + at),
        { s: count(rows, () => value) },
      );
    const region = await flushed(run(0, 3000, 1), run(3000, 3000, 2), run(6000, 3000, 3));
    for (const tablet of [run(9000, 10, 4), run(9010, 10, 5)]) {
      region.write(tablet);
      await region.flush();
    }
    const range = storeRange({ start: 6000n, end: 6009n });
    region.delete({ model: "tree", patterns: ["root.db.d.s"], range });
    const before = await region.cells();
    const copy = vi.spyOn(TsFileWriter.prototype, "copy");
    await region.files.compact();
    expect(copy.mock.calls.map(([, group]) => group.range.start)).toEqual([0n, 3000n]);
    const stretches = await region.stretches();
    expect(stretches.map(({ rows }) => rows.timestamps.length)).toEqual([3000, 3000, 3010]);
    expect(filesOf(region)).toMatchObject([
      { points: 9010, range: storeRange({ start: 0n, end: 9019n }) },
    ]);
    expect(await region.cells()).toEqual(before);
  });

  test("a byte is rewritten a logarithmic number of times", async () => {
    const region = new TestRegion("tree");
    for (const round of count(64)) {
      const times = count(500, (at) => round * 500 + at);
      region.write(treeTablet("d", times, { s: times.map(noise) }));
      await region.flush();
      await region.settle();
    }
    const stored = filesOf(region).reduce((sum, file) => sum + file.bytes, 0);
    expect(filesOf(region).length).toBeLessThan(10);
    expect(region.bucket.bytesPut / stored).toBeLessThan(1 + Math.log2(64));
  });

  test("with no memory to spare it is put off", async () => {
    const region = await flushed(...count(4, (time) => point(time)));
    region.now += 60_000;
    await withoutMemory(region, () => region.files.maintain());
    expect(filesOf(region).length).toBe(4);
    expect(region.files.dueAt()).toBeGreaterThan(region.now);
  });

  test("expired data is hidden at once and removed when due, leaving the rest", async () => {
    const region = await flushed(point(1_000_000, 1, "brief"), point(1_000_000, 2, "kept"));
    await region.files.compact();
    await region.settle();
    region.alter({ ttlRules: [{ path: "root.db.brief", ttlMs: 500_000 }] });
    expect(region.files.dueAt()).toBe(1_500_001);
    region.now = 1_500_000;
    expect(Object.values(await region.cells())).toEqual([1, 2]);
    region.now++;
    expect(Object.values(await region.cells())).toEqual([2]);
    await region.settle();
    expect(filesOf(region).map((file) => file.points)).toEqual([1]);
    region.alter({ ttlRules: [{ path: "root.db", ttlMs: 500_000 }] });
    await region.settle();
    expect(region.bucket.objects.size).toBe(0);
  });

  test("destroy follows short pages and spares other prefixes", async () => {
    const region = await flushed(...count(7, (time) => point(time)));
    region.bucket.objects.set("other/1", new Uint8Array(1));
    await region.files.destroy();
    expect([...region.bucket.objects.keys()]).toEqual(["other/1"]);
    expect(region.files.dueAt()).toBeNull();
  });

  test("a reader that waits for a flush gives up when destroy has overtaken it", async () => {
    const region = await flushed(point(1));
    region.write(point(2));
    await region.files.destroy();
    const state = { files: region.files, lastBarrier: { index: 2, dropsDatabase: true } };
    let flushes = 0;
    const flush = async () => {
      if (++flushes > 10) throw new Error("It would flush for ever.");
      await region.flush();
    };
    await expect(pinAnew(state, flush, "reader", 1)).rejects.toMatchObject({ code: "UNAVAILABLE" });
    expect(region.bucket.objects.size).toBe(0);
  });
});

describe("damage", () => {
  test.for([
    { name: "a flipped bit", harm: (bytes) => bytes.with(20, bytes[20] ^ 1) },
    { name: "a truncation", harm: (bytes) => bytes.slice(0, -1) },
    { name: "a missing object", harm: () => undefined },
  ])("$name is named, and blocks only its own file", async ({ harm }) => {
    const logged = vi.spyOn(console, "warn").mockImplementation(() => {});
    const region = await flushed(...count(5, (time) => point(time)));
    const file = filesOf(region)[2];
    const intact = region.bucket.objects.get(file.key);
    region.bucket.objects.set(file.key, harm(intact));
    const error = { code: "DATA_DAMAGED", message: expect.stringContaining(fileName(file)) };
    await expect(region.cells()).rejects.toMatchObject(error);
    await expect(region.parts(file)).rejects.toMatchObject(error);
    await expect(exportFile(region.fileRequest(file))).rejects.toMatchObject(error);
    await region.files.compact();
    await region.settle();
    expect(logged).toHaveBeenCalledOnce();
    expect(filesOf(region).map(({ points }) => points)).toEqual([2, 1, 2]);
    expect(Object.values(await region.cells({ range: { start: 3n, end: 9n } }))).toEqual([3, 4]);

    region.bucket.objects.set(file.key, intact);
    await region.files.compact();
    expect(filesOf(region).map(({ points }) => points)).toEqual([5]);
  });
});

describe("reading", () => {
  test("only a group that nothing else touches has a summary", async () => {
    const rows = (from) => treeTablet("d", [from, from + 5], { s: [1, 2] });
    const region = await flushed(rows(0), rows(10), rows(20), rows(30), point(12));
    const range = storeRange({ start: 25n, end: 25n });
    region.delete({ model: "tree", patterns: ["root.**"], range });
    const stretches = await region.stretches({ range: { start: 0n, end: 34n } });
    expect(stretches.map(({ summary }) => summary?.fields[0].sum)).toEqual([
      3,
      undefined,
      undefined,
      undefined,
    ]);
  });

  test("many overlapping groups are read in bounded, ordered stretches", async () => {
    const layer = (shift) => {
      const times = count(10_000, (at) => at * 6 + shift);
      return treeTablet("d", times, Object.fromEntries(count(20, (at) => [`s${at}`, times])));
    };
    const region = await flushed(...count(6, layer));
    const check = async () => {
      const stretches = await region.stretches();
      const sizes = stretches.map(({ rows }) => rows.timestamps.length * rows.columns.length);
      expect(Math.max(...sizes)).toBeLessThanOrEqual(500_100);
      const values = stretches.flatMap(({ rows }) => [...rows.columns[19].values]);
      expect(values.join()).toBe(count(60_000).join());
    };
    await check();
    await region.files.compact();
    await check();
  }, 30_000);

  test("a query walks more files than it can hold open", async () => {
    const region = new TestRegion("tree");
    for (const time of count(60)) {
      for (const device of count(70)) region.write(point(time, device, `d${device}`));
      await region.flush();
    }
    const expected = count(60 * 70, (at) => [
      `root.db.d${at % 70}|${Math.floor(at / 70)}|s`,
      at % 70,
    ]);
    expect(await region.cells()).toEqual(Object.fromEntries(expected));
  }, 30_000);

  test("consecutive parts read the file once", async () => {
    const tablet = treeTablet("d", count(20_000), { s: count(20_000, noise) });
    const region = await flushed(tablet);
    const parts = await region.parts(filesOf(region)[0], { maxBytes: 16_000 });
    expect(parts.length).toBe(20);
    expect(region.bucket.gets).toBeLessThanOrEqual(4);
    expect(cellsOfTablets(parts.flatMap((part) => part.tablets))).toEqual(cellsOfTablets([tablet]));
  });

  test("small table devices share a tablet, with their tags and attributes", async () => {
    const t1 = { name: "t1", type: "STRING", category: "TAG" };
    const region = new TestRegion("table", [{ name: "pumps", columns: [t1] }]);
    const tablet = {
      model: "table",
      database: "db",
      table: "pumps",
      timestamps: BigInt64Array.of(2n, 1n),
      columns: [
        columnOf(t1, ["p1", "p2"]),
        columnOf({ name: "maker", type: "STRING", category: "ATTRIBUTE" }, ["Ash", "Birch"]),
        columnOf({ name: "rpm", type: "INT32", category: "FIELD" }, [5, 6]),
      ],
    };
    region.write(tablet);
    await region.flush();
    const [file] = filesOf(region);
    expect((await region.parts(file))[0].tablets).toEqual([tablet]);
    const scope = { ...EVERYTHING, hasTable: () => false };
    expect(await exportFile(region.fileRequest(file, { scope }))).toBeNull();
  });

  const only = (name) => ({ ...EVERYTHING, hasSeries: (_, other) => other === name });
  test.for([
    { name: "everything", scope: EVERYTHING, range: ALL_TIME, values: [1, 2] },
    { name: "one series", scope: only("b"), range: ALL_TIME, values: [2] },
    { name: "one time", scope: EVERYTHING, range: { start: 0n, end: 1n }, values: [1] },
    { name: "a series out of range", scope: only("b"), range: { start: 0n, end: 1n }, values: [] },
    { name: "an absent series", scope: only("c"), range: ALL_TIME, values: [] },
  ])("selecting $name", async ({ scope, range, values }) => {
    const region = await flushed(treeTablet("d", [1, 2], { a: [1, null], b: [null, 2] }));
    const [file] = filesOf(region);
    const request = region.fileRequest(file, { scope, range });
    const bytes = await exportFile(request);
    const [{ tablets }] = await region.parts(file, { scope, range });
    expect(Object.values(await cellsOfTsFile(bytes))).toEqual(values);
    expect(Object.values(cellsOfTablets(tablets))).toEqual(values);
    if (values.length === 2) expect(bytes).toEqual(region.bucket.objects.get(file.key));
  });

  test("tablets become a TsFile in which later values win and a null erases nothing", async () => {
    const bytes = tabletsToTsFile([
      treeTablet("d", [2, 1, 2], { s: [1, 2, 3] }),
      treeTablet("d", [1, 2], { s: [4, null] }),
    ]);
    expect(await cellsOfTsFile(bytes)).toEqual({ "root.db.d|1|s": 4, "root.db.d|2|s": 3 });
  });
});
