/**
 * IoTDB 2.0.12 cannot be told to leave out what a pipe has brought it, so all that we send there comes
 * back in its next file. Where a pipe of ours leads to IoTDB, a cell that is stored here with the same
 * value is left out before the log, and no reader sees it twice.
 */
import { AttributeReader } from "../../core/attributes/reader.ts";
import { databaseOfTarget, findTable, tagNames } from "../../core/catalog/lookup.ts";
import type { Database } from "../../core/catalog/schema.ts";
import type { StoredDevice } from "../../core/data-source.ts";
import { type DeviceId, deviceKey } from "../../core/device.ts";
import { type DevicePart, writtenDevices } from "../../core/device-rows.ts";
import { scopeOf, uniteScopes } from "../../core/pattern/scope.ts";
import { isOfFile } from "../../core/replication/file-order.ts";
import { joinRanges, lowerBound, withNulls } from "../../core/rows.ts";
import type { Scope } from "../../core/selection.ts";
import { stampAt } from "../../core/stamp.ts";
import {
  type Model,
  type Rows,
  sameValue,
  stampsIn,
  type Tablet,
  timeRangeOf,
} from "../../core/tablet.ts";
import type { TimeRange } from "../../core/time.ts";
import { registryOf } from "../../delivery/pipes/contract.ts";
import type { Env } from "../../platform/env.ts";
import { SINKS } from "../../plugins/sinks/index.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { openSource } from "../../rpc/region-data.ts";
import { remainsOf } from "../../storage/conflicts.ts";
import { regionsHolding, regionsOf } from "../regions.ts";

const IOTDB_SINK = "iotdb-thrift-sink";

/** One tablet, and a 1 for each of its rows and cells that is stored already. */
interface Marks {
  readonly tablet: Tablet;
  readonly rows: Uint8Array;
  readonly cells: readonly Uint8Array[];
}

async function sentToIotdb(env: Env, models: Iterable<Model>): Promise<Scope> {
  const lists = await Promise.all(
    Array.from(models, (model) => registryOf(env, model).list(model)),
  );
  const pipes = lists.flat().filter(({ replica, attributes }) => {
    const sink = new AttributeReader("sink", attributes.sink).text("sink") ?? IOTDB_SINK;
    return !replica && SINKS.get(sink).identifier === IOTDB_SINK;
  });
  return uniteScopes(...pipes.map(({ config }) => scopeOf(config.selection)));
}

/** A cell from one of IoTDB's files is no echo, and needs its stamp against the files still to come. */
function markRows({ tablet, rows, cells }: Marks, picks: readonly number[], stored: Rows): void {
  const rivals = tablet.columns.map(({ name }) => stored.columns.find((it) => it.name === name));
  for (const row of picks) {
    const place = lowerBound(stored.timestamps, tablet.timestamps[row]);
    if (stored.timestamps[place] !== tablet.timestamps[row]) continue;
    rows[row] = 1;
    rivals.forEach((rival, at) => {
      if (!rival || rival.nulls?.[place] || isOfFile(stampAt(stampsIn(stored, rival), place)))
        return;
      if (sameValue(rival.values[place], tablet.columns[at].values[row])) cells[at][row] = 1;
    });
  }
}

/** A cell that is written twice may go to another value and back, so then both writes stay. */
function unmarkRepeats(all: readonly Marks[], parts: readonly DevicePart[]): void {
  const changed = new Set<string>();
  for (const { at, picks } of parts) {
    const { tablet, cells } = all[at];
    tablet.columns.forEach(({ name, category, nulls }, column) => {
      for (const row of category === "TAG" ? [] : picks) {
        if (nulls?.[row]) continue;
        const key = category === "FIELD" ? `${tablet.timestamps[row]} ${name}` : name;
        if (!cells[column][row]) changed.add(key);
        else if (changed.has(key)) cells[column][row] = 0;
      }
    });
  }
}

async function markDevice(
  all: readonly Marks[],
  parts: readonly DevicePart[],
  device: StoredDevice,
  range: TimeRange,
): Promise<void> {
  const fields = [
    ...new Set(parts.flatMap(({ at }) => all[at].tablet.columns.map(({ name }) => name))),
  ];
  let hasRows = false;
  for await (const stretch of device.stretches({ fields, range, descending: false })) {
    const stored = await stretch.read();
    hasRows = true;
    for (const { at, picks } of parts) markRows(all[at], picks, stored);
  }
  if (!hasRows) return;
  for (const { at, picks } of parts) {
    all[at].tablet.columns.forEach(({ name, category, values }, column) => {
      for (const row of category === "ATTRIBUTE" ? picks : [])
        all[at].cells[column][row] = Number(device.attributes.get(name) === values[row]);
    });
  }
  unmarkRepeats(all, parts);
}

async function markStored(env: Env, database: Database, all: readonly Marks[]): Promise<void> {
  const tablets = all.map(({ tablet }) => tablet);
  // A device with a tag that the table lacks here is new.
  const written = writtenDevices(tablets, ({ table, columns }) => {
    const schema = findTable(database, table);
    const given = columns.flatMap(({ name, category }) => (category === "TAG" ? name : []));
    return [...new Set([...(schema ? tagNames(schema) : []), ...given])];
  });
  const ids = Array.from(written.values(), ({ id }) => id);
  const rangeOf = (some: readonly Tablet[]): TimeRange =>
    some.map(({ timestamps }) => timeRangeOf(timestamps)).reduce(joinRanges);
  const range = rangeOf(tablets);
  const accepts = (id: DeviceId): boolean => written.has(deviceKey(id));
  const tables = new Set(tablets.map((it) => (it.model === "table" ? it.table : null)));
  for (const region of regionsHolding(await regionsOf(env, database), database, ids)) {
    const opened = await openSource(env, region, database, { stamps: true });
    for (const table of tables) {
      if (table !== null && !findTable(database, table)) continue;
      const among = table === null ? ids : ids.filter((id) => id[0] === table);
      for await (const device of opened?.source.devices({ table, accepts, among, range }) ?? []) {
        const parts = written.get(deviceKey(device.id))?.parts ?? [];
        await markDevice(all, parts, device, rangeOf(parts.map(({ at }) => tablets[at])));
      }
    }
  }
}

export async function withoutEchoes(
  env: Env,
  tablets: readonly Tablet[],
): Promise<readonly Tablet[]> {
  const scope = await sentToIotdb(env, new Set(tablets.map(({ model }) => model)));
  const isSent = (it: Tablet): boolean =>
    it.model === "tree" ? scope.mayTouch("tree", it.device) : scope.hasTable(it.database, it.table);
  if (!tablets.some(isSent)) return tablets;
  const databases = await schemaCatalog(env).databases();
  const marks = tablets.map((tablet): Marks => {
    const blank = (): Uint8Array => new Uint8Array(tablet.timestamps.length);
    return { tablet, rows: blank(), cells: tablet.columns.map(blank) };
  });
  const homes = tablets.map((it) => (isSent(it) ? databaseOfTarget(databases, it) : undefined));
  for (const database of new Set(homes)) {
    if (database)
      await markStored(
        env,
        database,
        marks.filter((_, at) => homes[at] === database),
      );
  }
  return marks.flatMap(({ tablet, rows, cells }) => {
    if (!rows.includes(1)) return tablet;
    const columns = tablet.columns.map((column, at) => withNulls(column, cells[at]));
    return remainsOf({ ...tablet, columns }, (row) => rows[row] === 0);
  });
}
