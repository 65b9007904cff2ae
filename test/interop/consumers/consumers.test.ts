/** IoTDB's Java consumers, of two releases, as members of Headrace's consumer groups. */
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Gateway, startGateway } from "../../../cli/gateway/gateway.ts";
import { eventually, type Service, startService } from "../../support/service.ts";
import { type Bridge, startBridge } from "../support/bridge.ts";
import { IOTDB_SQL_VERSION, IOTDB_VERSION, iotdbClasspath } from "../support/iotdb.ts";
import { freePort, run } from "../support/tools.ts";

const WAIT_MS = 40_000;
const QUICK = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

let service: Service;
let gateway: Gateway;
let port: number;

const openGateway = async () => {
  gateway = await startGateway({ url: service.url, host: "127.0.0.1", thriftPort: port });
};

beforeAll(async () => {
  [service, port] = [await startService(), await freePort()];
  await openGateway();
});
afterAll(async () => {
  await gateway?.stop();
  await service?.stop();
});

describe.for([
  { version: IOTDB_SQL_VERSION, main: "Current" },
  { version: IOTDB_VERSION, main: "Older" },
])("release $version", ({ version, main }) => {
  const isCurrent = version === IOTDB_SQL_VERSION;
  let directory: string;
  let java: Bridge;

  beforeAll(async () => {
    directory = await mkdtemp(join(tmpdir(), "headrace-consumers-"));
    const classpath = `${await iotdbClasspath(version)}:${directory}`;
    const sources = ["Script", main].map((name) =>
      fileURLToPath(new URL(`${name}.java`, import.meta.url)),
    );
    await run("javac", [
      ...QUICK.map((flag) => `-J${flag}`),
      "-proc:none",
      "-cp",
      classpath,
      "-d",
      directory,
      ...sources,
    ]);
    java = startBridge("java", [...QUICK, "-cp", classpath, "Script", main]);
  });
  afterAll(async () => {
    await java?.stop();
    await rm(directory, { recursive: true, force: true });
  });

  async function ask(action: string, request: object = {}) {
    const { value, error } = await java.call({ action, port, directory, ...request });
    if (error) throw new Error(`${action}: ${error}`);
    return value;
  }

  /** A topic, a group and a device of one name. */
  async function subject(word: string, attributes = {}) {
    const topic = `${word}_${main.toLowerCase()}`;
    const device = `root.${topic}.d`;
    await ask("createTopic", { topic, attributes: { path: `root.${topic}.**`, ...attributes } });
    return {
      topic,
      device,
      write: (time: number) =>
        service.write({
          model: "tree",
          device,
          timestamps: [time],
          columns: [{ name: "v", type: "INT32", values: [time] }],
        }),
      rows: (...times: number[]) => times.map((time) => `${device} ${time} v=${time}`),
      status: () => service.ok("GET", `/v1/groups/${topic}/subscriptions/${topic}`),
      async join(name: string, more = {}, kind = "pull") {
        await ask(kind, { name, group: topic, ...more });
        await ask("subscribe", { name, topic });
      },
    };
  }

  async function take(name: string, count: number): Promise<string[]> {
    const rows: string[] = [];
    await eventually(async () => {
      for (const message of await ask("poll", { name })) for (const row of message) rows.push(row);
      expect(rows.length).toBeGreaterThanOrEqual(count);
    }, WAIT_MS);
    return rows;
  }

  test("a pull consumer gets existing data and then new, and resumes after its last commit", async () => {
    const { topic, write, rows, status, join } = await subject("resume");
    expect(await ask("getTopics")).toContain(topic);
    await write(1);
    await join("first");
    expect(await take("first", 1)).toEqual(rows(1));
    await ask("commit", { name: "first" });
    await write(2);
    expect(await take("first", 1)).toEqual(rows(2));
    expect((await status()).regions).toMatchObject([{ inFlight: 1, consumers: ["first"] }]);
    if (isCurrent) expect(await ask("getSubscriptions")).toContain("[first]");
    await ask("close", { name: "first" });

    await write(3);
    await join("second", { autoCommit: true });
    expect((await take("second", 2)).sort()).toEqual(rows(2, 3));
    await ask("close", { name: "second" });
    expect((await status()).lagEntries).toBe(0);
  });

  test("every type and null arrives, in pages that fit the consumer's frames", async () => {
    const { device, join } = await subject("types");
    const values = {
      BOOLEAN: true,
      INT32: -1,
      INT64: 2n ** 53n + 1n,
      FLOAT: 1.5,
      DOUBLE: 0.1,
      TEXT: "größe",
      STRING: "",
      BLOB: "QUI=",
      DATE: "2026-01-02",
      TIMESTAMP: 5,
    };
    const columns = Object.entries(values).map(([type, value]) => ({
      name: `c${type[0]}${type.length}${type.at(-1)}`,
      type,
      values: [value, null],
    }));
    await join("typed", { frameBytes: 100_000 });
    await service.write({ model: "tree", device, timestamps: [1, 2], columns });
    const cells = (await take("typed", 2)).map((row) =>
      row
        .split(" ")
        .slice(2)
        .map((cell) => cell.split("=")[1]),
    );
    expect(cells).toEqual([
      ["true", "-1", "9007199254740993", "1.5", "0.1", "größe", "", "AB", "2026-01-02", "5"],
      columns.map(() => "null"),
    ]);
    const times = Array.from({ length: 3000 }, (_, at) => at);
    const long = [{ name: "v", type: "INT64", values: times }];
    await service.write(
      ...[1, 2, 3, 4].map((at) => ({
        model: "tree",
        device: device + at,
        timestamps: times,
        columns: long,
      })),
    );
    expect(new Set(await take("typed", 12_000)).size).toBe(12_000);
    await ask("close", { name: "typed" });
  });

  test("members share a topic with any other consumer, and the last to unsubscribe ends it", async () => {
    const { topic, write, rows, status, join } = await subject("share");
    for (const name of ["a", "b"]) await join(name);
    const taken: string[] = [];
    for (const [time, name] of ["a", "b"].entries()) {
      await write(time);
      taken.push(...(await take(name, 1)));
    }
    expect(taken).toEqual(rows(0, 1));
    await write(2);
    const polled = await service.ok("POST", `/v1/groups/${topic}/subscriptions/${topic}/poll`, {
      consumer: "http",
      waitMs: WAIT_MS,
    });
    expect(polled.messages.map(({ tablets }) => tablets[0].timestamps)).toEqual([[2]]);
    await ask("unsubscribe", { name: "a", topic });
    expect(await take("b", 1)).toEqual(rows(0));
    await ask("unsubscribe", { name: "b", topic });
    await expect(status()).rejects.toThrow("SUBSCRIPTION_NOT_FOUND");
    await ask("dropTopic", { topic });
    await expect(ask("subscribe", { name: "a", topic })).rejects.toThrow("failed to subscribe");
    for (const name of ["a", "b"]) await ask("close", { name });
  });

  test("a push consumer gets a failed message again, and carries on after restarts", async () => {
    const { write, rows, status, join } = await subject("push");
    await join("pushed", { failures: 1 }, "push");
    const expectPushed = (...times: number[]) =>
      eventually(async () => {
        expect((await ask("pushed")).flat()).toEqual(rows(...times));
        expect((await status()).lagEntries).toBe(0);
      }, WAIT_MS);
    await write(1);
    await expectPushed(1);
    await gateway.stop();
    await service.restart();
    await openGateway();
    await write(2);
    await expectPushed(1, 2);
    await ask("close", { name: "pushed" });
  });

  test("a snapshot comes as files that Java reads, and then ends", async () => {
    const { write, rows, status, join } = await subject("files", {
      format: "TsFileHandler",
      mode: "snapshot",
    });
    for (const time of [1, 2]) await write(time);
    await join("filed", { frameBytes: 100_000 });
    expect(await take("filed", 2)).toEqual(rows(1, 2));
    await ask("commit", { name: "filed" });
    await eventually(async () => {
      await ask("poll", { name: "filed" });
      await expect(status()).rejects.toThrow("SUBSCRIPTION_NOT_FOUND");
    }, WAIT_MS);
    await ask("close", { name: "filed" });
  });

  test("a consumer without a group leaves nothing behind", async () => {
    const { topic, write, rows, join } = await subject("alone");
    await join("alone", { group: undefined });
    await write(1);
    expect(await take("alone", 1)).toEqual(rows(1));
    await ask("close", { name: "alone" });
    await ask("dropTopic", { topic });
  });

  test.runIf(isCurrent)(
    "a table's rows come as tablets and as files, and a group can seek",
    async () => {
      await service.table("CREATE DATABASE plant");
      await service.table("CREATE TABLE plant.m (site TAG, v INT32)");
      await service.table("INSERT INTO plant.m(time, site, v) VALUES (1, 'a', 7)");
      for (const format of ["SubscriptionRecordHandler", "SubscriptionTsFileHandler"]) {
        const named = { name: format, group: "tables", topic: format, table: true };
        await ask("createTopic", { ...named, attributes: { database: "plant", format } });
        await ask("pull", named);
        await ask("subscribe", named);
        expect(await take(format, 1)).toEqual(["plant.m 1 site=a v=7"]);
        await ask("seekToBeginning", named);
        expect(await take(format, 1)).toEqual(["plant.m 1 site=a v=7"]);
        await ask("close", { name: format });
      }
    },
  );
});
