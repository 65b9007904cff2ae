import { afterEach, expect, test, vi } from "vitest";
import { PRODUCER_WRITES_MAX, PRODUCER_WRITES_MIN } from "../../../core/limits.ts";
import { KEY_LIFETIME_MS } from "../../../core/write/once.ts";
import { AppliedWrites } from "../../../durable-objects/region/applied-writes.ts";
import { encodeIdentified } from "../../../formats/applied-writes.ts";
import { PagedMap } from "../../../platform/paged-map.ts";
import { Random } from "../../workload/random.ts";

const START = 1_800_000_000_000;

afterEach(() => vi.useRealTimers());

function memoryStorage() {
  const rows = new Map();
  const storage = {
    rows,
    puts: 0,
    transactionSync: (work) => work(),
    kv: {
      get: (key) => rows.get(key),
      delete: (key) => rows.delete(key),
      put(key, value) {
        storage.puts++;
        rows.set(key, value);
      },
      list: ({ prefix, startAfter, limit }) =>
        [...rows.keys()]
          .filter((key) => key.startsWith(prefix) && key > startAfter)
          .sort()
          .slice(0, limit)
          .map((key) => [key, rows.get(key)]),
    },
    bytes: () => JSON.stringify([...rows]).length,
  };
  return storage;
}

/** A region's memory over a log of one write an entry. */
class Region {
  storage = memoryStorage();
  ids: string[] = [];
  switches: number[] = [];
  applied: AppliedWrites;

  constructor() {
    vi.useFakeTimers({ now: START });
    this.restart();
  }

  restart(): void {
    this.applied = new AppliedWrites(this.storage, {
      lastIndex: () => this.ids.length,
      idsAfter: (index) => this.ids.slice(index),
      switchIndexes: () => this.switches,
      checkpointIds: 10_000,
    });
  }

  passSwitch(): number {
    this.switches.push(this.ids.push(encodeIdentified([])));
    return this.ids.length;
  }

  write(id) {
    const earlier = this.applied.recall(id);
    if (earlier) return earlier;
    const [index, writtenAt] = [this.ids.length + 1, Date.now()];
    const range = { first: index, last: index, writtenAt, clock: 1000 * writtenAt + (index % 7) };
    this.ids.push(encodeIdentified([{ id, range }]));
    this.applied.remember(id, range);
    if (this.applied.isFull) this.applied.checkpoint();
    return range;
  }
}

const run = (producer, first, last = first, checksum = undefined) => ({
  producer,
  first,
  last,
  checksum,
});
const sent = (...runs) => ({ kind: "producers", runs });
const refusal = (code) => expect.objectContaining({ code });

test.for([1, 2, 3])("each write is stored once, in any order and through restarts (%i)", (seed) => {
  const [region, random] = [new Region(), new Random(seed)];
  const first = new Map();
  for (let step = 0; step < 3000; step++) {
    const number = random.below(600);
    const id = random.percent(30)
      ? { kind: "key", digest: `${number}-`.repeat(32), claimedAt: START + (number % 50) }
      : sent(run(`p${random.below(3)}`, number, number, number));
    const name = JSON.stringify(id);
    const range = region.write(id);
    expect(range).toEqual(first.get(name) ?? { ...range, last: first.size + 1 });
    first.set(name, range);
    vi.advanceTimersByTime(random.below(20));
    if (random.percent(1)) region.applied.checkpoint();
    if (random.percent(1)) region.restart();
  }
});

test.for([false, true])(
  "runs are known whole, refused in part, and leave gaps (%s)",
  (isStored) => {
    const region = new Region();
    region.write(sent(run("a", 0, 99), run("b", 5)));
    region.write(sent(run("a", 100, 199)));
    region.write(sent(run("a", 201, 5000), run("c", 1, 1, 77)));
    if (isStored) region.applied.checkpoint();
    const recall = (...runs) => region.applied.recall(sent(...runs));
    expect(recall(run("a", 50, 150), run("b", 5))).toEqual({ first: 1, last: 2, writtenAt: START });
    expect(recall(run("a", 200), run("b", 4))).toBeUndefined();
    expect(recall(run("c", 1))).toMatchObject({ first: 3, last: 3 });
    for (const runs of [[run("a", 199, 201)], [run("a", 7), run("b", 6)], [run("c", 1, 1, 78)]])
      expect(() => recall(...runs)).toThrow(refusal("IDEMPOTENCY_CONFLICT"));
  },
);

test.for([
  { name: "a fast producer", gapMs: 1, kept: PRODUCER_WRITES_MAX },
  { name: "one that writes every second", gapMs: 1000, kept: 120 },
  { name: "one that writes every hour", gapMs: 3_600_000, kept: PRODUCER_WRITES_MIN },
])("of $name the last $kept are known, and earlier ones refused", ({ gapMs, kept }) => {
  const region = new Region();
  const count = kept + 10;
  for (let sequence = 1; sequence <= count; sequence++) {
    vi.advanceTimersByTime(gapMs);
    region.write(sent(run("p", 2 * sequence)));
  }
  region.applied.checkpoint();
  expect(region.write(sent(run("p", 22))).last).toBe(11);
  for (const sequence of [19, 20])
    expect(() => region.write(sent(run("p", sequence)))).toThrow(refusal("SEQUENCE_EXPIRED"));
  expect(region.write(sent(run("p", 21))).last).toBe(count + 1);
});

test("what was in flight before an outage is known after it", () => {
  const region = new Region();
  for (let sequence = 0; sequence < 500; sequence++)
    region.write(sent(run("p", sequence, sequence, 1)));
  vi.advanceTimersByTime(KEY_LIFETIME_MS - 1000);
  region.write(sent(run("p", 500)));
  region.applied.checkpoint();
  expect(region.write(sent(run("p", 0))).last).toBe(1);
});

test("a fleet's checkpoints take few rows, and its storage stops growing", () => {
  const region = new Region();
  const rounds = (from, to) => {
    for (let sequence = from; sequence < to; sequence++) {
      for (let device = 0; device < 2000; device++) {
        region.write(sent(run(String(device).padEnd(22, "x"), sequence, sequence, 2 ** 31)));
      }
      vi.advanceTimersByTime(10_000);
    }
    return region.storage.bytes();
  };
  const bytes = rounds(0, 15);
  expect(rounds(15, 25)).toBeLessThan(1.05 * bytes);
  expect(bytes / 2000).toBeLessThan(500);
  expect(region.storage.puts / region.ids.length).toBeLessThan(0.005);
});

test("a stream's messages take a few runs however fast they come, and grow old all the same", () => {
  const region = new Region();
  for (let sequence = 0; sequence < 3000; sequence++) {
    vi.advanceTimersByTime(100);
    region.write(sent(run("p", sequence)));
  }
  region.applied.checkpoint();
  expect(region.storage.bytes()).toBeLessThan(500);
  const { first, last } = region.write(sent(run("p", 1800)));
  expect([first <= 1801, last >= 1801, last - first <= 240]).toEqual([true, true, true]);
  expect(() => region.write(sent(run("p", 1000)))).toThrow(refusal("SEQUENCE_EXPIRED"));
});

test.for([false, true])("a stream's messages are told apart at each switch (%s)", (isStored) => {
  const region = new Region();
  region.write(sent(run("p", 1)));
  const first = region.passSwitch();
  region.write(sent(run("p", 2)));
  const second = region.passSwitch();
  region.write(sent(run("p", 3)));
  if (isStored) region.applied.checkpoint();
  const { applied } = region;
  const bounds = [first, second].map((it) =>
    applied.boundBefore({ kind: "producer", name: "p" }, it),
  );
  expect(bounds).toEqual([1, 2]);
  const indexBefore = (index, ...sequences) =>
    applied.recallBefore(sent(run("p", ...sequences)), index)?.last;
  expect([1, 2, 3].map((it) => indexBefore(second, it))).toEqual([1, 3, undefined]);
  expect(indexBefore(first, 2, 3)).toBeUndefined();
  for (const index of [first, second])
    expect(() => indexBefore(index, 1, 2)).toThrow(refusal("IDEMPOTENCY_CONFLICT"));
});

test("short-lived producers and keys are gone a day later", () => {
  const region = new Region();
  const day = (name) => {
    for (let at = 0; at < 3000; at++) {
      region.write(sent(run(`${at}-${name}`.padEnd(22, "x"), 0)));
      region.write({ kind: "key", digest: `${at}-`.repeat(32), claimedAt: Date.now() });
    }
    region.applied.checkpoint();
    vi.advanceTimersByTime(KEY_LIFETIME_MS);
    return region.storage.bytes();
  };
  const bytes = day("a");
  day("b");
  expect(day("c")).toBeLessThan(1.2 * bytes);
  expect(region.applied.recall(sent(run("0-c".padEnd(22, "x"), 0)))).toBeUndefined();
});

test("a row whose ids are damaged costs only those", () => {
  const region = new Region();
  const warn = vi.spyOn(console, "error").mockImplementation(() => {});
  for (const sequence of [1, 2]) region.write(sent(run("p", sequence)));
  region.ids[0] = region.ids[0].slice(1);
  region.restart();
  expect(region.write(sent(run("p", 2))).last).toBe(2);
  expect(warn).toHaveBeenCalledOnce();
  warn.mockRestore();
});

test.for([1, 2])("a paged map agrees with a plain one (%i)", (seed) => {
  const [storage, random] = [memoryStorage(), new Random(seed)];
  const paged = new PagedMap(storage, "m:");
  const plain = new Map();
  const alive = (key, now) => (plain.get(key)?.until > now ? plain.get(key).value : undefined);
  const someKeys = () => new Set(Array.from({ length: 12 }, () => random.below(400).toString(36)));
  for (let now = 0; now < 300; now++) {
    const change = (key, before) => {
      expect(before).toBe(alive(key, now));
      plain.set(key, { value: "v".repeat(random.below(150)), until: now + random.below(30) });
      return plain.get(key);
    };
    paged.update(someKeys(), change, { now, pageBytes: 200 });
    for (const key of someKeys()) expect(paged.get(key, now)).toBe(alive(key, now));
  }
  expect(storage.rows.size).toBeGreaterThan(20);
});
