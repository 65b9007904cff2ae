import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import WebSocket from "ws";
import { parseJson, stringifyJson } from "../support/json.ts";
import { eventually, type Service, startRecorder, startService } from "../support/service.ts";

const MIB = 1024 * 1024;
const HOUR_MS = 3_600_000;

let service: Service;
beforeAll(async () => {
  service = await startService({ main: "test/support/worker/probe.ts", secondIsolate: true });
});
afterEach(() => service.clearFaults());
afterAll(() => service.stop());

const probe = (name, ...args) => service.ok("POST", `/${name}`, args);
const failure = async (name, ...args) => (await service.request("POST", `/${name}`, args)).body;
const add = (name) => probe("call", name, "add", "note");
const notes = async (name) =>
  (await service.objectSql({ className: "Region", name }, "SELECT note FROM notes")).map(
    (row) => row.note,
  );

describe("production's limits", () => {
  test("clocks stand still during work and move after I/O", async () => {
    const { before, afterWork, afterWait } = await probe("clocks");
    expect(afterWork).toEqual(before);
    expect(Math.abs(before[0] - (await service.now()))).toBeLessThan(HOUR_MS);
    for (const at of [0, 1, 2]) expect(afterWait[at]).toBeGreaterThan(before[at]);
  });

  test.for([
    { name: "rpcBytes", within: [31 * MIB, 0], past: [33 * MIB, 0], error: /32MiB/ },
    { name: "rpcBytes", within: [0, 31 * MIB], past: [0, 33 * MIB], error: /32MiB/ },
    { name: "derive", within: [100_000], past: [100_001], error: /iteration counts above/ },
    { name: "subrequests", within: [10_000], past: [10_001], error: /Too many subrequests/ },
    { name: "queries", within: [2], past: [1001], error: /Too many API requests/ },
    { name: "rowBytes", within: [2_000_000], past: [2_000_001], error: /SQLITE_TOOBIG/ },
    { name: "statementBytes", within: [100_000], past: [100_001], error: /too long/ },
    { name: "likeBytes", within: [50], past: [51], error: /too complex/ },
    { name: "parameters", within: [100], past: [101], error: /too many SQL variables/ },
    { name: "d1Parameters", within: [100], past: [101], error: /too many SQL variables/ },
    { name: "keyBytes", within: [1024], past: [1025], error: /10020/ },
    { name: "deleteKeys", within: [1000], past: [1001], error: /1000/ },
  ])("$name passes at $within and trips at $past", async ({ name, within, past, error }) => {
    await probe(name, ...within);
    await expect(probe(name, ...past)).rejects.toThrow(error);
  });

  test("a seventh connection waits for one of six to be answered", async () => {
    const answers: (() => void)[] = [];
    const recorder = await startRecorder(
      () => new Promise((resolve) => answers.push(() => resolve(200))),
    );
    onTestFinished(() => recorder.stop());
    const fetched = probe("fetchAll", recorder.url, 7);
    await eventually(() => expect(answers).toHaveLength(6));
    await probe("clocks");
    expect(answers).toHaveLength(6);
    answers[0]();
    await eventually(() => expect(answers).toHaveLength(7));
    for (const answer of answers) answer();
    await fetched;
  });

  test("calls go 16 deep, counted from an object's newest request, and one more fails the test", async () => {
    const own = await startService({ main: "test/support/worker/probe.ts" });
    const call = async (...args) => (await own.request("POST", "/call", args)).body;
    const answers = [
      await call("a", "bounce", "a", "b", 14),
      await call("a", "rally", "a", "b", 7),
      await call("a", "bounce", "a", "b", 15),
      await call("a", "rally", "a", "b", 8),
    ];
    const tooDeep = expect.objectContaining({ message: expect.stringContaining("depth limit") });
    await expect(own.stop()).rejects.toThrow(/depth limit/);
    expect(answers).toEqual([14, null, tooDeep, tooDeep]);
  });

  test("R2 lists in short pages", async () => {
    const keys = ["list/1", "list/2", "list/3", "list/4"];
    for (const key of keys) await probe("put", key, "x");
    expect(await probe("list", "list/")).toEqual({ keys: 3, truncated: true });
    expect(await service.bucketKeys("FILES", "list/")).toEqual(keys);
  });

  test("R2 takes one write a second for each key", async () => {
    const writes = await Promise.all([failure("put", "hot", "a"), failure("put", "hot", "b")]);
    expect(writes).toContainEqual(1);
    expect(writes).toContainEqual({ message: expect.stringContaining("10058") });
    await service.advanceClock(1000);
    expect(await probe("upload", "hot", "abc")).toBe(3);
  });
});

describe("eviction", () => {
  test("loses memory and keeps storage", async () => {
    await add("evicted");
    expect(await add("evicted")).toEqual({ remembered: 2, stored: 2 });
    await service.evict("Catalog");
    expect(await add("evicted")).toEqual({ remembered: 3, stored: 3 });
    await service.evict();
    expect(await add("evicted")).toEqual({ remembered: 1, stored: 4 });
  });

  test("fails a call under way, whose work never resumes", async () => {
    await add("interrupted");
    const call = failure("call", "interrupted", "addLater", "late", 1000);
    await eventually(async () =>
      expect((await service.counters()).objects).toContainEqual(
        expect.objectContaining({ name: "interrupted", calls: { add: 1, addLater: 1 } }),
      ),
    );
    await service.evict();
    expect(await call).toMatchObject({ retryable: true });
    await sleep(1100);
    expect(await notes("interrupted")).toEqual(["note"]);
  });

  test("keeps WebSockets open", async () => {
    const socket = new WebSocket(`${service.url}/socket`);
    onTestFinished(() => socket.terminate());
    await once(socket, "open");
    const send = async () => {
      socket.send("hello");
      return JSON.parse(String((await once(socket, "message"))[0]));
    };
    expect(await send()).toEqual({ remembered: 1, stored: 1 });
    await service.evict();
    expect(await send()).toEqual({ remembered: 1, stored: 2 });
  });
});

describe("time", () => {
  test("an alarm fires when the clock passes it, across a restart", async () => {
    expect(await probe("call", "alarmed", "arm", 3 * HOUR_MS)).toBe(3 * HOUR_MS);
    await service.advanceClock(HOUR_MS);
    await service.restart();
    await service.advanceClock(HOUR_MS);
    expect((await probe("call", "alarmed", "untilAlarm")) / HOUR_MS).toBeCloseTo(1, 1);
    expect(await notes("alarmed")).toEqual([]);
    await service.advanceClock(HOUR_MS);
    await eventually(async () => expect(await notes("alarmed")).toEqual(["alarm"]));
    const { before } = await service.second.ok("POST", "/clocks", []);
    expect((before[0] - Date.now()) / HOUR_MS).toBeCloseTo(3, 1);
  });

  test("a lost alarm is gone", async () => {
    await probe("call", "forgetful", "arm", HOUR_MS);
    await service.loseAlarms();
    expect(await probe("call", "forgetful", "untilAlarm")).toBeNull();
  });
});

describe("injected failures", () => {
  test.for([
    { kind: "retryable", flag: "retryable", stored: 3 },
    { kind: "overloaded", flag: "overloaded", stored: 3 },
    { kind: "reply-lost", flag: "retryable", stored: 5 },
  ] as const)("$kind calls", async ({ kind, flag, stored }) => {
    await service.failRpc({
      className: "Region",
      name: kind,
      method: "add",
      kind,
      skip: 1,
      times: 2,
    });
    await add(kind);
    await add("bystander");
    await probe("call", kind, "untilAlarm");
    expect(await failure("call", kind, "add", "x")).toMatchObject({ [flag]: true });
    expect(await failure("call", kind, "add", "x")).toMatchObject({ [flag]: true });
    await add(kind);
    expect(await add(kind)).toMatchObject({ stored });
  });

  test("a stub stays broken after a failure", async () => {
    await service.failRpc({ name: "stub" });
    expect(await failure("twiceOnOneStub", "stub")).toMatchObject({ retryable: true });
    expect(await add("stub")).toMatchObject({ stored: 1 });
  });

  test("R2 fails before or after its work, until the faults are cleared", async () => {
    await service.failR2({ operation: "put", keyIncludes: "refused", times: Infinity });
    await service.failR2({ operation: "put", kind: "reply-lost" });
    for (const key of ["f/refused", "f/refused", "f/unanswered"]) {
      await expect(probe("put", key, "x")).rejects.toThrow(/Injected/);
    }
    expect(await service.bucketKeys("FILES", "f/")).toEqual(["f/unanswered"]);
    await service.clearFaults();
    expect(await probe("put", "f/refused", "x")).toBe(1);
  });
});

describe("looking inside", () => {
  test("counters show the Worker's work and none of the harness's", async () => {
    await add("counted");
    await service.resetCounters();
    await add("counted");
    await probe("call", "counted", "arm", 1);
    await probe("put", "counted", "x");
    await service.second.ok("POST", "/get", ["counted"]);
    await service.readObject("counted");
    await eventually(async () => expect(await notes("counted")).toContain("alarm"));
    expect(await service.counters()).toEqual({
      objects: [
        {
          className: "Region",
          name: "counted",
          calls: { add: 1, arm: 1 },
          alarms: 1,
          depth: 2,
          bytes: "note".length + "alarm".length,
          rowsWritten: 3,
          rowsRead: 5,
          activeMs: expect.any(Number),
        },
      ],
      r2: { put: 1, get: 1 },
    });
  });

  test("R2 objects can be read, damaged and removed", async () => {
    await probe("put", "file", "abc");
    expect(await service.readObject("file")).toEqual(new Uint8Array([97, 98, 99]));
    await service.writeObject("file", Buffer.from("xyz"));
    expect(await probe("get", "file")).toBe("xyz");
    await service.deleteObject("file");
    expect(await service.readObject("file")).toBeNull();
  });

  test("SQL runs in an object and on D1", async () => {
    const blob = new Uint8Array([0, 255]);
    const object = { className: "Catalog", name: "sql" };
    expect(await service.objectSql(object, "SELECT ? AS blob", blob)).toEqual([{ blob }]);
    expect(await service.d1Sql("SELECT ? AS text", "a")).toEqual([{ text: "a" }]);
    await expect(service.d1Sql("SELECT * FROM absent")).rejects.toThrow(/no such table/);
  });

  test("logs are kept", async () => {
    await probe("log", "a line to find");
    await eventually(() => expect(service.logs).toContain("a line to find"));
  });
});

test("the second isolate has its own memory and the same objects", async () => {
  await probe("visit");
  expect(await service.second.ok("POST", "/visit", [])).toBe(1);
  await add("shared");
  expect(await service.second.ok("POST", "/call", ["shared", "add", "x"])).toEqual({
    remembered: 2,
    stored: 2,
  });
});

test("state outlives SIGKILL", async () => {
  await add("durable");
  await probe("put", "durable", "kept");
  await service.kill();
  await expect(add("durable")).rejects.toThrow(/fetch failed/);
  await service.restart({ HEADRACE_LOG_REPLAY_MS: "5" });
  expect(await add("durable")).toEqual({ remembered: 1, stored: 2 });
  expect(await probe("get", "durable")).toBe("kept");
  expect(await probe("variable", "HEADRACE_LOG_REPLAY_MS")).toBe("5");
});

test("the Worker reaches loopback by HTTP and by TCP", async () => {
  const recorder = await startRecorder(({ path }) => (path === "/tcp" ? 200 : 503));
  onTestFinished(() => recorder.stop());
  expect(await probe("post", `${recorder.url}/hook`, '{"n":9007199254740993}')).toBe(503);
  expect(await probe("connect", new URL(recorder.url).host)).toContain("200 OK");
  expect(recorder.requests[0].body).toEqual({ n: 9007199254740993n });
  expect(recorder.accepted().map(({ path }) => path)).toEqual(["/tcp"]);
});

test("a reply sent before the body is read still arrives", async () => {
  for (let attempt = 0; attempt < 3; attempt++) {
    const reply = await service.request("POST", "/absent", new Uint8Array(20 * MIB));
    expect(reply).toMatchObject({ status: 404, body: "No such probe." });
  }
});

test("JSON keeps 64-bit integers and leaves all else alone", () => {
  const text = '[-9223372036854775808,9007199254740991,0.12345678901234568,"\\" 9007199254740993"]';
  const value = [-(2n ** 63n), 2 ** 53 - 1, 0.12345678901234568, '" 9007199254740993'];
  expect(parseJson(text)).toEqual(value);
  expect(stringifyJson(value)).toBe(text);
});
