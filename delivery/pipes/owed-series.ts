import type { Change, DeviceSchema } from "../../core/catalog/schema.ts";
import { inGroups } from "../../core/catalog/series.ts";
import { treeDeviceId } from "../../core/device.ts";
import { countAt, isInShare, shareOf } from "../../core/growth.ts";
import { ALL_PATHS } from "../../core/pattern/path-pattern.ts";
import { NOTHING, subtractScope } from "../../core/pattern/scope.ts";
import type { RegionRef } from "../../core/region.ts";
import { Document } from "../../platform/documents.ts";
import type { Env } from "../../platform/env.ts";
import { regionAt } from "../../rpc/region.ts";
import { seriesIn } from "../../rpc/region-data.ts";
import { seriesBoundsOf } from "../feed/item.ts";
import { gainsSeries, type SeriesBounds, scopeOfBounds } from "../progress/widening.ts";
import type { RegionTaskSpec } from "./contract.ts";
import { feedSpecOf } from "./event-capture.ts";
import { captureChange, limitsOf, SERIES_LEAVES } from "./scope/capture.ts";

/** With the most tags and attributes, this many still fit the row that an event is kept in. */
const SERIES_PER_EVENT = 128;

function sendsSeries({ pipe }: RegionTaskSpec): boolean {
  return Object.values(SERIES_LEAVES).some((leaf) => pipe.config.inclusion.includes(leaf));
}

async function heldAt(
  env: Env,
  region: RegionRef,
  index: number,
  devices: DeviceSchema[],
): Promise<DeviceSchema[]> {
  const view = devices.length > 0 ? await regionAt(env, region).switches(region) : null;
  if (!view?.switches.length) return devices;
  const share = shareOf(view.database, countAt(view.database, view.switches, index), region.number);
  return devices.filter(({ device }) => isInShare(share, treeDeviceId(device)));
}

/** The tree series that existed before a history or a backfill, which go ahead of their data. */
export class OwedSeries {
  readonly #patterns: Document<readonly string[]>;
  /** Those that the patterns match and the receiver has been sent already. */
  readonly #sent: Document<SeriesBounds | null>;

  constructor(storage: DurableObjectStorage, hasHistory: boolean) {
    const initial = hasHistory ? [ALL_PATHS] : [];
    this.#patterns = new Document<readonly string[]>(storage, "series-owed", initial);
    this.#sent = new Document<SeriesBounds | null>(storage, "series-sent", null);
  }

  get isEmpty(): boolean {
    return this.#patterns.value.length === 0;
  }

  /** Whether any are owed, and the pipe carries series at all. */
  areDue(spec: RegionTaskSpec): boolean {
    return !this.isEmpty && sendsSeries(spec);
  }

  /** Owes the series that `after` sends from `database` and `before` did not. */
  widen(before: RegionTaskSpec, after: RegionTaskSpec, database: string): void {
    const { config } = after.pipe;
    if (config.dialect !== "tree") return;
    if (config.history && sendsSeries(after)) {
      const gainsLeaf = Object.values(SERIES_LEAVES).some(
        (leaf) => config.inclusion.includes(leaf) && !before.pipe.config.inclusion.includes(leaf),
      );
      const had = seriesBoundsOf(feedSpecOf(before, false), after.names ? null : before.names);
      if (!before.pipe.config.history || gainsLeaf) this.#add([ALL_PATHS], null);
      else if (gainsSeries(had, seriesBoundsOf(feedSpecOf(after, false)), database)) {
        this.#add([ALL_PATHS], had);
      }
    }
    const listed = new Set(before.names ?? after.names);
    const added = after.names?.filter((name) => !listed.has(name)) ?? [];
    if (added.length > 0 && config.discovery?.backfill) this.#add(added, null);
  }

  /**
   * The changes that create them, for the devices that the region had at the log `index`. Whoever has
   * stored those calls `clear` in the same turn.
   */
  async changes(
    env: Env,
    spec: RegionTaskSpec,
    database: string,
    index: number,
  ): Promise<Change[]> {
    if (!this.areDue(spec)) return [];
    const { region, pipe, principal, names } = spec;
    const devices = await heldAt(
      env,
      region,
      index,
      await seriesIn(env, region, this.#patterns.value),
    );
    const sent = this.#sent.value ? scopeOfBounds(this.#sent.value) : NOTHING;
    const scope = subtractScope(limitsOf(pipe.dialect, principal, names), sent);
    const all = captureChange(pipe.config, { kind: "create-series", database, devices }, scope);
    const groups = all?.kind === "create-series" ? inGroups(all.devices, SERIES_PER_EVENT) : [];
    return Array.from(groups, (group) => ({ kind: "create-series", database, devices: group }));
  }

  oweAll(): void {
    this.#add([ALL_PATHS], null);
  }

  clear(): void {
    this.#patterns.set([]);
  }

  #add(patterns: readonly string[], sent: SeriesBounds | null): void {
    this.#sent.set(this.isEmpty ? sent : null);
    this.#patterns.set([...new Set([...this.#patterns.value, ...patterns])]);
  }
}
