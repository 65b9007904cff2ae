import { afterAll, beforeAll, describe, expect, test } from "vitest";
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
  SECOND,
  series,
  stored,
  subscribe,
} from "../write/support.ts";
import { flip, harmEntry } from "./support.ts";

let service: Service;
beforeAll(async () => {
  service = await startService({ vars: { HEADRACE_LOG_HOT_BYTES: "100000" } });
});
afterAll(() => service?.stop());

const HARMS = [
  { name: "flipped", harm: (bytes) => flip(bytes, -5) },
  { name: "header", harm: (bytes) => flip(bytes, 4) },
  { name: "truncated", harm: (bytes) => bytes.slice(0, -20) },
  { name: "emptied", harm: () => new Uint8Array(0) },
];

const sql = (text) => service.request("POST", "/v1/sql", { dialect: "tree", sql: text });
const timesOf = (points) => points.map(([time]) => time);

/** Consumes until a poll reports the damage, and gives the times that came before it. */
async function timesBeforeDamage(subscription) {
  const times = [];
  await eventually(async () => {
    const { body } = await service.request("POST", `${subscription}/poll`, { consumer: "c" });
    for (const { id, tablets } of body.messages ?? []) {
      times.push(...tablets.flatMap(({ timestamps }) => timestamps));
      await service.ok("POST", `${subscription}/commit`, { ids: [id] });
    }
    expect(body.error?.code).toBe("DATA_DAMAGED");
  });
  return times;
}

describe.for(HARMS)("$name", ({ name, harm }) => {
  test("a flushed entry stops only the readers that reach it, until they seek past", async () => {
    const database = `root.entry_${name}`;
    const subscription = await subscribe(service, database);
    for (const time of [1, 2, 3]) await service.write(series(`${database}.d`, [time]));
    await service.tree(`FLUSH ${database}`);
    await harmEntry(service, database, 3, harm);

    expect(await timesBeforeDamage(subscription)).toEqual([1]);
    const { region, lastError, lostEntries } = await regionOf(service, database);
    expect(lastError).toMatch(`Log entry 3 of region ${region} is damaged`);
    expect(lostEntries).toEqual([]);
    expect(timesOf(await stored(service, `${database}.d`))).toEqual([1, 2, 3]);
    const history = await subscribe(service, database, "live", `history_${name}`);
    expect(timesOf(await drain(service, history))).toEqual([1, 2, 3]);
    await service.ok("POST", `${subscription}/seek`, { indexes: { [region]: 4 } });
    expect(timesOf(await drain(service, subscription))).toEqual([3]);
  });

  test("an unflushed entry is reported as lost, and the flush goes on without it", async () => {
    const database = `root.unflushed_${name}`;
    for (const time of [1, 2, 3]) await service.write(series(`${database}.d`, [time]));
    await harmEntry(service, database, 3, harm);

    const { error } = (await sql(`SELECT v FROM ${database}.d`)).body;
    expect(error).toMatchObject({ code: "DATA_DAMAGED", details: { index: 3 } });
    expect((await regionOf(service, database)).lastError).toBe(error.message);
    await service.write(series(`${database}.d`, [4]));
    await service.tree(`FLUSH ${database}`);
    await service.evict();
    expect(await regionOf(service, database)).toMatchObject({
      flushedIndex: 5,
      lostEntries: [3],
      lastError: expect.stringMatching(/entry 3 .* lost/),
    });
    expect(timesOf(await stored(service, `${database}.d`))).toEqual([1, 3, 4]);
  });

  test("a segment stops its reader until it is restored", async () => {
    const database = `root.segment_${name}`;
    const subscription = await subscribe(service, database);
    for (const at of range(3)) await service.write(bulky(`${database}.d`, at, 1, 40_000));
    const region = await regionOf(service, database);
    await inTime(service, 5 * SECOND, async () =>
      expect((await regionOf(service, database)).hotBytes).toBe(0),
    );
    const key = (await keysOf(service, region)).find((it) => it.includes("/log/"));
    const sound = await service.readObject(key);
    await service.writeObject(key, harm(sound));
    await service.evict();

    const before = await timesBeforeDamage(subscription);
    expect(before).toEqual(["flipped", "truncated"].includes(name) ? [0, 1] : []);
    expect((await regionOf(service, database)).lastError).toMatch(/damaged/);
    expect(timesOf(await stored(service, `${database}.d`))).toEqual([0, 1, 2]);
    await service.writeObject(key, sound);
    await service.advanceClock(MINUTE);
    expect([...before, ...timesOf(await drain(service, subscription))]).toEqual([0, 1, 2]);
    expect((await regionOf(service, database)).lastError).toBeNull();
  });

  test("a file fails only the reads that need it, until it is restored", async () => {
    const database = `root.file_${name}`;
    for (const time of [1, 2, 3]) {
      await service.write(series(`${database}.d`, [time]));
      await service.tree(`FLUSH ${database}`);
    }
    const files = await filesOf(service, database);
    const [key] = await keysOf(service, await regionOf(service, database));
    const sound = await service.readObject(key);
    await service.writeObject(key, harm(sound));

    const reads = [
      () => sql(`SELECT v FROM ${database}.d`),
      () => service.request("GET", files[0].url),
    ];
    // Whichever read comes first is the one that tells the region.
    for (const read of name === "flipped" ? reads.reverse() : reads) {
      expect((await read()).body.error).toMatchObject({
        code: "DATA_DAMAGED",
        details: { file: files[0].name },
      });
      expect((await regionOf(service, database)).lastError).toContain(key);
    }
    expect(await downloaded(service, files[1])).toEqual([[2, 2]]);
    await service.tree(`COMPACT ${database}`);
    expect(await filesOf(service, database)).toMatchObject([files[0], { points: 2 }]);
    expect((await regionOf(service, database)).lastError).toContain(key);
    expect(timesOf(await stored(service, `${database}.d WHERE time > 1`))).toEqual([2, 3]);

    await service.writeObject(key, sound);
    await service.tree(`COMPACT ${database}`);
    expect((await regionOf(service, database)).lastError).toBeNull();
    expect(await filesOf(service, database)).toMatchObject([{ points: 3 }]);
  });
});

test("a missing file stops a topic's history, which is never delivered in part", async () => {
  await service.write(series("root.missing.d", [1]));
  await service.tree("FLUSH root.missing");
  const [key] = await keysOf(service, await regionOf(service, "root.missing"));
  const sound = await service.readObject(key);
  await service.deleteObject(key);
  const subscription = await subscribe(service, "root.missing", "live");
  await service.write(series("root.missing.d", [2]));
  expect(await timesBeforeDamage(subscription)).toEqual([]);
  expect.soft((await regionOf(service, "root.missing")).lastError ?? "none").toContain(key);
  await service.writeObject(key, sound);
  await service.advanceClock(MINUTE);
  expect(timesOf(await drain(service, subscription))).toEqual([1, 2]);
});
