import fc from "fast-check";
import { expect, test } from "vitest";
import { afterSeek, positionAt } from "../../../delivery/progress/position.ts";
import {
  committedIndex,
  handOut,
  isPending,
  pass,
  remainingHistory,
  settle,
  versionAfterAll,
  versionOf,
  versionOfIndex,
} from "../../../delivery/progress/window.ts";

const RUNS = { seed: 20_261_225, numRuns: 300 };

const windowAt = (next, history = null) => ({
  lanes: [{ id: 0, history, next }],
  open: [],
  nextSequence: 1,
});
const logSpan = (first, last = first) => ({ kind: "log", lane: 0, first, last });

test.for([
  { name: "in order, each commits at once", acks: [1, 2, 3, 4], commits: [1, 2, 3, 4] },
  { name: "a gap holds progress back", acks: [1, 3, 4, 2], commits: [1, 1, 1, 4] },
  { name: "a repeat changes nothing", acks: [2, 2, 1, 1], commits: [0, 0, 2, 2] },
])("acknowledgements: $name", ({ acks, commits }) => {
  let window = [1, 2, 3, 4].reduce((it, index) => handOut(it, logSpan(index), {}), windowAt(1));
  const seen = acks.map((sequence) => {
    window = settle(window, [sequence]);
    return committedIndex(window);
  });
  expect(seen).toEqual(commits);
});

const steps = fc.array(
  fc.record({
    kind: fc.constantFrom("hand out", "reject", "settle", "reload"),
    size: fc.integer({ min: 1, max: 4 }),
    pick: fc.nat(),
  }),
  { maxLength: 60, size: "max" },
);

test("progress is the end of the settled prefix, whatever the order of history, log and acknowledgements", () => {
  fc.assert(
    fc.property(fc.nat(3), steps, (stepCount, script) => {
      const handover = 10;
      const heldIndex = stepCount > 0 ? 4 : handover;
      const history = {
        handover,
        heldIndex,
        greatestProgress: 0,
        stepCount,
        step: 0,
        cursor: null,
      };
      let window = windowAt(handover + 1, history);
      /** The model: every span in the order in which it was read, and whether it is done. */
      const read = [];
      const versions = [];
      let before = committedIndex(window);
      for (const { kind, size, pick } of script) {
        const open = read.filter(({ isDone }) => !isDone);
        if (kind === "reload") window = JSON.parse(JSON.stringify(window));
        else if (kind === "settle") {
          const chosen = open[pick % open.length];
          if (chosen) window = settle(window, [chosen.sequence]);
          if (chosen) chosen.isDone = true;
        } else {
          const { next } = window.lanes[0];
          const span =
            read.length < stepCount
              ? {
                  kind: "history",
                  lane: 0,
                  step: read.length,
                  from: null,
                  to: null,
                  progressIndex: 1,
                }
              : logSpan(next, next + size - 1);
          const sequence = window.nextSequence;
          if (kind === "hand out") versions.push(versionOf(window, { span, sequence }));
          window = kind === "reject" ? pass(window, span) : handOut(window, span, {});
          read.push({ span, sequence, isDone: kind === "reject" });
        }
        const historyLeft =
          stepCount - read.slice(0, stepCount).filter(({ isDone }) => isDone).length;
        const log = read.slice(stepCount);
        const gap = log.find(({ isDone }) => !isDone);
        const settledTo = gap ? gap.span.first - 1 : (log.at(-1)?.span.last ?? handover);
        expect(remainingHistory(window)).toBe(historyLeft);
        expect(committedIndex(window)).toBe(historyLeft > 0 ? heldIndex : settledTo);
        expect(committedIndex(window)).toBeGreaterThanOrEqual(before);
        before = committedIndex(window);
        expect(isPending(window, { first: 1, last: 1 })).toBe(historyLeft > 0);
        expect(log.map(({ span }) => isPending(window, span))).toEqual(
          log.map(({ isDone }) => !isDone),
        );
      }
      expect(versions).toEqual([...new Set(versions)].sort());
    }),
    RUNS,
  );
});

test("the log cannot be passed with a gap", () => {
  expect(() => pass(windowAt(1), logSpan(2))).toThrow("without a gap");
});

test("a message with no span sorts after what was read, and before what comes next", () => {
  const at = (nextSequence) => versionAfterAll({ lanes: [{ next: 10 }], nextSequence });
  const versions = [versionOfIndex(9), at(9), at(10), versionOfIndex(10)];
  expect(versions).toEqual([...new Set(versions)].sort());
});

test("a message with no span sorts by time also before the reader has passed an entry", () => {
  const start = { next: 18, previousAt: 5000, hasHistory: false, heldIndex: 17 };
  const begun = positionAt({ ...start, database: "root.plant", catalogVersion: 1 }, null);
  const inOldRegion = versionOfIndex(900, 4999);
  const atStart = [inOldRegion, versionAfterAll(begun.window), versionOfIndex(18, 5000)];
  expect(atStart).toEqual(atStart.toSorted());

  const window = pass(begun.window, { kind: "log", lane: 0, first: 18, last: 18, writtenAt: 6000 });
  const sought = versionAfterAll(afterSeek({ ...begun, window }, 30).window);
  const atSeek = [versionOfIndex(18, 6000), sought, versionOfIndex(30, 6000)];
  expect(atSeek).toEqual(atSeek.toSorted());
});
