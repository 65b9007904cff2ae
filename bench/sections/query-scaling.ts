import type { Model } from "../../core/tablet.ts";
import { headraceEngine } from "../queries/engines.ts";
import { race, repeatsOf } from "../queries/race.ts";
import { batches, DEVICES, ROWS } from "../queries/readings.ts";
import { FILTERED, LAST, NARROW, narrow, ROVING_SCANS } from "../queries/statements.ts";
import type { Comparison, Effort, Measurement, Section } from "../section.ts";
import { type Headrace, withHeadrace } from "../support/headrace.ts";
import { withInspectedHeadrace } from "../support/inspector.ts";
import { ISOLATE_MB, peakDuring } from "../support/peak.ts";

const FACTOR = 10;
const GROWTH_MAX = { atMost: 1.5 };

export const queryScaling: Section = {
  name: "query-scaling",
  summary: "a full scan's time for each point, and its memory, at 20 and 200 M points",
  fullOnly: true,
  run: () =>
    withInspectedHeadrace(async (headrace, inspect) => {
      const engine = headraceEngine(headrace);
      const queries = ROVING_SCANS.filter(({ name }) => name === FILTERED.name);
      const growTo = async (from: number, rows: number): Promise<Measurement[]> => {
        await engine.load("table", batches(from, rows));
        await engine.settle();
        const scan = (warmUp: number, timed: number): Promise<number[][][]> =>
          race([engine], { model: "table", queries, rows, repeats: { warmUp, timed } });
        const [[times]] = await scan(1, 4);
        const peak = await peakDuring(inspect, () => scan(0, 1));
        const name = `${rows} rows of each device`;
        return [
          { name, samples: times.map((ms) => (1e6 * ms) / (2 * DEVICES * rows)) },
          { name, samples: [peak] },
        ];
      };
      const small = await growTo(0, ROWS);
      const large = await growTo(ROWS, FACTOR * ROWS);
      const limit = { name: "an isolate's limit", samples: [ISOLATE_MB] };
      const target = GROWTH_MAX;
      return [
        { name: "ten times the data", unit: "ns/point", ours: large[0], against: small[0], target },
        { name: "its memory", unit: "MB", ours: large[1], against: small[1], target },
        {
          name: "fits an isolate",
          unit: "MB",
          ours: large[1],
          against: limit,
          target: { atMost: 1 },
        },
      ];
    }),
};

const FILES = 100;
const FILE_DEVICES = 10;
const FILE_ROWS = 100;

async function timesAt(
  headrace: Headrace,
  model: Model,
  files: number,
  effort: Effort,
): Promise<Measurement[]> {
  const engine = headraceEngine(headrace);
  for (let row = 0; row < files * FILE_ROWS; row += FILE_ROWS) {
    await engine.load(model, batches(row, row + FILE_ROWS, FILE_ROWS, FILE_DEVICES));
    await headrace.sql("FLUSH", model);
  }
  const plan = { model, queries: [LAST, narrow(FILE_DEVICES)], rows: files * FILE_ROWS };
  const times = await race([engine], { ...plan, repeats: repeatsOf(effort) });
  const kept = await headrace.http.json<{ files: unknown[] }>("GET", "/v1/files");
  return times.map(([samples]) => ({ name: `${kept.files.length} files`, samples }));
}

export const queryFiles: Section = {
  name: "query-files",
  summary: "the last value and a narrow range, over 100 files and over 1,000",
  fullOnly: true,
  async run(effort) {
    // No number of files is worth merging, so that all of them stay.
    const environment = { HEADRACE_TUNING: JSON.stringify({ mergeGenerations: FACTOR * FILES }) };
    const results: Comparison[] = [];
    for (const model of ["table", "tree"] as const) {
      const measure = (files: number): Promise<Measurement[]> =>
        withHeadrace((headrace) => timesAt(headrace, model, files, effort), environment);
      const few = await measure(FILES);
      const many = await measure(FACTOR * FILES);
      for (const [at, { name }] of [LAST, NARROW].entries()) {
        const sides = { ours: many[at], against: few[at] };
        results.push({ name: `${name}, ${model}`, unit: "ms", ...sides, target: GROWTH_MAX });
      }
    }
    return results;
  },
};
