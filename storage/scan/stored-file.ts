import type { Expiry } from "../../core/catalog/ttl.ts";
import { type DeviceId, treeDevicePath } from "../../core/device.ts";
import { type FileTable, tagNames } from "../../core/device-rows.ts";
import type { Model } from "../../core/tablet.ts";
import { covers, intersectRanges, TIME_MAX, type TimeRange } from "../../core/time.ts";
import {
  type ChunkGroup,
  type DeviceFilter,
  type DeviceIndex,
  type FileDevice as IndexedDevice,
  TsFileReader,
} from "../../formats/tsfile/index.ts";
import type { CopiedGroup } from "../files/file-builder.ts";
import type { FileRecord } from "../files/manifest.ts";
import type { BlockReader } from "./blocks.ts";
import { type Deletions, type Erasure, touches } from "./deletions.ts";
import { pieceOf, type SegmentReader, segmentReader, type Wanted } from "./pieces.ts";
import type { Piece } from "./windows.ts";

export interface FilePiece extends Piece {
  /** Present when the piece is all of this group. */
  readonly group?: ChunkGroup;
  /** The group as it is stored; null when another file cannot take it so. */
  copy?(): Promise<CopiedGroup | null>;
}

/** The part of `range` in which a device's data has not expired. */
export function aliveRange(
  range: TimeRange,
  expiry: Expiry,
  model: Model,
  device: DeviceId,
): TimeRange {
  const start =
    model === "table"
      ? expiry.ofTable(device[0] as string)
      : expiry.ofDevice(treeDevicePath(device));
  return intersectRanges(range, { start, end: TIME_MAX });
}

/** One of a region's files, open for reading. */
export class StoredFile {
  readonly record: FileRecord;
  readonly #reader: TsFileReader;
  readonly #segmentOf: SegmentReader;
  readonly #tags: ReadonlyMap<string, string[]>;

  private constructor(record: FileRecord, reader: TsFileReader) {
    this.record = record;
    this.#reader = reader;
    this.#segmentOf = segmentReader(record, reader.source);
    this.#tags = new Map(this.tables.map(({ name, columns }) => [name, tagNames(columns)]));
  }

  static async open(
    blocks: Pick<BlockReader, "sourceOf">,
    record: FileRecord,
  ): Promise<StoredFile> {
    const reader = await TsFileReader.open(blocks.sourceOf(record));
    return new StoredFile(record, reader);
  }

  /** As they were when the file was written, whatever has been dropped or made since. */
  get tables(): FileTable[] {
    if (!this.record.tables) return [];
    return [...this.#reader.tables].map(({ name, columns }) => ({ name, columns: [...columns] }));
  }

  /** The tables and columns that no pending deletion drops, in the types that they have now. */
  survivingTables(deletions: Deletions): FileTable[] {
    const after = this.record.deletionsThrough;
    return this.tables
      .filter(({ name }) => !deletions.dropsTable(name, after))
      .map(({ name, columns }) => ({
        name,
        columns: columns
          .filter((column) => !deletions.dropsColumn(name, column.name, after))
          .map((column) => deletions.retyped(name, column, after)),
      }));
  }

  /** In `compareDevices` order, but for those of dropped tables. */
  async *devices(deletions: Deletions, request: DeviceFilter = {}): AsyncGenerator<FileDevice> {
    const after = this.record.deletionsThrough;
    for await (const indexed of this.#reader.devices(request)) {
      const table = indexed.id[0] as string;
      const tags = this.#tags.get(table) ?? null;
      if (tags && deletions.dropsTable(table, after)) continue;
      yield new FileDevice(
        this.record,
        indexed,
        tags,
        deletions.erasureOf(indexed.id, tags, after),
        this.#segmentOf,
      );
    }
  }
}

/** A device in one file, seen through the file's pending deletions. */
export class FileDevice {
  readonly id: DeviceId;
  readonly rank: number;
  readonly file: FileRecord;
  /** The names of a table device's tags; null in the tree model. */
  readonly tags: readonly string[] | null;
  readonly #erasure: Erasure | null;
  readonly #segmentOf: SegmentReader;
  /** Until it is described. Dropping it then lets go of the reader and its index windows. */
  #index: IndexedDevice | DeviceIndex;

  constructor(
    file: FileRecord,
    indexed: IndexedDevice,
    tags: readonly string[] | null,
    erasure: Erasure | null,
    segmentOf: SegmentReader,
  ) {
    this.#segmentOf = segmentOf;
    this.id = indexed.id;
    this.rank = indexed.rank;
    this.file = file;
    this.tags = tags;
    this.#index = indexed;
    this.#erasure = erasure;
  }

  async describe(): Promise<DeviceIndex> {
    const index = "describe" in this.#index ? await this.#index.describe() : this.#index;
    this.#index = index;
    return index;
  }

  /** Whether all that is stored is wanted, and out of reach of every deletion. */
  async isWhole({ range, field }: Wanted): Promise<boolean> {
    return (await this.describe()).groups.every(
      (group) =>
        covers(range, group.range) &&
        group.fields.every(({ name }) => field?.(name) ?? true) &&
        !(this.#erasure && touches(this.#erasure, group.fields, group.range)),
    );
  }

  /** The chunk groups that may hold something wanted, as the index tells. */
  async pieces(wanted: Wanted, origin = 0): Promise<FilePiece[]> {
    return (await this.describe()).groups.flatMap((group) => this.#piece(group, wanted, origin));
  }

  #piece(group: ChunkGroup, wanted: Wanted, origin: number): FilePiece[] {
    const { file, rank, tags } = this;
    const owner = { file, rank, tags, erasure: this.#erasure, segmentOf: this.#segmentOf };
    const piece = pieceOf(group, owner, wanted, origin);
    if (!piece) return [];
    const copy = async (): Promise<CopiedGroup | null> => {
      const encoded = await group.encoded();
      if (!encoded) return null;
      const { range, bytes } = await this.#segmentOf(this.rank, group.range);
      // A view would hold the whole block that it was read in.
      return {
        group: encoded,
        segment: { range, bytes: bytes.slice() },
        clock: this.file.clock ?? 0,
      };
    };
    return [
      piece.summary?.fields.length === group.fields.length ? { ...piece, group, copy } : piece,
    ];
  }
}
