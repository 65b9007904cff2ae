import type { DeviceId } from "../../core/device.ts";
import { compareDevices } from "../../core/device.ts";
import type { FileTable } from "../../core/device-rows.ts";
import {
  fitRows,
  GROUP_BYTES_MAX,
  GROUP_CELLS_MAX,
  joinRanges,
  sizeOfRows,
  spanOf,
  withoutEmptyColumns,
} from "../../core/rows.ts";
import { clockRangeOf } from "../../core/stamp.ts";
import { allStampsOf, countPoints, type Rows, sliceRows } from "../../core/tablet.ts";
import { TIME_MAX, TIME_MIN, type TimeRange } from "../../core/time.ts";
import { encodeFileStamps, type Segment, segmentOf } from "../../formats/stamps/file.ts";
import { type EncodedGroup, TsFileWriter } from "../../formats/tsfile/index.ts";
import { Merge } from "../scan/merge.ts";

/** What a chunk's index entry takes in memory, beyond what it will take in the file. */
const CHUNK_INDEX_BYTES = 600;

export interface BuiltFile {
  readonly bytes: Uint8Array;
  readonly points: number;
  readonly range: TimeRange;
  /** The first and the last table that it declares. Absent in the tree model. */
  readonly tables?: readonly [string, string];
  /** The first and the last that it was given. */
  readonly devices: readonly [DeviceId, DeviceId];
  /** No stamp in it has a greater clock. Absent when it holds no stamps. */
  readonly clock?: number;
}

/** A chunk group of another file, with its stamps. None of them has a greater clock than `clock`. */
export interface CopiedGroup {
  readonly group: EncodedGroup;
  readonly segment: Segment;
  readonly clock: number;
}

interface Pending {
  readonly device: DeviceId;
  readonly aligned: boolean;
  readonly parts: Rows[];
  readonly fields: Set<string>;
  rowCount: number;
  bytes: number;
}

/** Builds one TsFile, joining and cutting what it is given into chunk groups of bounded size. */
export class FileBuilder {
  readonly #writer: TsFileWriter;
  readonly #groupCells: number;
  readonly #isTable: boolean;
  readonly #tables: BuiltFile["tables"];
  /** The stamps of each device so far. Null when they are not kept. */
  readonly #segments: Map<DeviceId, Segment[]> | null;
  #stampBytes = 0;
  #clock = 0;
  #pending: Pending | undefined;
  #first: DeviceId | undefined;
  #last: DeviceId = [];
  #chunks = 0;
  #points = 0;
  #range: TimeRange = { start: TIME_MAX, end: TIME_MIN };

  /** `tables` is empty in the tree model. */
  constructor(
    tables: readonly FileTable[],
    { keepsStamps = false, groupCells = GROUP_CELLS_MAX } = {},
  ) {
    this.#groupCells = groupCells;
    this.#segments = keepsStamps ? new Map() : null;
    this.#isTable = tables.length > 0;
    this.#writer = new TsFileWriter({ tables });
    const names = tables.map(({ name }) => name).sort();
    this.#tables = this.#isTable ? [names[0], names[names.length - 1]] : undefined;
  }

  /** About the memory that it holds, which is no less than the file will take. */
  get size(): number {
    const pending = this.#pending?.bytes ?? 0;
    return (
      this.#writer.bytesWritten + this.#chunks * CHUNK_INDEX_BYTES + this.#stampBytes + pending
    );
  }

  /** Devices come in order, each as one and the same array, and a device's rows ascending. */
  add(device: DeviceId, aligned: boolean, rows: Rows): void {
    const rowCount = rows.timestamps.length;
    if (rowCount === 0) return;
    this.#first ??= device;
    this.#last = device;
    const bytes = sizeOfRows(rows);
    const open = this.#pending;
    if (open) {
      const width = Math.max(open.fields.size, rows.columns.length);
      const fits =
        open.bytes + bytes <= GROUP_BYTES_MAX &&
        (open.rowCount + rowCount) * width <= this.#groupCells;
      if (open.device !== device || !fits) this.encodePending();
    }
    this.#pending ??= { device, aligned, parts: [], fields: new Set(), rowCount: 0, bytes: 0 };
    this.#pending.parts.push(rows);
    this.#pending.rowCount += rowCount;
    this.#pending.bytes += bytes;
    for (const { name } of rows.columns) this.#pending.fields.add(name);
  }

  /** In the same order as `add`. */
  copy(device: DeviceId, { group, segment, clock }: CopiedGroup): void {
    this.encodePending();
    this.#first ??= device;
    this.#last = device;
    this.#keepStamps(device, segment, clock);
    this.#writer.copy(device, group);
    this.#chunks += group.chunks.length;
    for (const { series, statistics } of group.chunks) {
      if (series.role !== "time") this.#points += statistics.count;
    }
    this.#range = joinRanges(this.#range, group.range);
  }

  encodePending(): void {
    if (!this.#pending) return;
    const { device, aligned, parts, fields, rowCount } = this.#pending;
    this.#pending = undefined;
    if (parts.length === 1 && rowCount * fields.size <= this.#groupCells) {
      this.#write(device, aligned, parts[0]);
      return;
    }
    const merge = new Merge(
      parts.map((rows) => ({ rows, origin: 0 })),
      this.#isTable,
      this.#segments !== null,
    );
    for (const [start, end] of merge.slices()) this.#write(device, aligned, merge.rows(start, end));
  }

  #write(device: DeviceId, aligned: boolean, rows: Rows): void {
    const total = rows.timestamps.length;
    for (let start = 0; start < total; ) {
      const end = start + Math.max(1, fitRows(rows, start, GROUP_BYTES_MAX).count);
      const group = withoutEmptyColumns(end - start === total ? rows : sliceRows(rows, start, end));
      this.#writer.write(device, group, aligned);
      if (this.#segments && (aligned || group.columns.length > 0)) {
        this.#keepStamps(device, segmentOf(group), clockRangeOf(allStampsOf(group)).greatest);
      }
      this.#chunks += group.columns.length + 1;
      this.#points += countPoints(group);
      this.#range = joinRanges(this.#range, spanOf(group.timestamps));
      start = end;
    }
  }

  #keepStamps(device: DeviceId, segment: Segment, clock: number): void {
    if (!this.#segments?.get(device)?.push(segment)) this.#segments?.set(device, [segment]);
    this.#stampBytes += segment.bytes.length;
    this.#clock = Math.max(this.#clock, clock);
  }

  get isEmpty(): boolean {
    return this.#chunks === 0 && !this.#pending;
  }

  finish(): BuiltFile {
    this.encodePending();
    const byRank = this.#segments && [...this.#segments].sort(([a], [b]) => compareDevices(a, b));
    const stamps = byRank ? encodeFileStamps(byRank.map(([, segments]) => segments)) : undefined;
    const bytes = this.#writer.finish(stamps);
    const clock = stamps && this.#clock;
    const devices = [this.#first ?? [], this.#last] as const;
    return {
      bytes,
      points: this.#points,
      range: this.#range,
      tables: this.#tables,
      devices,
      clock,
    };
  }
}
