import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { reading } from "../../support/mqtt.ts";
import { eventually, startService } from "../../support/service.ts";
import { StreamDevice } from "../../support/write-stream.ts";
import { drain, range, subscribe } from "./support.ts";

const DEVICES = 6;
const WINDOW = 20;
const KILLS = 3;
/** A device's times and values count up from its number times this. */
const SPAN = 1_000_000;

test("devices that resend after each kill have every message stored once, and in order", {
  timeout: 120_000,
}, async () => {
  const service = await startService();
  onTestFinished(() => service.stop());
  await service.tree("CREATE DATABASE root.killed WITH DATA_REGION_GROUP_NUM=2");
  const subscription = await subscribe(service, "root.killed");
  const answered = Array(DEVICES).fill(0);
  const sent = Array(DEVICES).fill(0);
  let goesOn = true;

  const run = async (number: number, device: StreamDevice): Promise<void> => {
    const send = (sequence) =>
      device.send(reading(`root.killed.d${number}`, number * SPAN + sequence), sequence);
    for (let next = answered[number] + 1; next <= sent[number]; next++) send(next);
    while (goesOn || answered[number] < sent[number]) {
      while (goesOn && sent[number] - answered[number] < WINDOW) send(++sent[number]);
      const answer = await Promise.race([device.next().catch(() => null), device.closed]);
      if (!answer?.sequence) return;
      expect(answer).toMatchObject({ type: "stored", sequence: ++answered[number] });
    }
    device.socket.close();
  };
  const devices = range(DEVICES).map(async (number) => {
    const query = { producer: String(number).repeat(32) };
    while (goesOn || answered[number] < sent[number]) {
      const device = await StreamDevice.open(service.url, { query }).catch(() => null);
      await (device ? run(number, device) : sleep(50));
    }
  });

  for (let kills = 0; kills <= KILLS; kills++) {
    const before = [...answered];
    await eventually(
      () => expect(answered.every((it, at) => it > before[at] + WINDOW)).toBe(true),
      30_000,
    );
    if (kills < KILLS) await service.restart();
  }
  goesOn = false;
  await Promise.all(devices);
  const times = (await drain(service, subscription)).map(([time]) => time);
  for (const [number, count] of sent.entries()) {
    expect(times.filter((time) => Math.floor(time / SPAN) === number)).toEqual(
      range(count, number * SPAN + 1),
    );
  }
});
