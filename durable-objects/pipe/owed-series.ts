import type { Change } from "../../core/catalog/schema.ts";
import { inGroups } from "../../core/catalog/series.ts";
import { captureChange, limitsOf } from "../../core/pipe/capture.ts";
import { Document } from "../common/document.ts";
import type { Env } from "../common/env.ts";
import { seriesIn } from "../region/source.ts";
import type { RegionTaskSpec } from "./contract.ts";

const SERIES_PER_EVENT = 256;

/** The tree series that existed before a history or a backfill, which go ahead of their data. */
export class OwedSeries {
  readonly #patterns: Document<readonly string[]>;

  constructor(storage: DurableObjectStorage, hasHistory: boolean) {
    const initial = hasHistory ? ["root.**"] : [];
    this.#patterns = new Document<readonly string[]>(storage, "series-owed", initial);
  }

  get isEmpty(): boolean {
    return this.#patterns.value.length === 0;
  }

  /** Whether any are owed, and the pipe carries series at all. */
  areDue({ pipe }: RegionTaskSpec): boolean {
    return !this.isEmpty && pipe.config.inclusion.includes("schema.timeseries.ordinary.create");
  }

  add(patterns: readonly string[]): void {
    this.#patterns.set([...new Set([...this.#patterns.value, ...patterns])]);
  }

  /** The changes that create them. Whoever has stored those calls `clear` in the same turn. */
  async changes(env: Env, spec: RegionTaskSpec, database: string): Promise<Change[]> {
    if (!this.areDue(spec)) return [];
    const { region, pipe, principal, names } = spec;
    const devices = await seriesIn(env, region, this.#patterns.value);
    const scope = limitsOf(pipe.dialect, principal, names);
    const all = captureChange(pipe.config, { kind: "create-series", database, devices }, scope);
    const groups = all?.kind === "create-series" ? inGroups(all.devices, SERIES_PER_EVENT) : [];
    return Array.from(groups, (group) => ({ kind: "create-series", database, devices: group }));
  }

  clear(): void {
    this.#patterns.set([]);
  }
}
