import type { Comparison, Section } from "../section.ts";
import { expectPoints, TABLET_WRITERS, writeWhile } from "../support/contender.ts";
import { type Headrace, withHeadrace } from "../support/headrace.ts";
import { inRounds, stepsPerSecond } from "../support/measure.ts";
import { jsonTablets } from "../support/sensors.ts";

/** One decodes and commits while the other's poll is served. */
const CONSUMERS = 2;
const POLL_WAIT_MS = 20;
const STALL_MS_MAX = 30_000;

/** Polls and commits all that has been written. Gives millions of points per second. */
async function drain(headrace: Headrace, subscription: string): Promise<number> {
  const start = performance.now();
  let [received, lastReceivedAt] = [0, start];
  const goesOn = (): boolean =>
    received < headrace.pointsWritten && performance.now() - lastReceivedAt < STALL_MS_MAX;
  await stepsPerSecond(CONSUMERS, goesOn, async () => {
    const { points, commit } = await headrace.poll(subscription, POLL_WAIT_MS);
    received += points;
    await commit();
    if (points > 0) lastReceivedAt = performance.now();
  });
  expectPoints(received, headrace.pointsWritten, "delivered");
  return received / (lastReceivedAt - start) / 1000;
}

export const catchUp: Section = {
  name: "catch-up",
  summary: "a group reads and commits a backlog, beside the rate at which it was written",
  run: (effort) =>
    withHeadrace(async (headrace) => {
      // The full backlog is past the hot budget, so part of its log is read from R2.
      const tabletsPerRound = effort.quick ? 100 : 500;
      const source = jsonTablets();
      const behind: string[] = [];
      await inRounds(effort, async () =>
        behind.push(await headrace.subscribe(`log${behind.length}`, "incremental")),
      );
      const written = await inRounds(effort, async () => {
        const goesOn = (started: number): boolean => started < tabletsPerRound;
        return (await writeWhile(headrace, source, TABLET_WRITERS, goesOn)) / 1e6;
      });
      await headrace.sql("FLUSH");
      let groups = 0;
      const fromLog = await inRounds(effort, () => drain(headrace, behind[groups++]));
      const fromFiles = await inRounds(effort, async () =>
        drain(headrace, await headrace.subscribe(`files${groups++}`, "live")),
      );
      const from = (place: string, samples: number[]): Comparison => ({
        name: `catching up from ${place}`,
        unit: "M points/s",
        ours: { name: "Headrace, poll and commit", samples },
        against: { name: "Headrace, JSON tablets in", samples: written },
        target: { atLeast: 2 },
      });
      return [from("the log", fromLog), from("files", fromFiles)];
    }),
};
