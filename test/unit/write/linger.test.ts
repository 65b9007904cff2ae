import { expect, test } from "vitest";
import { Linger } from "../../../core/write/linger.ts";
import { Random } from "../../workload/random.ts";

const MAX_MS = 50;
const FULL = 32;
const RUN_MS = 20_000;

/** Plays `arrivals` on a clock of whole milliseconds. With `tripMs`, each answered writer comes again. */
function play(arrivals: number[], tripMs?: () => number, linger = new Linger(MAX_MS, FULL)) {
  const coming = [...arrivals];
  const totals = { writes: 0, batches: 0, waitedMs: 0, longestMs: 0 };
  let batch = [];
  let dueAt = 0;
  while (coming.length + batch.length > 0) {
    if (batch.length === 0 || coming[0] <= dueAt) {
      const at = coming.shift();
      batch.push(at);
      dueAt = Math.max(at, linger.add(Math.floor(at)));
      continue;
    }
    linger.close(Math.floor(dueAt));
    totals.batches++;
    totals.writes += batch.length;
    totals.longestMs = Math.max(totals.longestMs, dueAt - batch[0]);
    for (const at of batch) totals.waitedMs += dueAt - at;
    if (tripMs && dueAt < RUN_MS) coming.push(...batch.map(() => dueAt + tripMs()));
    if (tripMs) coming.sort((a, b) => a - b);
    batch = [];
  }
  return totals;
}

function atRandom(perSecond: number, from = 0, ms = RUN_MS): number[] {
  const random = new Random(perSecond);
  const times = [];
  for (let at = from; at < from + ms; at += (-1000 / perSecond) * Math.log(1 - random.fraction()))
    times.push(at);
  return times;
}

function inBursts(everyMs: number): number[] {
  const size = everyMs / 2;
  return Array.from({ length: RUN_MS / 2 }, (_, at) => {
    return Math.floor(at / size) * everyMs + (at % size) * 0.2;
  });
}

test.for([
  { name: "500 a second at random", arrivals: atRandom(500), least: 20 },
  { name: "500 a second evenly", arrivals: inBursts(2), least: 20 },
  { name: "bursts every 10 ms", arrivals: inBursts(10), least: 20 },
  { name: "bursts every 50 ms", arrivals: inBursts(50), least: 15 },
  { name: "bursts every 100 ms", arrivals: inBursts(100), least: 12 },
  { name: "bursts of a batch and a write", arrivals: inBursts(2 * (FULL + 1)), least: 12 },
  { name: "200 a second at random", arrivals: atRandom(200), least: 8 },
  { name: "5,000 a second at random", arrivals: atRandom(5000, 0, 2000), least: 30 },
])("$name share batches of $least or more", ({ arrivals, least }) => {
  const { writes, batches, longestMs } = play(arrivals);
  expect(writes / batches).toBeGreaterThanOrEqual(least);
  expect(longestMs).toBeLessThanOrEqual(MAX_MS);
});

test("writes that are far apart never wait", () => {
  expect(play(Array.from({ length: 500 }, (_, at) => 15 * at)).waitedMs).toBe(0);
});

test("a write after a busy time does not wait", () => {
  const linger = new Linger(MAX_MS, FULL);
  play(atRandom(500), undefined, linger);
  expect(linger.add(RUN_MS + 300)).toBe(RUN_MS + 300);
});

test("a longest wait of nothing turns it off", () => {
  expect(play(atRandom(500), undefined, new Linger(0, FULL)).waitedMs).toBe(0);
});

test.for([
  { writers: 1, tripMs: 1, kept: 0.96 },
  { writers: 1, tripMs: 8, kept: 0.96 },
  { writers: 1, tripMs: 40, kept: 0.99 },
  { writers: 2, tripMs: 3, kept: 0.96 },
  { writers: 3, tripMs: 3, kept: 0.96 },
  { writers: 3, tripMs: 25, kept: 0.96 },
  { writers: 8, tripMs: 5, kept: 0.85 },
  { writers: 16, tripMs: 20, kept: 0.85 },
  { writers: 64, tripMs: 10, kept: 0.9 },
  // From this far away they cannot be told from a fleet, so they wait as one does.
  { writers: 64, tripMs: 100, kept: 0.78 },
])("$writers who wait $tripMs ms for each reply keep their pace", ({ writers, tripMs, kept }) => {
  const random = new Random(writers);
  const starts = Array.from({ length: writers }, (_, at) => (at * tripMs) / writers);
  const { writes } = play(starts, () => tripMs * (0.9 + 0.2 * random.fraction()));
  expect(writes / ((writers * RUN_MS) / tripMs)).toBeGreaterThanOrEqual(kept);
});

test.for([1, 16])("a fleet that follows %i such writers soon shares batches", (writers) => {
  const linger = new Linger(MAX_MS, FULL);
  play(Array(writers).fill(0), () => 4, linger);
  const { writes, batches } = play(atRandom(500, RUN_MS + 60, 10_000), undefined, linger);
  expect(writes / batches).toBeGreaterThanOrEqual(10);
});
