/** Devices that each send one reading in turn, at a steady rate, to a deployment that counts its work. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { startGateway } from "../../cli/gateway/gateway.ts";
import { eventually, type Service, startService } from "../../test/support/service.ts";
import type { Counters } from "../../test/support/worker/protocol.ts";
import { StreamDevice } from "../../test/support/write-stream.ts";
import { settle } from "./billed.ts";
import { checked, expectPoints } from "./contender.ts";
import { Headrace } from "./headrace.ts";
import { stepsPerSecond } from "./measure.ts";
import { withMqttDevices } from "./mqtt-devices.ts";
import { DATABASE } from "./sensors.ts";

export const FLEET = { devices: 5000, intervalSeconds: 10, values: 2 };
export const WRITES_PER_SECOND = FLEET.devices / FLEET.intervalSeconds;
const MEASUREMENTS = ["rpm", "heat"];
const CONNECTING = 16;
const POLL_WAIT_MS = 10_000;

export type Transport = "http" | "http-key" | "stream" | "mqtt" | "mqtt-gateway";

/** Settles when the reading is acknowledged. `round` counts this device's readings. */
type Send = (device: number, round: number) => Promise<unknown>;

export interface FleetRun {
  readonly counters: Counters;
  readonly writes: number;
  /** The consumer's polls and commits. */
  readonly consumerRequests: number;
  readonly logLines: number;
}

function readingOf(device: number, round: number): string {
  return JSON.stringify({
    device: `${DATABASE}.d${device}`,
    timestamp: 1_700_000_000_000 + round * 1000 * FLEET.intervalSeconds,
    measurements: MEASUREMENTS,
    values: [1400 + ((device + round) % 100), 20 + ((device + round) % 50) / 4],
  });
}

async function forEachDevice<T>(make: () => Promise<T>): Promise<T[]> {
  const made: T[] = [];
  const add = async (): Promise<unknown> => made.push(await make());
  await stepsPerSecond(CONNECTING, (started) => started < FLEET.devices, add);
  return made;
}

/** Each device has a token of its own, and has logged in before. */
async function overHttp({ http }: Headrace, hasKey: boolean): Promise<Send> {
  const logins = await forEachDevice(async () => {
    const { token } = await http.json<{ token: string }>("POST", "/v1/tokens", {});
    return { Authorization: `Bearer ${token}` };
  });
  // Only now, since each new token has all logins checked again.
  let next = 0;
  await forEachDevice(() => http.send("GET", "/v1/session", "", logins[next++]));
  return (device, round) => {
    const id: Record<string, string> = hasKey
      ? { "Idempotency-Key": randomUUID() }
      : { "Producer-Id": `device ${device}`, "Producer-Sequence": String(round) };
    return http.send("POST", "/v1/write", readingOf(device, round), { ...logins[device], ...id });
  };
}

async function withSenders<T>(
  transport: Transport,
  headrace: Headrace,
  work: (send: Send) => Promise<T>,
): Promise<T> {
  const url = headrace.http.url.origin;
  const overMqtt = (target: number | string): Promise<T> =>
    withMqttDevices(target, FLEET.devices, ({ publish }) =>
      work((device, round) => publish(device, readingOf(device, round))),
    );
  if (transport === "mqtt") return overMqtt(url);
  if (transport === "mqtt-gateway") {
    const gateway = await startGateway({ url, host: "127.0.0.1", mqttPort: 0 });
    return overMqtt(Number(gateway.ports.mqtt)).finally(() => gateway.stop());
  }
  if (transport !== "stream") return work(await overHttp(headrace, transport === "http-key"));
  const streams = await forEachDevice(() => StreamDevice.open(url));
  return work(async (device, round) => {
    const answer = await streams[device].ask(readingOf(device, round));
    if (answer.type !== "stored") throw new Error(`A reading got ${JSON.stringify(answer)}.`);
  }).finally(() => {
    for (const { socket } of streams) socket.terminate();
  });
}

export class Fleet {
  readonly #service: Service;
  readonly #headrace: Headrace;
  readonly #send: Send;
  #rounds = 1;

  constructor(service: Service, headrace: Headrace, send: Send) {
    this.#service = service;
    this.#headrace = headrace;
    this.#send = send;
  }

  /** All the work for so many readings of each device, until they are read and trimmed. */
  async run(rounds: number, subscription: string | null): Promise<FleetRun> {
    const writes = rounds * FLEET.devices;
    await settle(this.#service);
    await this.#service.resetCounters();
    const logged = this.#service.logs.length;
    const [consumerRequests] = await Promise.all([
      subscription ? this.#consume(subscription, writes * FLEET.values) : 0,
      this.#write(writes),
    ]);
    this.#rounds += rounds;
    this.#headrace.pointsWritten += writes * FLEET.values;
    await settle(this.#service);
    const logLines = this.#service.logs.length - logged;
    return { counters: await this.#service.counters(), writes, consumerRequests, logLines };
  }

  async grow(regions: number): Promise<void> {
    await this.#headrace.sql(
      `ALTER DATABASE ${DATABASE} SET PROPERTIES DATA_REGION_GROUP_NUM=${regions}`,
    );
    await eventually(async () => {
      const listed = await this.#service.ok("GET", "/v1/regions");
      if (listed.regions.some(({ growth }: { growth: unknown }) => growth))
        throw new Error("The database is still growing.");
    }, 120_000);
  }

  /** No device waits for another, or for its own last reply. */
  async #write(writes: number): Promise<void> {
    const start = performance.now();
    const failures: unknown[] = [];
    const sent: Promise<unknown>[] = [];
    for (let at = 0; at < writes; at++) {
      const aheadMs = start + (1000 * at) / WRITES_PER_SECOND - performance.now();
      if (aheadMs > 0) await sleep(aheadMs);
      const round = this.#rounds + Math.floor(at / FLEET.devices);
      sent.push(this.#send(at % FLEET.devices, round).catch((error) => failures.push(error)));
    }
    await Promise.all(sent);
    if (failures.length > 0) throw failures[0];
  }

  async #consume(subscription: string, expected: number): Promise<number> {
    let [received, requests] = [0, 0];
    for (let points = 1; points > 0 && received < expected; requests += 2) {
      const delivery = await this.#headrace.poll(subscription, POLL_WAIT_MS);
      await delivery.commit();
      points = delivery.points;
      received += points;
    }
    expectPoints(received, expected, "delivered");
    return requests;
  }
}

/** The devices' series exist, and log is trimmed as soon as it may be. */
export async function withFleet<T>(
  transport: Transport,
  work: (fleet: Fleet, headrace: Headrace) => Promise<T>,
): Promise<T> {
  const service = await startService({ vars: { HEADRACE_LOG_REPLAY_MS: "0" } });
  try {
    return await checked(new Headrace(service.url), async (headrace) => {
      const first = Array.from({ length: FLEET.devices }, (_, device) => readingOf(device, 0));
      await headrace.http.send("POST", "/v1/write", `[${first}]`);
      headrace.pointsWritten += FLEET.devices * FLEET.values;
      return withSenders(transport, headrace, (send) =>
        work(new Fleet(service, headrace, send), headrace),
      );
    });
  } finally {
    await service.stop();
  }
}
