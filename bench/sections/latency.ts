import { setTimeout as sleep } from "node:timers/promises";
import type { Comparison, Effort, Section } from "../section.ts";
import { BARE, withBare } from "../support/bare.ts";
import { expectPoints } from "../support/contender.ts";
import { withHeadrace } from "../support/headrace.ts";
import { inRounds, percentile } from "../support/measure.ts";
import { jsonTablets } from "../support/sensors.ts";

/** Before each write, so that the poll is already waiting and the load stays light. */
const PAUSE_MS = 5;
const POLL_WAIT_MS = 10_000;

/** For each round, the milliseconds that each trip took. */
function timeTrips(effort: Effort, trip: () => Promise<number>): Promise<number[][]> {
  return inRounds(effort, async (ms) => {
    const times: number[] = [];
    for (const end = performance.now() + ms; performance.now() < end; ) times.push(await trip());
    return times;
  });
}

function timeWrites(effort: Effort): Promise<number[][]> {
  const source = jsonTablets(1);
  return withBare((bare) =>
    timeTrips(effort, async () => {
      await sleep(PAUSE_MS);
      const start = performance.now();
      await bare.write(source(0));
      return performance.now() - start;
    }),
  );
}

function timeDeliveries(effort: Effort): Promise<number[][]> {
  const source = jsonTablets(1);
  return withHeadrace(async (headrace) => {
    await headrace.write(source(0));
    const subscription = await headrace.subscribe("latency", "incremental");
    return timeTrips(effort, async () => {
      const batch = source(0);
      const polled = headrace.poll(subscription, POLL_WAIT_MS);
      await sleep(PAUSE_MS);
      const start = performance.now();
      const [arrival] = await Promise.all([
        polled.then(() => performance.now()),
        headrace.write(batch),
      ]);
      const { points, commit } = await polled;
      expectPoints(points, batch.points, "delivered");
      await commit();
      return arrival - start;
    });
  });
}

export const latency: Section = {
  name: "latency",
  summary: "from sending one row until a waiting poll has it",
  async run(effort) {
    const writes = await timeWrites(effort);
    const deliveries = await timeDeliveries(effort);
    const at = (percent: number): Comparison => ({
      name: `write to poll, p${percent}`,
      unit: "ms",
      ours: { name: "Headrace", samples: deliveries.map((it) => percentile(it, percent)) },
      against: {
        name: `${BARE}, write only`,
        samples: writes.map((it) => percentile(it, percent)),
      },
    });
    return [{ ...at(50), target: { atMost: 10 } }, at(99)];
  },
};
