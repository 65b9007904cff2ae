/** The traffic that a fleet would make, from how Headrace gathers its writes. */
import {
  ENTRY_BYTES_MAX,
  OBJECT_REQUESTS_PER_SECOND_MAX,
  REGION_BYTES_PER_SECOND_MAX,
  SMALL_WRITE_BYTES,
} from "../limits.ts";
import { regionsFor } from "../load.ts";
import type { Settings } from "../settings.ts";
import { COMPANY_MIN, FULL_WRITES } from "../write/linger.ts";
import { usageOf } from "./model.ts";
import { type Bill, billFor, scaleUsage } from "./prices.ts";
import type { Traffic } from "./traffic.ts";

/** "http" is safe to retry by a producer's sequence, and "http-key" by an `Idempotency-Key`. */
export const ROUTES = ["http", "http-key", "stream", "mqtt"] as const;

export interface Fleet {
  readonly devices: number;
  /** Between two writes of one device. */
  readonly intervalSeconds: number;
  readonly route: (typeof ROUTES)[number];
  /** Of one write. */
  readonly rows: number;
  /** Of one row. */
  readonly values: number;
  readonly groups: number;
  readonly pipes: number;
  readonly queriesPerMinute: number;
  /** Absent for as many as keep each well under its limit. */
  readonly regions?: number;
}

export interface FleetEstimate extends Bill {
  readonly regions: number;
  /** The share of its limit at which each runs. */
  readonly load: number;
}

/** A tablet's header with a path of some 25 characters, each column's name, and each cell. */
const BYTES = { tablet: 72, column: 24, cell: 8 };
/** What one hub was measured to take in a second, less a margin, and the sockets that it can hold. */
const HUB = { messages: 4000, sockets: 32_768 };
/** A connection that has been silent for this long sends a ping, which is a message too. */
const KEEP_ALIVE_SECONDS = 60;
/** What a region's SQLite holds for each device. */
const DEVICE_BYTES = 500;

function bytesOf({ rows, values }: Fleet): number {
  return BYTES.tablet + values * BYTES.column + rows * (1 + values) * BYTES.cell;
}

/** The entries that one region makes of `writes` a second, each of which comes by itself. */
function sharedEntries(writes: number, bytes: number, gatherMs: number): number {
  const company = (writes * gatherMs) / 1000;
  if (bytes > SMALL_WRITE_BYTES || company < COMPANY_MIN) return writes;
  return writes / Math.min(FULL_WRITES, 1 + company);
}

/** The batches that all hubs send in a second. Each spaces its own by its connections, in ms. */
function batchesOf({ devices, intervalSeconds }: Fleet, gatherMs: number): number {
  const messages = devices / intervalSeconds;
  const hubs = Math.ceil(Math.max(messages / HUB.messages, devices / HUB.sockets));
  return Math.min(messages, (1000 * hubs) / Math.min(devices / hubs, gatherMs));
}

/** That of each region, when the devices are spread over `regions`. */
export function trafficOf(fleet: Fleet, regions: number, settings: Settings): Traffic {
  const { devices, intervalSeconds, route } = fleet;
  const writes = devices / intervalSeconds / regions;
  const logBytes = writes * bytesOf(fleet);
  const isGathered = route === "stream" || route === "mqtt";
  const gatherMs = route === "mqtt" ? settings.mqttGatherMs : settings.streamGatherMs;
  const batches = batchesOf(fleet, gatherMs);
  const appends = isGathered ? Math.min(writes, batches) : writes;
  const entries = sharedEntries(appends, logBytes / appends, settings.writeGatherMs);
  const pings = route === "mqtt" ? Math.ceil(intervalSeconds / KEEP_ALIVE_SECONDS) - 1 : 0;
  return {
    // A gateway pays for a request with each batch, and a hub for its messages. Both are counted.
    requests: isGathered ? batches / regions : writes,
    messages: isGathered ? writes * (1 + pings) : 0,
    appends,
    keys: route === "http-key" ? writes : 0,
    entries: Math.max(entries, logBytes / ENTRY_BYTES_MAX),
    tablets: writes,
    logBytes,
    queries: fleet.queriesPerMinute / 60 / regions,
    subscriptions: fleet.groups,
    pipes: fleet.pipes,
    replicas: 0,
    fileBytes: 0,
    sqliteBytes: (devices / regions) * DEVICE_BYTES,
  };
}

function loadOf({ appends, logBytes }: Traffic): number {
  return Math.max(appends / OBJECT_REQUESTS_PER_SECOND_MAX, logBytes / REGION_BYTES_PER_SECOND_MAX);
}

/** For the fleet's first month, in one database. */
export function estimateFleet(fleet: Fleet, settings: Settings): FleetEstimate {
  const regions = fleet.regions ?? regionsFor(loadOf(trafficOf(fleet, 1, settings)));
  const traffic = trafficOf(fleet, regions, settings);
  return {
    ...billFor(scaleUsage(usageOf(traffic, settings), regions)),
    regions,
    load: loadOf(traffic),
  };
}
