import { deepEqual } from "node:assert";
import type { Model } from "../../core/tablet.ts";
import type { Comparison, Effort, Section } from "../section.ts";
import { withWorker } from "../support/contender.ts";
import { Headrace } from "../support/headrace.ts";

const SIZES = [10_000, 100_000];
const SITES = 10;
const DEVICES_PER_WRITE = 2000;
/** A prime, so that repeats go all over the fleet. */
const STRIDE = 7919;

interface Fleet {
  readonly name: string;
  readonly size: number;
}

/** Its text for a database and a device, and how many rows it gives at least. */
type Statement = readonly [sql: (database: string, device: number) => string, rows: number];

const idOf = (device: number): string => `d${String(device).padStart(6, "0")}`;
const siteOf = (device: number): string => `s${device % SITES}`;
const tagsOf = (device: number): string => `site = '${siteOf(device)}' AND id = '${idOf(device)}'`;
const pathOf = (database: string, device: number): string =>
  `root.${database}.${siteOf(device)}.${idOf(device)}`;

const STATEMENTS: Record<Model, Record<string, Statement>> = {
  table: {
    "one device, first read": [(db, at) => `SELECT * FROM ${db}.t WHERE ${tagsOf(at)}`, 1],
    "its last value": [(db, at) => `SELECT last(v) FROM ${db}.t WHERE ${tagsOf(at)}`, 1],
    "one by its last tag": [(db, at) => `SELECT * FROM ${db}.t WHERE id = '${idOf(at)}'`, 1],
    "LIMIT 10": [(db) => `SELECT * FROM ${db}.t LIMIT 10`, 10],
    "LIMIT 10 of a site": [
      (db, at) => `SELECT * FROM ${db}.t WHERE site = '${siteOf(at)}' LIMIT 10`,
      10,
    ],
    "SHOW DEVICES LIMIT 10": [(db) => `SHOW DEVICES FROM ${db}.t LIMIT 10`, 10],
    "with OFFSET 100": [(db) => `SHOW DEVICES FROM ${db}.t OFFSET 100 LIMIT 10`, 10],
  },
  tree: {
    "one device, first read": [(db, at) => `SELECT * FROM ${pathOf(db, at)}`, 1],
    "its last value": [(db, at) => `SELECT LAST v FROM ${pathOf(db, at)}`, 1],
    "one by its last node": [(db, at) => `SELECT v FROM root.${db}.*.${idOf(at)}`, 1],
    "LIMIT 10 by device": [(db) => `SELECT * FROM root.${db}.** LIMIT 10 ALIGN BY DEVICE`, 10],
    "LAST with LIMIT 10": [(db) => `SELECT LAST * FROM root.${db}.** LIMIT 10`, 10],
    "SLIMIT 10": [(db) => `SELECT * FROM root.${db}.** LIMIT 10 SLIMIT 10`, 1],
    "SHOW DEVICES LIMIT 10": [(db) => `SHOW DEVICES root.${db}.** LIMIT 10`, 10],
    "with OFFSET 100": [(db) => `SHOW DEVICES root.${db}.** LIMIT 10 OFFSET 100`, 10],
    "SHOW TIMESERIES LIMIT 10": [(db) => `SHOW TIMESERIES root.${db}.** LIMIT 10`, 10],
  },
};

/** One reading of each of `devices`. */
function write(
  { http }: Headrace,
  model: Model,
  database: string,
  devices: readonly number[],
  time: number,
): Promise<unknown> {
  const field = (values: readonly number[]): object => ({
    name: "v",
    type: "DOUBLE",
    category: "FIELD",
    values,
  });
  const label = (name: string, category: string, of: (device: number) => string): object => ({
    name,
    type: "STRING",
    category,
    values: devices.map(of),
  });
  const labels = [
    label("site", "TAG", siteOf),
    label("id", "TAG", idOf),
    label("model", "ATTRIBUTE", () => "m1"),
  ];
  const tablets =
    model === "table"
      ? [
          {
            model,
            database,
            table: "t",
            timestamps: devices.map(() => time),
            columns: [...labels, field(devices)],
          },
        ]
      : devices.map((at) => ({
          model,
          device: pathOf(database, at),
          timestamps: [time],
          columns: [field([at])],
        }));
  return http.json("POST", "/v1/write", { tablets });
}

/** The fleets take turns, so that the machine's drift meets both. */
async function compare(
  name: string,
  fleets: readonly Fleet[],
  { quick }: Effort,
  run: (database: string, device: number) => Promise<unknown>,
): Promise<Comparison> {
  const [warmUp, timed] = quick ? [2, 3] : [10, 21];
  const sides = fleets.map(({ size }) => ({ name: `${size} devices`, samples: [] as number[] }));
  for (let repeat = 0; repeat < warmUp + timed; repeat++) {
    for (const [at, fleet] of fleets.entries()) {
      const start = performance.now();
      await run(fleet.name, (STRIDE * repeat) % fleet.size);
      if (repeat >= warmUp) sides[at].samples.push(performance.now() - start);
    }
  }
  return { name, unit: "ms", ours: sides[1], against: sides[0], target: { atMost: 2 } };
}

async function measure(
  headrace: Headrace,
  model: Model,
  regions: number,
  effort: Effort,
): Promise<Comparison[]> {
  const fleets = SIZES.map((size) => ({ name: `fleet${size}`, size }));
  const results: Comparison[] = [];
  const label = (state: string, name: string): string => `${model}/${regions}, ${state}: ${name}`;
  const writeEvery = async (step: number, time: number): Promise<void> => {
    for (const { name, size } of fleets) {
      const all = Array.from({ length: size / step }, (_, at) => step * at);
      while (all.length > 0)
        await write(headrace, model, name, all.splice(0, DEVICES_PER_WRITE), time);
    }
  };
  const query = async (state: string): Promise<void> => {
    for (const [name, [sql, rows]] of Object.entries(STATEMENTS[model])) {
      const run = async (database: string, device: number): Promise<void> => {
        const text = sql(database, device);
        const { length } = await headrace.sql(text, model);
        deepEqual([text, Math.min(length, rows)], [text, rows]);
      };
      results.push(await compare(label(state, name), fleets, effort, run));
    }
  };
  for (const { name } of fleets) {
    const property = `DATA_REGION_GROUP_NUM=${regions}`;
    const database =
      model === "table" ? `${name} WITH (${property})` : `root.${name} WITH ${property}`;
    await headrace.sql(`CREATE DATABASE ${database}`, model);
  }
  await writeEvery(1, 1);
  if (!effort.quick) await query("as written");
  await headrace.sql("FLUSH", model);
  await query("flushed");
  await writeEvery(SITES, 2);
  if (!effort.quick) await query("a tenth unflushed");
  const writeOne = (database: string, device: number): Promise<unknown> =>
    write(headrace, model, database, [device], 3);
  return [...results, await compare(label("flushed", "a write"), fleets, effort, writeOne)];
}

export const devices: Section = {
  name: "devices",
  summary: "one device, LIMIT 10 and listings, at 10,000 and 100,000 devices, in 1 and 4 regions",
  fullOnly: true,
  async run(effort) {
    const results: Comparison[] = [];
    for (const model of ["table", "tree"] as const) {
      for (const regions of effort.quick ? [1] : [1, 4]) {
        await withWorker({}, async (url) => {
          const headrace = new Headrace(url);
          const measured = measure(headrace, model, regions, effort);
          results.push(...(await measured.finally(() => headrace.http.close())));
        });
      }
    }
    return results;
  },
};
