/** A growth at the usual sizes of steps and pages, with more devices than one page or one list has. */
import { expect, test } from "vitest";
import { point, service, useService } from "../subscriptions/support.ts";
import { grow } from "./support.ts";

useService();

const FLEET = Array.from({ length: 2500 }, (_, at) => `fleet.d${at}`);
const WRITERS = 4;
const counted = async (sql: string) => Number((await service.tree(sql)).rows[0].at(-1));

test("writers and listings go on, and each device and point is there once", async () => {
  await service.write(...FLEET.map((device) => point(device, 0, 0)));
  await service.tree("FLUSH");
  let [isGrown, time] = [false, 0];
  const write = async () => {
    while (!isGrown) {
      const now = ++time;
      await service.write(point(FLEET[now % FLEET.length], now, now));
    }
  };
  const list = async () => {
    while (!isGrown) expect(await counted("COUNT DEVICES root.fleet.**")).toBe(FLEET.length);
  };
  const busy = Promise.all([...Array.from({ length: WRITERS }, write), list()]);
  await grow(service, "root.fleet", 4).finally(() => {
    isGrown = true;
  });
  await busy;

  expect(await counted("COUNT TIMESERIES root.fleet.**")).toBe(FLEET.length);
  const { rows } = await service.tree("SELECT * FROM root.fleet.** ALIGN BY DEVICE");
  expect(rows).toHaveLength(FLEET.length + time);
  const { body } = await service.request("GET", "/v1/export?path=root.fleet.**&layout=device");
  expect(body.trim().split("\n")).toHaveLength(1 + FLEET.length + time);
});
