import type { Database } from "./catalog/schema.ts";
import type { DeviceId } from "./device.ts";
import { requireFormat } from "./errors.ts";

/** All that is needed to reach a region's object, and to place it where its database asks. */
export interface RegionRef {
  /** The id that the API shows. Made of numbers and a location hint, never of users' text. */
  readonly id: string;
  readonly databaseId: number;
  readonly number: number;
  /** Set on a follower, to the location hint that names it. */
  readonly replica?: string;
  readonly location?: string;
  readonly jurisdiction?: string;
  /** Set on one that a growth adds, to how many there were. Its devices come from those. */
  readonly addedTo?: number;
}

export function regionRef(database: Database, number: number): RegionRef {
  const { id, location, jurisdiction, earlierCounts = [], regionCount } = database;
  const ref = { id: `${id}-${number}`, databaseId: id, number, location, jurisdiction };
  const addedTo = [...earlierCounts, regionCount].findLast((count) => count <= number);
  return addedTo === undefined ? ref : { ...ref, addedTo };
}

/** The regions numbered from `start` up to but not including `end`. */
export function regionRefs(database: Database, start: number, end: number): RegionRef[] {
  return Array.from({ length: end - start }, (_, at) => regionRef(database, start + at));
}

export function replicaRef(leader: RegionRef, replica: string): RegionRef {
  return { ...leader, id: `${leader.id}@${replica}`, replica, location: replica };
}

/** The device-to-region function of new databases. */
export const ROUTING_VERSION = 1;
/** The same, with the regions that were added later. */
export const GROWN_ROUTING_VERSION = 2;

const FNV_OFFSET = 0x811c9dc5;
const FNV_PRIME = 0x01000193;
/** Beyond every UTF-16 code unit, so that no text can imitate a boundary or a null. */
const SEGMENT_END = 0x10000;
const NULL_SEGMENT = 0x10001;
/** The golden ratio in 32 bits, whose multiples spread evenly. */
const DRAW_STEP = 0x9e3779b9;

/** All that decides which region has a device. */
export type Routing = Pick<Database, "regionCount" | "routingVersion" | "earlierCounts">;

/** The count that a database was created with. */
export function firstCountOf({ regionCount, earlierCounts }: Routing): number {
  return earlierCounts?.[0] ?? regionCount;
}

/** MurmurHash3's finaliser, which spreads the low bits. */
function mix(word: number): number {
  const once = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return (twice ^ (twice >>> 16)) >>> 0;
}

/** FNV-1a over the segments' code units. */
function hashOf(device: DeviceId): number {
  let length = device.length;
  while (device[length - 1] === null) length--;
  let hash = FNV_OFFSET;
  for (let at = 0; at < length; at++) {
    const segment = device[at];
    for (let unit = 0; segment !== null && unit < segment.length; unit++) {
      hash = Math.imul(hash ^ segment.charCodeAt(unit), FNV_PRIME);
    }
    hash = Math.imul(hash ^ (segment === null ? NULL_SEGMENT : SEGMENT_END), FNV_PRIME);
  }
  return mix(hash);
}

/**
 * The region of a device when its database has `regionCount` regions. Among the first ones its hash
 * decides. Each later region `n` takes one in `n + 1` of all devices, by a jump consistent hash. So
 * a device only ever moves to a new region, and the steps by which a count was reached do not matter.
 */
export function regionOf(
  device: DeviceId,
  routing: Routing,
  regionCount = routing.regionCount,
): number {
  requireFormat("The database's routing", routing.routingVersion, GROWN_ROUTING_VERSION);
  const firstCount = firstCountOf(routing);
  let draw = hashOf(device);
  let region = draw % firstCount;
  for (let count = firstCount; count < regionCount; ) {
    draw = mix(draw + DRAW_STEP);
    const next = Math.floor((count * 2 ** 32) / (draw + 1));
    if (next < regionCount) region = next;
    count = next + 1;
  }
  return region;
}

/** A region with the name of its database, which may have been dropped since. */
export interface NamedRegion extends RegionRef {
  readonly database: string;
}
