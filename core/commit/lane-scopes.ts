import { intersectScopes, scopeOfNames, subtractScope, uniteScopes } from "../pattern/scope.ts";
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
    const listed = (test: (it: Followed) => boolean): Scope =>
      named((it) => it.until === undefined && test(it));
    const isDue = (it: Followed): boolean => it.lane === lane && it.since <= index;
    const inherited = [...new Set(followed.flatMap((it) => it.until ?? []))].map((until) =>
      intersectScopes(
        named((it) => it.until === until && isDue(it)),
        listed((it) => it.lane === lane && it.since <= until),
      ),
    );
    const own = inherited.length > 0 ? uniteScopes(listed(isDue), ...inherited) : listed(isDue);
    const older = listed((it) => it.lane < lane);
    const scope = intersectScopes(this.#base, subtractScope(own, older));
    this.#compiled.set(key, scope);
    return scope;
  }
}
