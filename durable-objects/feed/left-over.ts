import type { NamedRegion } from "../../core/commit/succession.ts";
import { allSettled } from "../common/async.ts";

/**
 * Closes a reader's tasks in the regions that it is no longer bound to, and gives the regions in
 * which it has a task from now on. A dropped database's region is gone, but what was parked from it
 * stays within reach: its task then declines to close.
 */
export async function closeLeftOver(
  had: readonly NamedRegion[],
  bound: readonly NamedRegion[],
  taskOf: (region: NamedRegion) => { close(keepParked: boolean): Promise<boolean> },
): Promise<NamedRegion[]> {
  const leftOver = had.filter((region) => !bound.some(({ id }) => id === region.id));
  const closed = await allSettled(leftOver.map((region) => taskOf(region).close(true)));
  return [...bound, ...leftOver.filter((_, at) => !closed[at])];
}
