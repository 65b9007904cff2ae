/** What a fleet of single-row writers costs, counted by the harness. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { billOf } from "../../../bench/support/billed.ts";
import { HttpClient } from "../../../bench/support/http.ts";
import { authorization } from "../../support/client.ts";
import { startService } from "../../support/service.ts";
import { inTime, MINUTE, range, regionOf, series } from "./support.ts";

const DEVICES = 5000;
const PER_SECOND = 500;
const SUBSCRIPTION = "/v1/groups/g/subscriptions/fleet";

test("500 single rows a second cost at most 0.3 rows and 1.3 calls each", {
  timeout: 120_000,
}, async () => {
  const service = await startService({
    secondIsolate: true,
    vars: { HEADRACE_LOG_REPLAY_MS: "0" },
  });
  const headers = { Authorization: authorization({ user: "root", password: "root" }) };
  const isolates = [service, service.second].map(({ url }) => new HttpClient(url, headers));
  onTestFinished(() => {
    for (const isolate of isolates) isolate.close();
    return service.stop();
  });
  const trimAll = () =>
    inTime(service, 11 * MINUTE, async () => {
      expect(await service.objectSql(service.objects("Region")[0], "SELECT 1 FROM log")).toEqual(
        [],
      );
    });
  await service.write(...range(DEVICES).map((at) => series(`root.fleet.d${at}`, [0])));
  await service.second.write(series("root.fleet.d0", [0]));
  await service.tree("CREATE TOPIC fleet WITH ('path'='root.fleet.**', 'mode'='incremental')");
  await service.ok("PUT", SUBSCRIPTION, {});
  await trimAll();
  const before = await regionOf(service, "root.fleet");
  await service.resetCounters();

  const delivered = [];
  const consume = async () => {
    while (delivered.length < DEVICES) {
      const request = { consumer: "c", waitMs: 10_000 };
      const { messages } = await isolates[0].json("POST", `${SUBSCRIPTION}/poll`, request);
      delivered.push(...messages.flatMap(({ tablets }) => tablets.map(({ device }) => device)));
      await isolates[0].json("POST", `${SUBSCRIPTION}/commit`, {
        ids: messages.map(({ id }) => id),
      });
    }
  };
  const work = [consume()];
  const start = performance.now();
  for (const at of range(DEVICES)) {
    const aheadMs = start + (1000 * at) / PER_SECOND - performance.now();
    if (aheadMs > 0) await sleep(aheadMs);
    const body = JSON.stringify({ tablets: [series(`root.fleet.d${at}`, [1])] });
    const id = { "Producer-Id": `device ${at}`, "Producer-Sequence": "0" };
    work.push(isolates[at % 2].send("POST", "/v1/write", body, id));
  }
  await Promise.all(work);
  await trimAll();

  const counters = await service.counters();
  const { calls } = counters.objects.find(({ className }) => className === "Region");
  // In production each write may come through an isolate of its own, and share no call.
  Object.assign(calls, { append: DEVICES, appendAll: 0 });
  const { rowsWritten, objectRequests } = billOf(counters, DEVICES);
  const entries = (await regionOf(service, "root.fleet")).lastIndex - before.lastIndex;
  expect([delivered.length, new Set(delivered).size]).toEqual([DEVICES, DEVICES]);
  expect(rowsWritten).toBeLessThanOrEqual(0.3);
  expect(objectRequests).toBeLessThanOrEqual(1.3);
  // Each entry is inserted and deleted: fewer would be a fault in the counting.
  expect(rowsWritten * DEVICES).toBeGreaterThan(2 * entries);
});
