import { z } from "zod";
import { requireDatabase, requireTable } from "../../core/catalog/lookup.ts";
import type { Database, TableSchema } from "../../core/catalog/schema.ts";
import { treeDevicePath } from "../../core/device.ts";
import { type FileTable, tagNames } from "../../core/device-rows.ts";
import { MIB } from "../../core/limits.ts";
import { EVERYTHING } from "../../core/pattern/scope.ts";
import { sizeOfRows } from "../../core/rows.ts";
import { NO_ROW, OLDEST, stampsOf } from "../../core/stamp.ts";
import type { Rows, Tablet } from "../../core/tablet.ts";
import { ALL_TIME } from "../../core/time.ts";
import { STAMP } from "../../formats/change.ts";
import { FileStamps, stampedBy } from "../../formats/stamps/file.ts";
import { checkTablet } from "../../formats/tablet/check.ts";
import { TsFileReader } from "../../formats/tsfile/index.ts";
import type { ByteSource } from "../../formats/tsfile/source.ts";
import type { Env } from "../../platform/env.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { FileBuilder } from "../../storage/files/file-builder.ts";
import { batchesOf, type DeviceRows, tableTablet } from "../../storage/scan/table-tablets.ts";
import type { Caller } from "../caller.ts";
import { stampedWrite } from "../replication/stamped.ts";
import { type Cursor, TIME } from "../verify/cursor.ts";
import { type Scanned, scanPage } from "../verify/scan.ts";
import { ingest } from "../write/ingest.ts";

/** A part is held several times over on its way out, and in base64. */
const PART_BYTES = 4 * MIB;

/** What a TsFile cannot hold of a table's device: its attributes, or that it exists without rows. */
export const DEVICE = z.object({
  tags: z.array(z.string().nullable()),
  attributes: z.array(z.tuple([z.string(), z.string(), STAMP.optional()])),
  /** Of one of its rows, if it has any. */
  time: TIME.nullable(),
});
type SavedDevice = z.infer<typeof DEVICE>;

function fileTableOf({ name, columns }: TableSchema): FileTable {
  return {
    name,
    columns: columns.flatMap(({ name, type, category }) =>
      category === "ATTRIBUTE" ? [] : { name, type, category },
    ),
  };
}

/** Names for a database, its tables and their columns. Data fits a schema that has all of its own. */
export function shapesOf({ id }: Database, tables: readonly TableSchema[]): string[] {
  const ofTables = tables.flatMap(({ name, columns }) => [
    [id, name],
    ...columns.map((it) => [id, name, it.name, it.type, it.category]),
  ]);
  return [[id], ...ofTables].map((shape) => JSON.stringify(shape));
}

/** The next stretch of one tree database or table, with overwrites and deletions settled. */
export async function takePart(env: Env, after?: Cursor | null): Promise<object> {
  let part: (Scanned & { builder: FileBuilder }) | undefined;
  let previous: Scanned["device"] | undefined;
  const devices: SavedDevice[] = [];
  let deviceBytes = 0;
  const next = await scanPage(
    env,
    { scope: EVERYTHING, range: ALL_TIME, after, stamps: true },
    (found) => {
      const { database, table, device, rows } = found;
      part ??= {
        ...found,
        builder: new FileBuilder(table ? [fileTableOf(table)] : [], { keepsStamps: true }),
      };
      const isFull = part.builder.size + deviceBytes >= PART_BYTES;
      if (isFull || part.database !== database || part.table !== table) return false;
      if (rows) part.builder.add(device.id, device.aligned, rows);
      if (table && device !== previous && (!rows || device.attributes.size > 0)) {
        const time = rows && String(rows.timestamps[0]);
        devices.push({
          tags: device.id.slice(1),
          attributes: (device.stampedAttributes ?? []) as SavedDevice["attributes"],
          time,
        });
        deviceBytes += JSON.stringify(devices.at(-1)).length;
      }
      previous = device;
      return true;
    },
  );
  const file = part && !part.builder.isEmpty ? part.builder.finish() : null;
  return {
    database: part?.database.name ?? null,
    table: part?.table?.name ?? null,
    file: file && Buffer.from(file.bytes).toString("base64"),
    points: file?.points ?? 0,
    devices,
    shapes: part ? shapesOf(part.database, part.table ? [part.table] : []) : [],
    next,
  };
}

/** Each is written on a placeholder row, which makes the device and sets its attributes. */
export async function restoreDevices(
  { env, principal }: Caller,
  { database: name, table, devices }: { database: string; table: string; devices: SavedDevice[] },
): Promise<void> {
  const database = requireDatabase(await schemaCatalog(env).databases(), "table", name);
  const tags = tagNames(requireTable(database, table).columns);
  const tablets = devices.map((device) => {
    const id = [table, ...device.tags];
    const rows = {
      timestamps: BigInt64Array.of(BigInt(device.time ?? 0)),
      columns: [],
      stamps: stampsOf(NO_ROW),
    };
    return tableTablet(database, [{ id, tags, rows }], [{ device: id, values: device.attributes }]);
  });
  // The backup has its removals applied to devices, and a DELETE would only make them look needless.
  const stamped = { stamp: OLDEST, remains: async () => ({ tablets, superseded: 0 }) };
  await ingest(env, tablets, { principal, trustsTimes: true, stamped });
}

/** A part's devices, a chunk group at a time. One from release 0.1.0 has no stamps, and gets the oldest. */
async function* groupsIn(file: ByteSource): AsyncGenerator<DeviceRows & { aligned: boolean }> {
  const reader = await TsFileReader.open(file);
  const stamps = await FileStamps.open(reader.source);
  const tagsOf = new Map(
    reader.tables.map(({ name, columns }) => [name as string | null, tagNames(columns)]),
  );
  for await (const { id, rank, describe } of reader.devices()) {
    const { aligned, groups } = await describe();
    for (const group of groups) {
      const read = await group.read(null);
      const rows: Rows = stamps
        ? stampedBy(await stamps.segment(rank, group.range), read)
        : { ...read, stamps: stampsOf(OLDEST) };
      yield { id, aligned, tags: tagsOf.get(id[0]) ?? [], rows };
    }
  }
}

/** The cells keep their stamps, so a restored pipe overwrites nothing that is newer at its receiver. */
export async function restorePart(
  { env, principal }: Caller,
  { database: name, table = null }: { database: string; table?: string | null },
  file: ByteSource,
): Promise<void> {
  const database = requireDatabase(
    await schemaCatalog(env).databases(),
    table === null ? "tree" : "table",
    name,
  );
  let pending: (DeviceRows & { aligned: boolean })[] = [];
  let bytes = 0;
  const write = async (): Promise<void> => {
    const tablets = (
      table === null
        ? pending.map(
            ({ id, aligned, rows }): Tablet => ({
              model: "tree",
              device: treeDevicePath(id),
              aligned,
              ...rows,
            }),
          )
        : batchesOf(pending).map((batch) => tableTablet(database, batch, []))
    ).map(checkTablet);
    await ingest(env, tablets, {
      principal,
      trustsTimes: true,
      stamped: stampedWrite(env, tablets),
      // A series may have been given another type after its data was read.
      conversion: "any",
    });
    [pending, bytes] = [[], 0];
  };
  for await (const group of groupsIn(file)) {
    pending.push(group);
    bytes +=
      sizeOfRows(group.rows) +
      group.rows.timestamps.length * JSON.stringify(group.id).length * Number(table !== null);
    if (bytes >= PART_BYTES) await write();
  }
  if (pending.length > 0) await write();
}
