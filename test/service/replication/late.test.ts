/** What reaches a receiver late must not undo a drop or a deletion. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { eventually, type Service, startService } from "../../support/service.ts";
import { builtIn } from "../discovery/followers.ts";
import { pipe, recorderFor, relay, sinkTo, treeTablet } from "./support.ts";

const DONE = { remainingEvents: 0, lastError: null };

let a: Service;
let b: Service;
beforeAll(async () => {
  [a, b] = await Promise.all([startService(), startService()]);
});
afterAll(() => Promise.all([a.stop(), b.stop()]));

test("late copies of its batches neither bring it back nor enter its successor", async () => {
  const proxy = await recorderFor((request) => relay(b, request));
  const mirror = await pipe(a, "copies", { inclusion: "all" }, sinkTo(proxy));
  await a.write(treeTablet("root.copies.d", { 1: 1 }));
  await a.tree("DROP DATABASE root.copies");
  await mirror.reaches(DONE);
  const copies = [...proxy.requests];
  const arriveAgain = async () => {
    for (const copy of copies) expect(await relay(b, copy)).toMatchObject({ status: 200 });
  };
  await arriveAgain();
  expect((await b.tree("SHOW DATABASES")).rows).toEqual([]);

  await a.write(treeTablet("root.copies.d", { 2: 2 }));
  await mirror.reaches(DONE);
  await arriveAgain();
  expect((await b.tree("SELECT s FROM root.copies.d")).rows).toEqual([[2, 2]]);
});

test("a pipe that reaches its region only after the drop sends none of its files", async () => {
  const webhook = await recorderFor();
  const source = { inclusion: "all", path: "root.slow.**" };
  await a.write(treeTablet("root.slow.d", { 1: 1 }));
  await a.tree("FLUSH");
  // Its reader keeps the dropped region open.
  await a.tree("CREATE TOPIC slow");
  await a.ok("PUT", "/v1/groups/g/subscriptions/slow");
  await a.failRpc({ className: "Region", method: "attach", kind: "retryable", times: 1000 });
  const body = {
    name: "slow",
    ifNotExists: true,
    source,
    sink: { sink: "http-sink", url: webhook.url },
  };
  expect((await a.request("POST", "/v1/pipes", body)).status).toBe(503);
  await a.tree("DROP DATABASE root.slow");
  await a.clearFaults();
  await a.ok("POST", "/v1/pipes", body);
  await eventually(async () => expect(await a.ok("GET", "/v1/pipes/slow")).toMatchObject(DONE));
  const events = webhook.accepted().flatMap(({ body }) => body.events);
  expect(events.at(-1)).toEqual({ type: "schema", sql: "DELETE DATABASE root.slow" });
});

test("a deletion waits for a backfill that cannot read its files", async () => {
  const source = { inclusion: "all", ...builtIn("stalled") };
  await a.write(treeTablet("root.stalled.d", { 1: 1, 2: 2 }));
  await a.tree("FLUSH");
  const mirror = await pipe(a, "stalled", source, sinkTo(b));
  await a.failR2({ operation: "get", kind: "retryable", times: 1000 });
  await a.ok("PUT", "/v1/discovery/stalled/tables/root.stalled.**");
  await a.tree("DELETE FROM root.stalled.d.s WHERE time = 1");
  await a.write(treeTablet("root.stalled.d", { 3: 3 }));
  await mirror.reaches({ lastError: expect.stringContaining("backfill") });
  await a.clearFaults();
  await mirror.reaches(DONE);
  expect((await b.tree("SELECT s FROM root.stalled.d")).rows).toEqual([
    [2, 2],
    [3, 3],
  ]);
});
