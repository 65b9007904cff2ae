import type { Database } from "../../core/catalog/schema.ts";
import type { DataSource, Stretch } from "../../core/data-source.ts";
import type { DeviceId } from "../../core/device.ts";
import { isUnder } from "../../core/path.ts";
import { ALL_TIME } from "../../core/time.ts";
import type { Env } from "../../platform/env.ts";
import { QueriedRegions } from "../../rpc/region-queries.ts";
import { regionsHolding, regionsOf } from "../regions.ts";
import { queryReader } from "./reader.ts";

/** The regions of a table-model database that hold `devices`, or all for null. */
export async function* tableSources(
  env: Env,
  database: Database,
  devices: readonly DeviceId[] | null,
  replica?: string,
): AsyncGenerator<DataSource> {
  const reader = queryReader(env, [database], replica);
  try {
    yield pausing()({
      async *devices(request) {
        const source = await reader.table(
          database.name,
          request.table as string,
          devices,
          request.range,
        );
        yield* source.devices(request);
      },
    });
  } finally {
    reader.close();
  }
}

/** The regions that hold `devices`. */
export async function* treeSources(
  env: Env,
  databases: readonly Database[],
  { devices }: { devices: readonly string[]; together: boolean },
  replica?: string,
): AsyncGenerator<DataSource> {
  const withPauses = pausing();
  const queried = new QueriedRegions(env);
  try {
    for (const database of databases) {
      const paths =
        database.model === "tree" ? devices.filter((it) => isUnder(it, database.name)) : [];
      if (paths.length === 0) continue;
      const regions = regionsHolding(await regionsOf(env, database, replica), database, paths);
      const request = { catalogVersion: database.version, range: ALL_TIME, paths };
      for (const source of await queried.open(regions.map((region) => ({ ...request, region })))) {
        if (source) yield withPauses(source);
      }
    }
  } finally {
    queried.close();
  }
}

// A local workerd looks at its sockets only when a timer makes it. Under a long query it would
// answer nobody, and afterwards close as idle the connections on which requests were waiting.

const WORK_MS_MAX = 50;

/** Gives a function for one query's sources, whose reads then let other requests in now and then. */
export function pausing(): (source: DataSource) => DataSource {
  let pauseAt = Date.now() + WORK_MS_MAX;
  async function* paused(stretches: AsyncIterable<Stretch>): AsyncGenerator<Stretch> {
    for await (const stretch of stretches) {
      if (Date.now() >= pauseAt) {
        await scheduler.wait(0);
        pauseAt = Date.now() + WORK_MS_MAX;
      }
      yield stretch;
    }
  }
  return (source) => ({
    async *devices(request) {
      for await (const device of source.devices(request)) {
        yield { ...device, stretches: (scan) => paused(device.stretches(scan)) };
      }
    },
  });
}
