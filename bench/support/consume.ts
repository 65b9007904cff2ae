/** Reading all that is written, and committing it. */
import { type Contender, expectPoints, TABLET_WRITERS, writeWhile } from "./contender.ts";
import type { Delivery, Headrace } from "./headrace.ts";
import { stepsPerSecond } from "./measure.ts";
import type { Source } from "./sensors.ts";

const POLL_WAIT_MS = 20;
const STALL_MS_MAX = 30_000;

export interface Group {
  readonly consumers: number;
  /** Gives no points after a short wait. */
  poll(): Promise<Delivery>;
}

/** Two consumers: one decodes and commits while the other's poll is served. */
export function groupOf(headrace: Headrace, subscription: string): Group {
  return { consumers: 2, poll: () => headrace.poll(subscription, POLL_WAIT_MS) };
}

/** Millions of points per second, up to the last commit. `expected` is null until it is known. */
async function consume(group: Group, expected: () => number | null): Promise<number> {
  const start = performance.now();
  let [received, lastCommitAt] = [0, start];
  const goesOn = (): boolean =>
    received < (expected() ?? Number.POSITIVE_INFINITY) &&
    performance.now() - lastCommitAt < STALL_MS_MAX;
  await stepsPerSecond(group.consumers, goesOn, async () => {
    const { points, commit } = await group.poll();
    received += points;
    await commit();
    if (points > 0) lastCommitAt = performance.now();
  });
  expectPoints(received, expected() ?? Number.NaN, "delivered");
  return received / (lastCommitAt - start) / 1000;
}

/** Reads all that has been written. Gives millions of points per second. */
export function drain(headrace: Headrace, subscription: string): Promise<number> {
  return consume(groupOf(headrace, subscription), () => headrace.pointsWritten);
}

/** Writes for `ms` while the groups read. Gives the slowest one's millions of points per second. */
export async function writeAndConsume(
  writer: Contender,
  source: Source,
  groups: readonly Group[],
  ms: number,
): Promise<number> {
  const before = writer.pointsWritten;
  let written: number | null = null;
  const write = async (): Promise<void> => {
    await writeWhile(writer, source, TABLET_WRITERS, (_, elapsed) => elapsed < ms);
    await writer.release();
    written = writer.pointsWritten - before;
  };
  const [, ...rates] = await Promise.all([
    write(),
    ...groups.map((it) => consume(it, () => written)),
  ]);
  return Math.min(...rates);
}
