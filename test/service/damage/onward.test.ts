import { afterAll, beforeAll, expect, test } from "vitest";
import {
  eventually,
  type Recorder,
  type Service,
  startRecorder,
  startService,
} from "../../support/service.ts";
import { drained, eventsOf, sinkTo, storyOf } from "../pipes/support.ts";
import { bulky, inTime, keysOf, MINUTE, regionOf, SECOND, series } from "../write/support.ts";
import { flip, harmEntry } from "./support.ts";

// The ways by which data leaves, other than queries and subscriptions.

let service: Service;
let recorder: Recorder;
beforeAll(async () => {
  const vars = { HEADRACE_LOG_HOT_BYTES: "100000" };
  [service, recorder] = await Promise.all([startService({ vars }), startRecorder()]);
});
afterAll(() => Promise.all([service?.stop(), recorder?.stop()]));

const SCAN = {
  selection: {
    model: "tree",
    include: { patterns: ["root.**"], prefixes: [] },
    exclude: { patterns: [], prefixes: [] },
    range: { start: "0", end: "9" },
  },
};

const pipeOf = (name) => service.ok("GET", `/v1/pipes/${name}`);
const sent = (name) => storyOf(eventsOf(recorder, name));

function createPipe(name, sink = sinkTo(recorder, name)) {
  return service.ok("POST", "/v1/pipes", { name, source: { path: `root.${name}.d.*` }, sink });
}

/** Null deletes the object. Gives a function that puts it back. */
async function harmObject(key, harm) {
  const sound = await service.readObject(key);
  await (harm ? service.writeObject(key, harm(sound)) : service.deleteObject(key));
  await service.evict();
  return () => service.writeObject(key, sound);
}

/** Three files, of the times 1, 2 and 3. */
async function threeFiles(database) {
  for (const time of [1, 2, 3]) {
    await service.write(series(`${database}.d`, [time]));
    await service.tree(`FLUSH ${database}`);
  }
  return keysOf(service, await regionOf(service, database));
}

async function expectStopped(name, before, restore) {
  await eventually(async () => expect((await pipeOf(name)).lastError).toMatch(/damaged|missing/));
  expect(sent(name)).toEqual(before);
  expect((await pipeOf(name)).parked).toBe(0);
  expect((await regionOf(service, `root.${name}`)).lastError).toMatch(/damaged|missing/);
  await restore();
  await service.advanceClock(MINUTE);
  await drained(service, name);
  expect(sent(name)).toEqual(["1=1", "2=2", "3=3"]);
}

test("a pipe sends all before a damaged entry, and a new one all from the files", async () => {
  await createPipe("entry");
  await service.tree("STOP PIPE entry");
  for (const time of [1, 2, 3]) await service.write(series("root.entry.d", [time]));
  await service.tree("FLUSH root.entry");
  const restore = await harmEntry(service, "root.entry", 3, (bytes) => flip(bytes, -8));
  await service.tree("START PIPE entry");
  const anew = { name: "anew", source: { path: "root.entry.**" }, sink: sinkTo(recorder, "anew") };
  await service.ok("POST", "/v1/pipes", anew);
  await drained(service, "anew");
  expect(sent("anew")).toEqual(["1=1", "2=2", "3=3"]);
  await expectStopped("entry", ["1=1"], restore);
});

test("a pipe waits for a missing segment", async () => {
  await createPipe("segment");
  await service.tree("STOP PIPE segment");
  for (const time of [1, 2, 3]) await service.write(series("root.segment.d", [time]));
  await service.write(bulky("root.segment.bulk", 0, 3, 40_000));
  await inTime(service, 5 * SECOND, async () =>
    expect((await regionOf(service, "root.segment")).hotBytes).toBe(0),
  );
  const keys = await keysOf(service, await regionOf(service, "root.segment"));
  const restore = await harmObject(keys.find((key) => key.includes("/log/")));
  await service.tree("START PIPE segment");
  await expectStopped("segment", [], restore);
});

test("a pipe's history sends all before a damaged file, and nothing after", async () => {
  const [, key] = await threeFiles("root.history");
  const restore = await harmObject(key, (bytes) => flip(bytes, 40));
  await createPipe("history");
  await expectStopped("history", ["1=1"], restore);
});

test("a sink that takes whole files gets no damaged one", async () => {
  const [, key] = await threeFiles("root.lake");
  const restore = await harmObject(key, (bytes) => flip(bytes, 40));
  await createPipe("lake", { sink: "r2-sink", binding: "LAKE", format: "tsfile" });
  await eventually(async () => expect((await pipeOf("lake")).lastError).toMatch("damaged"));
  expect(await service.bucketKeys("LAKE")).toHaveLength(1);
  await restore();
  await service.advanceClock(MINUTE);
  await drained(service, "lake");
});

test("a replica copies no damaged entry", async () => {
  await service.tree("CREATE DATABASE root.copied WITH (REPLICAS='weur')");
  await service.failRpc({ className: "Region", method: "replicate", times: Infinity });
  for (const time of [1, 2, 3]) await service.write(series("root.copied.d", [time]));
  const restore = await harmEntry(service, "root.copied", 3, (bytes) => flip(bytes, -8));
  await service.clearFaults();
  const query = { dialect: "tree", sql: "SELECT v FROM root.copied.d", replica: "weur" };
  const copied = async () => (await service.ok("POST", "/v1/sql", query)).rows.map(([, v]) => v);
  await inTime(service, MINUTE, async () => {
    const { pipes } = await service.ok("GET", "/v1/pipes?consensus=true");
    expect(pipes.find(({ consensus }) => consensus).lastError).toMatch(/entry 3 .* damaged/);
  });
  expect(await copied()).toEqual([1]);
  await restore();
  await inTime(service, MINUTE, async () => expect(await copied()).toEqual([1, 2, 3]));
});

test.for([
  { name: "flipped", harm: (bytes) => flip(bytes, 40) },
  { name: "missing", harm: null },
])("an export, a backup and a digest fail on a $name file", async ({ name, harm }) => {
  const [, key] = await threeFiles(`root.${name}`);
  const restore = await harmObject(key, harm);
  // The status has been sent by then, so the body is broken off or ends in an open quote.
  const csv = await service.ok("GET", `/v1/export?database=root.${name}`).catch(() => null);
  expect(csv ?? "The export failed").toContain("The export failed");
  const lastPage = async (path, body, after = undefined) => {
    const reply = await service.request("POST", path, { ...body, after });
    return reply.body.next ? lastPage(path, body, reply.body.next) : reply.body;
  };
  expect((await lastPage("/v1/backup/data", {})).error.code).toBe("DATA_DAMAGED");
  expect((await lastPage("/v1/verify/digests", SCAN)).error.code).toBe("DATA_DAMAGED");
  expect((await regionOf(service, `root.${name}`)).lastError).toContain(key);
  await restore();
  expect(await service.ok("GET", `/v1/export?database=root.${name}`)).toMatch(/,1\n.*,2\n.*,3\n$/);
});
