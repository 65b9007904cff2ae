import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../core/errors.ts";
import { BODY_BYTES_MAX } from "../../core/limits.ts";
import type { Section } from "../section.ts";
import { writeWhile } from "../support/contender.ts";
import type { Headrace } from "../support/headrace.ts";
import { withInspectedHeadrace } from "../support/inspector.ts";
import { ISOLATE_MB, peakDuring } from "../support/peak.ts";
import {
  type Batch,
  binaryTablets,
  DATABASE,
  jsonTablets,
  type Source,
} from "../support/sensors.ts";

/** Sorting the rows of one such device takes most of what a query may hold. */
const STORED = { devices: 4, tablets: 1000 };
const PRESSURE_MS = 20_000;
const RETRY_MS = 200;
const [JSON_HEAD, JSON_TAIL] = ['{"tablets":[', "]}"];

/** As many of a writer's tablets as one body holds. */
function fullBody(source: Source, writer: number): Batch {
  const first = source(writer);
  const count = Math.floor((0.97 * BODY_BYTES_MAX) / first.body.length);
  const bodies = Array.from({ length: count }, () => source(writer).body);
  const tablets = (): string[] =>
    bodies.map((body) => String(body).slice(JSON_HEAD.length, -JSON_TAIL.length));
  const body = first.contentType.endsWith("json")
    ? Buffer.from(JSON_HEAD + tablets().join() + JSON_TAIL)
    : Buffer.concat(bodies);
  return { ...first, body, points: count * first.points };
}

/** Each kind of work, with a step for each of its clients. */
async function workOn(headrace: Headrace): Promise<Record<string, (() => Promise<unknown>)[]>> {
  const stored = binaryTablets();
  const fromLog = await headrace.subscribe("log", "incremental");
  for (let device = 0; device < STORED.devices; device++) {
    const goesOn = (started: number): boolean => started < STORED.tablets / STORED.devices;
    await writeWhile(headrace, () => stored(device), 1, goesOn);
  }
  await headrace.sql("FLUSH");
  const fromFiles = await headrace.subscribe("files", "live");
  // Short decimals grow most when they are parsed, and noise does not shrink when it is packed.
  const sources = [jsonTablets(), binaryTablets(undefined, "all")];
  const read = (subscription: string) => async () =>
    (await headrace.poll(subscription, RETRY_MS)).commit();
  return {
    "16 MiB writes": [0, 1, 2, 3].map(
      (at) => () => headrace.write(fullBody(sources[at % 2], STORED.devices + at)),
    ),
    "FLUSH and COMPACT": [
      () => headrace.sql("FLUSH").then(() => headrace.sql("COMPACT").then(() => sleep(RETRY_MS))),
    ],
    "polls that catch up": [read(fromLog), read(fromFiles)],
    "large sorts": [() => headrace.sql(`SELECT * FROM ${DATABASE}.d0 ORDER BY s0 OFFSET 249990`)],
    scans: [
      () => headrace.sql(`SELECT count(*) FROM ${DATABASE}.d1 WHERE s0 + s1 > s2 - s3`),
      () => headrace.sql(`SELECT count(*) FROM ${DATABASE}.* WHERE s4 > s5 - s6 ALIGN BY DEVICE`),
    ],
  };
}

async function repeat(
  step: () => Promise<unknown>,
  counts: { done: number; refused: number },
): Promise<void> {
  for (const end = performance.now() + PRESSURE_MS; performance.now() < end; ) {
    try {
      await step();
      counts.done++;
    } catch (error) {
      if (!messageOf(error).includes("OVERLOADED")) throw error;
      counts.refused++;
      await sleep(RETRY_MS);
    }
  }
}

export const pressure: Section = {
  name: "pressure",
  summary: "the isolate's peak under 16 MiB writes, flushes, merges, readers and queries together",
  fullOnly: true,
  run: () =>
    withInspectedHeadrace(async (headrace, inspect) => {
      const work = Object.entries(await workOn(headrace));
      const rows = Object.fromEntries(work.map(([name]) => [name, { done: 0, refused: 0 }]));
      const peak = await peakDuring(inspect, () =>
        Promise.all(work.flatMap(([name, steps]) => steps.map((step) => repeat(step, rows[name])))),
      );
      return [
        {
          name: "all at once fits an isolate",
          unit: "MB",
          ours: { name: "Headrace", samples: [peak] },
          against: { name: "an isolate's limit", samples: [ISOLATE_MB] },
          target: { atMost: 1 },
        },
        { name: "what went on meanwhile", rows },
      ];
    }),
};
