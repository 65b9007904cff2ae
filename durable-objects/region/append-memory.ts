import { type Outcome, outcomeOf } from "../../core/errors.ts";
import { KIB } from "../../core/limits.ts";
import { isolateMemory, refuseForMemory } from "../../platform/budget.ts";
import type { AppendRequest } from "../../rpc/region.ts";

const UNCOUNTED_BYTES = 64 * KIB;

/**
 * Counts a large append from another isolate for as long as `work` has it, which may be through
 * several flushes. Its bytes are here already, so it cannot wait for room.
 */
export function holdingAppend<T>(
  { entries, countedIn }: AppendRequest,
  work: () => Promise<Outcome<T>>,
): Promise<Outcome<T>> {
  const bytes = entries.reduce((sum, { tablets }) => sum + tablets.length, 0);
  if (bytes <= UNCOUNTED_BYTES || countedIn === isolateMemory.id) return work();
  const grant = isolateMemory.grant("write").keepAlive();
  if (!grant.tryResize(bytes)) return outcomeOf(() => refuseForMemory("This write"));
  return work().finally(grant.release);
}
