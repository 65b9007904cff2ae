import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { CALL_DEPTH_MAX } from "../../core/limits.ts";
import { depthAfter, ObjectDepth } from "../../platform/call-depth.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function deepObject() {
  const alarms: number[] = [];
  const storage = { getAlarm: async () => null, setAlarm: async (at: number) => alarms.push(at) };
  const depth = new ObjectDepth(storage as unknown as DurableObjectStorage);
  depth.enter(CALL_DEPTH_MAX);
  return { depth, alarms };
}

test("a shallower request lets calls go, and no alarm is set", async () => {
  const { depth, alarms } = deepObject();
  const held = depth.holdUp;
  depth.enter(CALL_DEPTH_MAX - 1);
  await held;
  expect([depth.holdUp, alarms]).toEqual([null, []]);
});

test("an alarm that is lost is set again", async () => {
  const { depth, alarms } = deepObject();
  const held = depth.holdUp;
  await vi.advanceTimersByTimeAsync(1500);
  expect(alarms).toHaveLength(2);
  await depth.alarm(() => {});
  await held;
  expect(depth.value).toBe(1);
});

test("a handler that is held back outlives its invocation, and the next one follows it", async () => {
  const { depth, alarms } = deepObject();
  const steps: string[] = [];
  const first = depth.alarm(async () => {
    depth.enter(CALL_DEPTH_MAX);
    await depth.holdUp;
    steps.push("first");
  });
  await vi.advanceTimersByTimeAsync(10);
  await first;
  expect([steps, alarms.length]).toEqual([[], 1]);
  await depth.alarm(() => steps.push("second"));
  expect(steps).toEqual(["first", "second"]);
});

test.for([
  ["3", 4],
  ["999", CALL_DEPTH_MAX + 1],
  ["-5", 1],
  ["deep", 1],
] as const)("a request that says it comes from depth %s is at %i", ([header, value]) => {
  expect(depthAfter(header).value).toBe(value);
});
