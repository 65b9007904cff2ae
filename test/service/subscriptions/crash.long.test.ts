import { expect, test } from "vitest";
import { Headrace } from "../../../clients/typescript/index.ts";
import { eventually } from "../../support/service.ts";
import { point, service, subscribed, upTo, useService } from "./support.ts";

useService();

const KILLS = 2;
const WRITES_BETWEEN_KILLS = 100;

test("under 8 writers and 3 consumers, SIGKILL loses no point and undoes no commit", async () => {
  await service.tree("CREATE DATABASE root.crash WITH DATA_REGION_GROUP_NUM=3");
  const subscription = await subscribed("crash", {}, { maxAttempts: 100 });
  const acknowledged = new Set();
  const committed = new Set();
  const repeated = [];
  const stop = new AbortController();
  let isWriting = true;
  let nextTime = 0;

  // No retries: a write is stored at most once, so a point that comes twice was delivered twice.
  const writers = upTo(8).map(async (writer) => {
    const client = new Headrace({ url: service.url, password: "root", retryMs: 0 });
    while (isWriting) {
      const time = ++nextTime;
      await client.write([point(`crash.d${writer}`, time)]).then(
        () => acknowledged.add(BigInt(time)),
        () => eventually(() => service.ok("GET", "/ping")),
      );
    }
  });
  // Two stream and one polls.
  const consumers = [undefined, undefined, null].map(async (WebSocket) => {
    const client = new Headrace({ url: service.url, password: "root", WebSocket });
    const terms = { topic: "crash", group: "g", leaseMs: 5000, waitMs: 500, signal: stop.signal };
    for await (const message of client.subscribe(terms)) {
      const times = message.tablets.flatMap(({ timestamps }) => timestamps);
      repeated.push(...times.filter((time) => committed.has(time)));
      if (await message.ack()) for (const time of times) committed.add(time);
    }
  });

  try {
    for (let kills = 0; kills <= KILLS; kills++) {
      const [writes, commits] = [acknowledged.size + WRITES_BETWEEN_KILLS, committed.size];
      await eventually(() =>
        expect(acknowledged.size > writes && committed.size > commits).toBe(true),
      );
      if (kills < KILLS) await service.restart();
    }
    isWriting = false;
    await Promise.all(writers);
    await eventually(
      () => expect([...acknowledged].filter((time) => !committed.has(time))).toEqual([]),
      30_000,
    );
    await eventually(async () =>
      expect(await subscription.status()).toMatchObject({ lagEntries: 0, parked: 0 }),
    );
  } finally {
    isWriting = false;
    stop.abort();
    await Promise.all(consumers);
  }
  expect(repeated).toEqual([]);
  await service.restart();
  await service.advanceClock(60_000);
  expect(await subscription.poll()).toEqual([]);
});
