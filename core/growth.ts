/** The vocabulary of raising a database's count of regions. `rpc/growth.ts` gives the steps. */

import type { Database, GrowthChange } from "./catalog/schema.ts";
import type { DeviceId } from "./device.ts";
import { assert, fail, hasCode, quoted } from "./errors.ts";
import type { EntryId } from "./reader.ts";
import type { RegionRef, Routing } from "./region.ts";
import { firstCountOf, GROWN_ROUTING_VERSION, regionOf } from "./region.ts";

/** A finished growth, as one region's log has it. */
export interface Switch extends EntryId {
  /** The counts of regions before and after it. */
  readonly from: number;
  readonly to: number;
  /** The catalog version that it made. */
  readonly version: number;
}

/** All the devices that one region had when its database had `regionCount` regions. */
export interface FormerShare {
  readonly number: number;
  readonly regionCount: number;
}

/** The devices that the regions `first` to `last` have under a routing. Plain JSON. */
export interface DeviceShare extends Routing {
  readonly first: number;
  readonly last: number;
}

/** How far one region has got with copying its devices to the new ones. */
export interface CopyProgress {
  readonly regionCount: number;
  /** "waiting" has caught up with the log, and follows it until the switch. */
  readonly stage: "devices" | "files" | "log" | "waiting";
  /** Of the files that it had when it began. */
  readonly copiedBytes: number;
  readonly totalBytes: number;
  readonly remainingEntries: number;
  readonly lastError: string | null;
}

/** A database after a step of its growth. Asking again for what was asked for changes nothing. */
export function grown(database: Database, { regionCount, switchFrom }: GrowthChange): Database {
  const { growingTo, ...rest } = database;
  const { name, regionCount: now, earlierCounts = [] } = database;
  if (switchFrom !== undefined) {
    assert(switchFrom === now && regionCount === growingTo, "a switch ends the growth under way");
    const routingVersion = GROWN_ROUTING_VERSION;
    return { ...rest, regionCount, earlierCounts: [...earlierCounts, now], routingVersion };
  }
  if (regionCount === (growingTo ?? now)) return database;
  if (regionCount < now) {
    fail(
      "NOT_SUPPORTED",
      `Database ${quoted(name)} has ${now} regions, and DATA_REGION_GROUP_NUM can only be raised. ` +
        "For fewer, create another database and move the data there.",
    );
  }
  if (growingTo === undefined) return { ...database, growingTo: regionCount };
  fail(
    "GROWTH_UNDER_WAY",
    `Database ${quoted(name)} is growing from ${now} to ${growingTo} regions, which cannot be changed or undone. ` +
      "Wait until SHOW DATABASES DETAILS shows no growth, and then raise the count again.",
  );
}

export function shareOf(
  database: Routing,
  regionCount: number,
  first: number,
  last = first,
): DeviceShare {
  const earlierCounts = [firstCountOf(database)];
  return { routingVersion: GROWN_ROUTING_VERSION, earlierCounts, regionCount, first, last };
}

export function isInShare(share: DeviceShare, device: DeviceId): boolean {
  const number = regionOf(device, share);
  return share.first <= number && number <= share.last;
}

/** A region's count of regions at a log index. A switch holds from its own entry on. */
export function countAt(database: Routing, switches: readonly Switch[], index: number): number {
  return switches.findLast((it) => it.index <= index)?.to ?? firstCountOf(database);
}

/** For a caller who would look for some devices in the wrong region. */
export function refuseOtherCount({ id }: RegionRef, regionCount: number): never {
  fail("UNAVAILABLE", `The database of region ${id} has just been given more regions. Try again.`, {
    regionCount,
  });
}

export function isOtherCount(error: unknown): boolean {
  return hasCode(error, "UNAVAILABLE") && error.details?.regionCount !== undefined;
}

/** One line for an operator. `obstacle` is what keeps the catalog from switching. */
export function describeGrowth(
  regionCount: number,
  regions: readonly (CopyProgress | null)[],
  obstacle: string | null,
): string {
  const sum = (part: (it: CopyProgress) => number): number =>
    regions.reduce((total, it) => total + (it ? part(it) : 0), 0);
  const isPast = (it: CopyProgress | null): boolean =>
    it?.stage === "log" || it?.stage === "waiting";
  const share =
    sum((it) => it.copiedBytes) /
    Math.max(
      1,
      sum((it) => it.totalBytes),
    );
  const percent = regions.every(isPast) ? 100 : Math.min(99, Math.floor(100 * share));
  const cause = regions.find((it) => it?.lastError)?.lastError ?? obstacle;
  return (
    `To ${regionCount} regions: ${percent}% of the files copied, ` +
    `${sum((it) => it.remainingEntries)} log entries to go.${cause ? ` ${cause}` : ""}`
  );
}
