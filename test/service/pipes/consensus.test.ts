import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { eventually, type Service, startService } from "../../support/service.ts";
import { pipeNames, point, row } from "./support.ts";

let service: Service;
beforeAll(async () => {
  service = await startService({ vars: { HEADRACE_PIPE_AUTO_SPLIT_FULL: "true" } });
  await service.tree("CREATE DATABASE root.farm WITH (REPLICAS='weur,apac')");
  await service.table("CREATE DATABASE farm WITH (REPLICAS='weur', DATA_REGION_GROUP_NUM=2)");
});
afterAll(() => service.stop());

const rowsAt = async (replica, dialect, sql) =>
  (await service.ok("POST", "/v1/sql", { dialect, sql, replica })).rows;
const treeRegion = async () =>
  (await service.ok("GET", "/v1/regions")).regions.find(({ model }) => model === "tree");

test("each replica has one system pipe, in its database's dialect, listed only on request", async () => {
  expect(await pipeNames(service)).toEqual([]);
  expect((await service.tree("SHOW PIPES")).rows).toEqual([]);
  const { pipes } = await service.ok("GET", "/v1/pipes?consensus=true");
  expect(pipes.map(({ dialect, sink }) => `${dialect}:${sink.replica}`)).toEqual([
    "table:weur",
    "tree:apac",
    "tree:weur",
  ]);
  for (const { name, dialect, source } of pipes) {
    expect(source).toEqual({ "__system.sql-dialect": dialect, inclusion: "all" });
    expect((await service.request("DELETE", `/v1/pipes/${name}`)).status).toBe(400);
  }
});

test("a replica answers as its leader does, through overwrites, deletions and a re-made table", async () => {
  await service.write(
    point("root.farm.d", 1, 1),
    point("root.farm.d", 2, 2),
    row("farm", "t", "a", 1, 1),
    row("farm", "t", "b", 1, 2),
  );
  await service.tree("FLUSH");
  await service.write(point("root.farm.d", 2, 22));
  await service.tree("DELETE FROM root.farm.d.s WHERE time = 1");
  await service.table("DROP TABLE farm.t");
  await service.table("CREATE TABLE farm.t (site TAG, id TAG, s TEXT)");
  await service.table("INSERT INTO farm.t VALUES (5, 'north', 'a', 'x'), (6, 'south', 'b', 'y')");
  await eventually(async () => {
    for (const replica of ["weur", "apac"])
      expect(await rowsAt(replica, "tree", "SELECT s FROM root.farm.d")).toEqual([[2, 22]]);
    expect(await rowsAt("weur", "table", "SELECT * FROM farm.t ORDER BY time")).toEqual([
      [5, "north", "a", "x"],
      [6, "south", "b", "y"],
    ]);
  });
  const unknown = await service.request("POST", "/v1/sql", {
    dialect: "table",
    sql: "SELECT * FROM farm.t",
    replica: "apac",
  });
  expect(unknown.body.error.code).toBe("REPLICA_NOT_FOUND");
});

test("a long tablet rests packed in the leader and in its replicas, and reads the same", async () => {
  const timestamps = Array.from({ length: 1000 }, (_, at) => at);
  const values = timestamps.map((time) => (2000 + (time % 7)) / 100);
  const columns = [{ name: "s", type: "DOUBLE", values }];
  await service.write({ model: "tree", device: "root.farm.long", timestamps, columns });
  const rows = timestamps.map((time) => [time, values[time]]);
  const { region } = await treeRegion();
  const copies = (await service.objects("Region")).filter(({ name }) => name.startsWith(region));
  expect(copies).toHaveLength(3);
  await eventually(async () => {
    for (const replica of [undefined, "weur", "apac"])
      expect(await rowsAt(replica, "tree", "SELECT s FROM root.farm.long")).toEqual(rows);
  });
  for (const object of copies) {
    const [{ size }] = await service.objectSql(
      object,
      "SELECT max(length(bytes)) AS size FROM log",
    );
    expect(size).toBeLessThan(2000);
  }
});

test("a replica that is behind holds the log, and catches up after a kill", async () => {
  await service.failRpc({
    className: "Region",
    method: "replicate",
    kind: "retryable",
    times: 1_000_000,
  });
  await service.write(point("root.farm.d", 3, 3));
  await service.tree("FLUSH root.farm");
  await eventually(async () => {
    const { lastIndex, safeDeleteIndex, heldBy } = await treeRegion();
    expect([safeDeleteIndex, ...heldBy.map(({ index }) => index)]).toEqual(
      Array(3).fill(lastIndex - 1),
    );
  });
  expect(await rowsAt("weur", "tree", "SELECT s FROM root.farm.d")).toEqual([[2, 22]]);
  await service.restart();
  await service.advanceClock(60_000);
  await eventually(async () => {
    const { lastIndex, safeDeleteIndex } = await treeRegion();
    expect(safeDeleteIndex).toBe(lastIndex);
  });
  expect(await rowsAt("apac", "tree", "SELECT count(s) FROM root.farm.d")).toEqual([[2]]);
});

test("dropping the database takes its followers, their files and its pipes along", async () => {
  await service.tree("DROP DATABASE root.farm");
  await service.table("DROP DATABASE farm");
  await eventually(async () => {
    await service.advanceClock(3000);
    expect([await pipeNames(service, "?consensus=true"), await service.bucketKeys()]).toEqual([
      [],
      [],
    ]);
  });
});

test("a task that crashed between its report and its own record does not stay behind", async () => {
  const own = await startService({ vars: { HEADRACE_LOG_REPLAY_MS: "0" } });
  onTestFinished(() => own.stop());
  await own.tree("CREATE DATABASE root.once WITH (REPLICAS='weur')");
  await own.failRpc({ className: "Region", method: "report", kind: "reply-lost", times: 1000 });
  await own.write(point("root.once.d", 1, 1));
  await own.tree("FLUSH");
  await eventually(async () => {
    const [{ firstIndex, lastIndex }] = (await own.ok("GET", "/v1/regions")).regions;
    expect(firstIndex).toBe(lastIndex + 1);
  });
  await own.restart();
  await eventually(async () => {
    const { pipes } = await own.ok("GET", "/v1/pipes?consensus=true");
    expect(pipes).toMatchObject([{ remainingEvents: 0 }]);
  });
});
