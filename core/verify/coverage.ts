import type { Attributes } from "../attributes/keys.ts";
import type { Principal } from "../auth/grants.ts";
import { intersectScopes, scopeOf, scopeOfNames } from "../pattern/scope.ts";
import type { SourceConfig } from "../pipe/source.ts";
import type { Scope, Selection } from "../selection.ts";
import type { Precision } from "../time.ts";

/** All that is needed to say which data a pipe's two ends should share. Free of secrets. */
export interface Coverage {
  readonly deploymentId: string;
  readonly precision: Precision;
  readonly config: SourceConfig;
  /** What its discovery lists; null when it has none. */
  readonly names: readonly string[] | null;
  /** The pipe's user and the caller. Only what both may read can be compared. */
  readonly readers: readonly Principal[];
  /** Null when it has none that changes anything. */
  readonly processor: string | null;
  readonly sink: { readonly identifier: string; readonly attributes: Attributes };
}

export function selectedScope(selection: Selection, names: readonly string[] | null): Scope {
  const listed = names ? [scopeOfNames(selection.model, names)] : [];
  return intersectScopes(scopeOf(selection), ...listed);
}
