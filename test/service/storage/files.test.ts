import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { eventually, type Service, startService } from "../../support/service.ts";
import {
  bulky,
  downloaded,
  drain,
  filesOf,
  inTime,
  keysOf,
  MINUTE,
  range,
  regionOf,
  series,
  stored,
  subscribe,
  tableRows,
} from "../write/support.ts";

let service: Service;
beforeAll(async () => {
  service = await startService();
});
afterEach(() => service.clearFaults());
afterAll(() => service?.stop());

const pairs = (times) => times.map((time) => [time, time]);

/** One file for each list of times. */
async function flushEach(database, ...lists) {
  for (const times of lists) {
    await service.write(series(`${database}.d`, times));
    await service.tree(`FLUSH ${database}`);
  }
  return filesOf(service, database);
}

/** The bucket comes to hold the region's current files and nothing else. */
function expectNoOrphan(database) {
  return inTime(service, MINUTE, async () => {
    const ids = (await filesOf(service, database)).map(({ url }) => `${url.split("/")[4]}.tsfile`);
    const keys = await keysOf(service, await regionOf(service, database));
    expect(keys.map((key) => key.split("/")[2]).sort()).toEqual(ids.sort());
  });
}

describe("flush", () => {
  test("FLUSH names files as IoTDB does, and late rows go to unsequence", async () => {
    const files = await flushEach("root.names", [10, 20], [30], [15, 40]);
    const parts = files.map(({ name }) => /^(\d{13})-(\d+)-0-0\.tsfile$/.exec(name).map(Number));
    expect(parts.map(([, , version]) => version)).toEqual([1, 2, 3, 4]);
    for (const at of [1, 2, 3]) expect(parts[at][1]).toBeGreaterThan(parts[at - 1][1]);
    expect(files).toMatchObject([
      { sequence: true, startTime: 10, endTime: 20, progressIndex: 2, origin: [] },
      { sequence: true, startTime: 30, progressIndex: 3 },
      { sequence: true, startTime: 40, progressIndex: 4 },
      { sequence: false, startTime: 15, progressIndex: 4 },
    ]);
    expect(await downloaded(service, files[0])).toEqual(pairs([10, 20]));
    await service.tree("FLUSH root.names");
    expect(await filesOf(service, "root.names")).toEqual(files);
  });

  test("by age, after ten minutes", async () => {
    await service.write(series("root.age.d", [1]));
    await service.advanceClock(9 * MINUTE);
    expect(await filesOf(service, "root.age")).toEqual([]);
    await service.advanceClock(MINUTE);
    await eventually(async () => expect(await filesOf(service, "root.age")).toHaveLength(1));
  });

  test("by size, leaving the remainder in the log and not in a tiny file", async () => {
    for (const at of range(9)) await service.write(bulky("root.size.d", at * 100, 100, 10_000));
    await eventually(async () =>
      expect((await regionOf(service, "root.size")).flushedIndex).toBe(9),
    );
    expect(await filesOf(service, "root.size")).toMatchObject([{ points: 800 }]);
    expect((await service.tree("SELECT count(v) FROM root.size.d")).rows).toEqual([[900]]);
  });

  test("groups that have stopped reading cannot take the memory that it needs", async () => {
    await service.write(series("root.crowd.first", [0]));
    for (const at of range(12)) {
      const subscription = await subscribe(service, "root.crowd", "incremental", `crowd${at}`);
      await service.ok("POST", `${subscription}/poll`, { consumer: "c", waitMs: 1 });
    }
    for (const at of range(7)) await service.write(bulky("root.crowd.d", at * 100, 100, 10_000));
    await service.tree("FLUSH root.crowd");
    expect(await filesOf(service, "root.crowd")).toMatchObject([{ points: 701 }]);
  });

  test("a lost alarm is set again by the next write", async () => {
    await service.write(series("root.lost.d", [1]));
    const region = await regionOf(service, "root.lost");
    await service.loseAlarms("Region");
    await service.advanceClock(11 * MINUTE);
    expect(await keysOf(service, region)).toEqual([]);
    await service.write(series("root.lost.d", [2]));
    await eventually(async () => expect(await keysOf(service, region)).toHaveLength(1));
  });

  test("while R2 is down writes go on, the status says so, and the flush catches up", async () => {
    await service.failR2({ operation: "put", times: Infinity });
    for (const at of range(5)) await service.write(bulky("root.down.d", at * 100, 100, 40_000));
    await eventually(async () =>
      expect((await regionOf(service, "root.down")).lastError).toMatch(/flush failed/),
    );
    await service.clearFaults();
    await inTime(service, MINUTE, async () => {
      const { flushedIndex, lastIndex, lastError } = await regionOf(service, "root.down");
      expect({ flushedIndex, lastError }).toEqual({ flushedIndex: lastIndex, lastError: null });
    });
    expect((await service.tree("SELECT count(v) FROM root.down.d")).rows).toEqual([[500]]);
    await expectNoOrphan("root.down");
  });
});

describe("a failure leaves no loss and no orphan", () => {
  const steps = [
    ...["retryable", "reply-lost"].flatMap((kind) => [
      { statement: "FLUSH", operation: "put", kind, skip: 0 },
      { statement: "FLUSH", operation: "put", kind, skip: 1 },
      { statement: "COMPACT", operation: "put", kind, skip: 0 },
    ]),
    { statement: "COMPACT", operation: "get", kind: "retryable", skip: 1 },
  ];

  test.for(steps.map((step, at) => ({ ...step, at })))(
    "$statement: $operation $skip is $kind, and the object is then evicted",
    async ({ statement, at, ...fault }) => {
      const database = `root.step${at}`;
      await flushEach(database, [10], [20]);
      await service.write(series(`${database}.d`, [15, 30]));
      const keyIncludes = `/${(await regionOf(service, database)).region}/`;
      await service.failR2({ ...fault, keyIncludes });
      const { status } = await service.request("POST", "/v1/sql", {
        dialect: "tree",
        sql: `${statement} ${database}`,
      });
      expect(status).toBe(503);
      await service.evict("Region");
      await service.failR2({ operation: "delete", keyIncludes });
      expect(await stored(service, `${database}.d`)).toEqual(pairs([10, 15, 20, 30]));
      await service.tree(`FLUSH ${database}`);
      await service.tree(`COMPACT ${database}`);
      await expectNoOrphan(database);
      expect(await filesOf(service, database)).toMatchObject([{ points: 3 }, { points: 1 }]);
      expect(await stored(service, `${database}.d`)).toEqual(pairs([10, 15, 20, 30]));
    },
  );

  test("SIGKILL amid writes, flushes and compactions", async () => {
    const acknowledged = [];
    let next = 0;
    const repeat = async (work) => {
      for (;;) await work();
    };
    for (const count of [15, 30, 45]) {
      const busy = Promise.allSettled([
        repeat(async () => {
          const time = next++;
          await service.write(series("root.killed.d", [time, -time - 1]));
          acknowledged.push(time, -time - 1);
        }),
        repeat(() => service.tree("FLUSH")),
        repeat(() => service.tree("COMPACT")),
      ]);
      await eventually(() => expect(acknowledged.length).toBeGreaterThan(2 * count));
      await service.kill();
      await busy;
      await service.restart();
    }
    await expectNoOrphan("root.killed");
    expect(await stored(service, "root.killed.d")).toEqual(
      expect.arrayContaining(pairs(acknowledged)),
    );
  });
});

describe("compaction", () => {
  test("COMPACT merges each class apart, under the newest input's name", async () => {
    const before = await flushEach("root.merge", [10], [20], [5], [6]);
    await service.write(series("root.merge.d", [5, 10], [50, 100]));
    await service.tree("FLUSH root.merge");
    await service.tree("COMPACT root.merge");
    const [sequence, unsequence, ...others] = await filesOf(service, "root.merge");
    expect(others).toEqual([]);
    expect(sequence.name).toBe(before[1].name.replace("-0-0.", "-1-0."));
    expect(unsequence.name).toMatch(/-5-1-0\.tsfile$/);
    expect((await stored(service, "root.merge.d")).join(" ")).toBe("5,50 6,6 10,100 20,20");
    expect((await service.request("GET", before[0].url)).body.error.code).toBe("FILE_NOT_FOUND");
  });

  test("left to itself, it touches no file younger than a minute", async () => {
    await flushEach("root.auto", [1], [2], [3], [4]);
    await service.advanceClock(MINUTE / 2);
    expect(await filesOf(service, "root.auto")).toHaveLength(4);
    await service.advanceClock(MINUTE / 2);
    await eventually(async () => expect(await filesOf(service, "root.auto")).toHaveLength(1));
  });

  test("files that a reader has pinned outlive it, until they are read", async () => {
    await flushEach("root.pinned", [1], [2], [3]);
    const subscription = await subscribe(service, "root.pinned", "live");
    await service.tree("COMPACT root.pinned");
    await service.advanceClock(5 * MINUTE);
    await service.evict();
    expect(await keysOf(service, await regionOf(service, "root.pinned"))).toHaveLength(4);
    expect(await drain(service, subscription)).toEqual(pairs([1, 2, 3]));
    await expectNoOrphan("root.pinned");
  });

  test("attributes, which no file holds, survive it", async () => {
    for (const [time, site] of ["north", "south", null].entries()) {
      const tablet = tableRows("sites", "t", [[time, "a", time]]);
      tablet.columns.push({ name: "site", type: "STRING", category: "ATTRIBUTE", values: [site] });
      await service.write(tablet);
      await service.table("FLUSH sites");
    }
    await service.table("COMPACT sites");
    await service.evict();
    expect((await service.table("SELECT site FROM sites.t")).rows.join()).toBe("south,south,south");
  });
});

describe("downloads", () => {
  test("come with pending deletions applied", async () => {
    const [file] = await flushEach("root.handed", [1, 2, 3]);
    await service.tree("DELETE FROM root.handed.d.v WHERE time = 2");
    expect(await downloaded(service, file)).toEqual(pairs([1, 3]));
    await service.tree("DELETE TIMESERIES root.handed.d.v");
    expect(await downloaded(service, file)).toEqual([]);
    await service.tree("DROP DATABASE root.handed");
    expect((await service.request("GET", file.url)).status).toBe(404);
  });

  test("hold only what the user may read", async () => {
    const auth = { user: "reader", password: "reader-secret-1" };
    await service.write(series("root.partly.secret", [7]));
    const [file] = await flushEach("root.partly", [1]);
    await service.tree(`CREATE USER reader '${auth.password}'`);
    expect((await service.request("GET", file.url, undefined, { auth })).status).toBe(404);
    await service.tree("GRANT READ_DATA ON root.partly.d.** TO USER reader");
    expect(await downloaded(service, file, { auth })).toEqual(pairs([1]));
  });
});

test("a live topic hands over from files to the log with no gap and later values last", async () => {
  await flushEach("root.handover", range(10), range(10, 10));
  await service.write(series("root.handover.d", [3, 20], [-3, 20]));
  await service.tree("DELETE FROM root.handover.d.v WHERE time = 4");
  const writing = (async () => {
    for (const time of range(20, 21)) {
      await service.write(series("root.handover.d", [time, 5], [time, -time]));
      if (time % 5 === 0) await service.tree("FLUSH root.handover");
    }
  })();
  const subscription = await subscribe(service, "root.handover", "live");
  await writing;
  const received = [...new Map(await drain(service, subscription))].sort(([a], [b]) => a - b);
  expect(received).toHaveLength(40);
  expect(received).toEqual(await stored(service, "root.handover.d"));
});
