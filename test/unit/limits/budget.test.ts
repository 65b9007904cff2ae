import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import {
  FILE_WORK_BYTES_MAX,
  MEMORY_BUDGET_BYTES,
  MEMORY_WAIT_MS_MAX,
  MIB,
  READS_BYTES_MAX,
  REQUESTS_BYTES_MAX,
  SCAN_CACHE_BYTES_MIN,
  UNREAD_MS_MAX,
} from "../../../core/limits.ts";
import { type Grant, isolateMemory, LEASE_MS, MemoryBudget } from "../../../platform/budget.ts";
import { piecesAhead } from "../../../query/execute/read-ahead.ts";
import { QueryGovernor } from "../../../service/sql/governor.ts";
import { endingWith, type RunningQuery } from "../../../service/sql/query-context.ts";
import { QueryMemory } from "../../../service/sql/query-memory.ts";
import { ScanCache } from "../../../storage/scan/cache.ts";
import { seeded } from "../tsfile/samples.ts";

let memory: MemoryBudget;

beforeEach(() => {
  vi.useFakeTimers();
  memory = new MemoryBudget();
});
afterEach(() => void vi.useRealTimers());

type FirmUse = Parameters<MemoryBudget["grant"]>[0];

function holding(use: FirmUse, bytes: number, budget = memory): Grant {
  const grant = budget.grant(use).keepAlive();
  expect(grant.tryResize(bytes)).toBe(true);
  return grant;
}

/** Gives a function that tells how the wait has ended, if it has. */
function waiting(grant: Grant, bytes: number): () => boolean | undefined {
  let outcome: boolean | undefined;
  void grant.awaitResize(bytes).then((isGranted) => {
    outcome = isGranted;
  });
  return () => outcome;
}

const pass = (ms: number): Promise<unknown> => vi.advanceTimersByTimeAsync(ms);

function filledCache(): ScanCache {
  const cache = new ScanCache({ memory, leaseMs: Number.POSITIVE_INFINITY });
  for (let key = 0; key < 200; key++) cache.data.set(key, key, MIB / 8);
  return cache;
}

test("a flush has room however much the writes that wait for it hold", () => {
  filledCache();
  holding("write", REQUESTS_BYTES_MAX);
  expect(memory.grant("files").tryResize(FILE_WORK_BYTES_MAX)).toBe(true);
});

test("queries cannot take all that writes may have", () => {
  holding("query", READS_BYTES_MAX);
  expect(memory.grant("query").tryResize(MIB)).toBe(false);
  expect(memory.grant("optional").tryResize(MIB)).toBe(false);
  expect(memory.grant("write").tryResize(REQUESTS_BYTES_MAX - READS_BYTES_MAX)).toBe(true);
});

test("a body of 2 MiB passes queries that hold all they may, and those that wait", () => {
  holding("query", READS_BYTES_MAX);
  waiting(memory.grant("query"), 6 * MIB);
  const write = holding("write", 6 * MIB);
  expect(memory.grant("write").tryResize(MIB)).toBe(false);
  // The largest merge takes turns with it, and a flush need not.
  expect(memory.grant("files").tryResize(FILE_WORK_BYTES_MAX)).toBe(false);
  holding("files", 24 * MIB).release();
  write.release();
  holding("files", FILE_WORK_BYTES_MAX);
  expect(memory.grant("write").tryResize(6 * MIB)).toBe(false);
});

test("a cache gives way as far as is needed, keeps what is newest, and grows again afterwards", () => {
  const cache = filledCache();
  const files = holding("files", FILE_WORK_BYTES_MAX);
  expect(cache.data.bytes).toBeGreaterThan(20 * MIB);
  const write = holding("write", REQUESTS_BYTES_MAX);
  for (let key = 200; key < 400; key++) cache.data.set(key, key, MIB / 8);
  expect(cache.data.bytes).toBeLessThanOrEqual(SCAN_CACHE_BYTES_MIN);
  expect([cache.data.get(0), cache.data.get(399)]).toEqual([undefined, 399]);
  for (const grant of [files, write]) grant.release();
  for (let key = 400; key < 600; key++) cache.data.set(key, key, MIB / 8);
  expect(cache.data.bytes).toBeGreaterThan(20 * MIB);
});

test("a large request is not starved by later ones, and small ones pass it", async () => {
  const first = holding("write", 20 * MIB);
  const large = waiting(memory.grant("write"), 48 * MIB);
  const later = waiting(memory.grant("query"), 20 * MIB);
  await pass(100);
  expect([large(), later()]).toEqual([undefined, undefined]);
  expect(memory.grant("write").tryResize(MIB / 2)).toBe(true);
  first.release();
  await pass(100);
  expect([large(), later()]).toEqual([true, undefined]);
  await pass(MEMORY_WAIT_MS_MAX);
  expect(later()).toBe(false);
});

test("of two that would wait for each other, one is refused at once and the other goes on", async () => {
  const [a, b] = [holding("query", 25 * MIB), holding("query", 25 * MIB)];
  const outcomes = [waiting(a, 40 * MIB), waiting(b, 40 * MIB)];
  await pass(0);
  expect(outcomes.map((it) => it())).toEqual([undefined, false]);
  b.release();
  await pass(100);
  expect(outcomes[0]()).toBe(true);
});

test("a grant lasts as long as its holder's timers do, and so does a place in the line", async () => {
  holding("write", 48 * MIB);
  await pass(10 * LEASE_MS);
  expect(memory.grant("write").tryResize(48 * MIB)).toBe(false);
  waiting(memory.grant("write"), 48 * MIB);
  const diedAt = Date.now();
  vi.clearAllTimers();
  vi.setSystemTime(diedAt + LEASE_MS);
  expect(memory.grant("write").tryResize(REQUESTS_BYTES_MAX)).toBe(true);
});

test("the cache of an object that has gone is emptied", async () => {
  const cache = new ScanCache({ memory });
  cache.data.set("key", "value", MIB);
  await pass(LEASE_MS);
  holding("write", MIB).release();
  expect([cache.data.bytes, memory.spare]).toEqual([0, MEMORY_BUDGET_BYTES]);
});

test("under any mix of work the budget holds, every flush goes on, and no timer is left", async () => {
  const random = seeded(18);
  const cache = filledCache();
  const sizes = { write: 48, query: 46, optional: 9, files: 28 };
  const uses = Object.keys(sizes) as (keyof typeof sizes)[];
  const done = { write: 0, query: 0, optional: 0, files: 0 };
  let most = 0;
  const work = async (use: keyof typeof sizes): Promise<void> => {
    for (let round = 0; round < 30; round++) {
      const grant = memory.grant(use).keepAlive();
      const bytes = (1 + random(sizes[use])) * MIB;
      const steps = use === "query" ? [bytes / 2, bytes] : [bytes];
      for (const step of steps) {
        if (!(await grant.awaitResize(step))) break;
        cache.data.set(random(1000), 0, MIB / 2);
        most = Math.max(
          most,
          uses.reduce((sum, it) => sum + memory.used(it), cache.data.bytes),
        );
        await new Promise((resolve) => setTimeout(resolve, random(100)));
      }
      if (grant.bytes === bytes) done[use]++;
      grant.release();
    }
  };
  await Promise.all([...uses.flatMap((use) => [work(use), work(use), work(use)]), pass(600_000)]);
  expect(most).toBeLessThanOrEqual(MEMORY_BUDGET_BYTES);
  expect(most).toBeGreaterThan(0.9 * MEMORY_BUDGET_BYTES);
  expect([done.files, done.write]).toEqual([90, 90]);
  expect(vi.getTimerCount()).toBe(0);
});

describe("a query", () => {
  const reads = { regions: 0, files: 0, fileBytes: 0, logBytes: 0 };

  test("that outgrows its grant waits at its next pause, and is refused if no room comes", async () => {
    const other = holding("query", READS_BYTES_MAX, isolateMemory);
    const query = new QueryMemory(reads);
    query.holdForOperator(2 * MIB, "ORDER BY");
    const refused = expect(query.cover()).rejects.toMatchObject({ code: "OVERLOADED" });
    await Promise.all([refused, pass(MEMORY_WAIT_MS_MAX)]);
    const covered = query.cover();
    other.release();
    await Promise.all([covered, pass(100)]);
    expect(isolateMemory.used("query")).toBe(2 * MIB);
    query.end();
  });

  test.for([
    { bytes: MIB / 8, most: 4 },
    { bytes: MIB, most: 3 },
    { bytes: 2 * MIB, most: 1 },
  ])("has $most pieces of $bytes bytes in hand at a time", async ({ bytes, most }) => {
    const own = new QueryMemory(reads);
    async function* pieces(): AsyncGenerator<{ bytes: number; at: number }> {
      for (let at = 0; at < 9; at++) yield { bytes, at };
    }
    const [order, held]: number[][] = [[], []];
    for await (const at of piecesAhead(pieces(), new QueryGovernor(own), async (it) => it.at)) {
      order.push(at);
      held.push(own.pieceBytes);
    }
    own.end();
    expect(order).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8]);
    expect([Math.max(...held), own.pieceBytes]).toEqual([most * bytes, 0]);
  });

  test("whose result is left unread keeps its memory only until another needs it", async () => {
    const own = new QueryMemory(reads);
    own.holdForOperator(40 * MIB, "ORDER BY");
    async function* batches(): AsyncGenerator<number> {
      yield* [1, 2, 3];
    }
    const result = endingWith(batches(), { memory: own, end: () => own.end() } as RunningQuery);
    await result.next();
    await pass(3 * UNREAD_MS_MAX);
    expect(await result.next()).toMatchObject({ value: 2 });
    await pass(UNREAD_MS_MAX);
    const write = isolateMemory.grant("write");
    const granted = waiting(write, 48 * MIB);
    await pass(MEMORY_WAIT_MS_MAX);
    expect(granted()).toBe(true);
    await expect(result.next()).rejects.toMatchObject({ code: "OVERLOADED" });
    write.release();
  });
});
