/** Delays under light load: one row is written at a time, and timed until it arrives somewhere. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Comparison, Effort, Measurement } from "../section.ts";
import { BARE, withBare } from "./bare.ts";
import { type Contender, expectPoints } from "./contender.ts";
import type { Delivery } from "./headrace.ts";
import { percentile } from "./measure.ts";
import { jsonTablets, type Source } from "./sensors.ts";

/** Before each write, so that the receiver is already waiting and the load stays light. */
const PAUSE_MS = 5;
/** A row that has not arrived by then is taken for lost. */
export const TRIP_MS_MAX = 30_000;

export type TripCount = Pick<Effort, "rounds" | "trips">;

/** For each round, the milliseconds that each trip took. */
export interface Trips {
  readonly name: string;
  readonly rounds: readonly number[][];
}

/** The first round is the warm-up. */
async function inTrips(
  { rounds, trips }: TripCount,
  trip: () => Promise<number>,
): Promise<number[][]> {
  const times: number[] = [];
  while (times.length < (rounds + 1) * trips) times.push(await trip());
  return Array.from({ length: rounds }, (_, at) => times.slice((at + 1) * trips, (at + 2) * trips));
}

export async function timeBareWrites(effort: Effort): Promise<Trips> {
  const source = jsonTablets(1);
  const rounds = await withBare((bare) =>
    inTrips(effort, async () => {
      await sleep(PAUSE_MS);
      const start = performance.now();
      await bare.write(source(0));
      return performance.now() - start;
    }),
  );
  return { name: `${BARE}, write only`, rounds };
}

/** From sending a write until `receive`, which is called before it, has its points. */
export function timeDeliveries(
  effort: TripCount,
  writer: Contender,
  source: Source,
  receive: () => Promise<Delivery>,
): Promise<number[][]> {
  return inTrips(effort, async () => {
    const batch = source(0);
    const [[{ points, commit }, arrival], start] = await Promise.all([
      receive().then((delivery) => [delivery, performance.now()] as const),
      sleep(PAUSE_MS).then(async () => {
        const sentAt = performance.now();
        await writer.write(batch);
        await writer.release();
        return sentAt;
      }),
    ]);
    expectPoints(points, batch.points, "delivered");
    await commit();
    return arrival - start;
  });
}

/** The median of each round, and the 99th percentile of all trips, since a round has too few. */
function atPercentile({ name, rounds }: Trips, percent: 50 | 99): Measurement {
  const all = rounds.flat();
  const samples = (percent === 50 ? rounds : [all]).map((times) => percentile(times, percent));
  return { name, samples, note: `${all.length} trips` };
}

/** With a bound on the ratio at either percentile. */
export function compareTrips(
  name: string,
  ours: Trips,
  against: Trips,
  atMost: { readonly 50?: number; readonly 99?: number },
): Comparison[] {
  return ([50, 99] as const).map((percent) => {
    const [first, second] = [ours, against].map((trips) => atPercentile(trips, percent));
    const bound = atMost[percent];
    const target = bound === undefined ? undefined : { atMost: bound };
    return { name: `${name}, p${percent}`, unit: "ms", ours: first, against: second, target };
  });
}
