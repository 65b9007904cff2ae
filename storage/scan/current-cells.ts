import type { Database } from "../../core/catalog/schema.ts";
import type { DataSource, StoredDevice } from "../../core/data-source.ts";
import { type DeviceId, deviceKey, treeDeviceId } from "../../core/device.ts";
import { rowsByDevice, tagNames } from "../../core/device-rows.ts";
import { canRetype, leadsTo, retypeValue } from "../../core/retype.ts";
import { hasValues, joinRanges, lowerBound, occupiedRows } from "../../core/rows.ts";
import {
  type Column,
  cellAt,
  columnOf,
  DATA_TYPES,
  filterRows,
  type Rows,
  sameValue,
  type Tablet,
  timeRangeOf,
} from "../../core/tablet.ts";
import { ALL_TIME } from "../../core/time.ts";

/** What has been found in storage of one tablet. */
interface Verdict {
  readonly tablet: Tablet;
  /** The tablet's fields, all null until a cell is confirmed. */
  readonly fields: ReadonlyMap<string, { written: Column; nulls: Uint8Array }>;
  /** The device of each row that is still stored. */
  readonly owners: (StoredDevice | undefined)[];
  /** Of each row whose device is stored. */
  readonly attributes: (StoredDevice["attributes"] | undefined)[];
}

/** Whether the stored cell, which has a value, confirms the written one. */
type Match = (written: Column, row: number, stored: Column, at: number) => boolean;

interface Claim {
  readonly verdict: Verdict;
  readonly row: number;
  readonly time: bigint;
}

/** The stored value may have been converted since, once or through several types. */
const isEqual: Match = (written, row, stored, at) => {
  const [value, now] = [cellAt(written, row), stored.values[at]];
  const [from, to] = [written.type, stored.type];
  if (value === null || !leadsTo(from, to)) return false;
  if (from === to) return sameValue(value, now);
  return DATA_TYPES.some(
    (via) =>
      canRetype(from, via) &&
      leadsTo(via, to) &&
      sameValue(retypeValue(retypeValue(value, from, via), via, to), now),
  );
};

function picksByDevice(tablet: Tablet, database: Database): [key: string, picks: number[]][] {
  if (tablet.model === "tree") {
    return [[deviceKey(treeDeviceId(tablet.device)), [...tablet.timestamps.keys()]]];
  }
  const schema = database.tables.find(({ name }) => name === tablet.table);
  const tags = tagNames(schema?.columns ?? []);
  // A tag cannot be dropped alone, so the table that these rows were written to is gone.
  if (!schema || tagNames(tablet.columns).some((name) => !tags.includes(name))) return [];
  return [...rowsByDevice(tablet, tags)].map(([key, { picks }]) => [key, picks]);
}

function confirm(device: StoredDevice, stored: Rows, claims: readonly Claim[], match: Match): void {
  for (const { verdict, row, time } of claims) {
    const at = lowerBound(stored.timestamps, time);
    if (stored.timestamps[at] !== time) continue;
    verdict.owners[row] = device;
    for (const column of stored.columns) {
      const field = verdict.fields.get(column.name);
      if (!field || column.nulls?.[at]) continue;
      if (match(field.written, row, column, at)) field.nulls[row] = 0;
    }
  }
}

async function checkDevice(device: StoredDevice, claims: Claim[], match: Match): Promise<void> {
  const times = claims.sort((a, b) => Number(a.time - b.time)).map(({ time }) => time);
  const verdicts = [...new Set(claims.map(({ verdict }) => verdict))];
  const fields = [...new Set(verdicts.flatMap((verdict) => [...verdict.fields.keys()]))];
  const range = { start: times[0], end: times[times.length - 1] };
  for await (const stretch of device.stretches({ fields, range, descending: false })) {
    const { start, end } = stretch.range;
    const inside = claims.slice(lowerBound(times, start), lowerBound(times, end + 1n));
    if (inside.length > 0) confirm(device, await stretch.read(), inside, match);
  }
}

/** `cellsOf` gives what stays of each field and attribute, and `keepsBare` of rows that never had a value. */
function partOf(
  tablet: Tablet,
  cellsOf: (column: Column) => Column,
  keepsBare: (row: number) => boolean,
): Tablet {
  const { timestamps } = tablet;
  const columns = tablet.columns.map((it) => (it.category === "TAG" ? it : cellsOf(it)));
  const isField = (column: Column): boolean => column.category === "FIELD";
  const before = occupiedRows({ timestamps, columns: tablet.columns.filter(isField) });
  const after = occupiedRows({ timestamps, columns: columns.filter(isField) });
  const isBare = (row: number): boolean => tablet.model === "table" && before[row] === 0;
  const kept = filterRows(
    { ...tablet, columns },
    (row) => after[row] === 1 || (isBare(row) && keepsBare(row)),
  );
  return { ...kept, columns: kept.columns.filter((c) => c.category === "TAG" || hasValues(c)) };
}

function currentPartOf({ tablet, fields, owners }: Verdict): Tablet {
  const cellsOf = (column: Column): Column => {
    const field = fields.get(column.name);
    if (field) return { ...column, nulls: field.nulls };
    const now = owners.map((device) => device?.attributes.get(column.name) ?? null);
    return { ...column, ...columnOf(column, now) };
  };
  return partOf(tablet, cellsOf, (row) => owners[row] !== undefined);
}

function unwrittenPartOf({ tablet, fields, owners, attributes }: Verdict): Tablet {
  const cellsOf = (column: Column): Column => {
    const absent = fields.get(column.name)?.nulls;
    const isWritten = (row: number): boolean =>
      absent ? absent[row] === 0 : (attributes[row]?.has(column.name) ?? false);
    const nulls = Uint8Array.from(owners, (_, row) =>
      column.nulls?.[row] || isWritten(row) ? 1 : 0,
    );
    return { ...column, nulls };
  };
  return partOf(tablet, cellsOf, (row) => owners[row] === undefined);
}

const hasRows = ({ timestamps }: Tablet): boolean => timestamps.length > 0;

/**
 * Only the cells whose stored value still equals the tablet's, with attributes as they are now,
 * so that sending them late neither overwrites a newer value nor revives a deleted one.
 */
export async function keepCurrentCells(
  tablets: readonly Tablet[],
  source: DataSource,
  database: Database,
): Promise<Tablet[]> {
  return (await compare(tablets, source, database, isEqual)).map(currentPartOf).filter(hasRows);
}

/** Only the cells and attributes that have no stored value, as when `source` succeeds their database. */
export async function keepUnwrittenCells(
  tablets: readonly Tablet[],
  source: DataSource,
  database: Database,
): Promise<Tablet[]> {
  // A device's attributes hold at every time, so it counts even with no row near these.
  const everyDevice: DataSource = { devices: (it) => source.devices({ ...it, range: ALL_TIME }) };
  const verdicts = await compare(tablets, everyDevice, database, () => true);
  return verdicts.map(unwrittenPartOf).filter(hasRows);
}

async function compare(
  tablets: readonly Tablet[],
  source: DataSource,
  database: Database,
  match: Match,
): Promise<Verdict[]> {
  const byTable = new Map<string | null, Verdict[]>();
  const verdicts = tablets.map((tablet): Verdict => {
    const { length } = tablet.timestamps;
    const fields = tablet.columns
      .filter(({ category }) => category === "FIELD")
      .map(
        (written) => [written.name, { written, nulls: new Uint8Array(length).fill(1) }] as const,
      );
    const verdict = {
      tablet,
      fields: new Map(fields),
      owners: new Array(length).fill(undefined),
      attributes: [],
    };
    const table = tablet.model === "table" ? tablet.table : null;
    if (!byTable.get(table)?.push(verdict)) byTable.set(table, [verdict]);
    return verdict;
  });
  for (const [table, ofTable] of byTable) {
    const claims = new Map<string, Claim[]>();
    for (const verdict of ofTable) {
      const { timestamps } = verdict.tablet;
      for (const [key, picks] of picksByDevice(verdict.tablet, database)) {
        const ofDevice = claims.get(key) ?? [];
        for (const row of picks) ofDevice.push({ verdict, row, time: timestamps[row] });
        if (ofDevice.length > 0) claims.set(key, ofDevice);
      }
    }
    const range = ofTable.map(({ tablet }) => timeRangeOf(tablet.timestamps)).reduce(joinRanges);
    const among = Array.from(claims.keys(), (key): DeviceId => JSON.parse(key));
    const accepts = (id: DeviceId): boolean => claims.has(deviceKey(id));
    for await (const device of source.devices({ table, range, accepts, among })) {
      const ofDevice = claims.get(deviceKey(device.id)) as Claim[];
      for (const { verdict, row } of ofDevice) verdict.attributes[row] = device.attributes;
      await checkDevice(device, ofDevice, match);
    }
  }
  return verdicts;
}
