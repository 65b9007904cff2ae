import { expect, test } from "vitest";
import { check, type Violation } from "../../workload/checker.ts";
import type { History, Point, Read, ReaderEvent } from "../../workload/history.ts";
import { MODELS } from "../../workload/plan.ts";

const point = (time: number, value: number): Point => ({
  model: "tree",
  series: "root.a.d.s",
  time,
  value,
});
const [OLD, NEW, DELETED] = [point(1, 1), point(1, 2), point(2, 3)];
const [REFUSED, UNANSWERED] = [point(3, 4), point(4, 5)];
const ROW: Point = { model: "table", series: "a.t.d.s", time: 1, value: 6 };

const ALL = [{ prefix: "", first: 0, last: Infinity }];

const span = (index: number) => ({ region: "1-0", first: index, last: index });
const delivered = (index: number, ...points: Point[]): ReaderEvent => ({
  kind: "delivered",
  span: span(index),
  points,
});
const committing = (index: number): ReaderEvent => ({ kind: "committing", span: span(index) });
const committed: ReaderEvent = { kind: "committed", consumer: "c1", span: span(3) };
const again = (consumer: string): ReaderEvent => ({
  kind: "delivered",
  consumer,
  span: span(3),
  points: [],
});
const progress = (index: number): ReaderEvent => ({ kind: "progress", region: "1-0", index });

const deletion = (time: number): ReaderEvent => ({
  kind: "delivered",
  span: null,
  points: [],
  deleted: [{ prefix: "root.a.", from: time, to: time }],
});
const backfilling = (index: number): ReaderEvent => ({
  kind: "backfilling",
  region: "1-0",
  index,
  firstKept: 1,
});
const read = (...points: Point[]): Read => ({
  kind: "read",
  name: "a query",
  models: ["tree"],
  prefix: "",
  points,
});

function sound(): History {
  const events = [OLD, NEW, DELETED].flatMap((it, at) => [
    delivered(at + 1, it),
    committing(at + 1),
    progress(at + 1),
  ]);
  return {
    changes: [
      { kind: "write", points: [OLD], outcome: "acknowledged" },
      { kind: "write", points: [NEW], outcome: "acknowledged" },
      { kind: "write", points: [DELETED, ROW], outcome: "acknowledged" },
      { kind: "deletion", prefix: "root.a.", from: 2, to: 2 },
      { kind: "write", points: [REFUSED], outcome: "refused" },
      { kind: "write", points: [UNANSWERED], outcome: "unknown" },
    ],
    readers: [
      {
        name: "g",
        model: "tree",
        writes: ALL,
        survivors: ALL,
        barred: [],
        ordered: true,
        takesDeletions: false,
        events,
        parked: [],
      },
    ],
    stores: [
      { name: "source", models: MODELS, prefix: "", points: [NEW, ROW] },
      { name: "replica", models: ["tree"], prefix: "root.a.", points: [NEW] },
    ],
    unrest: [],
    surprises: [],
  };
}

type Parts = History & { events: ReaderEvent[]; copy: Point[] };

test.for<[string, (parts: Parts) => unknown, Violation["kind"][]]>([
  ["a sound run", () => {}, []],
  ["a delivery that is repeated", (it) => it.events.push(delivered(3, DELETED)), []],
  ["an unanswered write everywhere", (it) => it.stores.map((s) => s.points.push(UNANSWERED)), []],
  ["progress over a filtered entry", (it) => it.events.push(progress(9)), []],
  [
    "an overwritten value that is parked",
    (it) => {
      it.events.splice(0, 2, delivered(1));
      it.readers[0].parked.push({ span: span(1), points: [OLD] });
    },
    [],
  ],
  [
    "the latest value, parked and missing from its redrive",
    (it) => {
      it.events.splice(3, 2, delivered(2));
      it.readers[0].parked.push({ span: span(2), points: [NEW] });
    },
    ["lost"],
  ],
  [
    "a table that is not listed",
    (it) => (it.readers[0].barred = [{ ...ALL[0], last: 1 }]),
    ["not selected"],
  ],
  ["a deletion that is not delivered", (it) => (it.readers[0].takesDeletions = true), ["revived"]],
  [
    "one that is",
    (it) => {
      it.readers[0].takesDeletions = true;
      it.events.push(deletion(2));
    },
    [],
  ],
  ["one that takes a later write", (it) => it.events.push(deletion(1)), ["stale"]],
  ["one from another region", (it) => it.events.push({ ...deletion(1), region: "1-1" }), []],
  ["a query that misses a write", (it) => it.changes.splice(2, 0, read(OLD)), ["stale"]],
  ["a query before that write", (it) => it.changes.splice(1, 0, read(OLD)), []],
  ["progress that falls by a seek", (it) => it.events.push({ kind: "seeking" }, progress(1)), []],
  [
    "a seek that does not replay",
    (it) => it.events.push({ kind: "seeking" }, progress(2), progress(3)),
    ["commit passed a gap"],
  ],
  ["a table's row in a tree replica", (it) => it.copy.push(ROW), ["dialects mixed"]],
  [
    "a late reader without an overwritten value",
    (it) => {
      it.events.splice(0, 3);
      it.readers[0].writes = [];
    },
    [],
  ],
  [
    "a late reader without the latest value",
    (it) => {
      it.events.splice(3, 3);
      it.readers[0].writes = [];
    },
    ["lost"],
  ],
  ["a write that is never delivered", (it) => it.events.splice(0, 3), ["lost"]],
  ["a point that a store lacks", (it) => it.copy.pop(), ["lost"]],
  ["a refused write in a store", (it) => it.copy.push(REFUSED), ["refused write appeared"]],
  [
    "a refused write read",
    (it) => it.events.push(delivered(4, REFUSED)),
    ["refused write appeared"],
  ],
  ["a value that nobody wrote", (it) => it.copy.push(point(9, 9)), ["invented"]],
  ["an old value in a store", (it) => it.copy.splice(0, 1, OLD), ["stale"]],
  ["an old value delivered last", (it) => it.events.push(delivered(1, OLD)), ["stale"]],
  ["a deleted point in a store", (it) => it.copy.push(DELETED), ["revived"]],
  ["an unanswered write in the copy alone", (it) => it.copy.push(UNANSWERED), ["diverged"]],
  ["one in the source alone", (it) => it.stores[0].points.push(UNANSWERED), ["diverged"]],
  ["progress without a commit", (it) => it.events.splice(4, 1), ["commit passed a gap"]],
  [
    "progress over a message that comes later",
    (it) => it.events.push(progress(4), delivered(4), committing(4)),
    ["commit passed a gap"],
  ],
  ["progress held during history", (it) => it.events.push(backfilling(0)), []],
  ["progress amid history", (it) => it.events.push(backfilling(1)), ["commit passed a gap"]],
  ["progress that falls", (it) => it.events.push(progress(2)), ["commit went back"]],
  ["a table's row in a tree topic", (it) => it.events.push(delivered(4, ROW)), ["dialects mixed"]],
  [
    "a committed message again",
    (it) => it.events.push(committed, again("c1")),
    ["commit went back"],
  ],
  ["the same to another consumer", (it) => it.events.push(committed, again("c2")), []],
  [
    "the same after a seek",
    (it) => it.events.push(committed, { kind: "seeking" }, again("c1")),
    [],
  ],
  ["work that never ends", (it) => it.unrest.push("an alarm repeats"), ["not quiet"]],
  ["a valid write that is refused", (it) => it.surprises.push("400"), ["wrong reply"]],
])("%s", ([, alter, kinds]) => {
  const history = sound();
  alter({ ...history, events: history.readers[0].events, copy: history.stores[1].points });
  expect(check(history).map(({ kind }) => kind)).toEqual(kinds);
});
