import { expect, onTestFinished, test } from "vitest";
import { startService } from "../../support/service.ts";
import { StreamDevice } from "../../support/write-stream.ts";
import { finish } from "./run.ts";

const NOWHERE = "http://127.0.0.1:1";
const reading = (timestamp) => ({
  device: "root.f.d",
  timestamp,
  measurements: ["v"],
  values: [1],
});

test("a described fleet needs no deployment", async () => {
  const fleet = ["--devices", "5000", "--interval", "10s", "--via", "mqtt", "--groups", "1"];
  const { code, stdout } = await finish(NOWHERE, "cost", ...fleet);
  expect(code).toBe(0);
  expect(stdout).toMatch(/^5,000 devices by mqtt: 500 writes a second, into 1 region\./);
  expect(stdout).toMatch(/^In all +\$\d\d\.\d\d\n\nThis is a model/m);
});

test.for([
  [["--devices", "5"], "needs both --devices and --interval"],
  [["--groups", "1"], "needs both --devices and --interval"],
  [["--devices", "5", "--interval", "10"], "with its unit"],
])("%o is wrong usage", async ([flags, message]) => {
  const { code, stderr } = await finish(NOWHERE, "cost", ...flags);
  expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
});

test("a deployment is estimated from what it has counted, also after an eviction", async () => {
  const service = await startService();
  onTestFinished(() => service.stop());
  expect((await finish(service.url, "cost")).stdout).toMatch(/^Nothing has been written yet/);
  await service.tree("CREATE PIPE p WITH SINK ('sink'='do-nothing-sink')");
  await service.tree("CREATE TOPIC t");
  await service.ok("PUT", "/v1/groups/g/subscriptions/t", {});
  const device = await StreamDevice.open(service.url);
  onTestFinished(() => device.socket.terminate());
  for (let minute = 0; minute < 20; minute++) {
    const headers = { "Idempotency-Key": `key ${minute}` };
    await service.ok("POST", "/v1/write", reading(minute), { headers });
    await device.ask(reading(100 + minute));
    await service.advanceClock(60_000);
  }
  const perMinute = async (rate) => 60 * (await service.ok("GET", "/v1/cost")).regions[0][rate];
  for (const [rate, count] of Object.entries({ appends: 2, keys: 1, messages: 1, tablets: 2 }))
    expect(await perMinute(rate), rate).toBeCloseTo(count, 0);
  await service.evict("Region");
  expect(await perMinute("appends")).toBeCloseTo(2, 0);

  const estimate = JSON.parse((await finish(service.url, "cost", "--json")).stdout);
  expect(estimate).toMatchObject({ isModel: true, regions: [{ subscriptions: 1, pipes: 1 }] });
  const { used } = estimate.meters.find(({ meter }) => meter === "rowsWritten");
  // Each entry is at least inserted and deleted.
  expect(used).toBeGreaterThan(2 * 2 * 60 * 24 * 30);
  await service.tree("CREATE USER anna 'ann-password-1'");
  const auth = { user: "anna", password: "ann-password-1" };
  expect((await service.request("GET", "/v1/cost", undefined, { auth })).status).toBe(403);
});
