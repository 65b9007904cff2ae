import { expiryOf } from "../../core/catalog/ttl.ts";
import { TableLayouts } from "../../core/device-rows.ts";
import { MIB } from "../../core/limits.ts";
import { ALL_TIME, covers } from "../../core/time.ts";
import { bytesSource } from "../../formats/tsfile/index.ts";
import { BlockReader, readBlocks } from "../scan/blocks.ts";
import { Deletions } from "../scan/deletions.ts";
import { DeviceWalk, nextDevice, takeDevice } from "../scan/device-walk.ts";
import { isUntouched } from "../scan/export.ts";
import { type CellRequest, SelectedCells } from "../scan/selected-cells.ts";
import { aliveRange, type FilePiece, StoredFile } from "../scan/stored-file.ts";
import { planWindows, type Window, WindowReader } from "../scan/windows.ts";
import type { FileRecord } from "./manifest.ts";
import type { Outputs } from "./outputs.ts";

/** An index block and a data block of each input. */
const KEPT_BLOCK_BYTES = 4 * MIB;
/** With the output that is made of them, these fit the memory of a merge. */
const WHOLE_INPUTS_BYTES_MAX = 12 * MIB;

/** From here on, a chunk's header and index entry are too small a part of it to be worth saving. */
const COPIED_CHUNK_VALUES_MIN = 2000;

/** The moment as of which files are rewritten. */
export type Snapshot = Pick<
  CellRequest,
  "bucket" | "tombstones" | "database" | "precision" | "now"
>;

/** Whether the file's index shows something that is deleted or has expired. */
export async function holdsDeadData(snapshot: Snapshot, record: FileRecord): Promise<boolean> {
  const blocks = new BlockReader(snapshot.bucket, KEPT_BLOCK_BYTES);
  const file = await StoredFile.open(blocks, record);
  const everything = { ...snapshot, file: record, scope: null, range: ALL_TIME };
  const cells = new SelectedCells(everything, blocks);
  return !(await isUntouched(file, cells, file.survivingTables(cells.deletions)));
}

/**
 * The fast path of a merge: a chunk group that nothing overlaps or erases moves as its bytes,
 * unless it is small and has neighbours to be joined with.
 */
function groupToCopy({ range, pieces }: Window<FilePiece>, isOnly: boolean): FilePiece | null {
  const group = pieces.length === 1 && pieces[0].group;
  if (!group || !covers(range, group.range)) return null;
  const points = group.fields.reduce((sum, { count }) => sum + count, 0);
  return isOnly || points > COPIED_CHUNK_VALUES_MIN * group.fields.length ? pieces[0] : null;
}

/** Inputs that fit are fetched with one get each, and their chunks are then moved with no copy. */
function openAll(bucket: R2Bucket, inputs: readonly FileRecord[]): Promise<StoredFile[]> {
  const areHeldWhole = inputs.reduce((sum, { bytes }) => sum + bytes, 0) <= WHOLE_INPUTS_BYTES_MAX;
  // Each input is read at two places, its index and its data, and half the room is kept spare.
  const blocks = new BlockReader(bucket, KEPT_BLOCK_BYTES, KEPT_BLOCK_BYTES / (4 * inputs.length));
  const open = async (input: FileRecord): Promise<StoredFile> => {
    if (!areHeldWhole) return StoredFile.open(blocks, input);
    const source = bytesSource(await readBlocks(bucket, input));
    return StoredFile.open({ sourceOf: () => source }, input);
  };
  return Promise.all(inputs.map(open));
}

/** Merges neighbouring files of one class, given in flush order, a window at a time. */
export async function mergeFiles(
  { bucket, tombstones, database, precision, now }: Snapshot,
  inputs: readonly FileRecord[],
  outputs: Outputs,
): Promise<void> {
  const deletions = new Deletions(tombstones);
  const expiry = expiryOf(database, now, precision);
  const files = await openAll(bucket, inputs);
  const layouts = new TableLayouts();
  for (const file of files) {
    for (const { name, columns } of file.survivingTables(deletions)) layouts.add(name, columns);
  }
  outputs.tables = layouts.list();
  const { sequence } = inputs[0];
  const progressIndex = Math.max(...inputs.map((input) => input.progressIndex));
  const origins = new Map(inputs.map(({ id, origin }) => [id, outputs.origins.numberOf(origin)]));
  const walks = files.map((file) => new DeviceWalk(file.devices(deletions)));
  for (let id = await nextDevice(walks); id; id = await nextDevice(walks)) {
    const wanted = { range: aliveRange(ALL_TIME, expiry, database.model, id), stamps: true };
    const devices = await takeDevice(walks, id);
    const pieces = await Promise.all(
      devices.map((device) => device.pieces(wanted, origins.get(device.file.id))),
    );
    const newest = devices.findLast((_, at) => pieces[at].length > 0);
    if (!newest) continue;
    const { aligned } = await newest.describe();
    const reader = new WindowReader(database.model === "table", true);
    const windows = planWindows(pieces.flat());
    for (const window of windows) {
      const copied = await groupToCopy(window, windows.length === 1)?.copy?.();
      if (copied?.group.aligned === aligned) {
        const [{ origin }] = window.pieces;
        await outputs.copy({ origin, sequence, progressIndex }, id, copied);
        continue;
      }
      const merge = await reader.merge(window);
      for (const [start, end] of merge.slices(outputs.groupCells)) {
        for (const origin of merge.origins()) {
          const rows = merge.rows(start, end, origin);
          await outputs.add({ origin, sequence, progressIndex }, id, aligned, rows);
        }
      }
    }
  }
}
