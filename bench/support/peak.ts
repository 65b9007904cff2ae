/** The most memory that an isolate holds while it works. */
import { setTimeout as sleep } from "node:timers/promises";
import { ISOLATE_BYTES } from "../../core/limits.ts";
import type { Inspect } from "./inspector.ts";

export const ISOLATE_MB = ISOLATE_BYTES / 1e6;
const SAMPLE_PAUSE_MS = 100;
/** The profile itself is not wanted, so it is kept next to empty. */
const SAMPLING_INTERVAL_BYTES = 2 ** 30;

/** The heap and the buffers outside it, both of which count against an isolate's limit. */
async function liveMegabytes(inspect: Inspect): Promise<number> {
  // A local workerd has no limit, so it lets garbage pile up that production would collect.
  // It never answers `collectGarbage`, but V8 also collects before it gives a sampling profile.
  // Buffers are freed in the background, which the second collection waits for.
  // All three are sent at once, so that no work of the isolate comes between them.
  const [, , usage] = await Promise.all([
    inspect("HeapProfiler.getSamplingProfile"),
    inspect("HeapProfiler.getSamplingProfile"),
    inspect<{ usedSize: number; backingStorageSize: number }>("Runtime.getHeapUsage"),
  ]);
  return (usage.usedSize + usage.backingStorageSize) / 1e6;
}

/** The isolate answers only between turns, so what lives within one turn is not seen. */
export async function peakDuring(inspect: Inspect, work: () => Promise<unknown>): Promise<number> {
  await inspect("HeapProfiler.startSampling", { samplingInterval: SAMPLING_INTERVAL_BYTES });
  let [peak, working] = [0, true];
  const sample = async (): Promise<void> => {
    for (; working; await sleep(SAMPLE_PAUSE_MS))
      peak = Math.max(peak, await liveMegabytes(inspect));
  };
  await Promise.all([sample(), work().finally(() => (working = false))]);
  await inspect("HeapProfiler.stopSampling");
  return peak;
}
