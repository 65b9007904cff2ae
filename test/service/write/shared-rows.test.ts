import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { eventually, type Service, startRecorder, startService } from "../../support/service.ts";
import { entriesIn, filesOf, range, series, stored } from "./support.ts";
import { writeTogether } from "./together.ts";

const WRITES = 12;
const FLUSH_TABLETS = 200;

let service: Service;
beforeAll(async () => {
  // A group counts as busy after its first shared entry.
  const HEADRACE_TUNING = JSON.stringify({
    gatherBeyondEntries: WRITES - 1,
    flushTablets: FLUSH_TABLETS,
  });
  service = await startService({ vars: { HEADRACE_TUNING } });
});
afterAll(() => service?.stop());

/** Writes each of `tablets` by itself, all at once, and gives the replies. Some must share an entry. */
async function shared(database, tablets) {
  const before = await entriesIn(service, database);
  const replies = await writeTogether(service, tablets);
  expect((await entriesIn(service, database)) - before).toBeLessThan(tablets.length / 2);
  return replies;
}

async function statesOf(replies) {
  const states = [];
  for (const { receipt } of replies) {
    const { readers } = await service.ok("GET", `/v1/receipts/${receipt}`);
    states.push(readers.map(({ state }) => state).join());
  }
  return states;
}

async function subscribe(name, path, options = {}) {
  await service.tree(`CREATE TOPIC ${name} WITH ('path'='${path}', 'mode'='incremental')`);
  const subscription = `/v1/groups/${name}/subscriptions/${name}`;
  await service.ok("PUT", subscription, options);
  return (action, body) => service.ok("POST", `${subscription}/${action}`, body);
}

const valuesOf = ({ tablets }) => tablets.map(({ columns }) => columns[0].values[0]);

test("a bad write is refused alone, and each receipt names the readers of its own write", async () => {
  await service.write(series("root.own.a", [0]), series("root.own.b", [0]));
  await subscribe("own", "root.own.a.**");
  const tablets = range(WRITES, 1).map((at) => series(`root.own.${at % 2 ? "a" : "b"}`, [at]));
  const bad = series("root.own.a", [99], ["x"], "TEXT");
  const replies = await shared("root.own", tablets.toSpliced(5, 0, bad));
  expect(replies.splice(5, 1)).toMatchObject([{ error: { code: "TYPE_MISMATCH" } }]);
  expect(await statesOf(replies)).toEqual(range(WRITES, 1).map((at) => (at % 2 ? "pending" : "")));
  expect(await stored(service, "root.own.a")).toHaveLength(1 + WRITES / 2);
});

test("the later write in an entry wins, in queries, in files and by its version", async () => {
  await service.write(series("root.later.d", [1], [-1]));
  const post = await subscribe("later", "root.later.**", { maxAttempts: 1 });
  await shared(
    "root.later",
    range(WRITES).map((value) => series("root.later.d", [1], [value])),
  );
  const { messages } = await post("poll", { consumer: "c" });
  const versions = messages.map(({ version }) => version);
  expect([versions, messages.length]).toEqual([[...new Set(versions)].sort(), WRITES]);
  const latest = [[1, ...valuesOf(messages.at(-1))]];
  expect(await stored(service, "root.later.d")).toEqual(latest);
  await service.tree("FLUSH");
  expect(await stored(service, "root.later.d")).toEqual(latest);
});

test.for([false, true])(
  "a busy group parks only the write that fails (ordered: %s)",
  async (ordered) => {
    const name = `busy${ordered}`;
    const device = `root.${name}.d`;
    await service.write(series(device, [0]));
    const post = await subscribe(name, `root.${name}.**`, { maxAttempts: 2, ordered });
    const replies = [];
    // A group is busy only with writes that follow each other within a second.
    for (let quick = 0; quick < 3; ) {
      const start = Date.now();
      const tablets = range(WRITES, replies.length).map((time) => series(device, [time]));
      replies.push(...(await writeTogether(service, tablets)));
      quick = Date.now() - start < 500 ? quick + 1 : 0;
    }
    const isBad = (value) => value % 4 === 3;
    const [committed, sizes] = [[], []];
    for (let polls = 0; ; polls++) {
      const { messages } = await post("poll", { consumer: "c" });
      if (messages.length === 0) break;
      for (const message of messages) {
        const values = valuesOf(message);
        sizes.push(values.length);
        if (!values.some(isBad)) committed.push(...values);
        await post(values.some(isBad) ? "nack" : "commit", { ids: [message.id] });
      }
      if (sizes.at(-1) === 1 && sizes.some((size) => size > 1) && polls % 8 === 0)
        await service.evict("CommitState");
    }
    expect(Math.max(...sizes)).toBeGreaterThan(1);
    const all = range(replies.length);
    expect(committed.sort((a, b) => a - b)).toEqual(all.filter((it) => !isBad(it)));
    expect(await statesOf(replies)).toEqual(all.map((it) => (isBad(it) ? "parked" : "done")));
  },
);

test("a pipe parks only the write that is refused, and only its receipt says so", async () => {
  const recorder = await startRecorder();
  onTestFinished(() => recorder.stop());
  recorder.respond = ({ text }) => (text.includes('"values":[7]') ? 400 : 200);
  await service.write(series("root.piped.d", [0]));
  const source = { path: "root.piped.**" };
  await service.ok("POST", "/v1/pipes", {
    name: "p",
    source,
    sink: { sink: "http-sink", url: recorder.url },
  });
  const times = range(WRITES, 1);
  const replies = await shared(
    "root.piped",
    times.map((time) => series("root.piped.d", [time])),
  );
  await eventually(async () => {
    expect(await statesOf(replies)).toEqual(times.map((it) => (it === 7 ? "parked" : "done")));
  });
});

test("tiny tablets are flushed by their number, long before their bytes fill a flush", async () => {
  await service.write(series("root.tiny.d", [0]));
  for (const from of [1, 1 + FLUSH_TABLETS, 1 + 2 * FLUSH_TABLETS]) {
    await service.write(...range(FLUSH_TABLETS, from).map((time) => series("root.tiny.d", [time])));
  }
  await eventually(async () => expect(await filesOf(service, "root.tiny")).toHaveLength(3));
  expect(await stored(service, "root.tiny.d")).toHaveLength(1 + 3 * FLUSH_TABLETS);
});
