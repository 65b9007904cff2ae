import { intersectScopes, scopeOfNames, subtractScope } from "../pattern/scope.ts";
import type { Scope } from "../selection.ts";
import type { Model } from "../tablet.ts";
import type { Followed } from "./lanes.ts";

/** Which data each lane carries at each log index. No series or table is in two lanes at once. */
export class LaneScopes {
  readonly #base: Scope;
  readonly #model: Model;
  readonly #followed: readonly Followed[] | null;
  readonly #thresholds: readonly number[];
  readonly #compiled = new Map<string, Scope>();

  /** Without discovery `followed` is null, and the one lane carries all of `base`. */
  constructor(base: Scope, model: Model, followed: readonly Followed[] | null) {
    this.#base = base;
    this.#model = model;
    this.#followed = followed;
    this.#thresholds = [...new Set(followed?.map(({ since }) => since))];
  }

  /** History is at index 0. */
  at(lane: number, index: number): Scope {
    const followed = this.#followed;
    if (!followed) return this.#base;
    const key = `${lane}/${this.#thresholds.filter((since) => since <= index).length}`;
    const known = this.#compiled.get(key);
    if (known) return known;
    const named = (test: (it: Followed) => boolean): Scope =>
      scopeOfNames(
        this.#model,
        followed.filter(test).map(({ name }) => name),
      );
    const own = named((it) => it.lane === lane && it.since <= index);
    const older = named((it) => it.lane < lane);
    const scope = intersectScopes(this.#base, subtractScope(own, older));
    this.#compiled.set(key, scope);
    return scope;
  }
}
