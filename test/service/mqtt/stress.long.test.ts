import { once } from "node:events";
import { connectAsync } from "mqtt";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startGateway } from "../../../cli/gateway/gateway.ts";
import { freePort } from "../../../cli/serve/ports.ts";
import { MQTT_BACKLOG_BYTES_MAX } from "../../../core/limits.ts";
import { Device, reading } from "../../support/mqtt.ts";
import { eventually, type Service, startService } from "../../support/service.ts";
import { launch } from "../cli/run.ts";

let service: Service;
beforeAll(async () => {
  service = await startService();
});
afterAll(() => service?.stop());

test("killing the gateway or the server loses no acknowledged message, and devices carry on", {
  timeout: 180_000,
}, async () => {
  const port = await freePort();
  const start = async () => {
    const run = launch(service.url, "gateway", "--mqtt-port", `${port}`);
    await eventually(() => expect(run.stdout).toContain("MQTT is on"), 30_000);
    return run;
  };
  let gateway = await start();
  const urls = [`mqtt://127.0.0.1:${port}`, `${service.url.replace("http", "ws")}/mqtt`];
  const acknowledged = Array(8).fill(0);
  let goesOn = true;
  const devices = acknowledged.map(async (_, n) => {
    const client = await connectAsync(urls[n % 2], {
      username: "root",
      password: "root",
      protocolVersion: n < 4 ? 4 : 5,
      reconnectPeriod: 100,
      reconnectOnConnackError: true,
    });
    client.on("error", () => {});
    while (goesOn) {
      const payloads = Array.from({ length: 10 }, (_, at) =>
        reading(`root.k.d${n}`, acknowledged[n] + at),
      );
      await Promise.all(
        payloads.map((it) => client.publishAsync("t", JSON.stringify(it), { qos: 1 })),
      );
      acknowledged[n] += 10;
    }
    await client.endAsync();
  });
  const progress = () => {
    const before = [...acknowledged];
    return eventually(
      () => expect(acknowledged.filter((it, n) => it < before[n] + 30)).toEqual([]),
      40_000,
    );
  };
  for (let round = 0; round < 2; round++) {
    await progress();
    gateway.child.kill("SIGKILL");
    await gateway.ended;
    gateway = await start();
    await progress();
    await service.restart();
  }
  await progress();
  goesOn = false;
  await Promise.all(devices);
  await service.restart();
  const { rows } = await service.tree(
    "SELECT count(v), max_value(v) FROM root.k.* ALIGN BY DEVICE",
  );
  expect(rows).toEqual(acknowledged.map((count, n) => [`root.k.d${n}`, count, count - 1]));
});

test("a client that never logs in is let go", async () => {
  const gateway = await startGateway({
    url: service.url,
    host: "127.0.0.1",
    mqttPort: 0,
    timeouts: { loginMs: 200 },
  });
  onTestFinished(() => gateway.stop());
  const devices = [await Device.open(gateway.ports.mqtt), await Device.open(service.url)];
  await service.advanceClock(10_000);
  for (const device of devices) expect(await device.next()).toBeNull();
});

test("a client that never reads is let go, and others are served meanwhile", async () => {
  const gateway = await startGateway({ url: service.url, host: "127.0.0.1", mqttPort: 0 });
  onTestFinished(() => gateway.stop());
  const [deaf, other] = [
    await Device.open(gateway.ports.mqtt, 5),
    await Device.open(gateway.ports.mqtt),
  ];
  await Promise.all([deaf.logIn(), other.logIn()]);
  deaf.stream.pause();
  // Each refusal quotes its line, so the answers soon fill what the system buffers.
  while (!deaf.stream.destroyed) {
    for (let count = 0; count < 500; count++) deaf.publish("风".repeat(200));
    expect(await other.ask(reading("root.k.other", 1))).toMatchObject({ cmd: "puback" });
    if (deaf.stream.writableNeedDrain)
      await Promise.race([once(deaf.stream, "drain").catch(() => {}), deaf.closed]);
  }
  await deaf.closed;
});

/** Sends four times what a connection may hold at QoS 0, and then one more message at QoS 1. */
async function flood(target: number | string, name: string) {
  const device = await Device.open(target);
  onTestFinished(() => void device.stream.destroy());
  await device.logIn({ clientId: name });
  const last = (4 * MQTT_BACKLOG_BYTES_MAX) / 4096;
  const at = (time: number) => ({
    ...reading(`root.flood.${name}`, time),
    padding: "x".repeat(4096),
  });
  for (let time = 1; time < last; time++) device.publish(at(time), { qos: 0 });
  const answer = await device.ask(at(last));
  const stored = async () =>
    (await service.tree(`SELECT count(v), max_value(v) FROM root.flood.${name}`)).rows[0];
  return { last, answer, stored };
}

test("a flood over TCP waits while storage fails, and loses nothing", async () => {
  const gateway = await startGateway({ url: service.url, host: "127.0.0.1", mqttPort: 0 });
  onTestFinished(() => gateway.stop());
  await service.failRpc({ className: "Region", method: "append", kind: "overloaded", times: 3 });
  const { last, answer, stored } = await flood(gateway.ports.mqtt, "tcp");
  expect([answer.cmd, await stored()]).toEqual(["puback", [last, last]]);
});

test("a flood over a WebSocket is closed and listed while storage fails, and what had arrived is stored", async () => {
  await service.failRpc({
    className: "Region",
    method: "append",
    kind: "overloaded",
    times: Infinity,
  });
  const { last, answer, stored } = await flood(service.url, "ws");
  expect(answer).toBeNull();
  await service.clearFaults();
  await eventually(async () => {
    const { rejections } = await service.ok("GET", "/v1/rejections");
    expect(rejections).toContainEqual(
      expect.objectContaining({ userAgent: "MQTT client ws", code: "TOO_LARGE" }),
    );
    const [count, greatest] = await stored();
    expect([count, count > last / 5]).toEqual([greatest, true]);
  });
});
