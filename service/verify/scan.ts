import type { Database, TableSchema } from "../../core/catalog/schema.ts";
import type { StoredDevice } from "../../core/data-source.ts";
import { compareDevices, type DeviceId, treeDeviceId, treeDevicePath } from "../../core/device.ts";
import { tagNames } from "../../core/device-rows.ts";
import { isOtherCount } from "../../core/growth.ts";
import { withoutEmptyRows } from "../../core/rows.ts";
import type { Scope } from "../../core/selection.ts";
import type { Rows } from "../../core/tablet.ts";
import { intersectRanges, TIME_MAX, TIME_MIN, type TimeRange } from "../../core/time.ts";
import type { DeviceName, SeriesName } from "../../core/verify/digest-set.ts";
import type { Env } from "../../platform/env.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { openSource } from "../../rpc/region-data.ts";
import { regionsHolding, regionsOf } from "../regions.ts";
import type { Cursor } from "./cursor.ts";
import { doneOf, resumedIn } from "./cursor.ts";

/** Regions opened and stretches read for one page. Each takes a few of a request's 10,000 calls. */
const STEPS_PER_PAGE = 500;

export interface ScanRequest {
  readonly scope: Scope;
  readonly range: TimeRange;
  readonly only?: SeriesName;
  readonly after?: Cursor | null;
  /** Whether rows and attributes come with their stamps. */
  readonly stamps?: boolean;
}

export interface Scanned {
  readonly database: Database;
  readonly table: TableSchema | null;
  readonly device: StoredDevice;
  /** Null for a device without any. */
  readonly rows: Rows | null;
}

/** Null when the device cannot be in this database or table. */
function idOf(name: DeviceName, database: Database, table: TableSchema | null): DeviceId | null {
  if ("path" in name) {
    const isInside = !table && `${name.path}.`.startsWith(`${database.name}.`);
    return isInside ? treeDeviceId(name.path) : null;
  }
  if (database.name !== name.database || table?.name !== name.table) return null;
  const [given, known] = [new Map(name.tags), tagNames(table.columns)];
  if (name.tags.some(([tag]) => !known.includes(tag))) return null;
  const id = [table.name, ...known.map((tag) => given.get(tag) ?? null)];
  return id.slice(0, id.findLastIndex((segment) => segment !== null) + 1);
}

function tablesIn(database: Database, scope: Scope): (TableSchema | null)[] {
  if (!scope.mayTouch(database.model, database.name)) return [];
  if (database.model === "tree") return [null];
  return database.tables
    .filter(({ name, view }) => !view && scope.hasTable(database.name, name))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

type Place = Pick<Cursor, "databaseId" | "table" | "region">;

function comparePlaces(a: Place, b: Place): number {
  if (a.databaseId !== b.databaseId) return a.databaseId - b.databaseId;
  if (a.table !== b.table) return a.table < b.table ? -1 : 1;
  return a.region - b.region;
}

/** A step's cursor lies just before it. One without `found` is the opening of a region. */
interface Step {
  readonly before: Cursor;
  readonly found?: Scanned;
}

async function* deviceSteps(
  { scope, range, only }: ScanRequest,
  at: Omit<Scanned, "rows">,
  start: Cursor,
): AsyncGenerator<Step> {
  const { device, table } = at;
  const rest = { start: start.through === null ? TIME_MIN : BigInt(start.through) + 1n };
  const path = treeDevicePath(device.id);
  let before = start;
  for await (const stretch of device.stretches({
    fields: only ? [only.column] : null,
    range: intersectRanges(range, { ...rest, end: TIME_MAX }),
    descending: false,
  })) {
    const read = await stretch.read();
    const columns = read.columns.filter(({ name }) => table || scope.hasSeries(path, name));
    const rows = table ? read : withoutEmptyRows({ ...read, columns });
    if (read.timestamps.length === 0) continue;
    yield { before, found: rows.timestamps.length > 0 ? { ...at, rows } : undefined };
    before = { ...start, through: String(read.timestamps.at(-1)) };
  }
  if (before.through === null) yield { before, found: { ...at, rows: null } };
}

async function* steps(env: Env, request: ScanRequest): AsyncGenerator<Step> {
  const { scope, range, only, after } = request;
  for (const database of (await schemaCatalog(env).databases()).sort((a, b) => a.id - b.id)) {
    const tables = database.id < (after?.databaseId ?? 0) ? [] : tablesIn(database, scope);
    const regions = tables.length > 0 ? await regionsOf(env, database) : [];
    for (const table of tables) {
      const wanted = only && idOf(only.device, database, table);
      if (wanted === null) continue;
      const whole = { databaseId: database.id, table: table?.name ?? "" };
      const isResumed = after?.databaseId === whole.databaseId && after.table === whole.table;
      const last = isResumed ? resumedIn(database, after) : after;
      const { regionCount } = database;
      for (const region of regionsHolding(regions, database, wanted ? [wanted] : null)) {
        const earlier = isResumed ? last?.earlier : undefined;
        const place = { ...whole, regionCount, earlier, region: region.number };
        const order = last ? comparePlaces(place, last) : 1;
        if (order < 0) continue;
        const from = last && order === 0 ? last : { ...place, device: [], through: null };
        yield { before: from };
        const opened = await openSource(env, region, database, request);
        const accepts = (id: DeviceId): boolean =>
          doneOf(database, from, id) !== "all" && (!wanted || compareDevices(id, wanted) === 0);
        const devices = opened?.source.devices({
          table: table?.name ?? null,
          accepts,
          range,
          from: from.device,
          among: wanted && [wanted],
        });
        for await (const device of devices ?? []) {
          const through = doneOf(database, from, device.id);
          const start = { ...place, device: [...device.id], through };
          yield* deviceSteps(request, { database, table, device }, start);
        }
      }
    }
  }
}

/**
 * Offers one page of the live data, flushed or not, a stretch at a time. `take` may decline any but
 * the first, which then opens the next page. Gives where that starts, or null at the end.
 */
export async function scanPage(
  env: Env,
  request: ScanRequest,
  take: (found: Scanned) => boolean,
): Promise<Cursor | null> {
  let count = 0;
  let reached: Cursor | undefined;
  try {
    for await (const { before, found } of steps(env, request)) {
      if (count++ === STEPS_PER_PAGE || (found && !take(found))) return before;
      reached = before;
    }
  } catch (error) {
    // The region that it was about to open has just seen a switch, which the next page allows for.
    if (!isOtherCount(error) || !reached) throw error;
    return reached;
  }
  return null;
}
