/** Counts what production would bill, with the test harness. Its tests assert on the same counts. */
import { randomUUID } from "node:crypto";
import { eventually, type Service, startService } from "../../test/support/service.ts";
import type { Counters, ObjectCounters } from "../../test/support/worker/protocol.ts";
import { checked, expectPoints, sumOf } from "./contender.ts";
import { Headrace } from "./headrace.ts";
import { type Batch, DATABASE, type Source } from "./sensors.ts";
import { TRIP_MS_MAX } from "./trips.ts";

export const BATCHES_PER_SECOND = 10;
/** What one batch may cost, on average over a stream. */
export const BATCH_BOUNDS = { rowsWritten: 8, objectRequests: 6 };
const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
/** Long enough for a quiet region's flush to fall due. */
const SETTLE_STEP_MS = 660_000;

export interface Bill {
  readonly rowsWritten: number;
  readonly rowsRead: number;
  /** Calls and alarms. */
  readonly objectRequests: number;
  readonly activeMs: number;
  readonly r2ClassA: number;
  readonly r2ClassB: number;
}

export function requestsOf({ calls, alarms }: ObjectCounters): number {
  return sumOf(Object.values(calls)) + alarms;
}

/** The calls by which polls find and take messages. */
export function pollCallsOf({ objects }: Counters): number {
  const methods: Record<string, string[]> = { CommitState: ["poll", "watch"], Region: ["read"] };
  return sumOf(
    objects.flatMap(
      ({ className, calls }) => methods[className]?.map((it) => calls[it] ?? 0) ?? [],
    ),
  );
}

/** The total, or with `batches` the average of one. R2's deletes are free. */
export function billOf({ objects, r2 }: Counters, batches = 1): Bill {
  const total = (of: (object: ObjectCounters) => number): number =>
    sumOf(objects.map(of)) / batches;
  const { get = 0, head = 0, delete: _free, ...classA } = r2;
  return {
    rowsWritten: total((it) => it.rowsWritten),
    rowsRead: total((it) => it.rowsRead),
    objectRequests: total(requestsOf),
    activeMs: total((it) => it.activeMs),
    r2ClassA: sumOf(Object.values(classA)) / batches,
    r2ClassB: (get + head) / batches,
  };
}

/** A deployment with one database and one group, whose log is trimmed as soon as it may be. */
export class Meter {
  readonly #service: Service;
  readonly #headrace: Headrace;
  readonly #subscription: string;

  constructor(service: Service, headrace: Headrace, subscription: string) {
    this.#service = service;
    this.#headrace = headrace;
    this.#subscription = subscription;
  }

  /** All the work for these batches, by each device in turn, until the last is trimmed. */
  async stream(source: Source, batches: number, devices = 1): Promise<Counters> {
    await this.#service.resetCounters();
    const start = await this.#service.now();
    for (let sent = 1; sent <= batches; sent++) {
      await this.#deliver(source(sent % devices));
      if (sent % BATCHES_PER_SECOND > 0) continue;
      // The clock makes up the rest of each second.
      const ahead = start + (1000 * sent) / BATCHES_PER_SECOND - (await this.#service.now());
      if (ahead > 0) await this.#service.advanceClock(ahead);
    }
    await settle(this.#service);
    return this.#service.counters();
  }

  /** All the work for these batches, when each is flushed and trimmed before the next comes. */
  async loneBatches(source: Source, batches: number): Promise<Counters> {
    await this.#service.resetCounters();
    for (let sent = 0; sent < batches; sent++) {
      await this.#deliver(source(0));
      await settle(this.#service);
    }
    return this.#service.counters();
  }

  /** The work of a day in which nothing is asked. */
  async idleDay(): Promise<Counters> {
    await this.#service.resetCounters();
    for (let ms = 0; ms < DAY_MS; ms += HOUR_MS) await this.#service.advanceClock(HOUR_MS);
    return this.#service.counters();
  }

  async #deliver(batch: Batch): Promise<void> {
    const [{ points, commit }] = await Promise.all([
      this.#headrace.poll(this.#subscription, TRIP_MS_MAX),
      this.#headrace.write(batch, { "Idempotency-Key": randomUUID() }),
    ]);
    expectPoints(points, batch.points, "delivered");
    await commit();
  }
}

/** Moves the clock on until the logs are empty and no object has anything left to do. */
export function settle(service: Service): Promise<void> {
  let before = -1;
  return eventually(async () => {
    await service.advanceClock(SETTLE_STEP_MS);
    const logs = await Promise.all(
      service
        .objects("Region")
        .map((region) => service.objectSql(region, "SELECT 1 FROM log LIMIT 1")),
    );
    const { objectRequests } = billOf(await service.counters());
    const isQuiet = objectRequests === before;
    before = objectRequests;
    if (!isQuiet || logs.flat().length > 0) throw new Error("The log has not been trimmed.");
  }, TRIP_MS_MAX);
}

export async function withMeter<T>(
  regions: number,
  work: (meter: Meter) => Promise<T>,
): Promise<T> {
  const service = await startService({ vars: { HEADRACE_LOG_REPLAY_MS: "0" } });
  try {
    return await checked(new Headrace(service.url), async (headrace) => {
      await headrace.sql(`CREATE DATABASE ${DATABASE} WITH DATA_REGION_GROUP_NUM=${regions}`);
      return work(new Meter(service, headrace, await headrace.subscribe("billed", "incremental")));
    });
  } finally {
    await service.stop();
  }
}
