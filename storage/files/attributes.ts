import { findTable, tagNames } from "../../core/catalog/lookup.ts";
import type { Database } from "../../core/catalog/schema.ts";
import type { Deletion } from "../../core/deletion.ts";
import type { Attribute, DeviceAttributes } from "../../core/device.ts";
import { type DeviceId, deviceKey } from "../../core/device.ts";
import { joinTagValues, type TagValues } from "../../core/device-order.ts";
import { compareStamps, greaterStamp, OLDEST, type Stamp } from "../../core/stamp.ts";
import { Deletions } from "../scan/deletions.ts";
import type { GatheredDevice } from "../scan/devices.ts";
import type { DeviceChange, DeviceList, DeviceQuery, DeviceStore } from "./device-store.ts";
import type { Tombstone } from "./manifest.ts";
import { hashText } from "./watermarks.ts";

/** The most rows that a flush writes for attributes that were written again with the same value. */
const BUCKETS = 16;
/** Keeps a row under SQLite's ceiling, at three bytes a character. */
const BUCKET_CHARACTERS_MAX = 500_000;
const STAMP_CHARACTERS = 40;

/** What later deletions leave of a table's devices as of the log index `after`. */
export function survivingDevices(
  database: Database,
  devices: readonly DeviceAttributes[],
  deletions: Deletions,
  after: number,
): DeviceAttributes[] {
  const table = devices.length > 0 && findTable(database, devices[0].device[0] as string);
  const tags = table ? tagNames(table) : [];
  return devices.flatMap(({ device, values }) => {
    if (deletions.dropsDevice(device, tags, after)) return [];
    const left = values.filter((value) => !deletions.erasesAttribute(device, tags, value, after));
    return { device, values: left };
  });
}

/** Takes every device that the deletion can touch. */
function tagsSelectedBy(deletion: Deletion & { model: "table" }, database: Database): TagValues {
  const table = findTable(database, deletion.table);
  const tags = table && !deletion.devices ? tagNames(table) : [];
  return joinTagValues(
    deletion.clauses.map((clause) =>
      tags.map((tag) => {
        const tested = clause.tags.find(([name]) => name === tag);
        return tested ? [tested[1]] : null;
      }),
    ),
  );
}

interface Bucket {
  /** By device and attribute. */
  readonly stamps: Map<string, Stamp>;
  characters: number;
}

/**
 * A table's devices and their attributes, as of the last flush. Many devices send their attributes
 * with every reading, which changes only the stamps. Those are gathered in a few shared rows, so
 * that a flush writes a device's own row only when a value changes. The greater stamp counts.
 */
export class AttributeStore {
  readonly #store: DeviceStore;
  /** Only a cache, to be dropped with a transaction that fails. */
  readonly #buckets = new Map<number, Bucket>();

  constructor(store: DeviceStore) {
    this.#store = store;
  }

  find(ids: readonly DeviceId[]): DeviceAttributes[] {
    return ids.flatMap((id) => this.#store.find(id) ?? []).map(this.#withLatestStamps);
  }

  page(query: DeviceQuery): DeviceList {
    return this.#store.page(query, query.stamps ? this.#withLatestStamps : undefined);
  }

  readonly #withLatestStamps = (stored: DeviceAttributes): DeviceAttributes => {
    if (stored.values.length === 0) return stored;
    const key = deviceKey(stored.device);
    const { stamps } = this.#bucket(bucketOf(key));
    const values = stored.values.map(
      ([name, value, stamp = OLDEST]): Attribute => [
        name,
        value,
        greaterStamp(stamp, stamps.get(key + name) ?? OLDEST),
      ],
    );
    return { device: stored.device, values };
  };

  /**
   * Brings the stored devices up to the end of a flush. The flushed deletions come first: `written`
   * holds nothing that a deletion after it has taken.
   */
  update(
    database: Database,
    tombstones: readonly Tombstone[],
    written: readonly GatheredDevice[],
    change: DeviceChange,
  ): void {
    try {
      for (const tombstone of tombstones) this.#erase(database, tombstone, change);
      const changed = new Set(written.flatMap((device) => this.#write(device, change)));
      for (const number of changed) this.#store.putStamps(number, [...this.#bucket(number).stamps]);
    } catch (error) {
      this.#buckets.clear();
      throw error;
    }
  }

  #erase(database: Database, tombstone: Tombstone, change: DeviceChange): void {
    const { deletion } = tombstone;
    if (deletion.model !== "table" || tombstone.into) return;
    if (!deletion.devices && !deletion.forgets && deletion.column === undefined) return;
    const { table } = deletion;
    const deletions = new Deletions([tombstone]);
    if (deletions.dropsTable(table, 0)) {
      this.#store.removeAll(table, change);
      return;
    }
    const tags = tagsSelectedBy(deletion, database);
    for (let from: string | null = ""; from !== null; ) {
      const { devices, next }: DeviceList = this.page({ table, tags, from, stamps: true });
      for (const before of devices) {
        const [after] = survivingDevices(database, [before], deletions, 0);
        if (!after) this.#store.remove(before.device, change);
        else if (after.values.length < before.values.length) this.#store.replace(after, change);
      }
      from = next;
    }
  }

  /** Gives the bucket that it has changed, if any. */
  #write({ id, attributes }: GatheredDevice, change: DeviceChange): number[] {
    const stored = this.#store.find(id);
    const values = new Map(stored?.values.map((it) => [it[0], it]));
    const written = [...(attributes?.values() ?? [])];
    if (stored && written.every(([name, value]) => values.get(name)?.[1] === value)) {
      const newer = written.filter(
        ([name, , stamp = OLDEST]) => compareStamps(stamp, values.get(name)?.[2] ?? OLDEST) > 0,
      );
      if (newer.length === 0) return [];
      const key = deviceKey(id);
      if (newer.every((it) => this.#noteStamp(key, it))) return [bucketOf(key)];
    }
    for (const attribute of written) values.set(attribute[0], attribute);
    const device = { device: id, values: [...values.values()] };
    if (stored) this.#store.replace(device, change);
    else this.#store.add(device, change);
    return [];
  }

  /** False when its bucket is full. */
  #noteStamp(device: string, [name, , stamp = OLDEST]: Attribute): boolean {
    const bucket = this.#bucket(bucketOf(device));
    const key = device + name;
    const added = bucket.stamps.has(key) ? 0 : charactersOf(key);
    if (bucket.characters + added > BUCKET_CHARACTERS_MAX) return false;
    bucket.characters += added;
    bucket.stamps.set(key, stamp);
    return true;
  }

  #bucket(number: number): Bucket {
    let bucket = this.#buckets.get(number);
    if (!bucket) {
      const stored = this.#store.stamps(number);
      const characters = stored.reduce((sum, [key]) => sum + charactersOf(key), 0);
      bucket = { stamps: new Map(stored), characters };
      this.#buckets.set(number, bucket);
    }
    return bucket;
  }
}

function bucketOf(device: string): number {
  return hashText(device) % BUCKETS;
}

function charactersOf(key: string): number {
  return JSON.stringify(key).length + STAMP_CHARACTERS;
}
