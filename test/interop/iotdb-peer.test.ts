import { once } from "node:events";
import { createServer } from "node:net";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { Client } from "../support/client.ts";
import { eventually } from "../support/eventually.ts";
import { IOTDB_VERSION, type SharedIotdb, sharedIotdb } from "./support/iotdb.ts";
import { freePort, run } from "./support/tools.ts";

let iotdb: SharedIotdb;
beforeAll(async () => {
  iotdb = await sharedIotdb();
});

const rest = (route, sql) => new Client(iotdb.restUrl).ok("POST", `/rest/v2/${route}`, { sql });
const execute = async (sql) => expect(await rest("nonQuery", sql)).toMatchObject({ code: 200 });

test("is the release asked for, and is started once", async () => {
  expect((await rest("query", "SHOW VERSION")).values[0]).toEqual([IOTDB_VERSION]);
  expect((await sharedIotdb()).homeDir).toBe(iotdb.homeDir);
});

test("listens on loopback only", async () => {
  for (const port of [new URL(iotdb.restUrl).port, iotdb.thriftPort]) {
    const listeners = await run("ss", ["-Hltn", `sport = :${port}`]);
    const addresses = listeners
      .trim()
      .split("\n")
      .map((line) => line.split(/\s+/)[3]);
    expect(addresses).toEqual([`127.0.0.1:${port}`]);
  }
});

test("speaks the table model", async () => {
  const table = (route, database, sql) =>
    new Client(iotdb.restUrl).ok("POST", `/rest/table/v1/${route}`, { database, sql });
  await table("nonQuery", "", "CREATE DATABASE peer_tables");
  await table("nonQuery", "peer_tables", "CREATE TABLE t (id STRING TAG, v DOUBLE FIELD)");
  await table("nonQuery", "peer_tables", "INSERT INTO t (time, id, v) VALUES (1, 'a', 2.5)");
  expect((await table("query", "peer_tables", "SELECT * FROM t")).values).toEqual([[1, "a", 2.5]]);
  await table("nonQuery", "", "DROP DATABASE peer_tables");
});

test("has subscription switched on", async () => {
  await execute("CREATE TOPIC peer_topic WITH ('path'='root.peer.**')");
  // This release cannot SHOW TOPICS over REST, but it knows that the name is taken.
  expect((await rest("nonQuery", "CREATE TOPIC peer_topic")).message).toMatch(/same name/);
  await execute("DROP TOPIC peer_topic");
});

test("reaches a port that it is admitted to", async () => {
  const port = await freePort();
  const receiver = createServer().listen(port, "127.0.0.1");
  onTestFinished(() => void receiver.close());
  await iotdb.admit(port);
  // Creating a pipe shakes hands with its receiver, and fails when this one hangs up.
  const creation = rest(
    "nonQuery",
    `CREATE PIPE peer_pipe WITH SINK ('node-urls'='127.0.0.1:${port}')`,
  );
  const [socket] = await once(receiver, "connection");
  receiver.close();
  expect(String((await once(socket, "data"))[0])).toContain("pipeTransfer");
  socket.destroy();
  await creation;
  await rest("nonQuery", "DROP PIPE peer_pipe");
});

test("keeps its data across a restart", async () => {
  await execute("INSERT INTO root.peer.d(time, s) VALUES (1, 2.5)");
  await iotdb.restart();
  await eventually(
    async () =>
      expect(await rest("query", "SELECT s FROM root.peer.d")).toMatchObject({
        timestamps: [1],
        values: [[2.5]],
      }),
    60_000,
  );
  await execute("DELETE DATABASE root.peer");
});
