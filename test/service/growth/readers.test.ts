/** What pipes, groups and tails are given while a database gets more regions. */
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { refuseEvents } from "../../support/recorder.ts";
import { eventually, type Recorder, startRecorder } from "../../support/service.ts";
import { drained, eventsOf, pairs, sinkTo } from "../pipes/support.ts";
import {
  expectQuiet,
  handle,
  point,
  service,
  subscribed,
  useService,
} from "../subscriptions/support.ts";
import { amidGrowth, DEVICES, grow, homeOf } from "./support.ts";

useService();

let recorder: Recorder;
beforeAll(async () => {
  recorder = await startRecorder();
});
afterAll(() => recorder?.stop());

const writeAll = (name, time, value = time) =>
  service.write(...DEVICES.map((device) => point(`${name}.${device}`, time, value)));

/** The values that each device was given, in order. */
function valuesByDevice(tablets) {
  const values = {};
  for (const { device, columns } of tablets)
    values[device] = [...(values[device] ?? []), ...columns[0].values];
  return values;
}

const forEach = (name, values, suffix = "") =>
  Object.fromEntries(DEVICES.map((device) => [`root.${name}.${device}${suffix}`, values]));
const tabletsOf = (messages) => messages.flatMap(({ tablets }) => tablets);
const sentBy = (name) =>
  valuesByDevice(eventsOf(recorder, name).flatMap(({ tablet }) => tablet ?? []));
const stateOf = async (receipt) =>
  (await service.ok("GET", `/v1/receipts/${receipt}`)).readers.map(({ state }) => state);

function createPipe(name, source = {}, processor = {}) {
  return service.ok("POST", "/v1/pipes", {
    name,
    source: { path: `root.${name}.**`, ...source },
    processor,
    sink: sinkTo(recorder, name),
  });
}

/** Commits and gives all that the subscription is owed, once it reads `regions`. */
async function drain(subscription, regions) {
  const messages = [];
  await eventually(async () => {
    messages.push(...(await subscription.drain()));
    const status = await subscription.status();
    expect([status.regions.length, status.lagEntries]).toEqual([regions, 0]);
  });
  return messages;
}

/** Writes 1 to 5 to one cell of each device, around two growths. */
async function overwriteAround(name) {
  await writeAll(name, 1, 1);
  await amidGrowth(service, `root.${name}`, 2, () => writeAll(name, 1, 2));
  await writeAll(name, 1, 3);
  await grow(service, `root.${name}`, 5);
  await writeAll(name, 1, 4);
  await writeAll(name, 1, 5);
}

describe("a device's order is kept, and nothing comes twice", () => {
  test("for a stopped pipe, an ordered group, an unordered one by version, and a tail", async () => {
    await createPipe("order", { inclusion: "all" });
    await service.tree("STOP PIPE order");
    const ordered = await subscribed("order", {}, { ordered: true });
    const unordered = handle("order", "any");
    await unordered.put();
    const { cursor } = await service.ok("POST", "/v1/topics/order/tail", {});
    await overwriteAround("order");
    const expected = forEach("order", [1, 2, 3, 4, 5]);
    const byVersion = (messages) =>
      tabletsOf(messages.toSorted((a, b) => (a.version < b.version ? -1 : 1)));

    expect(valuesByDevice(tabletsOf(await drain(ordered, 5)))).toEqual(expected);
    expect(valuesByDevice(byVersion(await drain(unordered, 5)))).toEqual(expected);
    const tail = await service.ok("POST", "/v1/topics/order/tail", { cursor });
    expect([valuesByDevice(byVersion(tail.messages)), tail.missed]).toEqual([expected, 0]);
    await service.tree("START PIPE order");
    await drained(service, "order");
    expect(sentBy("order")).toEqual(expected);
    const statements = eventsOf(recorder, "order").flatMap(({ sql }) => sql ?? []);
    expect(statements.filter((it) => /TIMESERIES/.test(it))).toHaveLength(DEVICES.length);
    expect(statements.join()).not.toMatch(/REGION/);

    // A group that is made later gets the last values as history, and the rest when it seeks.
    const late = handle("order", "late");
    await service.tree("FLUSH root.order");
    await service.tree("COMPACT root.order");
    await late.put({ ordered: true });
    const history = valuesByDevice(tabletsOf(await drain(late, 5)));
    expect(Object.values(history).map((values) => values.at(-1))).toEqual(DEVICES.map(() => 5));
    for (const [group, to] of [
      [late, { writtenAt: 0 }],
      [ordered, { to: "earliest" }],
    ]) {
      await group.post("seek", to);
      expect(valuesByDevice(tabletsOf(await drain(group, 5)))).toEqual(expected);
    }
    await expectQuiet(["CommitState", "PipeTask", "Catalog"]);
  });

  test("for histories and snapshots that began before the switch, or after it", async () => {
    await writeAll("past", 1);
    await service.tree("FLUSH root.past");
    const { receipt } = await writeAll("past", 2);
    await service.tree("CREATE TOPIC past WITH ('path'='root.past.**', 'mode'='snapshot')");
    const [before, after] = [handle("past", "before"), handle("past", "after")];
    await amidGrowth(service, "root.past", 3, () => before.put());
    await after.put();
    await writeAll("past", 3);
    await service.tree("FLUSH root.past");
    await service.tree("COMPACT root.past");
    expect(await stateOf(receipt)).toEqual(["pending", "pending"]);
    for (const snapshot of [before, after]) {
      expect(valuesByDevice(tabletsOf(await snapshot.drain()))).toEqual(forEach("past", [1, 2]));
      expect(await snapshot.post("poll", { consumer: "c" })).toMatchObject({ done: true });
    }
    expect(await stateOf(receipt)).toEqual(["done", "done"]);
  });

  test("for what a pipe gains before its new tasks have begun", async () => {
    await writeAll("gain", 1);
    await createPipe("gain", { path: "root.gain.d0.**", inclusion: "data,schema" });
    await drained(service, "gain");
    await service.failRpc({
      className: "PipeTask",
      method: "inherit",
      kind: "retryable",
      times: Infinity,
    });
    await grow(service, "root.gain", 3);
    await writeAll("gain", 2);
    await service.request("PATCH", "/v1/pipes/gain", { source: { path: "root.gain.**" } });
    await service.clearFaults();
    await service.advanceClock(60_000);
    await eventually(() => expect(sentBy("gain")).toEqual(forEach("gain", [1, 2])));
    await drained(service, "gain");
    const statements = eventsOf(recorder, "gain").flatMap(({ sql }) => sql ?? []);
    expect(statements.filter((it) => /TIMESERIES/.test(it))).toHaveLength(DEVICES.length);
  });
});

test("a file of history that was made after a growth is still there after its commit", async () => {
  await service.tree("CREATE DATABASE root.filed");
  await grow(service, "root.filed", 2);
  await writeAll("filed", 1);
  await service.tree("FLUSH root.filed");
  const subscription = await subscribed("filed", { format: "TsFileHandler" });
  const messages = await subscription.poll({ waitMs: 10_000 });
  const download = () => Promise.all(messages.map(({ file }) => service.ok("GET", file.url)));
  const files = await download();
  expect(files.length).toBeGreaterThan(0);
  await subscription.commit(messages);
  // The report that follows closes the lanes of history.
  await service.advanceClock(5000);
  await expectQuiet(["CommitState"]);
  expect(await download()).toEqual(files);
});

describe("a processor's state moves with its device", () => {
  test("an aggregate's open window, in a pipe", async () => {
    const processor = { processor: "aggregate-processor", operators: "avg", "sliding.seconds": 1 };
    await createPipe("mean", {}, processor);
    await writeAll("mean", 1, 10);
    await grow(service, "root.mean", 2);
    await writeAll("mean", 2, 20);
    await grow(service, "root.mean", 4);
    await writeAll("mean", 3, 60);
    await writeAll("mean", 1000, 0);
    await eventually(() => expect(sentBy("mean")).toEqual(forEach("mean", [30], ".v")));
  });

  test("a sampler's last value, in an unordered group of a table", async () => {
    await service.table("CREATE DATABASE band");
    await service.table("CREATE TABLE band.p (site STRING TAG, id STRING TAG, v INT32)");
    const attributes = { database: "band", processor: "changing-value-sampling-processor" };
    await service.table(`CREATE TOPIC band WITH ${pairs(attributes)}`);
    const subscription = handle("band");
    await subscription.put();
    const insert = (time, value) =>
      service.table(
        `INSERT INTO band.p VALUES ${DEVICES.map((id) => `(${time}, 'north', '${id}', ${value})`)}`,
      );
    await insert(1, 5);
    await grow(service, "band", 3);
    await insert(2, 5);
    await insert(3, 6);
    const times = tabletsOf(await drain(subscription, 3)).flatMap(({ timestamps }) => timestamps);
    expect(times.toSorted()).toEqual([...DEVICES.map(() => 1), ...DEVICES.map(() => 3)]);
  });
});

describe("what was parked before the switch", () => {
  /** Every other device is overwritten after the move. */
  async function growAndOverwrite(name) {
    await grow(service, `root.${name}`, 3);
    const overwritten = DEVICES.filter((_, at) => at % 2 === 0);
    const homes = overwritten.map((device) => homeOf(`root.${name}.${device}`, 1, 3));
    expect(homes.some((home) => home > 0)).toBe(true);
    await service.write(...overwritten.map((device) => point(`${name}.${device}`, 1, 2)));
    return Object.fromEntries(
      DEVICES.map((it) => [`root.${name}.${it}`, [overwritten.includes(it) ? 2 : 1]]),
    );
  }

  test("is redriven by a pipe without what has been overwritten in the new regions", async () => {
    recorder.respond = refuseEvents;
    await createPipe("kept");
    const { receipt } = await writeAll("kept", 1);
    await eventually(async () => {
      const pipe = await service.ok("GET", "/v1/pipes/kept");
      expect(pipe).toMatchObject({ parked: DEVICES.length, remainingEvents: 0 });
    });
    recorder.respond = () => 200;
    const expected = await growAndOverwrite("kept");
    expect(await stateOf(receipt)).toEqual(["parked"]);
    await service.ok("POST", "/v1/pipes/kept/parked/redrive", {});
    await eventually(async () => expect(await stateOf(receipt)).toEqual(["done"]));
    await eventually(() => expect(sentBy("kept")).toEqual(expected));
  });

  const moving = (name) => DEVICES.find((it) => homeOf(`root.${name}.${it}`, 1, 3) > 0);
  const outcomesAt = async (path, ids) =>
    (await service.ok("POST", `${path}/parked/outcomes`, { ids })).outcomes.map((it) => it.state);

  test("has the outcome that a pipe gives it in its new region", async () => {
    const path = "/v1/pipes/told";
    const parkedBeside = (ids) =>
      eventually(async () => {
        const { messages } = await service.ok("GET", `${path}/parked`);
        expect(messages.map(({ id }) => ids.includes(id))).toEqual([false]);
        return messages.map(({ id }) => id);
      });
    recorder.respond = refuseEvents;
    await createPipe("told");
    await service.write(point(`told.${moving("told")}`, 1, 1));
    const ids = await parkedBeside([]);
    await grow(service, "root.told", 3);
    await service.ok("POST", `${path}/parked/redrive`, { ids });
    await parkedBeside(ids);
    expect(await outcomesAt(path, ids)).toEqual(["parked"]);
    recorder.respond = () => 200;
    await service.ok("POST", `${path}/parked/redrive`, {});
    await eventually(async () => expect(await outcomesAt(path, ids)).toEqual(["done"]));
  });

  test("has the outcome that a group gives it in its new region", async () => {
    const subscription = await subscribed("said", {}, { ordered: true, maxAttempts: 1 });
    const next = () =>
      eventually(async () => {
        const messages = await subscription.poll();
        expect(messages).toHaveLength(1);
        return messages;
      });
    await service.write(point(`said.${moving("said")}`, 1, 1));
    await subscription.nack(await next());
    await grow(service, "root.said", 3);
    await drain(subscription, 3);
    const redrive = () => service.ok("POST", `${subscription.path}/parked/redrive`, {});
    const { accepted: ids } = await redrive();
    const moved = await next();
    expect(await outcomesAt(subscription.path, ids)).toEqual(["pending"]);
    await subscription.nack(moved);
    expect(await outcomesAt(subscription.path, ids)).toEqual(["parked"]);
    await redrive();
    await subscription.commit(await next());
    expect(await outcomesAt(subscription.path, ids)).toEqual(["done"]);
  });

  test("is redriven to an ordered group likewise, and its receipt follows it", async () => {
    const subscription = await subscribed("held", {}, { ordered: true, maxAttempts: 1 });
    const { receipt } = await writeAll("held", 1);
    await subscription.nack(await subscription.poll({ waitMs: 10_000 }));
    const expected = await growAndOverwrite("held");
    const messages = await drain(subscription, 3);
    await subscription.redrive();
    await eventually(async () => {
      const some = await subscription.poll({ maxMessages: 1 });
      if (some.length > 0) expect(await stateOf(receipt)).toEqual(["pending"]);
      await subscription.commit(some);
      messages.push(...some);
      expect(await stateOf(receipt)).toEqual(["done"]);
    });
    expect(valuesByDevice(tabletsOf(messages))).toEqual(expected);
  });
});
