import type { Database } from "../../core/catalog/schema.ts";
import { type Expiry, expiryOf } from "../../core/catalog/ttl.ts";
import { compareDevices, type DeviceId, treeDevicePath } from "../../core/device.ts";
import {
  clipRows,
  lowerBound,
  occupiedRows,
  spanOf,
  withoutEmptyColumns,
  withoutEmptyRows,
} from "../../core/rows.ts";
import type { Scope } from "../../core/selection.ts";
import type { Rows } from "../../core/tablet.ts";
import {
  ALL_TIME,
  intersectRanges,
  loadRange,
  overlaps,
  type Precision,
  type TimeRange,
} from "../../core/time.ts";
import type { FileRecord, Tombstone } from "../files/manifest.ts";
import type { BlockReader } from "./blocks.ts";
import { Deletions } from "./deletions.ts";
import { DeviceWalk, takeDevice } from "./device-walk.ts";
import type { Wanted } from "./pieces.ts";
import { aliveRange, type FileDevice, StoredFile } from "./stored-file.ts";
import { type Piece, planWindows, WindowReader } from "./windows.ts";

/** Which cells of one file are handed out. */
export interface CellRequest {
  readonly bucket: R2Bucket;
  readonly file: FileRecord;
  readonly tombstones: readonly Tombstone[];
  readonly database: Database;
  readonly precision: Precision;
  readonly now: number;
  /** Null selects everything. */
  readonly scope: Scope | null;
  readonly range: TimeRange;
  /** Cells that also stand in one of these are left out. */
  readonly newer?: readonly FileRecord[];
  /** Whether the cells come with their stamps. */
  readonly stamps?: boolean;
}

type Selecting = Pick<CellRequest, "database" | "scope">;

/** Whether a device may be in scope. A tree's scope is only known series by series. */
export function mayTake({ database, scope }: Selecting, device: DeviceId): boolean {
  return !scope || database.model === "tree" || scope.hasTable(database.name, device[0] as string);
}

function fieldsInScope({ database, scope }: Selecting, device: DeviceId): Wanted["field"] {
  if (!scope || database.model === "table") return undefined;
  const path = treeDevicePath(device);
  return (name) => scope.hasSeries(path, name);
}

/** Whether a file may hold something selected, as far as its record tells. */
export function recordMayMatch(request: Selecting & Pick<CellRequest, "file" | "range">): boolean {
  const { database, scope, file, range } = request;
  const inScope = scope?.mayTouch(database.model, database.name) ?? true;
  return inScope && overlaps(loadRange(file.range), range);
}

/** `rows` without the cells that `newer` has too. Both are ascending. */
function withoutCellsOf(rows: Rows, newer: Rows): Rows {
  const { timestamps } = rows;
  const matches = Int32Array.from(newer.timestamps, (time) => {
    const row = lowerBound(timestamps, time);
    return timestamps[row] === time ? row : -1;
  });
  const winners = new Map(newer.columns.map((column) => [column.name, column]));
  const columns = rows.columns.map((column) => {
    const winner = winners.get(column.name);
    if (!winner) return column;
    const nulls = column.nulls?.slice() ?? new Uint8Array(timestamps.length);
    for (let at = 0; at < matches.length; at++) {
      if (matches[at] >= 0 && !winner.nulls?.[at]) nulls[matches[at]] = 1;
    }
    return { ...column, nulls };
  });
  return { ...rows, columns };
}

/** The selected, undeleted and unexpired cells of one file. Ask for devices in the file's order. */
export class SelectedCells {
  readonly deletions: Deletions;
  readonly #request: CellRequest;
  readonly #blocks: BlockReader;
  readonly #expiry: Expiry;
  #newer: DeviceWalk<FileDevice>[] | undefined;

  constructor(request: CellRequest, blocks: BlockReader) {
    this.#request = request;
    this.#blocks = blocks;
    this.deletions = Deletions.of(request.tombstones);
    this.#expiry = expiryOf(request.database, request.now, request.precision);
  }

  devices(file: StoredFile, fromRank = 0): AsyncGenerator<FileDevice> {
    return file.devices(this.deletions, { fromRank, accepts: (id) => mayTake(this.#request, id) });
  }

  wanted(device: DeviceId, within: TimeRange = ALL_TIME): Wanted {
    const { range, database } = this.#request;
    return {
      range: aliveRange(intersectRanges(range, within), this.#expiry, database.model, device),
      field: fieldsInScope(this.#request, device),
      stamps: this.#request.stamps,
    };
  }

  /** Ascending rows, none empty. `through` may stand in for the reading of a piece. */
  async *rows(
    device: FileDevice,
    within: TimeRange = ALL_TIME,
    through: (piece: Piece) => Piece = (piece) => piece,
  ): AsyncGenerator<Rows> {
    const wanted = this.wanted(device.id, within);
    const pieces = await device.pieces(wanted);
    if (pieces.length === 0) return;
    const newer = await this.#newerPieces(device.id, { ...wanted, stamps: false });
    const reader = new WindowReader(device.tags !== null, wanted.stamps);
    for (const window of planWindows(pieces.map(through))) {
      const stored = (await reader.merge(window)).rows();
      if (stored.timestamps.length === 0) continue;
      const span = spanOf(stored.timestamps);
      let rows = stored;
      for (const piece of newer) {
        if (overlaps(piece.range, span)) {
          rows = withoutCellsOf(rows, clipRows(await piece.read(), span));
        }
      }
      if (rows !== stored) {
        const wereEmpty = occupiedRows(stored).map((occupied) => occupied ^ 1);
        rows = withoutEmptyColumns(withoutEmptyRows(rows, wereEmpty));
      }
      if (rows.timestamps.length > 0) yield rows;
    }
  }

  async #newerPieces(id: DeviceId, wanted: Wanted): Promise<Piece[]> {
    const accepts = (other: DeviceId): boolean => compareDevices(other, id) >= 0;
    this.#newer ??= await Promise.all(
      (this.#request.newer ?? []).map(async (record) => {
        const file = await StoredFile.open(this.#blocks, record);
        return new DeviceWalk(file.devices(this.deletions, { accepts }));
      }),
    );
    const devices = await takeDevice(this.#newer, id);
    return (await Promise.all(devices.map((device) => device.pieces(wanted)))).flat();
  }
}
