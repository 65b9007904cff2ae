import type { DeviceAttributes, DeviceId } from "../../core/device.ts";
import {
  deviceOfSortKey,
  keyAfter,
  keyPast,
  seekTags,
  sortKeyOf,
  type TagValues,
} from "../../core/device-order.ts";
import { SQLITE_ROW_BYTES_MAX } from "../../core/limits.ts";
import { DEFAULT_TUNING } from "../../core/settings.ts";
import type { Stamp } from "../../core/stamp.ts";
import { PAGE_CHARACTERS_MAX, scanKeys } from "../key-scan.ts";

/** At three bytes a character, this leaves half of a row for the device's key. */
const ROW_CHARACTERS_MAX = Math.floor(SQLITE_ROW_BYTES_MAX / 6);
const FORGOTTEN_ROWS_MAX = 10_000;
const PRESENT = Number.MAX_SAFE_INTEGER;

export interface DeviceQuery {
  /** Absent for the devices of the present. */
  readonly edition?: number;
  readonly table: string;
  readonly tags?: TagValues;
  /** A sort key (core/device-order.ts). The empty one comes before all. */
  readonly from: string;
  readonly limit?: number;
  readonly stamps?: boolean;
}

/** Some of a table's devices, in `compareDevices` order. It may be empty without being the last. */
export interface DeviceList {
  readonly devices: readonly DeviceAttributes[];
  /** The next page's `from`; null when there is none. */
  readonly next: string | null;
}

/** The edition that a change makes, and when. */
export interface DeviceChange {
  readonly edition: number;
  readonly now: number;
}

export type AttributeStamps = readonly (readonly [deviceAndName: string, stamp: Stamp])[];

type Row = { key: string; added: number; removed: number | null; attributes: string };

/** Text in lengths that fit a row, never cut inside a surrogate pair. */
function cutToRows(text: string): string[] {
  const parts: string[] = [];
  for (let start = 0; start < text.length; ) {
    const limit = start + ROW_CHARACTERS_MAX;
    const end = (text.codePointAt(limit - 1) ?? 0) > 0xffff ? limit - 1 : limit;
    parts.push(text.slice(start, end));
    start = end;
  }
  return parts;
}

/**
 * The rows of the tables' devices. A row that is replaced stays for a while, so that a query which
 * reads page after page sees the devices of one edition, whatever is flushed meanwhile.
 */
export class DeviceStore {
  readonly #sql: SqlStorage;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
  }

  #attributesOf({ key, added, attributes }: Row): string {
    if (attributes.length < ROW_CHARACTERS_MAX - 1) return attributes;
    const query = "SELECT attributes FROM table_devices WHERE key = ? AND added = ? ORDER BY part";
    const parts = this.#sql.exec<Row>(query, key, added).toArray();
    return parts.map((part) => part.attributes).join("");
  }

  find(device: DeviceId): DeviceAttributes | undefined {
    const query =
      "SELECT * FROM table_devices WHERE key = ? AND part = 0 ORDER BY added DESC LIMIT 1";
    const [row] = this.#sql.exec<Row>(query, sortKeyOf(device)).toArray();
    if (row?.removed !== null) return undefined;
    return { device, values: JSON.parse(this.#attributesOf(row)) };
  }

  /** The devices whose rows are still current go through `ifCurrent`. */
  page(
    { edition = PRESENT, table, tags, from, limit = DEFAULT_TUNING.pageDevices }: DeviceQuery,
    ifCurrent = (device: DeviceAttributes): DeviceAttributes => device,
  ): DeviceList {
    const query = `SELECT key, added, removed, attributes FROM table_devices
      WHERE key >= ?1 AND key < ?2 AND part = 0 AND added <= ?3 AND (removed IS NULL OR removed > ?3)
      ORDER BY key LIMIT ?4`;
    const first = sortKeyOf([table]);
    const devices: DeviceAttributes[] = [];
    let characters = 0;
    const next = scanKeys<Row>({
      from: from > first ? from : first,
      read: (key, rows) => this.#sql.exec<Row>(query, key, keyPast(first), edition, rows).toArray(),
      charactersOf: ({ key, attributes }) => key.length + attributes.length,
      seek: seekTags(table, tags),
      after: keyAfter,
      take: (row) => {
        const text = this.#attributesOf(row);
        const device = { device: deviceOfSortKey(row.key), values: JSON.parse(text) };
        devices.push(row.removed === null ? ifCurrent(device) : device);
        characters += row.key.length + text.length;
        return devices.length < limit && characters < PAGE_CHARACTERS_MAX;
      },
    });
    return { devices, next };
  }

  add({ device, values }: DeviceAttributes, { edition }: DeviceChange): void {
    const query = "INSERT INTO table_devices (key, added, part, attributes) VALUES (?, ?, ?, ?)";
    for (const [part, text] of cutToRows(JSON.stringify(values)).entries())
      this.#sql.exec(query, sortKeyOf(device), edition, part, text);
  }

  replace(device: DeviceAttributes, change: DeviceChange): void {
    this.remove(device.device, change);
    this.add(device, change);
  }

  remove(device: DeviceId, change: DeviceChange): void {
    const key = sortKeyOf(device);
    this.#removeBetween(key, keyAfter(key), change);
  }

  removeAll(table: string, change: DeviceChange): void {
    const key = sortKeyOf([table]);
    this.#removeBetween(key, keyPast(key), change);
  }

  #removeBetween(from: string, end: string, { edition, now }: DeviceChange): void {
    const within = "WHERE key >= ? AND key < ?";
    // No query has seen what the same edition added.
    this.#sql.exec(`DELETE FROM table_devices ${within} AND added = ?`, from, end, edition);
    this.#sql.exec(
      `UPDATE table_devices SET removed = ?, removed_at = ? ${within} AND removed IS NULL`,
      edition,
      now,
      from,
      end,
    );
  }

  /** The earliest change whose replaced rows are still kept. */
  oldestReplacement(): DeviceChange | undefined {
    const query = `SELECT removed AS edition, removed_at AS now FROM table_devices
      INDEXED BY table_devices_removed WHERE removed IS NOT NULL ORDER BY removed LIMIT 1`;
    return this.#sql.exec<{ edition: number; now: number }>(query).toArray()[0];
  }

  /** Whether `edition` removed a device, and did not only replace its row. */
  hasRemovalIn(edition: number): boolean {
    const query = `SELECT 1 FROM table_devices AS gone INDEXED BY table_devices_removed
      WHERE removed = ?1 AND NOT EXISTS (SELECT 1 FROM table_devices WHERE key = gone.key AND added = ?1)
      LIMIT 1`;
    return this.#sql.exec(query, edition).toArray().length > 0;
  }

  /** Deletes a bounded number of the rows that `edition` replaced. */
  forget(edition: number): void {
    this.#sql.exec(
      `DELETE FROM table_devices WHERE (key, added, part) IN (SELECT key, added, part
        FROM table_devices INDEXED BY table_devices_removed WHERE removed = ? LIMIT ?)`,
      edition,
      FORGOTTEN_ROWS_MAX,
    );
  }

  stamps(bucket: number): AttributeStamps {
    const query = "SELECT stamps FROM attribute_stamps WHERE bucket = ?";
    const [row] = this.#sql.exec<{ stamps: string }>(query, bucket).toArray();
    return row ? JSON.parse(row.stamps) : [];
  }

  putStamps(bucket: number, stamps: AttributeStamps): void {
    this.#sql.exec(
      "INSERT INTO attribute_stamps VALUES (?, ?) ON CONFLICT DO UPDATE SET stamps = excluded.stamps",
      bucket,
      JSON.stringify(stamps),
    );
  }
}
