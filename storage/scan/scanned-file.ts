import type { FieldSummary } from "../../core/data-source.ts";
import { isTextOrBlob, type Rows } from "../../core/tablet.ts";
import type { TimeRange } from "../../core/time.ts";
import type { FieldChunk } from "../../formats/tsfile/chunk-reader.ts";
import { chunksOf, type GroupChunks, rangeOf } from "../../formats/tsfile/groups.ts";
import { PAGE_ROWS } from "../../formats/tsfile/limits.ts";
import { summaryOf } from "../../formats/tsfile/statistics.ts";
import type { FileRecord } from "../files/manifest.ts";
import type { Deletions } from "./deletions.ts";
import type { SoughtDevice } from "./directory.ts";
import { FileChunks, type Place } from "./file-chunks.ts";
import { FileIndex, type IndexedDevice } from "./file-index.ts";
import { alignedRows, type Loaded, unalignedRows } from "./kept-chunk.ts";
import { type Group, pieceOf, type SegmentReader, segmentReader, type Wanted } from "./pieces.ts";
import type { ScanContext } from "./scan-context.ts";
import type { Piece } from "./windows.ts";

const summaryOfChunk = ({ name, type, statistics }: FieldChunk): FieldSummary =>
  summaryOf(name, type, statistics);

/** One of a region's files, as one query reads it: any device, through the isolate's cache. */
export class ScannedFile {
  readonly #index: FileIndex;
  readonly #record: FileRecord;
  readonly #deletions: Deletions;
  readonly #chunks: FileChunks;
  readonly #segmentOf: SegmentReader;

  constructor(record: FileRecord, deletions: Deletions, context: ScanContext) {
    this.#record = record;
    this.#deletions = deletions;
    this.#index = new FileIndex(record, context);
    this.#chunks = new FileChunks(record, this.#index, context);
    this.#segmentOf = segmentReader(record, context.blocks.sourceOf(record));
  }

  /** The device's chunk groups that may hold something wanted. It waits only when it must. */
  pieces(device: SoughtDevice, wanted: Wanted): Piece[] | Promise<Piece[]> {
    const found = this.#index.find(device, wanted.field);
    if (found instanceof Promise) return found.then((it) => this.#piecesOf(device, it, wanted));
    return this.#piecesOf(device, found, wanted);
  }

  #piecesOf({ id }: SoughtDevice, found: IndexedDevice | null, wanted: Wanted): Piece[] {
    if (!found) return [];
    const { rank, tags, isNarrowed } = found;
    const file = this.#record;
    if (tags && this.#deletions.dropsTable(id[0] as string, file.deletionsThrough)) return [];
    const erasure = this.#deletions.erasureOf(id, tags, file.deletionsThrough);
    const owner = { file, rank, tags, erasure, isNarrowed, segmentOf: this.#segmentOf };
    const place = { rank, field: wanted.field, range: wanted.range };
    const pieces: Piece[] = [];
    for (const chunks of found.groups) {
      const piece = pieceOf(this.#group(chunks, place), owner, wanted);
      if (piece) pieces.push(piece);
    }
    return pieces;
  }

  #group(chunks: GroupChunks, place: Place): Group {
    const { time, fields } = chunks;
    // Series that are not aligned need not be cut at the same times.
    const lead = time ?? (fields.length === 1 ? fields[0] : null);
    const mayHavePages =
      lead && (lead.statistics.count > PAGE_ROWS || fields.some(({ type }) => isTextOrBlob(type)));
    return {
      range: rangeOf(chunks),
      rowCount: time?.statistics.count,
      fields: fields.map(summaryOfChunk),
      read: (names, range) => this.#read(chunks, place, names, range),
      pages: mayHavePages ? () => this.#pages(chunks, place) : undefined,
    };
  }

  #read(
    group: GroupChunks,
    place: Place,
    names: readonly string[],
    range: TimeRange,
  ): Promise<Rows> {
    const { time } = group;
    const named = names.length < group.fields.length && new Set(names);
    const fields = named ? group.fields.filter(({ name }) => named.has(name)) : group.fields;
    return this.#chunks.with(time ? [...fields, time] : fields, place, (kept, stays) => {
      const loaded = fields.map((chunk, at): Loaded => [chunk, kept[at]]);
      if (!time) return unalignedRows(loaded, range, stays);
      return alignedRows([time, kept[fields.length]], loaded, range, stays);
    });
  }

  #pages(group: GroupChunks, place: Place): Promise<Group[]> {
    const chunks = chunksOf(group);
    return this.#chunks.with(chunks, place, (kept) => {
      const statistics = chunks.map((chunk, at) => kept[at].statistics(chunk));
      const ofFields = statistics.slice(group.time ? 1 : 0);
      return statistics[0].map(({ start, end, count }, page) => ({
        range: { start, end },
        rowCount: group.time ? count : undefined,
        fields: group.fields.flatMap(({ name, type }, at) =>
          ofFields[at][page].count > 0 ? summaryOf(name, type, ofFields[at][page]) : [],
        ),
        read: (names, range) => this.#read(group, place, names, range),
      }));
    });
  }
}
