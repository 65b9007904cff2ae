import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { connectAsync } from "mqtt";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { type Gateway, startGateway } from "../../../cli/gateway/gateway.ts";
import { Client } from "../../support/client.ts";
import { examplesOf, runShell } from "../../support/manual.ts";
import { Device, reading } from "../../support/mqtt.ts";
import { eventually, type Service, startService } from "../../support/service.ts";
import { sharedIotdb } from "../support/iotdb.ts";
import { debianPackages, pythonWith, run } from "../support/tools.ts";

const HOST = "127.0.0.1";
const ROOT = { username: "root", password: "root" };

let service: Service;
let gateway: Gateway;
let secure: Gateway;
let tlsCert: string;
beforeAll(async () => {
  await debianPackages(["mosquitto-clients"]);
  service = await startService();
  const args = `req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:${HOST} -keyout key.pem -out cert.pem`;
  await run("openssl", args.split(" "), { cwd: service.dataDir });
  tlsCert = join(service.dataDir, "cert.pem");
  const options = { url: service.url, host: HOST, mqttPort: 0 };
  gateway = await startGateway(options);
  secure = await startGateway({ ...options, tlsCert, tlsKey: join(service.dataDir, "key.pem") });
});
afterAll(async () => {
  await Promise.all([gateway?.stop(), secure?.stop()]);
  await service?.stop();
});

const rows = async (sql: string) => (await service.tree(sql)).rows;

describe("mosquitto's clients", () => {
  const mosquitto = (program: string, args: string[], input?: string, { ports } = gateway) =>
    run(
      `mosquitto_${program}`,
      ["-d", "-h", HOST, "-p", `${ports.mqtt}`, "-u", "root", "-P", "root", ...args],
      {
        input,
        timeoutMs: 30_000,
      },
    );

  test.for(["31 1", "311 0", "311 1", "311 2", "5 0", "5 1"])(
    "publish at version and QoS %s",
    async (given) => {
      const [version, qos] = given.split(" ");
      const device = `root.mosquitto.v${version}q${qos}`;
      const lines = Array.from(
        { length: 100 },
        (_, time) => `${JSON.stringify(reading(device, time))}\n`,
      );
      await mosquitto("pub", ["-V", version, "-q", qos, "-t", "any", "-l"], lines.join(""));
      const check = async () =>
        expect(await rows(`SELECT count(v) FROM ${device}`)).toEqual([[100]]);
      await (qos === "0" ? eventually(check) : check());
    },
  );

  test("publish lines over TLS", async () => {
    const args = [
      "--cafile",
      tlsCert,
      "-q",
      "1",
      "-t",
      "Secure/a",
      "-m",
      'm,id=a v=1i,s="x" 1\nm,id=b v=2i 2',
    ];
    await mosquitto("pub", args, undefined, secure);
    expect((await service.table("SELECT * FROM secure.m ORDER BY id")).rows).toEqual([
      [1, "a", 1, "x"],
      [2, "b", 2, null],
    ]);
  });

  test("are refused what is left out, and a wrong password", async () => {
    const publish = (...args: string[]) =>
      mosquitto("pub", ["-t", "a", "-m", "bad", "-q", "1", ...args]);
    await expect(publish("-P", "wrong")).rejects.toThrow("bad user name or password");
    await expect(publish("-V", "5", "--will-topic", "w")).rejects.toThrow(
      "Implementation specific error",
    );
    expect(await publish("-V", "5")).toContain("RC:153");
    expect(await publish("-V", "5", "-r")).toContain("r0");
    expect(await mosquitto("sub", ["-t", "#"])).toContain("Subscribed (mid: 1): 128");
    const { rejections } = await service.ok("GET", "/v1/rejections");
    expect(rejections).toContainEqual(
      expect.objectContaining({ code: "CREDENTIALS_WRONG", user: "root" }),
    );
  });

  test("run the manual's commands", async () => {
    const blocks = examplesOf("docs/guides/mqtt.md", "sh", service.url).filter((it) =>
      it.startsWith("mosquitto_pub"),
    );
    await runShell(
      blocks.join("").replaceAll("-p 1883", `-p ${gateway.ports.mqtt}`),
      service.dataDir,
    );
    expect(await rows("SELECT rpm, ok FROM root.farm.p1")).toEqual([[1000, 1450, true]]);
    expect((await service.table("SELECT * FROM plant.pumps")).rows).toEqual([
      [1000, "p1", "m2", 1450, true],
    ]);
  });
});

test.for(["tcp 311", "tcp 5", "websockets 311", "websockets 5"])("paho over %s", async (given) => {
  const [transport, version] = given.split(" ");
  const python = await pythonWith("paho", ["paho-mqtt==2.1.0"]);
  const port = transport === "tcp" ? `${gateway.ports.mqtt}` : new URL(service.url).port;
  const device = `root.paho.${transport}${version}`;
  const script = fileURLToPath(new URL("device.py", import.meta.url));
  expect(JSON.parse(await run(python, [script, port, transport, version, device]))).toEqual({
    last: ["Success", version === "5" ? "Payload format invalid" : "Success", "Success"],
    refused: [true],
  });
  expect(await rows(`SELECT count(v), last_value(v) FROM ${device}`)).toEqual([[201, "Infinity"]]);
});

test.for(["mqtt 4", "mqtt 5", "mqtts 5", "ws 4", "ws 5"])("mqtt.js over %s", async (given) => {
  const [scheme, version] = given.split(" ");
  const port = {
    mqtt: gateway.ports.mqtt,
    mqtts: secure.ports.mqtt,
    ws: new URL(service.url).port,
  }[scheme];
  const options = {
    ...ROOT,
    protocolVersion: Number(version),
    ca: await readFile(tlsCert),
    reconnectPeriod: 0,
  };
  const client = await connectAsync(`${scheme}://${HOST}:${port}/mqtt`, options);
  onTestFinished(() => client.endAsync(true));
  const device = `root.js.${scheme}${version}`;
  const publish = (time: number) =>
    client.publishAsync("any", JSON.stringify(reading(device, time)), { qos: 1 });
  await Promise.all(Array.from({ length: 3000 }, (_, time) => publish(time)));
  expect(await rows(`SELECT count(v) FROM ${device}`)).toEqual([[3000]]);
  await expect(client.subscribeAsync("#")).rejects.toThrow("Subscribe error");
});

test("IoTDB's own broker stores the same of the same payloads", async () => {
  const iotdb = await sharedIotdb();
  const head = (name: string) => `"device":"root.mqttpeer.${name}"`;
  const one = (name: string, value: string) =>
    `{${head(name)},"timestamp":1,"measurements":["v"],"values":[${value}]}`;
  const values = ["1450", "-0.5e3", '"1.5"', "true", '"FALSE"', '"on"', "\"'on'\"", '"two words"'];
  const payloads = [
    ...values.map((value, at) => one(`d${at}`, value)),
    `{${head("rows")},"timestamps":[1,"2"],"measurements":["a","b"],"values":[[1,"x"],[2,"null"]],"more":1}`,
    `[${one("first", "1")},${one("second", "2")}]`,
    "{device:'root.mqttpeer.loose',timestamp:3,measurements:[a,'b'],values:[1,on]}",
    ...[
      ["i", '"7"'],
      ["l", "9007199254740993"],
      ["f", "1.25"],
      ["s", "1.50"],
    ].map(([name, value]) => one("typed", value).replace('["v"]', `["${name}"]`)),
  ];
  const [theirs, ours] = [
    [new Client(iotdb.restUrl), iotdb.mqttPort],
    [service, gateway.ports.mqtt],
  ].map(async ([client, port]: [Client, number]) => {
    const sql = "CREATE ALIGNED TIMESERIES root.mqttpeer.typed(i INT32, l INT64, f FLOAT, s TEXT)";
    await client.ok("POST", "/rest/v2/nonQuery", { sql });
    const device = await Device.open(port);
    onTestFinished(() => void device.stream.destroy());
    await device.logIn();
    for (const payload of payloads)
      expect(await device.ask(payload)).toMatchObject({ cmd: "puback" });
    return async () => {
      const { values } = await client.ok("POST", "/rest/v2/query", {
        sql: "SELECT LAST ** FROM root.mqttpeer",
      });
      return values[0].map((path, at) => `${path} ${values[1][at]} ${values[2][at]}`).sort();
    };
  });
  const stored = await (await ours)();
  expect(stored).toHaveLength(values.length + 10);
  // IoTDB acknowledges before it writes.
  await eventually(async () => expect(await (await theirs)()).toEqual(stored));
});
