import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from "vitest";
import {
  eventually,
  type Recorder,
  type Service,
  startRecorder,
  startService,
} from "../../support/service.ts";
import {
  drained,
  dropAllPipes,
  eventsOf,
  NOWHERE,
  pairs,
  pipeNames,
  point,
  row,
  sinkTo,
  storyOf,
  TABLE,
} from "./support.ts";

let service: Service;
let recorder: Recorder;
beforeAll(async () => {
  [service, recorder] = await Promise.all([startService(), startRecorder()]);
});
afterEach(() => dropAllPipes(service));
afterAll(() => Promise.all([service.stop(), recorder.stop()]));

const create = (source, sink = NOWHERE, name = "p") =>
  service.request("POST", "/v1/pipes", { name, source, sink });
const story = (name) => storyOf(eventsOf(recorder, name));

test("ALTER merges or replaces, and keeps the dialect, the state and the progress", async () => {
  await service.table(
    `CREATE PIPE p WITH SOURCE ('source.database'='alt', 'table'='t') WITH SINK ${pairs(sinkTo(recorder, "first"))}`,
  );
  await service.write(row("alt", "t", "a", 1, 1));
  const { creationTime } = await drained(service, "p");
  await service.table("STOP PIPE p");
  await service.write(row("alt", "t", "a", 2, 2), row("alt", "u", "a", 3, 3));
  await service.table(
    `ALTER PIPE p MODIFY SOURCE ('extractor.database'='alt|other') MODIFY SINK ('url'='${recorder.url}/second')`,
  );
  const merged = await service.ok("GET", "/v1/pipes/p");
  expect(merged).toMatchObject({
    state: "STOPPED",
    creationTime,
    remainingEvents: 1,
    sink: { sink: "http-sink" },
  });
  expect(merged.source).toEqual({ ...TABLE, "extractor.database": "alt|other", table: "t" });
  const source = { database: "alt", "__system.sql-dialect": "tree" };
  const replaced = await service.ok("PATCH", "/v1/pipes/p", { source, replace: ["source"] });
  expect(replaced.source).toEqual({ ...TABLE, database: "alt" });
  await service.table("START PIPE p");
  await drained(service, "p");
  expect([story("first"), story("second")]).toEqual([["1=1"], ["2=2", "3=3"]]);
});

test("an ALTER that adds deletions takes effect in order with a backlog", async () => {
  await create({ path: "root.grow.**" }, sinkTo(recorder, "grow"));
  await service.write(point("root.grow.d", 1, 1));
  await service.tree("DELETE FROM root.grow.d.s WHERE time = 7");
  await drained(service, "p");
  await service.tree("STOP PIPE p");
  await service.write(point("root.grow.d", 2, 2));
  await service.tree("ALTER PIPE p MODIFY SOURCE ('inclusion'='data')");
  await service.tree("DELETE FROM root.grow.d.s WHERE time = 2");
  await service.tree("START PIPE p");
  await drained(service, "p");
  expect(story("grow")).toEqual(["1=1", "2=2", expect.stringMatching(/^DELETE.*2/)]);
});

test("a refused ALTER changes nothing, and IF EXISTS lets a missing pipe pass", async () => {
  const { body: before } = await create({ path: "root.none.**" });
  for (const source of [
    { "start-time": "soon" },
    { "realtime.enable": "false" },
    { "mode.double-living": "true" },
  ]) {
    expect((await service.request("PATCH", "/v1/pipes/p", { source })).status).toBe(400);
  }
  expect(await service.ok("GET", "/v1/pipes/p")).toEqual(before);
  await service.tree("ALTER PIPE IF EXISTS q MODIFY SINK ('a'='b')");
  await service.tree("DROP PIPE IF EXISTS q");
});

test.for([
  { source: { "start-time": "yesterday" }, key: "start-time" },
  { source: { "source.history.enable": "maybe" }, key: "source.history.enable" },
  { source: { path: "farm.*" }, key: "path" },
  { source: { ...TABLE, "table-name": "(" }, key: "table-name" },
  { source: { inclusion: "schema.table" }, key: "inclusion" },
  { sink: { sink: "pigeon-sink" }, key: "http-sink" },
  { sink: { sink: "http-sink" }, key: "url" },
  { sink: { ...NOWHERE, "batch.size-bytes": "-1" }, key: "batch.size-bytes" },
])("CREATE refuses a bad value, naming $key", async ({ source = {}, sink, key }) => {
  const { status, body } = await create(source, sink);
  expect([status, body.error.message]).toEqual([400, expect.stringContaining(key)]);
  expect(await pipeNames(service)).toEqual([]);
});

test("an unknown key close to a known one is kept, with a warning", async () => {
  const { body } = await create({ "histroy.enable": "false", path: "root.none.**" });
  expect(body.source["histroy.enable"]).toBe("false");
  expect(body.warnings).toEqual([expect.stringContaining("history.enable")]);
});

test.for([
  { name: "all", source: {}, got: ["1=1", "5=5", "2=2", "6=6"] },
  { name: "live", source: { "history.enable": "false" }, got: ["2=2", "6=6"] },
  { name: "past", source: { "realtime.enable": "false" }, got: ["1=1", "5=5"] },
  { name: "range", source: { "start-time": "2", "end-time": "5" }, got: ["5=5", "2=2"] },
  { name: "pastrange", source: { "history.end-time": "1" }, got: ["1=1", "2=2", "6=6"] },
  { name: "but", source: { "path.exclusion": "root.s_but.b.**" }, got: ["1=1", "2=2"] },
])("the source $source gives $got", async ({ name, source, got }) => {
  const database = `root.s_${name}`;
  await service.write(point(`${database}.a`, 1, 1), point(`${database}.b`, 5, 5));
  await create({ path: `${database}.**`, ...source }, sinkTo(recorder, name));
  await service.write(point(`${database}.a`, 2, 2), point(`${database}.b`, 6, 6));
  await drained(service, "p");
  expect(story(name)).toEqual(got);
});

test("a snapshot sends schema and data as they were, and drops itself", async () => {
  await service.write(row("snap", "t", "a", 1, 1));
  await create(
    { ...TABLE, database: "snap", mode: "snapshot", inclusion: "data, schema" },
    sinkTo(recorder, "snap"),
  );
  await service.write(row("snap", "u", "a", 2, 2));
  await eventually(async () => expect(await pipeNames(service)).toEqual([]));
  expect(story("snap")).toEqual([
    expect.stringMatching(/^CREATE DATABASE/),
    expect.stringMatching(/^CREATE TABLE/),
    "1=1",
  ]);
  await create({ path: "root.nothing.**", mode: "snapshot" });
  await eventually(async () => expect(await pipeNames(service)).toEqual([]));
});

test("a batch waits for its delay, and batching can be turned off", async () => {
  await create(
    { path: "root.batch.**" },
    { ...sinkTo(recorder, "slow"), "batch.max-delay-seconds": "600" },
    "slow",
  );
  await create(
    { path: "root.batch.**" },
    { ...sinkTo(recorder, "each"), "batch.enable": "false" },
    "each",
  );
  await service.tree("STOP PIPE each");
  for (const time of [1, 2, 3]) await service.write(point("root.batch.d", time, time));
  await service.tree("START PIPE each");
  await drained(service, "each");
  expect((await service.ok("GET", "/v1/pipes/slow")).remainingEvents).toBe(3);
  await service.advanceClock(600_000);
  await drained(service, "slow");
  const sizes = (name) =>
    recorder
      .accepted()
      .flatMap(({ path, body }) => (path === `/${name}` ? body.events.length : []));
  expect([sizes("slow"), sizes("each")]).toEqual([[3], [1, 1, 1]]);
});

test("a stopped pipe holds the log, and dropping frees it and all the pipe's state", async () => {
  await create({ path: "root.hold.**", inclusion: "all" }, sinkTo(recorder, "hold"));
  await service.tree("STOP PIPE p");
  const { receipt } = await service.write(point("root.hold.d", 1, 1));
  await service.tree("FLUSH");
  const region = async () =>
    (await service.ok("GET", "/v1/regions")).regions.find(
      ({ database }) => database === "root.hold",
    );
  expect(await region()).toMatchObject({
    safeDeleteIndex: 0,
    heldBy: [{ kind: "pipe", name: "p", index: 0 }],
  });
  expect((await service.ok("GET", `/v1/receipts/${receipt}`)).readers).toMatchObject([
    { kind: "pipe", name: "p", state: "pending" },
  ]);
  await service.tree("DROP PIPE p");
  expect(await region()).toMatchObject({ safeDeleteIndex: 2, heldBy: [] });
  for (const task of service.objects("PipeTask")) {
    expect(
      await service.objectSql(
        task,
        "SELECT name FROM sqlite_master WHERE name IN ('_cf_KV', 'kept')",
      ),
    ).toEqual([]);
  }
});

test("SHOW PIPES has IoTDB's columns, and SHOW PIPEPLUGINS every sink and processor", async () => {
  await create(
    { path: "root.none.**" },
    { ...sinkTo(recorder, "x"), secret: "whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0" },
    "a",
  );
  await create({ path: "root.none.**" }, NOWHERE, "b");
  const { columns, rows } = await service.tree("SHOW PIPES WHERE CONNECTOR USED BY a");
  expect(
    Object.fromEntries(columns.map(({ name }, at) => [name, rows.map((cells) => cells[at])])),
  ).toEqual({
    ID: ["a"],
    CreationTime: [expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}$/)],
    State: ["RUNNING"],
    PipeSource: ["{__system.sql-dialect=tree, path=root.none.**}"],
    PipeProcessor: ["{}"],
    PipeSink: [`{secret=******, sink=http-sink, url=${recorder.url}/x}`],
    ExceptionMessage: [""],
    RemainingEventCount: ["0"],
    EstimatedRemainingSeconds: ["0.00"],
  });
  const plugins = (await service.table("SHOW PIPEPLUGINS")).rows.map(([name]) => name);
  expect(plugins).toEqual(
    expect.arrayContaining([
      "HEADRACE-SINK",
      "HTTP-SINK",
      "DO-NOTHING-PROCESSOR",
      "AGGREGATE-PROCESSOR",
    ]),
  );
});

test("the time that remains is estimated from the pace of what was sent, while the pipe runs", async () => {
  const estimate = async () => (await service.tree("SHOW PIPE p")).rows[0].at(-1);
  let release: () => void;
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  const slow = await startRecorder(async () => {
    await (slow.requests.length === 1 ? service.advanceClock(100_000) : released);
    return 200;
  });
  onTestFinished(() => slow.stop());
  await create({ path: "root.paced.**" }, { ...sinkTo(slow, "p"), "batch.enable": "false" });
  await service.tree("STOP PIPE p");
  for (const time of [1, 2, 3, 4]) await service.write(point("root.paced.d", time, time));
  expect(await estimate()).toBe("Unknown");

  await service.tree("START PIPE p");
  await eventually(() => expect(slow.requests).toHaveLength(2));
  // Three writes remain, and the first took 100 s, with or without the entry that made its series.
  const seconds = Number(await estimate());
  expect(seconds).toBeGreaterThanOrEqual(150);
  expect(seconds).toBeLessThan(400);
  await service.tree("STOP PIPE p");
  expect(await estimate()).toBe("Unknown");

  release();
  await service.tree("START PIPE p");
  await drained(service, "p");
  expect(await estimate()).toBe("0.00");
});

test("managing pipes needs SYSTEM, and aiming another's elsewhere needs SECURITY", async () => {
  await create({ path: "root.none.**" });
  await service.tree("CREATE USER oper 'oper-word'");
  const as = (method, path, body?) =>
    service.request(method, path, body, { auth: { user: "oper", password: "oper-word" } });
  expect((await as("GET", "/v1/pipes")).status).toBe(403);
  await service.tree("GRANT SYSTEM ON root.** TO USER oper");
  expect((await as("POST", "/v1/pipes/p/stop")).status).toBe(200);
  expect((await as("PATCH", "/v1/pipes/p", { sink: sinkTo(recorder, "mine") })).status).toBe(403);
  expect(
    (await as("POST", "/v1/pipes", { name: "q", source: { user: "root" }, sink: NOWHERE })).status,
  ).toBe(400);
});
