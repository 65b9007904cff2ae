/** An older IoTDB, and the insert nodes that Apache's builds have but send through no pipe of a user's. */
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { handshakeRequest } from "../../../formats/thrift/pipe-requests.ts";
import { ThriftClient } from "../../support/thrift.ts";
import { IOTDB_SQL_VERSION, iotdbClasspath, sharedIotdb } from "../support/iotdb.ts";
import { run } from "../support/tools.ts";
import { atHeadrace, atIotdb, expectSame, pair, pipeSql, rejections, startPair } from "./pair.ts";

startPair(sharedIotdb, async () => {
  await atIotdb("DROP PIPE IF EXISTS older");
  await pair.iotdb.ask({ dialect: "tree", sql: "DELETE DATABASE root.older" });
  await atIotdb("DROP PIPE IF EXISTS older_rows\nDROP DATABASE IF EXISTS older_rows", "");
});

test("2.0.1-beta sends history, later files and deletions", async () => {
  const write = async (time: number) => {
    await atIotdb(
      `INSERT INTO root.older.d(time, v, t) VALUES (${time}, 1.5, 'a'), (${time + 1}, 2, 'b')`,
    );
    await atIotdb(`INSERT INTO m(time, site, v) VALUES (${time}, 'a', 1)`, "older_rows");
    await atIotdb("FLUSH");
  };
  await atIotdb(
    "CREATE DATABASE older_rows\nCREATE TABLE older_rows.m (site STRING TAG, v INT32 FIELD)",
    "",
  );
  await write(0);
  await atIotdb("DELETE FROM root.older.d.v WHERE time = 0");
  await atIotdb(pipeSql("older", "'path'='root.older.**', 'inclusion'='data'"));
  await atIotdb(pipeSql("older_rows", "'database-name'='older_rows'", "'format'='tablet'"), "");
  await write(10);
  await expectSame("SELECT * FROM root.older.d");
  await expectSame("SELECT * FROM m", "older_rows");
  await atIotdb("DELETE FROM root.older.d.* WHERE time = 11");
  await expectSame("SELECT * FROM root.older.d");
  expect(await rejections()).toEqual([]);
});

test("every kind of insert node is stored, alone and in a batch", async () => {
  const cwd = await mkdtemp(join(tmpdir(), "headrace-nodes-"));
  onTestFinished(() => rm(cwd, { recursive: true, force: true }));
  const source = fileURLToPath(new URL("Nodes.java", import.meta.url));
  const flags = [
    "-XX:TieredStopAtLevel=1",
    "-Dfile.encoding=UTF-8",
    "-cp",
    await iotdbClasspath(IOTDB_SQL_VERSION),
  ];
  const printed = await run("java", [...flags, source], { cwd });
  const requests = Array.from(printed.matchAll(/^request (\d+) (\S+)$/gm), ([, type, body]) => ({
    type: Number(type),
    body: Buffer.from(body, "base64"),
  }));
  const client = await ThriftClient.connect(pair.tap.port);
  const login = {
    clusterID: "nodes",
    timestampPrecision: "ms",
    username: "root",
    password: "root",
  };
  for (const request of [handshakeRequest(login), ...requests]) {
    const { status } = await client.call("pipeTransfer", { req: { version: 1, ...request } });
    expect(status).toEqual({ code: 200, message: "" });
  }
  const values = [true, -7n, 9007199254740993n, 1.5, 0.1, "0x4142", "2026-01-02", 5n];
  const rows = (length: number) =>
    Array.from({ length }, (_, time) => [
      BigInt(time),
      "s1",
      "größe",
      ...values.map((it) => (time % 2 ? null : it)),
    ]);
  const columns = "a, b, c, d, e, f, g, h, i, j";
  expect(await atHeadrace(`SELECT ${columns} FROM root.nodes.d`)).toEqual(rows(58));
  expect(await atHeadrace(`SELECT time, ${columns} FROM m ORDER BY time`, "nodes")).toEqual(
    rows(22),
  );
});
