/** Deletions by what they select, so that a device or a series meets only those that may concern it. */

import type { Deletion, DeletionClause } from "../../core/deletion.ts";
import type { DeviceId } from "../../core/device.ts";
import {
  canonicalPattern,
  compilePattern,
  literalPrefixOf,
  type PathPattern,
} from "../../core/pattern/path-pattern.ts";
import { Paths } from "../../core/pattern/paths.ts";
import type { PathSet } from "../../core/selection.ts";
import { ALL_TIME, covers, loadRange } from "../../core/time.ts";
import { type ErasedRange, TargetRanges } from "./erased-times.ts";

type Reach = Pick<ErasedRange, "index" | "through">;

function entryOf<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  const value = map.get(key) ?? make();
  map.set(key, value);
  return value;
}

const newRanges = (): TargetRanges => new TargetRanges();

class PatternTarget {
  readonly ranges = new TargetRanges();
  readonly prefix: string;
  readonly #text: string;
  readonly #spared: Paths | undefined;
  #pattern: PathPattern | undefined;

  constructor(pattern: string, spares: PathSet | undefined) {
    this.#text = canonicalPattern(pattern);
    this.prefix = literalPrefixOf(this.#text);
    this.#spared = spares && new Paths(spares);
  }

  matches(device: string, name: string): boolean {
    if (this.#spared?.has(device, name)) return false;
    if (this.#text === this.prefix) return this.#text === `${device}.${name}`;
    this.#pattern ??= compilePattern(this.#text);
    return this.#pattern.matches(`${device}.${name}`);
  }
}

export class TreeTargets {
  /** The greatest log index of any deletion. */
  lastIndex = 0;
  readonly #byPattern = new Map<string, PatternTarget>();
  /** By the nodes before a pattern's first wildcard. */
  readonly #byPrefix = new Map<string, PatternTarget[]>();

  add(deletion: Extract<Deletion, { model: "tree" }>, reach: Reach, spares?: PathSet): void {
    this.lastIndex = Math.max(this.lastIndex, reach.index);
    const range = { ...loadRange(deletion.range), ...reach };
    for (const pattern of deletion.patterns) {
      const key = spares ? JSON.stringify([pattern, spares]) : pattern;
      entryOf(this.#byPattern, key, () => {
        const target = new PatternTarget(pattern, spares);
        entryOf(this.#byPrefix, target.prefix, () => []).push(target);
        return target;
      }).ranges.add(range);
    }
  }

  ofSeries(device: string, name: string): TargetRanges[] {
    const path = `${device}.${name}`;
    const found: TargetRanges[] = [];
    for (let end = path.length; end > 0; end = path.lastIndexOf(".", end - 1)) {
      for (const target of this.#byPrefix.get(path.slice(0, end)) ?? []) {
        if (target.matches(device, name)) found.push(target.ranges);
      }
    }
    return found;
  }
}

/** What is deleted of the devices whose tags have certain values. */
export class DeviceTarget {
  lastIndex = 0;
  readonly rows = new TargetRanges();
  readonly columns = new Map<string, TargetRanges>();
  /** The drops of the devices themselves, each of all time. */
  readonly drops = new TargetRanges();
}

export class TableTargets {
  /** The drops of the table, and of each column, each of all time. */
  readonly drops = new TargetRanges();
  readonly columnDrops = new Map<string, TargetRanges>();
  /** By the names of the tags that a clause compares, and then by their values. */
  readonly #byTags = new Map<string, { names: string[]; byValues: Map<string, DeviceTarget> }>();

  add(deletion: Extract<Deletion, { model: "table" }>, reach: Reach): void {
    const { clauses, column, devices, forgets } = deletion;
    const always = { ...ALL_TIME, ...reach };
    if (devices) {
      this.drops.add(always);
      const every = this.#targetOf([], reach);
      every.rows.add(always);
      every.drops.add(always);
    }
    for (const clause of clauses) {
      const target = this.#targetOf(clause.tags, reach);
      const range = { ...loadRange(clause.range), ...reach };
      if (forgets) target.drops.add(always);
      if (column === undefined) target.rows.add(range);
      else entryOf(target.columns, column, newRanges).add(range);
      if (column !== undefined && clause.tags.length === 0 && covers(range, ALL_TIME))
        entryOf(this.columnDrops, column, newRanges).add(always);
    }
  }

  /** `tags` names the device's tags. One that it lacks is null. */
  ofDevice(device: DeviceId, tags: readonly string[]): DeviceTarget[] {
    const valueOfTag = (name: string): string | null => {
      const at = tags.indexOf(name);
      return at < 0 ? null : (device[at + 1] ?? null);
    };
    const found: DeviceTarget[] = [];
    for (const { names, byValues } of this.#byTags.values()) {
      const target = byValues.get(JSON.stringify(names.map(valueOfTag)));
      if (target) found.push(target);
    }
    return found;
  }

  #targetOf(tags: DeletionClause["tags"], { index }: Reach): DeviceTarget {
    const names = tags.map(([name]) => name);
    const { byValues } = entryOf(this.#byTags, JSON.stringify(names), () => ({
      names,
      byValues: new Map<string, DeviceTarget>(),
    }));
    const values = JSON.stringify(tags.map(([, value]) => value));
    const target = entryOf(byValues, values, () => new DeviceTarget());
    target.lastIndex = Math.max(target.lastIndex, index);
    return target;
  }
}
