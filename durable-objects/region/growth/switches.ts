/**
 * The growths whose barriers a region's log has had. They tell which devices are its own, also on a
 * follower, whose log may be behind its schema.
 */

import type { Database } from "../../../core/catalog/schema.ts";
import type { DeviceId } from "../../../core/device.ts";
import type { Switch } from "../../../core/growth.ts";
import { countAt, grown, refuseOtherCount, shareOf } from "../../../core/growth.ts";
import type { RegionRef } from "../../../core/region.ts";
import { regionOf } from "../../../core/region.ts";
import { Document } from "../../../platform/documents.ts";
import type { Tombstone } from "../../../storage/files/manifest.ts";
import { tombstoneKeeping } from "../../../storage/files/manifest.ts";

export class Switches {
  readonly #ref: RegionRef;
  readonly #database: () => Database;
  readonly #passed: Document<readonly Switch[]>;

  constructor(storage: DurableObjectStorage, ref: RegionRef, database: () => Database) {
    this.#ref = ref;
    this.#database = database;
    this.#passed = new Document<readonly Switch[]>(storage, "switches", []);
  }

  get all(): readonly Switch[] {
    return this.#passed.value;
  }

  get regionCount(): number {
    return this.countAt(Number.POSITIVE_INFINITY);
  }

  /** A new region, before its switch. */
  get isFilling(): boolean {
    return this.#ref.number >= this.regionCount;
  }

  /** The switch at which it began to serve, unless the database was created with it. */
  get own(): Switch | undefined {
    const [first] = this.all;
    return first && this.#ref.number >= first.from ? first : undefined;
  }

  /** All before this index is the copy that it was filled with. */
  get firstOwnIndex(): number {
    return this.isFilling ? Number.POSITIVE_INFINITY : (this.own?.index ?? 0) + 1;
  }

  /** The schema with all of these in it. That of a dropped database may be from before the last. */
  get database(): Database {
    const known = this.#database();
    const last = this.all.at(-1);
    if (!last || last.to <= known.regionCount) return known;
    const change = { kind: "grow-database", model: known.model, database: known.name } as const;
    return grown(
      { ...known, growingTo: last.to },
      { ...change, regionCount: last.to, switchFrom: last.from },
    );
  }

  countAt(index: number): number {
    return countAt(this.#database(), this.all, index);
  }

  /** Whether a switch that is newer than `catalogVersion` lies at or before the log `index`. */
  hasSwitchedBy(index: number, catalogVersion: number): boolean {
    return this.all.some((it) => it.index <= index && it.version > catalogVersion);
  }

  /** Of the switch from `regionCount` regions. Until it has heard of that, all its log lies before. */
  indexOf(regionCount: number): number {
    return this.all.find(({ from }) => from === regionCount)?.index ?? Number.POSITIVE_INFINITY;
  }

  /** False for a device that has moved away, and of which it may still know the series or attributes. */
  holds(device: DeviceId): boolean {
    return (
      this.all.length === 0 ||
      regionOf(device, this.#database(), this.regionCount) === this.#ref.number
    );
  }

  /** Gives the tombstone that hides the devices which leave, if any can. */
  pass(passed: Switch): Tombstone | null {
    const { number } = this.#ref;
    this.#passed.set([...this.all, passed]);
    const share = shareOf(this.#database(), passed.to, number);
    return number < passed.from ? tombstoneKeeping(share, passed.index) : null;
  }

  require(regionCount: number): void {
    if (regionCount !== this.regionCount) refuseOtherCount(this.#ref, this.regionCount);
  }
}
