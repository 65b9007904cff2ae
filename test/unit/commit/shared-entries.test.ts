import { expect, test } from "vitest";
import { committedIndex, settle } from "../../../delivery/progress/window.ts";
import { acknowledge, nextDue, UNDELIVERED } from "../../../delivery/subscriptions/lease.ts";
import { splitLease } from "../../../delivery/subscriptions/shared-entries.ts";

const ORDERED = { ordered: true, maxAttempts: 10 };
const open = (sequence, lane, more = {}) => ({
  ...UNDELIVERED,
  sequence,
  span: { kind: "log", lane, first: 5, last: 5 },
  ...more,
});
const windowOf = (...leases) => ({
  lanes: [0, 1].map((id) => ({ id, history: null, next: 6 })),
  open: leases,
  nextSequence: 3,
});

test("an entry is committed only with the last of its writes", () => {
  const whole = open(1, 0);
  const split = splitLease(windowOf(whole), whole, [10, 11, 12]);
  expect(
    [
      [1, 4],
      [1, 3, 4],
    ].map((done) => committedIndex(settle(split, done))),
  ).toEqual([4, 5]);
});

test("once a message is split, its id commits nothing", () => {
  const whole = open(1, 0, { attempt: 1, turn: 7, consumer: "late" });
  const split = splitLease(windowOf(whole), whole, [10, 11]);
  expect(acknowledge(split, { sequence: 1, turn: 7 }, { kind: "commit" }, 0)).toBeNull();
  expect(split.open.map(({ attempt }) => attempt)).toEqual([1, 1]);
});

test("in order, an entry's writes wait for each other, and not for another lane", () => {
  const whole = open(2, 0);
  const split = splitLease(windowOf(open(1, 1, { until: 99 }), whole), whole, [10, 11]);
  expect(nextDue(split, ORDERED, 0)?.clock).toBe(10);
  const delayed = { ...split, open: split.open.with(1, { ...split.open[1], until: 99 }) };
  expect(nextDue(delayed, ORDERED, 0)).toBeUndefined();
});
