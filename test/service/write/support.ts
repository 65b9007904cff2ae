/** Small tablets and the ways to read them back, for the tests of writing, storage and damage. */
import { expect } from "vitest";
import { bytesSource, cellAt, readTablets, TsFileReader } from "../../../formats/tsfile/index.ts";
import { eventually } from "../../support/service.ts";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const DAY = 24 * 60 * MINUTE;

export const range = (count, from = 0) => Array.from({ length: count }, (_, at) => from + at);

/** One series `v`, whose values are its times unless given. */
export function series(device, timestamps, values = timestamps, type = "INT32") {
  return { model: "tree", device, timestamps, columns: [{ name: "v", type, values }] };
}

/** A series `v` of `rows` texts with `bytes` each. */
export function bulky(device, from, rows, bytes) {
  const times = range(rows, from);
  const texts = times.map((time) => `${time}:`.padEnd(bytes, "x"));
  return series(device, times, texts, "TEXT");
}

/** Rows `[time, id, v]` of a table with the tag `id`. */
export function tableRows(database, table, rows, type = "INT32") {
  return {
    model: "table",
    database,
    table,
    timestamps: rows.map(([time]) => time),
    columns: [
      { name: "id", type: "STRING", category: "TAG", values: rows.map(([, id]) => id) },
      { name: "v", type, category: "FIELD", values: rows.map(([, , value]) => value) },
    ],
  };
}

export async function stored(client, device) {
  return (await client.tree(`SELECT v FROM ${device}`)).rows;
}

export async function regionsOf(client, database) {
  const { regions } = await client.ok("GET", "/v1/regions");
  return regions.filter((region) => region.database === database);
}

export async function regionOf(client, database) {
  return (await regionsOf(client, database))[0];
}

/** The entries in all of a database's logs, which a write that stores nothing leaves as they are. */
export async function entriesIn(client, database) {
  return (await regionsOf(client, database)).reduce((sum, { lastIndex }) => sum + lastIndex, 0);
}

export async function filesOf(client, database) {
  return (await client.ok("GET", `/v1/files?database=${database}`)).files;
}

export function keysOf(service, region) {
  return service.bucketKeys("FILES", `regions/${region.region}/`);
}

/** The `[time, value]` of the last column in each row of a downloaded file. */
export async function downloaded(client, file, options = undefined) {
  const bytes = await client.ok("GET", file.url, undefined, options);
  const rows = [];
  for await (const tablet of readTablets(await TsFileReader.open(bytesSource(bytes)))) {
    for (const [row, time] of tablet.timestamps.entries()) {
      rows.push([Number(time), cellAt(tablet.columns.at(-1), row)]);
    }
  }
  return rows;
}

/** Makes a topic of one tree database, and subscribes a group of the same name to it. */
export async function subscribe(client, database, mode = "incremental", name = database.slice(5)) {
  await client.tree(`CREATE TOPIC ${name} WITH ('path'='${database}.**', 'mode'='${mode}')`);
  const path = `/v1/groups/${name}/subscriptions/${name}`;
  await client.ok("PUT", path, { ordered: true });
  return path;
}

/** Polls and commits until nothing is left, and gives each `[time, value]` in the order it came. */
export async function drain(client, subscription, until = (_points) => true) {
  const points = [];
  await eventually(async () => {
    for (;;) {
      const { messages } = await client.ok("POST", `${subscription}/poll`, { consumer: "c" });
      if (messages.length === 0) break;
      for (const { timestamps, columns } of messages.flatMap(({ tablets }) => tablets)) {
        for (const [row, time] of timestamps.entries()) points.push([time, columns[0].values[row]]);
      }
      await client.ok("POST", `${subscription}/commit`, { ids: messages.map(({ id }) => id) });
    }
    expect((await client.ok("GET", subscription)).lagEntries).toBe(0);
    expect(until(points)).toBe(true);
  });
  return points;
}

export async function callsTo(service, className) {
  const { objects } = await service.counters();
  return objects
    .filter((object) => object.className === className)
    .flatMap(({ calls }) => Object.values(calls))
    .reduce((sum, count) => sum + count, 0);
}

/** Repeats an assertion while time passes, for work that takes several alarms. */
export function inTime(service, stepMs, assertion) {
  return eventually(async () => {
    try {
      return await assertion();
    } catch (error) {
      await service.advanceClock(stepMs);
      throw error;
    }
  }, 30 * SECOND);
}
