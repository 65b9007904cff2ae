import { isUnder } from "../path.ts";
import type { RegionRef } from "../region.ts";

/** A region with the name of its database, which may have been dropped since. */
export interface NamedRegion extends RegionRef {
  readonly database: string;
}

/**
 * Those of one reader's `regions` that may hold earlier values of the cells of `heir`. Databases
 * whose names are equal or nested cannot exist together, so the one with the lower id is dropped.
 */
export function predecessorsOf(heir: NamedRegion, regions: readonly NamedRegion[]): NamedRegion[] {
  const { database: name } = heir;
  return regions.filter(
    ({ databaseId, database }) =>
      databaseId < heir.databaseId && (isUnder(database, name) || isUnder(name, database)),
  );
}
