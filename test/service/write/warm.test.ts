/** What a write costs once its isolate knows the schema, and that knowing an old one does no harm. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Gateway, startGateway } from "../../../cli/gateway/gateway.ts";
import { encodeWrite } from "../../../clients/typescript/tablets.ts";
import { encodeBatch } from "../../../formats/batch.ts";
import { BINARY_TYPE } from "../../../formats/message.ts";
import type { Client } from "../../support/client.ts";
import { Device, reading } from "../../support/mqtt.ts";
import { type Service, startService } from "../../support/service.ts";
import { ThriftClient } from "../../support/thrift.ts";
import { StreamDevice } from "../../support/write-stream.ts";
import { eventsOf } from "../../unit/sinks/support.ts";
import { range, series, stored, tableRows } from "./support.ts";

/** Aligned, with one series `v` of INT32: no write of untyped values would guess either. */
const DEVICE = "root.warm.d";

let service: Service;
let gateway: Gateway;
let thrift: ThriftClient;
let stream: StreamDevice;
let mqtt: Record<"tcp" | "ws", Device>;
beforeAll(async () => {
  service = await startService({ secondIsolate: true });
  gateway = await startGateway({ url: service.url, host: "127.0.0.1", thriftPort: 0, mqttPort: 0 });
  await service.tree(`CREATE ALIGNED TIMESERIES ${DEVICE}(v INT32)`);
  await service.write(tableRows("warm", "t", [[0, "a", 0]]));
  thrift = await ThriftClient.connect(gateway.ports.thrift);
  stream = await StreamDevice.open(service.url);
  mqtt = { tcp: await Device.open(gateway.ports.mqtt), ws: await Device.open(service.url) };
  await Promise.all([thrift.logIn(), mqtt.tcp.logIn(), mqtt.ws.logIn()]);
});
afterAll(async () => {
  await gateway?.stop();
  await service?.stop();
});

const post = (path: string, body: unknown, headers = {}) =>
  service.ok("POST", path, body, { headers });
const binary = (path: string, time: number) =>
  post(path, encodeWrite([series(DEVICE, [time])] as never), { "Content-Type": BINARY_TYPE });
const treeInsert = (time) => `INSERT INTO ${DEVICE}(time, v) VALUES (${time}, ${time})`;
const tableInsert = (time) => `INSERT INTO warm.t(time, id, v) VALUES (${time}, 'a', ${time})`;
const line = (time) => `t,id=a v=${time} ${time}`;
const int32 = (value: number) => Uint8Array.of(1, 0, 0, value >> 8, value & 255);
const record = (time) => ({ prefixPath: DEVICE, measurements: ["v"], timestamp: BigInt(time) });

type Route = [name: string, write: (time: number) => Promise<unknown>, more?: string];

const TREE_ROUTES: Route[] = [
  ["JSON tablets", (time) => service.write(series(DEVICE, [time], [time], "INT64"))],
  ["binary tablets", (time) => binary("/v1/write", time)],
  ["plain readings", (time) => post("/v1/write", reading(DEVICE, time))],
  ["a tree INSERT", (time) => service.tree(treeInsert(time))],
  ["REST's tree INSERT", (time) => post("/rest/v2/nonQuery", { sql: treeInsert(time) })],
  [
    "REST's insertTablet",
    (time) =>
      post("/rest/v2/insertTablet", {
        device: DEVICE,
        is_aligned: false,
        timestamps: [time],
        measurements: ["v"],
        data_types: ["INT32"],
        values: [[time]],
      }),
  ],
  [
    "REST's insertRecords",
    (time) =>
      post("/rest/v2/insertRecords", {
        devices: [DEVICE],
        is_aligned: true,
        timestamps: [time],
        measurements_list: [["v"]],
        data_types_list: [["DOUBLE"]],
        values_list: [[time]],
      }),
  ],
  [
    "a CSV file with types",
    (time) => post("/v1/import?precision=ms", `Time,${DEVICE}.v(INT32)\n${time},${time}\n`),
  ],
  [
    "a CSV file without types",
    (time) => post("/v1/import?precision=ms", `Time,${DEVICE}.v\n${time},${time}\n`),
    "Region.series",
  ],
  ["a write stream", (time) => stream.ask(reading(DEVICE, time))],
  ["MQTT over TCP", (time) => mqtt.tcp.ask(reading(DEVICE, time))],
  ["MQTT over WebSocket", (time) => mqtt.ws.ask(reading(DEVICE, time))],
  [
    "Thrift's records",
    (time) => thrift.ask("insertRecord", { ...record(time), values: int32(time) }),
  ],
  [
    "Thrift's string records",
    (time) => thrift.ask("insertStringRecord", { ...record(time), values: [`${time}`] }),
  ],
  ["Thrift's INSERT", (time) => thrift.sql(treeInsert(time))],
  [
    "another deployment's pipe",
    (time) => {
      const events = eventsOf([series(DEVICE, [time])], time);
      return post("/v1/replicate", encodeBatch({ precision: "ms", stream: "s", events }));
    },
  ],
  ["an IoTDB pipe", (time) => binary("/v1/inbound/tablets?sender=s", time), "PipeRegistry.list"],
];

const TABLE_ROUTES: Route[] = [
  ["a table's tablets", (time) => service.write(tableRows("warm", "t", [[time, "a", time]]))],
  ["a table INSERT", (time) => service.table(tableInsert(time))],
  ["REST's table INSERT", (time) => post("/rest/table/v1/nonQuery", { sql: tableInsert(time) })],
  [
    "REST's table insertTablet",
    (time) =>
      post("/rest/table/v1/insertTablet", {
        database: "warm",
        table: "t",
        timestamps: [time],
        column_names: ["id", "v"],
        column_categories: ["TAG", "FIELD"],
        data_types: ["STRING", "INT32"],
        values: [["a", time]],
      }),
  ],
  ["line protocol", (time) => post("/write?db=warm&precision=ms", line(time))],
  ["a file of lines", (time) => post("/v1/import?database=warm&precision=ms", line(time))],
  [
    "a table's CSV file",
    (time) =>
      post("/v1/import?database=warm&table=t&precision=ms", `time,id,v\n${time},a,${time}\n`),
  ],
  ["MQTT's lines", (time) => mqtt.tcp.ask(line(time), { topic: "warm" })],
];

/** A socket's message is no call, and a login is checked every few seconds whatever is written. */
async function calls(): Promise<string[]> {
  return (await service.counters()).objects
    .filter(({ className }) => className !== "Accounts" && !className.endsWith("Hub"))
    .flatMap(({ className, calls }) =>
      Object.entries(calls).flatMap(([method, count]) =>
        Array(count).fill(`${className}.${method}`),
      ),
    )
    .sort();
}

let time = 0;
test.for([...TREE_ROUTES, ...TABLE_ROUTES])("a warm write by %s is one append", async (route) => {
  const [, write, ...more] = route;
  await write(++time);
  await service.resetCounters();
  await write(++time);
  expect(await calls()).toEqual(["Region.append", ...more].sort());
  const { rows } = await (TREE_ROUTES.includes(route)
    ? service.tree(`SELECT v FROM ${DEVICE} WHERE time = ${time}`)
    : service.table(`SELECT time, v FROM warm.t WHERE time = ${time}`));
  expect(rows).toEqual([[time, time]]);
});

test("a warm write to two regions is an append to each, which in the tree model agree on types first", async () => {
  await service.table("CREATE DATABASE wide WITH (DATA_REGION_GROUP_NUM=2)");
  await service.tree("CREATE DATABASE root.wide WITH DATA_REGION_GROUP_NUM=2");
  const callsOf = async (...tablets: unknown[]) => {
    await service.write(...tablets);
    await service.resetCounters();
    await service.write(...tablets);
    return (await calls()).join().replaceAll("Region.", "");
  };
  const rows = range(20).map((at) => [1, `d${at}`, at]);
  const devices = range(20).map((at) => series(`root.wide.d${at}`, [1]));
  expect(await callsOf(tableRows("wide", "t", rows))).toBe("append,append");
  expect(await callsOf(...devices)).toBe("append,append,settle,settle");
  expect(await callsOf(devices[0])).toBe("append");
});

type Text = (client: Client, name: string, time: number, value: string) => Promise<unknown>;

const TREE_TEXTS: Record<string, Text> = {
  insert: (client, name, at, value) =>
    client.tree(`INSERT INTO root.${name}.d(time, v) VALUES (${at}, ${value})`),
  reading: (client, name, at, value) =>
    client.ok("POST", "/v1/write", reading(`root.${name}.d`, at, Number(value))),
  csv: (client, name, at, value) =>
    client.ok("POST", "/v1/import?precision=ms", `Time,root.${name}.d.v\n${at},${value}\n`),
};

test.for(Object.keys(TREE_TEXTS))("a series that changes elsewhere misleads no %s", async (way) => {
  const [name, device] = [`s${way}`, `root.s${way}.d`];
  const write = (at, value) => TREE_TEXTS[way](service.second, name, at, value);
  const retype = (type) => service.tree(`ALTER TIMESERIES ${device}.v SET DATA TYPE ${type}`);
  await service.tree(`CREATE ALIGNED TIMESERIES ${device}(v INT32)`);
  await write(1, "1");
  await retype("FLOAT");
  await write(2, "2.5");
  await retype("DOUBLE");
  await write(3, "20.123456789");
  expect(await stored(service, device)).toEqual([
    [1, 1],
    [2, 2.5],
    [3, 20.123456789],
  ]);

  for (const drop of [`DELETE TIMESERIES ${device}.v`, `DELETE DATABASE root.${name}`]) {
    await service.tree(`DELETE TIMESERIES ${device}.v`);
    await service.tree(`CREATE ALIGNED TIMESERIES ${device}(v INT32)`);
    await expect(write(4, "4.5")).rejects.toThrow("INT32");
    await write(4, "4");
    await service.tree(drop);
    await write(5, "5");
    expect((await service.tree(`SELECT v FROM ${device}`)).columns[1].type).not.toBe("INT32");
    expect((await service.tree(`SHOW DEVICES ${device}`)).rows[0][1]).toBe("false");
  }
});

const TABLE_TEXTS: Record<string, Text> = {
  insert: (client, name, at, value) =>
    client.ok(
      "POST",
      "/v1/sql",
      { dialect: "table", sql: `INSERT INTO ${name}.t(time, id, v) VALUES (${at}, 'a', ${value})` },
      { headers: { "Idempotency-Key": `${at}` } },
    ),
  line: (client, name, at, value) =>
    client.ok("POST", `/write?db=${name}&precision=ms`, `t,id=a v=${value} ${at}`),
  csv: (client, name, at, value) =>
    client.ok(
      "POST",
      `/v1/import?database=${name}&table=t&precision=ms`,
      `time,id,v\n${at},a,${value}\n`,
    ),
};

test.for(Object.keys(TABLE_TEXTS))("a table that changes elsewhere misleads no %s", async (way) => {
  const name = `t${way}`;
  const write = (at, value) => TABLE_TEXTS[way](service.second, name, at, value);
  const retype = (type) =>
    service.table(`ALTER TABLE ${name}.t ALTER COLUMN v SET DATA TYPE ${type}`);
  const values = async () =>
    (await service.table(`SELECT v FROM ${name}.t ORDER BY time`)).rows.flat();
  await service.write(tableRows(name, "t", [[1, "a", 1]]));
  await write(2, "2");
  await retype("FLOAT");
  await write(3, "3.5");
  await retype("DOUBLE");
  await write(4, "20.123456789");
  expect(await values()).toEqual([1, 2, 3.5, 20.123456789]);

  await service.table(`DROP TABLE ${name}.t`);
  await service.table(`CREATE TABLE ${name}.t(id STRING TAG, v INT64 FIELD)`);
  await write(5, way === "line" ? "9007199254740993i" : "9007199254740993");
  await expect(write(6, "6.5")).rejects.toThrow("INT64");
  expect(await values()).toEqual([9007199254740993n]);
});

test("an INSERT makes no table again that was dropped elsewhere, and its repeat still succeeds", async () => {
  const write = (at) => TABLE_TEXTS.insert(service.second, "gone", at, "1");
  await service.write(tableRows("gone", "t", [[1, "a", 1]]));
  await write(100);
  await service.table("DROP TABLE gone.t");
  await expect(write(101)).rejects.toThrow("TABLE_NOT_FOUND");
  await write(100);
  expect((await service.table("SHOW TABLES FROM gone")).rows).toEqual([]);
});

test("a series of text takes values that no new series would", async () => {
  await service.tree("CREATE TIMESERIES root.warm.mixed.v TEXT");
  await service.tree("INSERT INTO root.warm.mixed(time, v) VALUES (1, 1.50), (2, 'a'), (3, true)");
  expect((await stored(service, "root.warm.mixed")).map(([, v]) => v)).toEqual([
    "1.50",
    "a",
    "true",
  ]);
});
