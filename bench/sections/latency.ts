import type { Effort, Section } from "../section.ts";
import { withHeadrace } from "../support/headrace.ts";
import { jsonTablets } from "../support/sensors.ts";
import {
  compareTrips,
  TRIP_MS_MAX,
  type Trips,
  timeBareWrites,
  timeDeliveries,
} from "../support/trips.ts";

export function timePolls(effort: Effort): Promise<Trips> {
  const source = jsonTablets(1);
  return withHeadrace(async (headrace) => {
    await headrace.write(source(0));
    const subscription = await headrace.subscribe("latency", "incremental");
    const poll = () => headrace.poll(subscription, TRIP_MS_MAX);
    return { name: "Headrace", rounds: await timeDeliveries(effort, headrace, source, poll) };
  });
}

export const latency: Section = {
  name: "latency",
  summary: "from sending one row until a waiting poll has it",
  async run(effort) {
    const writes = await timeBareWrites(effort);
    return compareTrips("write to poll", await timePolls(effort), writes, { 50: 10 });
  },
};
