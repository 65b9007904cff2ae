import { settingsOf } from "../../core/settings.ts";
import type { Written } from "../../core/write/receipt.ts";
import { type Reading, tabletsOfReadings } from "../../formats/readings/reading.ts";
import type { Env } from "../../platform/env.ts";
import { type IngestOptions, ingest } from "./ingest.ts";

/** As `ingest`. A value is read as the type of its series or column, if that exists. */
export async function writeReadings(
  env: Env,
  readings: readonly Reading[],
  options: IngestOptions,
): Promise<Written> {
  const { precision, timeZone: zone } = settingsOf(env);
  return ingest(env, tabletsOfReadings(readings, { precision, zone }), options);
}
