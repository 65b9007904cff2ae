import type { Database } from "../../core/catalog/schema.ts";
import type { DataSource } from "../../core/query/source.ts";
import type { RegionRef } from "../../core/region.ts";
import type { Env } from "../../durable-objects/common/env.ts";
import { openSource } from "../../durable-objects/region/source.ts";

export async function sourcesOf(
  env: Env,
  database: Database,
  regions: readonly RegionRef[],
): Promise<DataSource[]> {
  const opened = await Promise.all(
    regions.map((region) => openSource(env, region, database.version)),
  );
  return opened.flatMap((it) => it?.source ?? []);
}
