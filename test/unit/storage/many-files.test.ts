/** A region of more files than it looks at together does all that a small one does. */

import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { DEFAULT_TUNING } from "../../../core/settings.ts";
import {
  ALL_TIME,
  loadRange,
  overlaps,
  storeRange,
  TIME_MAX,
  TIME_MIN,
} from "../../../core/time.ts";
import { orderOf, planFiles } from "../../../delivery/progress/history-plan.ts";
import { SqliteFileStore } from "../../../storage/files/sqlite-store.ts";
import { VersionSet } from "../../../storage/files/version-set.ts";
import { regionDatabase, regionMigrations, TestRegion, treeTablet } from "./harness.ts";

const count = (length, value = (at) => at) => Array.from({ length }, (_, at) => value(at));
const idsOf = (files) => files.map(({ id }) => id);

function* pagesOf(versions, query) {
  let after = null;
  do {
    const page = versions.page({ ...query, after });
    yield { ...page, after };
    after = page.next;
  } while (after);
}

describe("pages of files", () => {
  const time = fc.oneof(
    fc.bigInt(-30n, 30n),
    fc.bigInt(2n ** 60n, 2n ** 60n + 9n),
    fc.constantFrom(TIME_MIN, TIME_MAX),
  );
  const range = fc
    .tuple(time, time)
    .map(([a, b]) => (a < b ? { start: a, end: b } : { start: b, end: a }));
  const file = fc.record({
    range,
    sequence: fc.boolean(),
    progressIndex: fc.integer({ min: 1, max: 9 }),
  });
  const files = fc.array(file, { maxLength: 25, size: "max" });
  const limit = fc.integer({ min: 1, max: 6 });
  const tables = regionDatabase();
  const versionsOf = (given) => {
    for (const table of ["files", "file_state"]) tables.sqlite.exec(`DELETE FROM ${table}`);
    const versions = new VersionSet(new SqliteFileStore(tables.db), DEFAULT_TUNING);
    const records = given.map((it, at) => ({
      ...it,
      id: at + 1,
      key: `${at}`,
      origin: [],
      bytes: 1,
      range: storeRange(it.range),
    }));
    versions.commitFlush(records, 9, 0, () => {});
    return versions;
  };

  test("hold those that overlap a range, in the order of time", () => {
    const check = (given, range, limit) => {
      const versions = versionsOf(given);
      const inside = versions.manifest().files.filter((it) => overlaps(loadRange(it.range), range));
      for (const [order, sign] of [
        ["start", 1],
        ["end", -1],
      ]) {
        const expected = inside.toSorted(
          (a, b) => sign * (Number(BigInt(a.range[order]) - BigInt(b.range[order])) || a.id - b.id),
        );
        const pages = [...pagesOf(versions, { order, range, limit })];
        expect(idsOf(pages.flatMap((it) => it.files))).toEqual(idsOf(expected));
      }
    };
    fc.assert(fc.property(files, range, limit, check), { seed: 1, numRuns: 100 });
  });

  test("give the history that one list would", () => {
    const tombstone = fc.record({
      index: fc.integer({ min: 1, max: 10 }),
      contested: fc.boolean(),
      origin: fc.constant([]),
    });
    const tombstones = fc.uniqueArray(tombstone, { selector: (it) => it.index });
    const rules = fc.record({
      orderByFlushTime: fc.boolean(),
      deletions: fc.boolean(),
      inserts: fc.constant(true),
    });
    const check = (given, tombstones, rules, limit) => {
      const versions = versionsOf(given);
      const choice = { rules, range: storeRange(ALL_TIME) };
      const stepsOf = (page) => planFiles({ ...page, tombstones }, choice, () => true).steps;
      const whole = stepsOf({ files: versions.manifest().files, after: null, next: null });
      expect(whole).toHaveLength(given.length + (rules.deletions ? tombstones.length : 0));
      expect([...pagesOf(versions, { order: orderOf(choice), limit })].flatMap(stepsOf)).toEqual(
        whole,
      );
    };
    fc.assert(fc.property(files, tombstones, rules, limit, check), { seed: 1, numRuns: 100 });
  });
});

test("the migration counts the files of release 0.1.0, and keeps a retired one for its pin", () => {
  const migrations = regionMigrations();
  const { sqlite, db } = regionDatabase(migrations.slice(0, 1));
  const put = (id, lifetime) => {
    const file = { id, version: id, sequence: true, bytes: 10 * id, range: storeRange(ALL_TIME) };
    sqlite.exec(
      "INSERT INTO files VALUES (?, ?)",
      id,
      JSON.stringify({ id, file, releasedAt: 5, ...lifetime }),
    );
  };
  put(1, { added: 1, removed: 3 });
  put(2, { added: 2, removed: 3 });
  put(3, { added: 3 });
  sqlite.exec("INSERT INTO file_state VALUES (1, ?)", JSON.stringify({ format: 1, edition: 3 }));
  sqlite.exec("INSERT INTO file_pins VALUES ('pin', 1, 1)");
  for (const statement of migrations.slice(1).flat()) sqlite.exec(statement);
  const store = new SqliteFileStore(db);
  const versions = new VersionSet(store, DEFAULT_TUNING);
  expect(versions.state()).toMatchObject({ fileCount: 1, fileBytes: 30 });
  expect(versions.pin("pin")).toMatchObject({ fileCount: 1, files: [{ id: 1 }] });
  expect(idsOf(store.files.unused(9))).toEqual([2]);
  versions.unpin(() => true, 7);
  expect(store.files.unused(9)).toMatchObject([{ id: 2 }, { id: 1, releasedAt: 7 }]);
});

describe("with older files", () => {
  const WINDOW_FILES = 8;
  /** More than one step of a pass takes. */
  const FILES = 110;
  const START = 1_000_000;
  const filesOf = (region) => region.files.manifest().files;
  const deleteAt = (region, time) =>
    region.delete({
      model: "tree",
      patterns: ["root.db.d.s"],
      range: storeRange({ start: BigInt(START + time), end: BigInt(START + time) }),
    });
  const flushAt = (region, time) => {
    region.write(treeTablet("d", [START + time], { s: [time] }));
    return region.flush();
  };
  /** A file for each point, all of which claim to be too large to merge. */
  async function regionOf() {
    const region = new TestRegion("tree", [], { windowFiles: WINDOW_FILES });
    for (const time of count(FILES)) await flushAt(region, time);
    region.tables.sqlite.exec("UPDATE files SET entry = json_set(entry, '$.file.points', 16e6)");
    region.restart();
    await region.settle();
    expect(region.store.state().older.before[0]).toBeGreaterThan(WINDOW_FILES);
    return region;
  }

  test("new files are merged, and deletions and TTL reach every file across restarts", async () => {
    const region = await regionOf();
    for (const time of count(4)) await flushAt(region, FILES + time);
    await region.settle();
    expect(filesOf(region)).toHaveLength(FILES + 1);
    const gone = [3, WINDOW_FILES, FILES - 1];
    for (const time of gone) deleteAt(region, time);
    await region.flush();
    expect(region.files.tombstones).toHaveLength(gone.length);
    const settle = async () => {
      while (region.files.dueAt() !== null && region.files.dueAt() < START + 1e8 + 60_000) {
        region.now = Math.max(region.now, region.files.dueAt());
        await region.files.maintain();
        region.restart();
        const { tombstones } = region.files;
        for (const time of gone) {
          const isHidden = tombstones.some((it) => it.deletion.range.start === `${START + time}`);
          expect(isHidden || !region.store.files.current(time + 1, time + 2)[0]).toBe(true);
        }
      }
    };
    await settle();
    expect([filesOf(region).length, region.files.tombstones]).toEqual([
      FILES + 1 - gone.length,
      [],
    ]);
    region.alter({ ttlRules: [{ path: "root.db", ttlMs: 1e8 }] });
    await settle();
    expect(filesOf(region)).toEqual([]);
    await region.settle();
    expect(region.bucket.objects.size).toBe(0);
  }, 60_000);

  test("a damaged one keeps its tombstone until COMPACT finds it restored", async () => {
    vi.spyOn(console, "warn").mockImplementation(() => {});
    const region = await regionOf();
    const { key } = filesOf(region)[5];
    const sound = region.bucket.objects.get(key);
    region.bucket.objects.delete(key);
    deleteAt(region, 5);
    await region.flush();
    await region.settle();
    expect([region.files.tombstones.length, region.files.describeDamage()]).toEqual([
      1,
      expect.stringContaining(key),
    ]);
    region.bucket.objects.set(key, sound);
    region.tables.sqlite.exec("UPDATE files SET entry = json_set(entry, '$.file.points', 1)");
    await region.files.compact();
    expect([region.files.tombstones, filesOf(region).length]).toEqual([[], 1]);
    expect(Object.values(await region.cells())).toEqual(count(FILES).filter((it) => it !== 5));
  }, 60_000);
});
