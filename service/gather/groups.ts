/** Which senders of a batch are written together. Any choice is right, and a good one saves calls. */
import { databaseOfTarget } from "../../core/catalog/lookup.ts";
import type { Database } from "../../core/catalog/schema.ts";
import { HeadraceError } from "../../core/errors.ts";
import type { Tablet, Target } from "../../core/tablet.ts";
import { partition } from "../../core/write/partition.ts";
import { defaultDatabaseOf } from "../../core/write/plan.ts";
import { cachedDatabases } from "../write/schema-cache.ts";
import { type Sender, targetsOf } from "./sender.ts";

const NO_ROWS = { timestamps: new BigInt64Array(0), columns: [] };

/** The one region that holds all of `targets` by the cached schema, if there is such a one. */
function regionOf(targets: readonly (Target | Tablet)[]): string | undefined {
  const databases = cachedDatabases(targets);
  if (!databases) return undefined;
  const placed = targets.map((target) => ({
    tablet: { ...NO_ROWS, ...target },
    database: databaseOfTarget(databases, target) as Database,
  }));
  try {
    const shares = partition(placed);
    return shares.length === 1 ? shares[0].region.id : undefined;
  } catch (error) {
    // Its table is new.
    if (error instanceof HeadraceError) return undefined;
    throw error;
  }
}

/**
 * Databases share no region, so writing them apart costs nothing, and one that fails holds up no
 * other. Regions are written apart too, which spares each the producers of the others. That is not
 * done to the shares of a gatherer's producer, whose one run it would cut into hundreds.
 */
function destinationOf(sender: Sender): string {
  const targets = sender.parts.flatMap(targetsOf);
  const region = sender.hasOwnProducer ? regionOf(targets) : undefined;
  return region ? `region ${region}` : [...new Set(targets.map(defaultDatabaseOf))].sort().join();
}

export function groupsOf(
  senders: readonly Sender[],
  isAlone: (sender: Sender) => boolean,
): Sender[][] {
  const groups = new Map<Sender | string, Sender[]>();
  const firstOf = ({ parts }: Sender): number => parts[0].run?.first ?? 0;
  const reached = new Map<string | undefined, number>();
  const writing = senders.filter(({ parts }) => parts.length > 0);
  for (const sender of writing.sort((a, b) => firstOf(a) - firstOf(b))) {
    // A device that has connected again may be in a batch twice. Only a region can tell what is new.
    const run = sender.parts[sender.parts.length - 1].run;
    const before = reached.get(run?.id) ?? -1;
    if (run) reached.set(run.id, Math.max(before, run.last));
    const key = firstOf(sender) <= before || isAlone(sender) ? sender : destinationOf(sender);
    if (!groups.get(key)?.push(sender)) groups.set(key, [sender]);
  }
  return [...groups.values()];
}
