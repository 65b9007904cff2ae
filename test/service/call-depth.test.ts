import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { CALL_DEPTH_MAX } from "../../core/limits.ts";
import { DEPTH_HEADER } from "../../formats/batch.ts";
import {
  eventually,
  type Recorder,
  type Service,
  startRecorder,
  startService,
} from "../support/service.ts";
import { DEPTH_HEADER as HARNESS_HEADER } from "../support/worker/depth.ts";
import { dropAllPipes, eventsOf, point, sinkTo, storyOf } from "./pipes/support.ts";

let service: Service;
let recorder: Recorder;
beforeAll(async () => {
  [service, recorder] = await Promise.all([startService(), startRecorder()]);
});
afterEach(() => dropAllPipes(service));
afterAll(() => Promise.all([service.stop(), recorder.stop()]));

const createPipe = (name: string, sink = sinkTo(recorder, name)) =>
  service.ok("POST", "/v1/pipes", {
    name,
    source: { path: `root.${name}.**`, inclusion: "data" },
    sink: { ...sink, "batch.enable": "false" },
  });
// Only the recorder is watched, since asking for status would make the objects shallow again.
const received = (name: string, count: number) =>
  eventually(() => expect(eventsOf(recorder, name)).toHaveLength(count));
const deepest = async () => Math.max(...(await service.counters()).objects.map((it) => it.depth));

test("a backlog of barriers is delivered in order, and goes no deeper than the bound", async () => {
  await createPipe("barriers");
  await service.ok("POST", "/v1/pipes/barriers/stop", {});
  for (let time = 0; time < 20; time++) {
    await service.write(point("root.barriers.d", time, time));
    await service.tree(`DELETE FROM root.barriers.d.s WHERE time = ${time}`);
  }
  await service.resetCounters();
  await service.ok("POST", "/v1/pipes/barriers/start", {});
  await received("barriers", 40);
  expect(storyOf(eventsOf(recorder, "barriers"))).toEqual(
    Array.from({ length: 20 }, (_, at) => [`${at}=${at}`, expect.stringMatching(/^DELETE/)]).flat(),
  );
  expect(await deepest()).toBeLessThanOrEqual(CALL_DEPTH_MAX);
});

test("writes and their delivery stay under the bound, so that no call is held back", async () => {
  await createPipe("steady");
  await service.write(point("root.steady.d", 0, 0));
  await received("steady", 1);
  await service.resetCounters();
  for (let time = 1; time <= 30; time++) {
    await service.write(point("root.steady.d", time, time));
    await received("steady", time + 1);
  }
  expect(await deepest()).toBeLessThan(CALL_DEPTH_MAX);
});

test("what arrives deep from another deployment is passed on from a fresh start", async () => {
  const sink = { sink: "headrace-sink", url: `${recorder.url}/onward` };
  await createPipe("onward", sink);
  const headers = { [DEPTH_HEADER]: `${CALL_DEPTH_MAX}`, [HARNESS_HEADER]: `${CALL_DEPTH_MAX}` };
  await service.resetCounters();
  await service.ok("POST", "/v1/write", { tablets: [point("root.onward.d", 1, 1)] }, { headers });
  const sent = await eventually(() => {
    const request = recorder.requests.find(({ path }) => path.startsWith("/onward"));
    expect(request).toBeDefined();
    return request;
  });
  expect(await deepest()).toBe(CALL_DEPTH_MAX + 2);
  const counted = sent.headers[HARNESS_HEADER.toLowerCase()];
  expect(Number(counted)).toBeLessThanOrEqual(CALL_DEPTH_MAX);
  expect(sent.headers[DEPTH_HEADER.toLowerCase()]).toBe(counted);
});
