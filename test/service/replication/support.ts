import { expect, onTestFinished } from "vitest";
import type { Json } from "../../support/client.ts";
import type { Answer, RecordedRequest, Recorder } from "../../support/recorder.ts";
import { eventually, type Service, startRecorder } from "../../support/service.ts";

export { tableTablet, treeTablet } from "../../unit/sinks/support.ts";

type Attributes = Record<string, string>;

export const TABLE = { "__system.sql-dialect": "table" };
const PATIENCE_MS = 40_000;

export function sinkTo({ url }: { url: string }, more: Attributes = {}): Attributes {
  return { sink: "headrace-sink", url, user: "root", password: "root", ...more };
}

/** A pipe that is dropped when the test ends. */
export async function pipe(service: Service, name: string, source: Attributes, sink: Attributes) {
  await service.ok("POST", "/v1/pipes", { name, source, sink });
  const path = `/v1/pipes/${name}`;
  onTestFinished(async () => {
    for (const isTable of [false, true])
      await service.request("DELETE", `${path}?isTableModel=${isTable}`);
  });
  const status = (): Promise<Json> => service.ok("GET", path);
  return {
    path,
    status,
    reaches: (expected: object) =>
      eventually(async () => expect(await status()).toMatchObject(expected), PATIENCE_MS),
    parked: async (): Promise<Json[]> => (await service.ok("GET", `${path}/parked`)).messages,
    post: (action: string) => service.ok("POST", `${path}/${action}`, {}),
  };
}

export async function recorderFor(respond?: Recorder["respond"]): Promise<Recorder> {
  const recorder = await startRecorder(respond);
  onTestFinished(() => recorder.stop());
  return recorder;
}

/** What a proxy in front of `target` answers. */
export async function relay(target: Service, request: RecordedRequest): Promise<Answer> {
  const headers = { Authorization: request.headers.authorization ?? "" };
  const { status, body } = await target.request("POST", request.path, request.bytes, { headers });
  return { status, body: JSON.stringify(body) };
}

/** The times of the rows that a webhook has acknowledged, in order. */
export function timesTaken(recorder: Recorder): number[] {
  return recorder.accepted().flatMap(timesIn);
}

export function timesIn({ body }: RecordedRequest): number[] {
  return body.events.flatMap((event: Json) => event.tablet?.timestamps ?? []);
}

export function range(first: number, last: number): number[] {
  return Array.from({ length: last - first + 1 }, (_, at) => first + at);
}

const sorted = (rows: Json[][]): string[] => rows.map((row) => row.map(String).join(" ")).sort();

/** All that `inclusion=all` carries, of the databases and accounts whose names start with `prefix`. */
export async function contentsOf(service: Service, prefix: string): Promise<Record<string, Json>> {
  const contents: Record<string, Json> = {};
  const read = async (dialect: "tree" | "table", sql: string, only = ""): Promise<string[]> => {
    const { rows } = await service[dialect](sql);
    const kept = rows.filter(([name]) => String(name).startsWith(only));
    contents[`${dialect}: ${sql}`] = sorted(kept);
    return kept.map(([name]) => name);
  };
  await read("tree", "SHOW ALL TTL", `root.${prefix}`);
  for (const template of await read("tree", "SHOW DEVICE TEMPLATES", prefix)) {
    await read("tree", `SHOW NODES IN DEVICE TEMPLATE ${template}`);
    await read("tree", `SHOW PATHS SET DEVICE TEMPLATE ${template}`);
  }
  for (const database of await read("tree", "SHOW DATABASES DETAILS", `root.${prefix}`)) {
    await read("tree", `SHOW TIMESERIES ${database}.**`);
    await read("tree", `SHOW DEVICES ${database}.**`);
    await read("tree", `SELECT * FROM ${database}.**`);
  }
  for (const database of await read("table", "SHOW DATABASES DETAILS", prefix)) {
    for (const table of await read("table", `SHOW TABLES DETAILS FROM ${database}`)) {
      await read("table", `DESCRIBE ${database}.${table} DETAILS`);
      await read("table", `SELECT * FROM ${database}.${table}`);
    }
  }
  for (const kind of ["USER", "ROLE"]) {
    const { rows } = await service.tree(`LIST ${kind}`);
    for (const name of rows.flat().filter((cell) => String(cell).startsWith(prefix))) {
      await read("tree", `LIST PRIVILEGES OF ${kind} ${name}`);
      await read("table", `LIST PRIVILEGES OF ${kind} ${name}`);
    }
  }
  return contents;
}

/** Waits until no pipe has anything left, twice over, since one's last batch is the next one's first. */
export async function drained(...services: Service[]): Promise<void> {
  await eventually(async () => {
    for (const service of [...services, ...services]) {
      for (const { name, dialect, remainingEvents, lastError } of (
        await service.ok("GET", "/v1/pipes")
      ).pipes) {
        expect({ name, dialect, remainingEvents, lastError }).toEqual({
          name,
          dialect,
          remainingEvents: 0,
          lastError: null,
        });
      }
    }
  }, PATIENCE_MS);
}

/** Gives what all of them hold, once their pipes are drained. */
export async function agreed(
  prefix: string,
  ...services: Service[]
): Promise<Record<string, Json>> {
  await drained(...services);
  const [first, ...others] = await Promise.all(services.map((one) => contentsOf(one, prefix)));
  for (const other of others) expect(other).toEqual(first);
  return first;
}

/** In the end a whole day passes with no call, no alarm and no row written. */
export async function expectQuiet(...services: Service[]): Promise<void> {
  await eventually(async () => {
    for (const service of services) await service.resetCounters();
    for (const service of services) await service.advanceClock(86_400_000);
    for (const service of services) await service.request("GET", "/ping");
    for (const service of services) {
      const busy = (await service.counters()).objects.filter(
        ({ calls, alarms, rowsWritten }) => Object.keys(calls).length + alarms + rowsWritten > 0,
      );
      expect(busy).toEqual([]);
    }
  });
}
