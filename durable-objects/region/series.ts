import { and, eq, gte, lt, sql } from "drizzle-orm";
import { levelsOf, refuseSeriesAndDevice } from "../../core/catalog/path-claims.ts";
import type { Database, DeviceSchema, SeriesSchema } from "../../core/catalog/schema.ts";
import {
  compareSeries,
  type KnownDevice,
  type SeriesComparison,
  type SeriesOptions,
  type SeriesPage,
} from "../../core/catalog/series.ts";
import { checkSeriesSize, isDecorated } from "../../core/catalog/series-edit.ts";
import { mountOf } from "../../core/catalog/templates.ts";
import type { DeviceId } from "../../core/device.ts";
import { treeDeviceId } from "../../core/device.ts";
import { sortKeyOf } from "../../core/device-order.ts";
import { fail, quoted } from "../../core/errors.ts";
import { DEVICE_BYTES_MAX } from "../../core/limits.ts";
import { canonicalPattern } from "../../core/pattern/path-pattern.ts";
import { scopeOfNames } from "../../core/pattern/scope.ts";
import type { Db } from "../../platform/database.ts";
import { devices } from "../../schema/region.ts";
import { scanKeys } from "../../storage/key-scan.ts";
import { shapeOf, walkOf } from "./series-walk.ts";

/** About 15 MB, and more series than a region usually has. */
const CACHED_SERIES_MAX = 120_000;
const LISTED_SERIES_CACHED_MAX = CACHED_SERIES_MAX / 4;
const PAGE_DEVICES = 2000;
const PAGE_SERIES = 50_000;
/** Series with long tags and attributes fill a page sooner. */
const PAGE_CHARACTERS = 4 * 1024 * 1024;
/** The paths below `prefix` sort between these two, since "/" follows "." in every order. */
const below = (prefix: string): [string, string] => [`${prefix}.`, `${prefix}/`];

type Row = { key: string; path: string; aligned: number; series: string };

function prepare(db: Db) {
  const given = sql.placeholder;
  return {
    device: db
      .select()
      .from(devices)
      .where(eq(devices.path, given("path")))
      .prepare(),
    within: db
      .select({ path: devices.path })
      .from(devices)
      .where(and(gte(devices.path, given("low")), lt(devices.path, given("high"))))
      .limit(1)
      .prepare(),
  };
}

/** A region's tree-model series. */
export class SeriesStore {
  readonly #db: Db;
  readonly #statements: ReturnType<typeof prepare>;
  readonly #cache = new Map<string, KnownDevice>();
  #cachedSeries = 0;

  constructor(db: Db) {
    this.#db = db;
    this.#statements = prepare(db);
  }

  find(path: string): KnownDevice | undefined {
    const cached = this.#cache.get(path);
    if (cached) return cached;
    const row = this.#statements.device.get({ path });
    if (!row) return undefined;
    if (this.#cachedSeries > CACHED_SERIES_MAX) this.#forget();
    return this.#remember(path, row);
  }

  /** A long listing must not push out what writes use. */
  #seriesOf({ path, aligned, series: text }: Row): Iterable<SeriesSchema> {
    const cached = this.#cache.get(path);
    if (cached) return cached.series.values();
    const series: SeriesSchema[] = JSON.parse(text);
    if (this.#cachedSeries < LISTED_SERIES_CACHED_MAX)
      this.#remember(path, { aligned: aligned === 1, series });
    return series;
  }

  #remember(path: string, row: Omit<DeviceSchema, "device">): KnownDevice {
    const aliased = row.series.filter(({ alias }) => alias !== undefined);
    const device: KnownDevice = {
      aligned: row.aligned,
      series: new Map(row.series.map((it) => [it.name, it])),
      ...(aliased.length > 0 && {
        aliases: new Map(aliased.map((it) => [it.alias as string, it])),
      }),
    };
    this.#cache.set(path, device);
    this.#cachedSeries += row.series.length + 1;
    return device;
  }

  compare(declared: readonly DeviceSchema[], database: Database): SeriesComparison {
    return compareSeries(
      declared,
      (path) => this.find(path),
      (path) => mountOf(database, path)?.template,
    );
  }

  /** Refuses new series that would lie above or below one that is here. */
  requireFree({ device, series }: DeviceSchema): void {
    for (const [parent, node] of this.find(device) ? [] : levelsOf(device)) {
      if (this.find(parent)?.series.has(node)) refuseSeriesAndDevice(`${parent}.${node}`);
    }
    for (const { name } of series) {
      const path = `${device}.${name}`;
      const [low, high] = below(path);
      if (this.#statements.within.get({ low, high }) || this.#statements.device.get({ path }))
        refuseSeriesAndDevice(path);
    }
  }

  /** Adds series that do not exist yet: all of them, or none and an error. */
  add(missing: readonly DeviceSchema[]): void {
    this.#atomically(() => {
      for (const device of missing) {
        this.requireFree(device);
        this.#put(device);
      }
    });
  }

  /** Replaces the series that have these names: all of them, or none and an error. */
  replace(altered: readonly DeviceSchema[]): void {
    this.#atomically(() => {
      for (const device of altered) this.#put(device);
    });
  }

  /** Takes series as another region has them. Part of a device may clash with the rest for a moment. */
  adopt(given: readonly DeviceSchema[]): void {
    for (const { device, aligned, series } of given) {
      const byName = new Map(this.find(device)?.series);
      for (const one of series) byName.set(one.name, one);
      this.#store({ device, aligned, series: [...byName.values()] });
    }
  }

  removeDevice(path: string): void {
    this.#db.delete(devices).where(eq(devices.path, path)).run();
    this.#cache.delete(path);
  }

  #atomically(work: () => void): void {
    try {
      this.#db.transaction(work);
    } catch (error) {
      this.#forget();
      throw error;
    }
  }

  /** `onRemove` is given each device with the series that it loses. */
  remove(patterns: readonly string[], onRemove: (device: DeviceSchema) => void): void {
    let after: string | null = null;
    do {
      const page: SeriesPage = this.list(patterns, after);
      for (const device of page.devices) {
        const { device: path, series: going } = device;
        onRemove(device);
        const series = new Map(this.find(path)?.series);
        for (const { name } of going) series.delete(name);
        const row = eq(devices.path, path);
        if (series.size === 0) this.#db.delete(devices).where(row).run();
        else {
          const left = [...series.values()];
          this.#db
            .update(devices)
            .set({ series: left, shape: shapeOf(left) })
            .where(row)
            .run();
        }
        this.#cache.delete(path);
      }
      after = page.after;
    } while (after !== null);
  }

  /** One page of the series that match any of `patterns`, by device. */
  list(
    patterns: readonly string[],
    after: string | null,
    options: SeriesOptions = {},
    accepts?: (device: DeviceId) => boolean,
  ): SeriesPage {
    const { byAlias, order, limit = PAGE_DEVICES } = options;
    const scope = scopeOfNames("tree", patterns);
    const walk = walkOf(patterns.map(canonicalPattern), order, accepts);
    const from = after ?? walk.first;
    const isKeyed = order === "device" || order === "shape";
    if (from === null || (isKeyed && this.#addSomeKeys())) return { devices: [], after: from };
    const query = `SELECT ${walk.key} AS key, path, aligned, series FROM ${walk.rows}`;
    const found: DeviceSchema[] = [];
    let [count, characters] = [0, 0];
    const next = scanKeys<Row>({
      ...walk,
      from,
      read: (key, rows) => this.#db.$client.sql.exec<Row>(query, key, rows).toArray(),
      charactersOf: ({ key, series }) => key.length + series.length,
      take: (row) => {
        const { path } = row;
        if (accepts?.(treeDeviceId(path)) === false) return true;
        const series = [...this.#seriesOf(row)].filter(
          ({ name, alias }) =>
            scope.hasSeries(path, name) || (byAlias && alias && scope.hasSeries(path, alias)),
        );
        if (series.length > 0) found.push({ device: path, aligned: row.aligned === 1, series });
        count += series.length;
        characters += row.series.length;
        const hasRoom = count < PAGE_SERIES && characters < PAGE_CHARACTERS;
        return hasRoom && found.length < Math.min(limit, PAGE_DEVICES);
      },
    });
    return { devices: found, after: next };
  }

  /** Gives a page of release 0.1.0's rows their sort keys and shapes. False when all have them. */
  #addSomeKeys(): boolean {
    const { sql } = this.#db.$client;
    const query = "SELECT path, series FROM devices WHERE sort_key IS NULL LIMIT ?";
    const rows = sql.exec<Row>(query, PAGE_DEVICES).toArray();
    for (const { path, series } of rows) {
      const keys = [sortKeyOf(treeDeviceId(path)), shapeOf(JSON.parse(series))];
      sql.exec("UPDATE devices SET sort_key = ?, shape = ? WHERE path = ?", ...keys, path);
    }
    return rows.length > 0;
  }

  #put({ device: path, aligned, series: given }: DeviceSchema): void {
    const byName = new Map(this.find(path)?.series);
    for (const one of given) {
      if (isDecorated(one)) checkSeriesSize(`${path}.${one.name}`, one);
      byName.set(one.name, one);
    }
    const series = [...byName.values()];
    const aliases = new Set<string>();
    for (const { alias } of series) {
      if (alias === undefined) continue;
      if (byName.has(alias) || aliases.has(alias)) {
        fail("SERIES_EXISTS", `${quoted(`${path}.${alias}`)} is already a series or an alias.`, {
          iotdbCode: 505,
        });
      }
      aliases.add(alias);
    }
    if (new TextEncoder().encode(JSON.stringify(series)).length > DEVICE_BYTES_MAX) {
      fail("TOO_LARGE", `Device ${quoted(path)} cannot have ${series.length} series. Split it.`);
    }
    this.#store({ device: path, aligned, series });
  }

  #store({ device: path, aligned, series }: DeviceSchema): void {
    const shape = shapeOf(series);
    this.#db
      .insert(devices)
      .values({ path, aligned, series, shape, sortKey: sortKeyOf(treeDeviceId(path)) })
      .onConflictDoUpdate({ target: devices.path, set: { series, shape } })
      .run();
    this.#cache.delete(path);
  }

  #forget(): void {
    this.#cache.clear();
    this.#cachedSeries = 0;
  }
}
