import { setTimeout as sleep } from "node:timers/promises";
import type { Comparison, Effort, Section } from "../section.ts";
import { type Group, groupOf, writeAndConsume } from "../support/consume.ts";
import { type Contender, type Sustained, sustain, sustainedWrites } from "../support/contender.ts";
import { type Delivery, withHeadrace } from "../support/headrace.ts";
import { IOTDB, type Iotdb, withIotdb } from "../support/iotdb.ts";
import { withJetStream } from "../support/jetstream.ts";
import { restTablets, type Source } from "../support/sensors.ts";
import { compareTrips, TRIP_MS_MAX, type TripCount, timeDeliveries } from "../support/trips.ts";
import { timePolls } from "./latency.ts";
import { timePipe } from "./pipe.ts";

const FLUSHED = `${IOTDB}, with FLUSH`;
/** The JVM takes this many times as long as V8 to compile its hot code. */
const JVM_WARM_UPS = 3;
/** In each round. One of IoTDB's trips takes about a second, so its p99 is only its slowest. */
const FLUSHED_TRIPS = 10;
const QUERY_PAUSE_MS = 5;

function flowRates(
  { sustained }: Effort,
  writer: Contender,
  source: Source,
  group: Group,
): Promise<Sustained> {
  return sustain(writer, sustained, (ms) => writeAndConsume(writer, source, [group], ms));
}

/** Polls until something has come. */
async function arrival(poll: () => Promise<Delivery>): Promise<Delivery> {
  for (const end = performance.now() + TRIP_MS_MAX; performance.now() < end; ) {
    const delivery = await poll();
    if (delivery.points > 0) return delivery;
    await delivery.commit();
  }
  throw new Error("A row did not arrive.");
}

/** The receiver has no waiting poll that would see unflushed rows, so it is queried. */
async function timeIotdbPipe(
  effort: TripCount,
  sender: Iotdb,
  receiver: Iotdb,
  source: Source,
): Promise<number[][]> {
  const port = receiver.instance.thriftPort;
  await sender.instance.admit(port);
  await sender.sql(
    `CREATE PIPE mirror WITH SOURCE ('realtime.mode'='stream')
     WITH SINK ('node-urls'='127.0.0.1:${port}', 'batch.enable'='false')`,
  );
  const query = async (): Promise<Delivery> => {
    await sleep(QUERY_PAUSE_MS);
    const points = (await receiver.pointsStored()) - receiver.pointsWritten;
    receiver.pointsWritten += points;
    return { points, commit: async () => {} };
  };
  const rounds = await timeDeliveries(effort, sender, source, () => arrival(query));
  await sender.sql("DROP PIPE mirror");
  return rounds;
}

/** One sender for all, since it is slow to start. Each step begins with an empty database. */
function measureIotdb(
  effort: Effort,
): Promise<{ pipes: number[][]; polls: number[][]; flows: Sustained; writes: Sustained }> {
  const warmed = { ...effort.sustained, warmUpMs: JVM_WARM_UPS * effort.sustained.warmUpMs };
  const few = { rounds: effort.rounds, trips: FLUSHED_TRIPS };
  return withIotdb(async (iotdb) => {
    const tablets = restTablets();
    const writes = await sustainedWrites(iotdb, tablets, warmed);
    await iotdb.empty();
    const pipes = await withIotdb((receiver) =>
      timeIotdbPipe(few, iotdb, receiver, restTablets(1)),
    );
    await iotdb.empty();
    return iotdb.withGroup(async (group) => {
      // The rows come first in time, and the tablets go on from where they were.
      const polls = await timeDeliveries(few, iotdb, restTablets(1), () => arrival(group.poll));
      const flows = await flowRates(effort, iotdb, tablets, group);
      return { pipes, polls, flows, writes };
    });
  });
}

function measureFlow(effort: Effort): Promise<Sustained> {
  return withHeadrace(async (headrace) => {
    const source = restTablets();
    await headrace.write(source(0));
    const group = groupOf(headrace, await headrace.subscribe("flow", "incremental"));
    return flowRates(effort, headrace, source, group);
  });
}

function rates(name: string, ours: Sustained, peer: string, theirs: Sustained): Comparison {
  return {
    name,
    unit: "M points/s",
    ours: { name: "Headrace", ...ours },
    against: { name: peer, ...theirs },
  };
}

const FLOW = "write, deliver and commit";

export const iotdb: Section = {
  name: "iotdb",
  summary: "beside real IoTDB, on the same REST bodies; only Headrace syncs before it answers",
  fullOnly: true,
  async run(effort) {
    const { writes, flows, polls, pipes } = await measureIotdb(effort);
    const ourWrites = await withHeadrace((it) =>
      sustainedWrites(it, restTablets(), effort.sustained),
    );
    return [
      { ...rates("JSON tablets by REST", ourWrites, IOTDB, writes), target: { atLeast: 1 } },
      { ...rates(FLOW, await measureFlow(effort), FLUSHED, flows), target: { atLeast: 2.5 } },
      ...compareTrips(
        "write to consumer",
        await timePolls(effort),
        { name: FLUSHED, rounds: polls },
        { 99: 0.1 },
      ),
      ...compareTrips(
        "write to receiver",
        await timePipe(effort),
        { name: FLUSHED, rounds: pipes },
        { 99: 0.1 },
      ),
    ];
  },
};

export const jetStream: Section = {
  name: "jetstream",
  summary: "beside NATS JetStream, which parses nothing; only Headrace syncs before it answers",
  fullOnly: true,
  async run(effort) {
    const theirs = await withJetStream((writer, group) =>
      flowRates(effort, writer, restTablets(), group),
    );
    return [rates(FLOW, await measureFlow(effort), "JetStream", theirs)];
  },
};
