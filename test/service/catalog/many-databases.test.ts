import { afterAll, beforeAll, expect, test } from "vitest";
import {
  eventually,
  type Recorder,
  type Service,
  startRecorder,
  startService,
} from "../../support/service.ts";
import { eventsOf, point, row, sinkTo, TABLE } from "../pipes/support.ts";
import { costOf, expectNoMore } from "./support.ts";

const SUBSCRIPTION = "/v1/groups/g/subscriptions/everything";

let service: Service;
let recorder: Recorder;
beforeAll(async () => {
  [service, recorder] = await Promise.all([startService(), startRecorder()]);
  await service.ok("POST", "/v1/pipes", {
    name: "all",
    source: { inclusion: "all" },
    sink: { ...sinkTo(recorder, "all"), "batch.enable": "false" },
  });
  await service.tree("CREATE TOPIC everything WITH ('path'='root.**')");
  await service.ok("PUT", SUBSCRIPTION, {});
});
afterAll(() => Promise.all([service.stop(), recorder.stop()]));

async function create(name: string) {
  await service.tree(`CREATE DATABASE root.${name}`);
  await service.write(point(`root.${name}.d`, 1, 1));
  await eventually(() =>
    expect(eventsOf(recorder, "all").map((it) => it.tablet?.device)).toContain(`root.${name}.d`),
  );
}

const poll = async (maxMessages: number) => {
  const request = { consumer: "c", maxMessages };
  const { messages } = await service.ok("POST", `${SUBSCRIPTION}/poll`, request);
  await service.ok("POST", `${SUBSCRIPTION}/commit`, { ids: messages.map(({ id }) => id) });
  return messages.flatMap(({ tablets }) => tablets.map(({ device }) => device));
};

test("under a pipe and a subscription, the 25th database costs what the third does", async () => {
  let count = 0;
  const next = () => create(`d${++count}`);
  while (count < 2) await next();
  const early = await costOf(service, next);
  while (count < 22) await next();
  const late = await costOf(service, next);
  expectNoMore(late, early);
  expect(new Set(await poll(100)).size).toBe(25);
});

test("under a pipe, the 25th table takes the calls and rows of the third", async () => {
  await service.table("CREATE DATABASE wide");
  await service.ok("POST", "/v1/pipes", {
    name: "tables",
    source: { ...TABLE, inclusion: "all" },
    sink: { ...sinkTo(recorder, "tables"), "batch.enable": "false" },
  });
  let count = 0;
  const next = async () => {
    const table = `t${++count}`;
    await service.table(`CREATE TABLE ${table} (id STRING TAG, s INT32 FIELD)`, "wide");
    await service.write(row("wide", table, "d", 1, 1));
    await eventually(() =>
      expect(eventsOf(recorder, "tables").map((it) => it.tablet?.table)).toContain(table),
    );
  };
  while (count < 2) await next();
  const early = await costOf(service, next);
  while (count < 22) await next();
  const late = await costOf(service, next);
  // A Worker's cache fetches a database with all its tables, so the bytes do grow.
  expectNoMore({ ...late, bytes: 0 }, early);
});

test("a poller finds a new database although an old one always has messages", async () => {
  await create("busy");
  await poll(100);
  await create("fresh");
  const seen = [];
  for (let time = 2; time <= 3; time++) {
    await service.write(point("root.busy.d", time, time));
    seen.push(...(await poll(100)));
  }
  expect(seen).toContain("root.fresh.d");
});
