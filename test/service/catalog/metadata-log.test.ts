import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import {
  eventually,
  type Recorder,
  type Service,
  startRecorder,
  startService,
} from "../../support/service.ts";
import { dropAllPipes, eventsOf, point, sinkTo } from "../pipes/support.ts";
import { drained, expectQuiet, sinkTo as siteAt } from "../replication/support.ts";
import { costOf, expectNoMore, settle } from "./support.ts";

const TRIM_CHANGES = 4;
const vars = { HEADRACE_TUNING: JSON.stringify({ trimChanges: TRIM_CHANGES }) };

let service: Service;
let peer: Service;
let recorder: Recorder;
beforeAll(async () => {
  [service, peer, recorder] = await Promise.all([
    startService({ vars }),
    startService({ vars }),
    startRecorder(),
  ]);
});
afterEach(() => Promise.all([service, peer].map(dropAllPipes)));
afterAll(() => Promise.all([service, peer, recorder].map((it) => it.stop())));

const entriesOf = async (text: string) => {
  const query = "SELECT 1 FROM metadata_log WHERE entry LIKE ?";
  const catalog = { className: "Catalog", name: "catalog" };
  return (await service.objectSql(catalog, query, `%${text}%`)).length;
};
/** The newest few entries are left for the next round. */
const trimmedTo = (text: string, count: number) =>
  eventually(async () => {
    await service.advanceClock(3000);
    expect(await entriesOf(text)).toBeLessThan(count + TRIM_CHANGES);
  });
const expire = async (database: string, times: number) => {
  for (let time = 1; time <= times; time++)
    await service.tree(`DELETE FROM root.${database}.** WHERE time <= ${time}`);
};
const timesAt = async (site: Service, database: string) =>
  (await site.tree(`SELECT s FROM root.${database}.d`)).rows.map(([time]) => time);

test("repeated statements leave only what they come to, and then nothing runs", async () => {
  await service.table("CREATE DATABASE churn");
  for (let round = 1; round <= 8; round++) {
    await service.table("CREATE TABLE t (id TAG, v INT32 FIELD)", "churn");
    await service.table(`ALTER TABLE t SET PROPERTIES TTL=${round}000`, "churn");
    await service.table(`DELETE FROM t WHERE time <= ${round}`, "churn");
    await service.table("DROP TABLE t", "churn");
  }
  await trimmedTo("churn", 3);
  await expectQuiet(service);
});

test("a stopped pipe holds the log, is sent every deletion, and then lets it go", async () => {
  await service.write(point("root.held.d", 1, 1));
  await service.ok("POST", "/v1/pipes", {
    name: "held",
    source: { path: "root.held.**", inclusion: "data.delete", "history.enable": "false" },
    sink: sinkTo(recorder, "held"),
  });
  await service.ok("POST", "/v1/pipes/held/stop", {});
  await expire("held", 16);
  await settle(service);
  expect(await entriesOf("root.held.**")).toBe(16);
  await service.ok("POST", "/v1/pipes/held/start", {});
  await eventually(() => expect(eventsOf(recorder, "held")).toHaveLength(16));
  await trimmedTo("root.held.**", 1);
});

test("sites that are linked after a trim agree on all that was deleted", async () => {
  for (const time of [1, 12, 20, 30]) await peer.write(point("root.late.d", time, time));
  await service.write(point("root.late.d", 40, 40));
  await service.tree("DELETE FROM root.late.d.s WHERE time = 20");
  await expire("late", 12);
  await trimmedTo("root.late.**", 1);
  const source = { path: "root.late.**", inclusion: "data" };
  await peer.ok("POST", "/v1/pipes", { name: "there", source, sink: siteAt(service) });
  await drained(peer);
  expect(await timesAt(service, "late")).toEqual([30, 40]);
  await service.ok("POST", "/v1/pipes", { name: "back", source, sink: siteAt(peer) });
  await drained(service, peer);
  expect(await timesAt(peer, "late")).toEqual([30, 40]);
});

test("a change that comes round after it was trimmed is not made again", async () => {
  const source = { inclusion: "auth", "history.enable": "false" };
  await service.ok("POST", "/v1/pipes", { name: "out", source, sink: siteAt(peer) });
  await peer.ok("POST", "/v1/pipes", { name: "round", source, sink: siteAt(service) });
  await peer.ok("POST", "/v1/pipes/round/stop", {});
  await service.tree("CREATE USER passing 'A-long-passw0rd'");
  await service.tree("DROP USER passing");
  await service.write(point("root.filler.d", 1, 1));
  await expire("filler", 2 * TRIM_CHANGES);
  await drained(service);
  await expire("filler", TRIM_CHANGES);
  await eventually(async () => {
    await service.advanceClock(3000);
    expect(await entriesOf("create-user")).toBe(0);
  });
  await peer.ok("POST", "/v1/pipes/round/start", {});
  await drained(peer, service);
  expect((await service.tree("LIST USER")).rows.flat()).not.toContain("passing");
});

test("earlier deletions make no write, DELETE, query or new region dearer, also after a wake-up", async () => {
  const plain = await startService();
  let time = 0;
  const remove = () => plain.tree(`DELETE FROM root.many.d.s WHERE time = ${time++}`);
  const count = () => plain.tree("SELECT count(s) FROM root.many.d");
  const ofQuery = () => count().then(() => costOf(plain, count));
  const ofOthers = () =>
    costOf(plain, async () => {
      await plain.evict();
      await plain.write(point("root.many.d", time, 0));
      await remove();
      await plain.write(point(`root.new${time}.d`, 1, 1));
    });
  try {
    await plain.write(point("root.many.d", 0, 0));
    await remove();
    // In this order, only the deletions differ between the two queries.
    const others = await ofOthers();
    const query = await ofQuery();
    while (time < 80) await remove();
    expectNoMore(await ofQuery(), query);
    expectNoMore(await ofOthers(), others);
  } finally {
    await plain.stop();
  }
});
