import type { Section } from "../section.ts";
import { TABLET_WRITERS, writeWhile } from "../support/contender.ts";
import { withInspectedHeadrace } from "../support/inspector.ts";
import { ISOLATE_MB, peakDuring } from "../support/peak.ts";
import { binaryTablets } from "../support/sensors.ts";

const SMALL_POINTS = 5e6;
const LARGE_POINTS = 50e6;

export const memory: Section = {
  name: "memory",
  summary: "the isolate's peak while a region is written, compacted and queried",
  fullOnly: true,
  run: () =>
    withInspectedHeadrace(async (headrace, inspect) => {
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
