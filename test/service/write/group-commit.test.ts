import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Service, startService } from "../../support/service.ts";
import { callsTo, range, series, stored } from "./support.ts";
import { replyOn, sendTogether, writeTogether } from "./together.ts";

const WRITERS = 64;

let service: Service;
beforeAll(async () => {
  service = await startService();
});
afterAll(() => service?.stop());

/** The transactions in the only region's write-ahead log, each of which is one sync to disk. */
function commitsOnDisk(dataDir) {
  const files = readdirSync(dataDir, { recursive: true });
  const path = files.find((file) => /-Region.[0-9a-f]{64}\.sqlite-wal$/.test(file));
  const wal = readFileSync(join(dataDir, path));
  const frameBytes = 24 + wal.readUInt32BE(8);
  let commits = 0;
  for (let at = 32; at < wal.length; at += frameBytes) if (wal.readUInt32BE(at + 4) > 0) commits++;
  return commits;
}

test("writes that arrive together share a commit and a call", async () => {
  await service.write(series("root.group.d", [0]));

  await service.resetCounters();
  const before = commitsOnDisk(service.dataDir);
  const tablets = range(WRITERS, 1).map((time) => series("root.group.d", [time]));
  expect(await writeTogether(service, tablets)).toMatchObject(Array(WRITERS).fill({ points: 1 }));

  const commits = commitsOnDisk(service.dataDir) - before;
  expect(await callsTo(service, "Region")).toBeLessThanOrEqual(WRITERS / 2);
  expect(commits).toBeGreaterThan(0);
  expect(commits).toBeLessThanOrEqual(WRITERS / 2);
  expect(await stored(service, "root.group.d")).toHaveLength(WRITERS + 1);
});

test("a write is answered although the clients of those that it shares a call with have gone", async () => {
  await service.write(series("root.group.gone", [0]));
  for (const round of range(3, 1)) {
    const tablets = range(16, 16 * round).map((time) => series("root.group.gone", [time]));
    const sockets = await sendTogether(service, tablets);
    const staying = sockets.splice(-4);
    for (const socket of sockets) socket.resetAndDestroy();
    expect(await Promise.all(staying.map(replyOn))).toMatchObject(Array(4).fill({ points: 1 }));
  }
});

test("when a shared call fails, each of its writes is told so", async () => {
  await service.failRpc({ className: "Region", method: "appendAll", kind: "retryable" });
  const tablets = range(16, 100).map((time) => series("root.group.d", [time]));
  const replies = await writeTogether(service, tablets);
  const failed = replies.filter(({ error }) => error?.code === "UNAVAILABLE").length;
  expect(failed).toBeGreaterThan(1);
  expect(await stored(service, "root.group.d")).toHaveLength(WRITERS + 1 + 16 - failed);
});
