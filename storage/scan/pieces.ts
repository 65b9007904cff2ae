import type { FieldSummary } from "../../core/data-source.ts";
import { isTextOrBlob, type Rows } from "../../core/tablet.ts";
import { covers, intersectRanges, overlaps, type TimeRange } from "../../core/time.ts";
import { FileStamps, type Segment, segmentOf, stampedBy } from "../../formats/stamps/file.ts";
import type { ByteSource } from "../../formats/tsfile/index.ts";
import type { FileRecord } from "../files/manifest.ts";
import { type Erasure, erase, needsStamps, touches } from "./deletions.ts";
import { erasesAll } from "./erased-times.ts";
import type { Piece } from "./windows.ts";

/** What a reader wants of one device. */
export interface Wanted {
  readonly range: TimeRange;
  /** Every field, when absent. */
  readonly field?: (name: string) => boolean;
  readonly stamps?: boolean;
}

/** A chunk group, or one page of each of its chunks. */
export interface Group {
  readonly range: TimeRange;
  readonly rowCount?: number;
  readonly fields: readonly FieldSummary[];
  /** The rows in `range`, and perhaps others, which may then lack values. */
  read(fields: readonly string[], range: TimeRange): Promise<Rows>;
  pages?(): Promise<Group[]>;
}

/** The stamps of a device's chunk group. */
export type SegmentReader = (rank: number, range: TimeRange) => Promise<Segment>;

/** A device in one file. */
export interface GroupOwner {
  readonly file: FileRecord;
  readonly rank: number;
  /** The names of a table device's tags; null in the tree model. */
  readonly tags: readonly string[] | null;
  readonly erasure: Erasure | null;
  readonly segmentOf: SegmentReader;
  /** Whether it has fields that its groups do not list. */
  readonly isNarrowed?: boolean;
}

/** It holds nothing of the file's index, so it may outlive whatever does. */
export function segmentReader(record: FileRecord, source: ByteSource): SegmentReader {
  let stamps: FileStamps | null = null;
  return async (rank, range) => {
    if (record.clock !== undefined) stamps ??= await FileStamps.open(source);
    if (stamps) return stamps.segment(rank, range);
    return segmentOf({ timestamps: BigInt64Array.of(range.start, range.end), columns: [] });
  };
}

function weigh({ rowCount }: Group, fields: readonly FieldSummary[], file: FileRecord): number {
  const rows = rowCount ?? fields.reduce((most, { count }) => Math.max(most, count), 1);
  if (!fields.some(({ type }) => isTextOrBlob(type))) return rows;
  const bytesPerCell = file.bytes / Math.max(1, file.points);
  return rows * Math.max(1, bytesPerCell / Float64Array.BYTES_PER_ELEMENT);
}

/** A group as seen through its file's pending deletions. Null if it holds nothing that is wanted. */
export function pieceOf(group: Group, owner: GroupOwner, wanted: Wanted, origin = 0): Piece | null {
  const range = intersectRanges(group.range, wanted.range);
  const { erasure, tags } = owner;
  if (range.start > range.end || (erasure && erasesAll(erasure.rows, range))) return null;
  const asked = group.fields.filter(({ name }) => wanted.field?.(name) ?? true);
  const fields = asked.filter(
    (field) =>
      overlaps(field.range, range) &&
      !(erasure && erasesAll(erasure.cells(field.name), field.range)),
  );
  if (fields.length === 0 && !tags) return null;
  const names = fields.map(({ name }) => name);
  const touched = erasure !== null && touches(erasure, asked, group.range);
  // A tree device has no row where the fields that were asked for are all null.
  const hasAllRows =
    tags !== null ||
    (fields.length === group.fields.length && !owner.isNarrowed) ||
    fields.some(({ count }) => count === group.rowCount);
  const rowCount = hasAllRows ? group.rowCount : undefined;
  const read = async (): Promise<Rows> => {
    let rows = await group.read(names, range);
    if (wanted.stamps || (touched && needsStamps(erasure, fields, group.range))) {
      rows = stampedBy(await owner.segmentOf(owner.rank, group.range), rows);
    }
    return touched ? erase(rows, erasure) : rows;
  };
  const { pages } = group;
  return {
    range,
    weight: weigh(group, fields, owner.file),
    fields: names,
    origin,
    summary: !touched && covers(range, group.range) ? { rowCount, fields } : undefined,
    read,
    pages:
      pages &&
      (async () => (await pages()).flatMap((it) => pieceOf(it, owner, wanted, origin) ?? [])),
  };
}
