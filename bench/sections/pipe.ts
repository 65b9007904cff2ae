import { setTimeout as sleep } from "node:timers/promises";
import { DEFAULT_ROOT_PASSWORD } from "../../cli/serve/variables.ts";
import type { Comparison, Effort, Section } from "../section.ts";
import { TABLET_WRITERS, writeWhile } from "../support/contender.ts";
import { type Headrace, withHeadrace } from "../support/headrace.ts";
import { inRounds } from "../support/measure.ts";
import { jsonTablets } from "../support/sensors.ts";
import {
  compareTrips,
  TRIP_MS_MAX,
  type Trips,
  timeBareWrites,
  timeDeliveries,
} from "../support/trips.ts";

const PIPE = "/v1/pipes/mirror";
const STATUS_PAUSE_MS = 20;
const DRAIN_MS_MAX = 60_000;

async function drained(sender: Headrace): Promise<void> {
  for (const end = performance.now() + DRAIN_MS_MAX; ; await sleep(STATUS_PAUSE_MS)) {
    const status = await sender.http.json<{ remainingEvents: number }>("GET", PIPE);
    if (status.remainingEvents === 0) return;
    if (performance.now() > end) throw new Error(`The pipe is stuck: ${JSON.stringify(status)}`);
  }
}

/** Two deployments with a pipe between them. Both must end up with every point. */
function withMirror<T>(work: (sender: Headrace, receiver: Headrace) => Promise<T>): Promise<T> {
  return withHeadrace((receiver) =>
    withHeadrace(async (sender) => {
      const login = { user: "root", password: DEFAULT_ROOT_PASSWORD };
      const sink = { sink: "headrace-sink", url: receiver.http.url.origin, ...login };
      await sender.http.json("POST", "/v1/pipes", { name: "mirror", sink });
      const result = await work(sender, receiver);
      await drained(sender);
      receiver.pointsWritten = sender.pointsWritten;
      return result;
    }),
  );
}

/** A waiting poll on the receiver sees the arrival, so its own delay counts against the pipe. */
export function timePipe(effort: Effort): Promise<Trips> {
  return withMirror(async (sender, receiver) => {
    const source = jsonTablets(1);
    await sender.write(source(0));
    await drained(sender);
    const subscription = await receiver.subscribe("arrivals", "incremental");
    const poll = () => receiver.poll(subscription, TRIP_MS_MAX);
    return { name: "Headrace", rounds: await timeDeliveries(effort, sender, source, poll) };
  });
}

async function compareDrain(effort: Effort): Promise<Comparison> {
  const source = jsonTablets();
  const rounds = await withMirror((sender) =>
    inRounds(effort, async (ms) => {
      await sender.http.json("POST", `${PIPE}/stop`);
      const before = sender.pointsWritten;
      const written = await writeWhile(sender, source, TABLET_WRITERS, (_, at) => at < ms / 2);
      const start = performance.now();
      await sender.http.json("POST", `${PIPE}/start`);
      await drained(sender);
      const seconds = (performance.now() - start) / 1000;
      return { written: written / 1e6, sent: (sender.pointsWritten - before) / seconds / 1e6 };
    }),
  );
  return {
    name: "draining a backlog",
    unit: "M points/s",
    ours: { name: "Headrace, pipe", samples: rounds.map(({ sent }) => sent) },
    against: { name: "Headrace, JSON tablets in", samples: rounds.map(({ written }) => written) },
    target: { atLeast: 0.5 },
  };
}

export const pipe: Section = {
  name: "pipe",
  summary: "a pipe to a second deployment on the same cores",
  fullOnly: true,
  async run(effort) {
    const writes = await timeBareWrites(effort);
    const delays = compareTrips("write to receiver", await timePipe(effort), writes, { 50: 20 });
    return [...delays, await compareDrain(effort)];
  },
};
