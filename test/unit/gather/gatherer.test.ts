import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { HeadraceError } from "../../../core/errors.ts";
import {
  MIB,
  OUTAGE_MS_MAX,
  WRITE_HUB_BYTES_MAX,
  WRITE_WINDOW_BYTES,
  WRITE_WINDOW_MESSAGES,
} from "../../../core/limits.ts";
import { BATCH_MESSAGES } from "../../../formats/gather/contract.ts";
import { WriteStreams } from "../../../formats/write-stream/streams.ts";
import { Random } from "../../workload/random.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const STORE_MS = 5;
const GATHER_MS = 100;

/** A hub over a store that can be switched off. */
function stage(idleStreams = 0) {
  const store = { isDown: false, tries: [], batches: 0 };
  const streams = new WriteStreams(
    async (shares) => {
      store.tries.push(shares);
      await new Promise((resolve) => setTimeout(resolve, STORE_MS));
      if (store.isDown) throw new HeadraceError("UNAVAILABLE", "It is down.");
      store.batches++;
      return shares.map(({ messages }) => ({
        refused: messages.flatMap(({ refusal }, at) => (refusal ? { ...refusal, at } : [])),
        stored: messages.map(({ refusal }) => (refusal ? null : { points: 1, receipt: "r" })),
      }));
    },
    GATHER_MS,
    () => true,
  );
  const open = (clientId = "") => {
    let sequence = 0;
    const device = {
      answers: [],
      closeCode: undefined,
      resting: null,
      onAnswer: null,
      send: (body = "{}") => stream.receive(`${++sequence} ${body}`),
    };
    const stream = streams.open(
      {
        send(text) {
          if (!text.includes('"ready"')) device.answers.push(JSON.parse(text));
          if (device.onAnswer) setTimeout(device.onAnswer, 1);
        },
        close: (closeCode) => Object.assign(device, { closeCode }),
        save: (resting) => Object.assign(device, { resting }),
      },
      { ticket: "t", clientId, address: null, producer: "p" },
    );
    return device;
  };
  return { store, open, devices: Array.from({ length: idleStreams }, () => open()) };
}

test.for([
  { rate: 500, gaps: "random", most: 105 },
  { rate: 500, gaps: "even", most: 105 },
  { rate: 100, gaps: "random", most: 105 },
  { rate: 30, gaps: "even", most: 105 },
  { rate: 30, gaps: "random", most: 150 },
])("$rate readings a second at $gaps gaps make about ten batches a second", async (fleet) => {
  const { store, devices } = stage(10 * fleet.rate);
  const random = new Random(1);
  const timeOf = (at) => (fleet.gaps === "even" ? (1000 * at) / fleet.rate : random.below(10_000));
  const times = devices.map((_, at) => Math.floor(timeOf(at))).sort((a, b) => a - b);
  for (const [at, device] of devices.entries()) {
    await vi.advanceTimersByTimeAsync(times[at] - (times[at - 1] ?? 0));
    device.send();
  }
  await vi.advanceTimersByTimeAsync(GATHER_MS + STORE_MS);
  expect(devices.every(({ answers, resting }) => answers.length === 1 && resting)).toBe(true);
  expect(store.batches).toBeLessThanOrEqual(fleet.most);
  expect(vi.getTimerCount()).toBe(0);
});

test.for([
  { name: "a lone writer", writers: 1, rotates: false, lostMs: 0 },
  {
    name: "a writer that takes each connection in turn",
    writers: 1,
    rotates: true,
    lostMs: 2 * GATHER_MS,
  },
  { name: "eight writers", writers: 8, rotates: false, lostMs: 3 * GATHER_MS },
])(
  "among idle connections, waiting costs $name at most $lostMs ms",
  async ({ writers, rotates, lostMs }) => {
    const { devices } = stage(1000);
    let sent = 0;
    const write = (writer) => {
      const device = devices[rotates ? sent % devices.length : writer];
      sent++;
      device.onAnswer = () => write(writer);
      device.send();
    };
    for (let writer = 0; writer < writers; writer++) write(writer);
    await vi.advanceTimersByTimeAsync(2000);
    // The answer's way back takes a millisecond, and so does a timer of none.
    expect(sent).toBeGreaterThanOrEqual(writers * Math.floor((2000 - lostMs) / (STORE_MS + 2)));
  },
);

test("a share that fails is sent again as it was, and its numbers serve nothing else meanwhile", async () => {
  const { store, open } = stage();
  const devices = ["a", "b", "c", "d", "e"].map(open);
  store.isDown = true;
  for (let round = 0; round < 3; round++) {
    for (const device of devices) for (let count = 0; count < 300 + round; count++) device.send();
    await vi.advanceTimersByTimeAsync(1000);
  }
  store.isDown = false;
  await vi.advanceTimersByTimeAsync(6000);
  const counts = store.tries.map((shares) => shares.flatMap(({ messages }) => messages).length);
  expect(Math.max(...counts)).toBeLessThanOrEqual(BATCH_MESSAGES);
  const shares = [...new Set(store.tries.flat())];
  expect(shares.flatMap(({ messages }) => messages)).toHaveLength(5 * 903);
  for (const { numbers: a } of shares) {
    const overlaps = ({ numbers: b }) =>
      a.producer === b.producer && a.first <= b.last && b.first <= a.last;
    expect(shares.filter(overlaps)).toHaveLength(1);
  }
  for (const { answers } of devices)
    expect(answers.map(({ sequence }) => sequence)).toEqual(
      Array.from({ length: 903 }, (_, at) => at + 1),
    );
});

test.for([
  { body: "{}", fitting: WRITE_WINDOW_MESSAGES },
  { body: "x".repeat(MIB), fitting: WRITE_WINDOW_BYTES / MIB },
])(
  "a stream beyond its window gets $fitting answers, an error and the end",
  async ({ body, fitting }) => {
    const device = stage().open();
    for (let count = 0; count < fitting + 5; count++) device.send(body);
    await vi.advanceTimersByTimeAsync(1000);
    expect(device.answers.map(({ type }) => type)).toEqual([
      ...Array(fitting).fill("stored"),
      "error",
    ]);
    expect(device.answers.at(-1).error).toMatchObject({ code: "OVERLOADED", retryable: true });
    expect([device.closeCode, device.resting]).toEqual([1013, null]);
  },
);

test("large messages cannot fill a hub, or keep a small one out", async () => {
  const { devices, open } = stage(2 * (WRITE_HUB_BYTES_MAX / MIB));
  for (const device of devices) device.send("x".repeat(MIB));
  const small = open();
  small.send();
  await vi.advanceTimersByTimeAsync(1000);
  const stored = devices.filter(({ answers }) => answers[0].type === "stored");
  expect(stored.length).toBe(WRITE_HUB_BYTES_MAX / MIB / 2 - 1);
  expect(small.answers).toMatchObject([{ type: "stored" }]);
  stored[0].send("x".repeat(MIB));
  await vi.advanceTimersByTimeAsync(1000);
  expect(stored[0].answers[1]).toMatchObject({ type: "stored" });
});

test("an outage is waited out for a while, and then the device is told", async () => {
  const { store, devices } = stage(1);
  store.isDown = true;
  devices[0].send();
  await vi.advanceTimersByTimeAsync(OUTAGE_MS_MAX - 1);
  expect(devices[0].answers).toEqual([]);
  await vi.advanceTimersByTimeAsync(1000);
  expect(devices[0].answers).toMatchObject([{ type: "error", error: { code: "UNAVAILABLE" } }]);
  expect([devices[0].closeCode, vi.getTimerCount()]).toEqual([1013, 0]);
});
