import type { DiscoveryStatus } from "../../core/discovery/names.ts";
import { intersectScopes, scopeOf, scopeOfNames } from "../../core/pattern/scope.ts";
import type { NamedRegion } from "../../core/region.ts";
import type { Selection } from "../../core/selection.ts";

/**
 * The databases that a reader selects from now. Its `regions` say more than that: it keeps those
 * that an ALTER has left out, and has those of every name that its discovery might list.
 */
export function selectedDatabases(
  selection: Selection,
  discovery: DiscoveryStatus | null,
  regions: readonly NamedRegion[],
): string[] {
  const { model } = selection;
  const listed = discovery ? [scopeOfNames(model, discovery.names)] : [];
  const scope = intersectScopes(scopeOf(selection), ...listed);
  const databases = new Set(regions.map(({ database }) => database));
  return [...databases].filter((name) => scope.mayTouch(model, name)).sort();
}
