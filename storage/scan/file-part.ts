import type { DeviceAttributes } from "../../core/device.ts";
import { type DeviceId, deviceKey, treeDevicePath } from "../../core/device.ts";
import { MIB } from "../../core/limits.ts";
import { fitRows, GROUP_BYTES_MAX, withoutEmptyColumns } from "../../core/rows.ts";
import type { Scope } from "../../core/selection.ts";
import { type Rows, sliceRows, type Tablet } from "../../core/tablet.ts";
import { TIME_MAX, TIME_MIN } from "../../core/time.ts";
import { type Grant, isolateMemory } from "../../platform/budget.ts";
import type { FileCursor } from "../files/manifest.ts";
import { BlockReader } from "./blocks.ts";
import { type CellRequest, recordMayMatch, SelectedCells } from "./selected-cells.ts";
import { StoredFile } from "./stored-file.ts";
import { batchesOf, type DeviceRows, tableTablet } from "./table-tablets.ts";
import type { Piece } from "./windows.ts";

const OPEN_FILES_MAX = 3;
const KEPT_BLOCK_BYTES = MIB;
/** Its blocks, and one decoded chunk group. */
const OPEN_FILE_BYTES = KEPT_BLOCK_BYTES + GROUP_BYTES_MAX;
const ATTRIBUTE_BYTES = 24;

export interface FilePartRequest extends CellRequest {
  readonly scope: Scope;
  /** Null is the start of the file. */
  readonly from: FileCursor | null;
  /** When given, exactly `[from, to)` is read and `maxBytes` is ignored. Null is the end. */
  readonly to?: FileCursor | null;
  readonly maxBytes: number;
  attributes(devices: readonly DeviceId[]): Promise<readonly DeviceAttributes[]>;
}

export interface FilePart {
  readonly tablets: Tablet[];
  /** Null at the end of the file. */
  readonly next: FileCursor | null;
}

interface OpenFile {
  readonly blocks: BlockReader;
  readonly file: StoredFile;
  /** The chunk group in which the last part ended, since the next one starts in it. */
  last?: { readonly key: string; readonly rows: Rows };
}

const idleFiles = new Map<string, { readonly open: OpenFile; readonly grant: Grant }>();

function takeIdle(key: string): OpenFile | undefined {
  const idle = idleFiles.get(key);
  idleFiles.delete(key);
  idle?.grant.release();
  return idle?.open;
}

function keepIdle(key: string, open: OpenFile): void {
  takeIdle(key);
  if (idleFiles.size === OPEN_FILES_MAX) takeIdle([...idleFiles.keys()][0]);
  const grant = isolateMemory.cache("cache", () => void takeIdle(key));
  if (grant.tryResize(OPEN_FILE_BYTES)) idleFiles.set(key, { open, grant });
}

/** A file leaves the cache while in use, since a promise must not pass between requests. */
async function withFile<T>(
  { bucket, file: record }: Pick<CellRequest, "bucket" | "file">,
  work: (open: OpenFile) => Promise<T>,
  isFinished: (result: T) => boolean,
): Promise<T> {
  const key = `${record.key} ${record.checksums}`;
  let open = takeIdle(key);
  if (!open) {
    const blocks = new BlockReader(bucket, KEPT_BLOCK_BYTES);
    open = { blocks, file: await StoredFile.open(blocks, record) };
  } else open.blocks.bucket = bucket;
  const result = await work(open);
  if (!isFinished(result)) keepIdle(key, open);
  return result;
}

/** The file's selected cells from a cursor on, with pending deletions and TTL applied. */
export async function readFilePart(request: FilePartRequest): Promise<FilePart> {
  if (!recordMayMatch(request)) return { tablets: [], next: request.to ?? null };
  const { tablets, tableRows, next } = await withFile(
    request,
    (open) => collect(request, open),
    (result) => result.next === null,
  );
  for (const batch of batchesOf(tableRows)) {
    const devices = [...new Map(batch.map(({ id }) => [deviceKey(id), id])).values()];
    const attributes = await request.attributes(devices);
    tablets.push(tableTablet(request.database, batch, attributes));
  }
  return { tablets, next };
}

/** Reads a piece once for all the parts that start in it, as long as they ask for the same. */
function remembering(open: OpenFile, asked: string, piece: Piece): Piece {
  const key = JSON.stringify([asked, piece.range.end.toString(), piece.fields]);
  const read = async (): Promise<Rows> => {
    if (open.last?.key !== key) open.last = { key, rows: await piece.read() };
    return open.last.rows;
  };
  return { ...piece, read };
}

async function collect(
  request: FilePartRequest,
  open: OpenFile,
): Promise<FilePart & { tableRows: DeviceRows[] }> {
  const { from, to, database } = request;
  const cells = new SelectedCells(request, open.blocks);
  const tombstones = request.tombstones.map(({ index }) => index).join();
  // Attributes are fetched afterwards, so each is given the room of a short text.
  const attributeBytes = (table: unknown): number =>
    ATTRIBUTE_BYTES *
    (database.tables
      .find(({ name }) => name === table)
      ?.columns.filter(({ category }) => category === "ATTRIBUTE").length ?? 0);
  const tablets: Tablet[] = [];
  const tableRows: DeviceRows[] = [];
  let room = to === undefined ? request.maxBytes : Number.POSITIVE_INFINITY;
  for await (const device of cells.devices(open.file, from?.device)) {
    const { id, rank, tags } = device;
    if (to && rank > to.device) break;
    const start = rank === from?.device ? BigInt(from.time) : TIME_MIN;
    const end = rank === to?.device ? BigInt(to.time) - 1n : TIME_MAX;
    const labelBytes = deviceKey(id).length;
    const perRow = tags ? labelBytes + attributeBytes(id[0]) : 0;
    const through = (piece: Piece): Piece =>
      remembering(open, `${rank}/${tombstones}/${request.stamps}`, piece);
    for await (const all of cells.rows(device, { start, end }, through)) {
      const fit = fitRows(all, 0, room, perRow);
      // A part always makes progress, however large its first row.
      const count = tablets.length + tableRows.length === 0 ? Math.max(1, fit.count) : fit.count;
      room -= count > fit.count ? room : fit.bytes + labelBytes;
      if (count > 0) {
        const rows = withoutEmptyColumns(sliceRows(all, 0, count));
        if (tags) tableRows.push({ id, tags, rows });
        else {
          const { aligned } = await device.describe();
          tablets.push({ model: "tree", device: treeDevicePath(id), aligned, ...rows });
        }
      }
      if (count < all.timestamps.length) {
        return { tablets, tableRows, next: { device: rank, time: `${all.timestamps[count]}` } };
      }
    }
  }
  return { tablets, tableRows, next: to ?? null };
}
