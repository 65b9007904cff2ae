import { setTimeout as sleep } from "node:timers/promises";
import type { Section } from "../section.ts";
import { TABLET_WRITERS, writeWhile } from "../support/contender.ts";
import { type Inspect, withInspectedHeadrace } from "../support/inspector.ts";
import { binaryTablets } from "../support/sensors.ts";

const SMALL_POINTS = 5e6;
const LARGE_POINTS = 50e6;
const ISOLATE_MB = 128;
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
async function peakDuring(inspect: Inspect, work: () => Promise<unknown>): Promise<number> {
  let [peak, working] = [0, true];
  const sample = async (): Promise<void> => {
    for (; working; await sleep(SAMPLE_PAUSE_MS))
      peak = Math.max(peak, await liveMegabytes(inspect));
  };
  await Promise.all([sample(), work().finally(() => (working = false))]);
  return peak;
}

export const memory: Section = {
  name: "memory",
  summary: "the isolate's peak while a region is written, compacted and queried",
  fullOnly: true,
  run: () =>
    withInspectedHeadrace(async (headrace, inspect) => {
      await inspect("HeapProfiler.startSampling", { samplingInterval: SAMPLING_INTERVAL_BYTES });
      const source = binaryTablets();
      const growTo = async (points: number): Promise<{ name: string; samples: number[] }> => {
        const peak = await peakDuring(inspect, async () => {
          await writeWhile(headrace, source, TABLET_WRITERS, () => headrace.pointsWritten < points);
          await headrace.sql("FLUSH");
          await headrace.sql("COMPACT");
          await headrace.pointsStored();
        });
        return { name: `Headrace, ${points / 1e6} M points`, samples: [peak] };
      };
      const small = await growTo(SMALL_POINTS);
      const ours = await growTo(LARGE_POINTS);
      const limit = { name: "an isolate's limit", samples: [ISOLATE_MB] };
      return [
        { name: "ten times the points", unit: "MB", ours, against: small, target: { atMost: 1.5 } },
        { name: "fits an isolate", unit: "MB", ours, against: limit, target: { atMost: 1 } },
      ];
    }),
};
