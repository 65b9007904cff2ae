import { type Cost, LargeRegion } from "../../test/support/large-region.ts";
import { startService } from "../../test/support/service.ts";
import type { Comparison, Section, Table } from "../section.ts";

const [FEW, MANY] = [10_000, 1_000_000];

function shown(costs: Record<string, Cost>): Table["rows"] {
  return Object.fromEntries(
    Object.entries(costs).map(([name, { rowsRead, bytes, calls, ms }]) => [
      name,
      { "rows read": rowsRead, kilobytes: bytes / 1000, calls, milliseconds: ms },
    ]),
  );
}

export const million: Section = {
  name: "million",
  summary: "rows read and bytes sent in a region of a million files and a million devices",
  fullOnly: true,
  async run({ quick }) {
    const results: (Comparison | Table)[] = [];
    for (const model of quick ? (["table"] as const) : (["table", "tree"] as const)) {
      const service = await startService();
      try {
        const reads: number[] = [];
        for (const size of [FEW, MANY]) {
          const region = new LargeRegion(service, model, size);
          await region.fill();
          const rows: Record<string, Cost> = {};
          for (const [name, step] of Object.entries(region.steps()))
            rows[name] = await region.costOf(step);
          reads.push(Object.values(rows).reduce((sum, { rowsRead }) => sum + rowsRead, 0));
          for (const [name, step] of Object.entries(region.wholeSteps()))
            rows[name] = await region.costOf(step);
          results.push({ name: `${model}, ${size} files and devices`, rows: shown(rows) });
        }
        results.push({
          name: `${model}: all steps but the last two`,
          unit: "rows read",
          ours: { name: `${MANY}`, samples: [reads[1]] },
          against: { name: `${FEW}`, samples: [reads[0]] },
          target: { atMost: 1.5 },
        });
      } finally {
        await service.stop();
      }
    }
    return results;
  },
};
