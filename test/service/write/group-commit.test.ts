import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startService } from "../../support/service.ts";
import { range, series, stored } from "./support.ts";
import { writeTogether } from "./together.ts";

const WRITERS = 64;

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

test("writes that arrive together share a commit", async () => {
  const service = await startService();
  onTestFinished(() => service.stop());
  await service.write(series("root.group.d", [0]));

  const before = commitsOnDisk(service.dataDir);
  const tablets = range(WRITERS, 1).map((time) => series("root.group.d", [time]));
  expect(await writeTogether(service, tablets)).toMatchObject(Array(WRITERS).fill({ points: 1 }));

  const commits = commitsOnDisk(service.dataDir) - before;
  expect(commits).toBeGreaterThan(0);
  expect(commits).toBeLessThanOrEqual(WRITERS / 2);
  expect(await stored(service, "root.group.d")).toHaveLength(WRITERS + 1);
});
