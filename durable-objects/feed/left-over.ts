import type { RegionRef } from "../../core/region.ts";
import { allSettled } from "../common/async.ts";

/**
 * Closes a reader's tasks in the regions that it is no longer bound to, and gives the regions in
 * which it has a task from now on. A dropped database's region is gone, but what was parked from it
 * stays within reach: its task then declines to close.
 */
export async function closeLeftOver(
  had: readonly RegionRef[],
  bound: readonly RegionRef[],
  taskOf: (region: RegionRef) => { close(keepParked: boolean): Promise<boolean> },
): Promise<RegionRef[]> {
  const leftOver = had.filter((region) => !bound.some(({ id }) => id === region.id));
  const closed = await allSettled(leftOver.map((region) => taskOf(region).close(true)));
  return [...bound, ...leftOver.filter((_, at) => !closed[at])];
}
