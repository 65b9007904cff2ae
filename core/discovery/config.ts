import type { AttributeReader } from "../attributes/reader.ts";

export interface DiscoveryConfig {
  /** The discoverer's identifier, in lower case. Whether one exists is the registry's to say. */
  readonly type: string;
  readonly intervalMs: number;
  /** Whether a newly listed name brings its existing data, or is followed from now on only. */
  readonly backfill: boolean;
}

export const DISCOVERER_PREFIX = "table.discoverer.";
export const DISCOVERER_TYPE_KEY = `${DISCOVERER_PREFIX}type`;
const INTERVAL_KEY = `${DISCOVERER_PREFIX}interval-ms`;
const BACKFILL_KEY = `${DISCOVERER_PREFIX}backfill`;

const INTERVAL_MS_DEFAULT = 60_000;
/** Every round sets an alarm and runs a query, and both are billed. */
const INTERVAL_MS_MIN = 50;
const INTERVAL_MS_MAX = 366 * 24 * 3_600_000;

/** A discoverer's own keys, `table.discoverer.<type>.*`, are left to that discoverer. */
export function readDiscovery(reader: AttributeReader): DiscoveryConfig | null {
  if (!reader.has(DISCOVERER_TYPE_KEY)) {
    // Going on without the list would select every table.
    if (reader.under(DISCOVERER_PREFIX).size === 0) return null;
    reader.refuse(
      DISCOVERER_TYPE_KEY,
      `is required beside other "${DISCOVERER_PREFIX}*" attributes`,
    );
  }
  const type = reader.required(DISCOVERER_TYPE_KEY).trim().toLowerCase();
  reader.under(`${DISCOVERER_PREFIX}${type}.`);
  return {
    type,
    intervalMs: reader.integer(INTERVAL_KEY, INTERVAL_MS_DEFAULT, {
      min: INTERVAL_MS_MIN,
      max: INTERVAL_MS_MAX,
    }),
    backfill: reader.boolean(BACKFILL_KEY, true),
  };
}
