import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { authorization } from "../../support/client.ts";
import { startService } from "../../support/service.ts";
import { range, series, stored } from "./support.ts";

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

function requestOf(time) {
  const body = JSON.stringify({ tablets: [series("root.group.d", [time])] });
  return (
    "POST /v1/write HTTP/1.1\r\nHost: localhost\r\n" +
    `Authorization: ${authorization({ user: "root", password: "root" })}\r\n` +
    `Content-Length: ${body.length}\r\n\r\n${body}`
  );
}

test("writes that arrive together share a commit", async () => {
  const service = await startService();
  onTestFinished(() => service.stop());
  await service.write(series("root.group.d", [0]));
  const { hostname, port } = new URL(service.url);
  const sockets = range(WRITERS).map(() => connect(Number(port), hostname));
  await Promise.all(sockets.map((socket) => once(socket, "connect")));

  const before = commitsOnDisk(service.dataDir);
  for (const [at, socket] of sockets.entries()) socket.write(requestOf(at + 1));
  for (const [reply] of await Promise.all(sockets.map((socket) => once(socket, "data")))) {
    expect(String(reply)).toMatch(/^HTTP\/1.1 200/);
  }
  for (const socket of sockets) socket.destroy();

  const commits = commitsOnDisk(service.dataDir) - before;
  expect(commits).toBeGreaterThan(0);
  expect(commits).toBeLessThanOrEqual(WRITERS / 2);
  expect(await stored(service, "root.group.d")).toHaveLength(WRITERS + 1);
});
