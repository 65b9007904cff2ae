import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import {
  eventually,
  type Recorder,
  type Service,
  startRecorder,
  startService,
} from "../../support/service.ts";
import { drained, dropAllPipes, eventsOf, point, sinkTo, storyOf } from "./support.ts";

const ORDER = "history.tsfile.order-by-flush-time";

let service: Service;
let recorder: Recorder;
beforeAll(async () => {
  [service, recorder] = await Promise.all([startService(), startRecorder()]);
});
afterEach(async () => {
  recorder.respond = () => 200;
  await dropAllPipes(service);
});
afterAll(() => Promise.all([service.stop(), recorder.stop()]));

const create = (name, source = {}) =>
  service.ok("POST", "/v1/pipes", {
    name: "p",
    source: { path: `root.${name}.**`, ...source },
    sink: { ...sinkTo(recorder, name), "batch.enable": "false" },
  });
const story = (name) => storyOf(eventsOf(recorder, name));
const progress = async () => (await service.ok("GET", "/v1/pipes/p")).regions[0];
const filesOf = async (name) => (await service.ok("GET", `/v1/files?database=root.${name}`)).files;
const heldAt = async (name) =>
  (await service.ok("GET", "/v1/regions")).regions.find(
    ({ database }) => database === `root.${name}`,
  ).heldBy[0].index;

async function flushed(name, time, value, device = "d") {
  await service.write(point(`root.${name}.${device}`, time, value));
  await service.tree(`FLUSH root.${name}`);
}

/** A compacted sequence file with a later progress index than the unsequence file that overwrites it. */
async function overwrittenHistory(name) {
  await flushed(name, 10, 1);
  await flushed(name, 10, 2);
  await flushed(name, 20, 3);
  await service.tree(`COMPACT root.${name}`);
  const [sequence, unsequence] = await filesOf(name);
  expect([sequence.sequence, unsequence.sequence]).toEqual([true, false]);
  expect(sequence.progressIndex).toBeGreaterThan(unsequence.progressIndex);
}

/** Answers `count` requests, and then fails. */
function stallAfter(count) {
  const before = recorder.accepted().length;
  recorder.respond = () => (recorder.accepted().length - before < count ? 200 : 503);
}

const stalled = () =>
  eventually(async () => expect((await service.ok("GET", "/v1/pipes/p")).lastError).toMatch(/503/));

const BY_FLUSH = ["10=1", "20=3", "10=2"];
const BY_PROGRESS = ["10=2", "10=1", "20=3"];

test.for([
  { name: "o1", source: {}, got: BY_FLUSH },
  { name: "o2", source: { [`source.${ORDER}`]: "true" }, got: BY_FLUSH },
  { name: "o3", source: { [`source.${ORDER}`]: "false" }, got: BY_PROGRESS },
  { name: "o4", source: { [`extractor.${ORDER}`]: "false" }, got: BY_PROGRESS },
  { name: "o5", source: { "history.tsfile.order-by-query-priority": "false" }, got: BY_PROGRESS },
  { name: "o6", source: { inclusion: "data" }, got: ["10=2", "20=3"] },
  { name: "o7", source: { inclusion: "data", [ORDER]: "false" }, got: BY_PROGRESS },
])("history under $source comes as $got", async ({ name, source, got }) => {
  await overwrittenHistory(name);
  await create(name, source);
  await drained(service, "p");
  expect(story(name)).toEqual(got);
});

test("what is unflushed is flushed first, and takes its place in the order", async () => {
  await flushed("first", 10, 1);
  await service.write(point("root.first.d", 10, 2));
  await service.write(point("root.first.d", 30, 3));
  await create("first");
  expect((await filesOf("first")).map(({ sequence }) => sequence)).toEqual([true, true, false]);
  await drained(service, "p");
  expect(story("first")).toEqual(["10=1", "30=3", "10=2"]);
});

test("an old deletion comes between the files around it, and its points never come", async () => {
  await service.write(point("root.del.d", 1, 1));
  await flushed("del", 2, 2);
  await service.tree("DELETE FROM root.del.d.s WHERE time = 1");
  await flushed("del", 1, 3);
  await create("del", { inclusion: "data" });
  await drained(service, "p");
  expect(story("del")).toEqual(["2=2", expect.stringMatching(/^DELETE/), "1=3"]);
});

test("progress stands still through history, and one report ends it without the filtered files", async () => {
  for (const time of [1, 2, 3]) await flushed("once", time, time);
  await flushed("once", 4, 4, "other");
  await flushed("once", 99, 99);
  stallAfter(2);
  await create("once", { path: "root.once.d.*", "history.end-time": "50" });
  await stalled();
  await service.advanceClock(5000);
  expect(await progress()).toMatchObject({ progressIndex: 0, historyProgressIndex: null });
  expect([story("once"), await heldAt("once")]).toEqual([["1=1", "2=2"], 0]);
  recorder.respond = () => 200;
  await service.tree("START PIPE p");
  const files = await filesOf("once");
  await eventually(async () =>
    expect((await progress()).historyProgressIndex).toBe(files[2].progressIndex),
  );
  await eventually(async () => expect(await heldAt("once")).toBe(files[4].progressIndex));
  expect(story("once")).toEqual(["1=1", "2=2", "3=3"]);
});

test("a kill and a compaction in mid-history lose nothing, repeat nothing, and end on the later values", async () => {
  for (const time of [1, 2, 3]) await flushed("mid", time, time);
  await flushed("mid", 1, 11);
  stallAfter(2);
  await create("mid");
  await stalled();
  await service.write(point("root.mid.d", 3, 33));
  await service.tree("FLUSH root.mid");
  await service.tree("COMPACT root.mid");
  await service.advanceClock(600_000);
  await service.kill();
  recorder.respond = () => 200;
  await service.restart();
  await service.advanceClock(60_000);
  await drained(service, "p");
  expect(story("mid")).toEqual(["1=1", "2=2", "3=3", "1=11", "3=33"]);
  const [{ region }, ...others] = await filesOf("mid");
  await eventually(async () => {
    await service.advanceClock(120_000);
    expect(await service.bucketKeys("FILES", `regions/${region}/`)).toHaveLength(others.length + 1);
  });
});

test("a large file resumes within itself, and reports nothing for its parts", async () => {
  const timestamps = Array.from({ length: 200_000 }, (_, time) => time);
  const columns = [{ name: "s", type: "DOUBLE", values: timestamps }];
  await service.write({ model: "tree", device: "root.large.d", timestamps, columns });
  stallAfter(1);
  await create("large");
  await stalled();
  expect(await progress()).toMatchObject({ progressIndex: 0, historyRemaining: 1 });
  await service.evict();
  recorder.respond = () => 200;
  await service.tree("START PIPE p");
  await drained(service, "p");
  const received = eventsOf(recorder, "large").map(({ tablet }) => tablet.timestamps);
  expect(received.length).toBeGreaterThan(1);
  expect(received.flat().join()).toBe(timestamps.join());
});

test("a history that ends just as a look runs out of passes leads on to the log", async () => {
  const passesMax = 64;
  for (let time = 1; time <= passesMax; time++) await flushed("passed", time, time, "other");
  expect(await filesOf("passed")).toHaveLength(passesMax);
  await create("passed", { path: "root.passed.d.**" });
  // Asking the pipe for its status would wake it.
  await eventually(async () => expect(await heldAt("passed")).toBeGreaterThanOrEqual(passesMax));
  await service.write(point("root.passed.d", 100, 1));
  await eventually(() => expect(story("passed")).toEqual(["100=1"]));
});
