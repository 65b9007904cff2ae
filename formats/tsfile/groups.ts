import type { FieldSummary } from "../../core/data-source.ts";
import type { Column, Rows, Values } from "../../core/tablet.ts";
import { TIME_MAX, TIME_MIN, type TimeRange } from "../../core/time.ts";
import { type FieldChunk, fieldColumn, PageCursor } from "./chunk-reader.ts";
import type { EncodedChunk } from "./chunk-writer.ts";
import { damaged, unsupported } from "./codes.ts";
import { concatValues, rowsOfTimes, sameTimes, scatter, unionOfTimes } from "./columns.ts";
import type { IndexedChunk, IndexedSeries } from "./index-reader.ts";
import { GROUP_CELLS_MAX } from "./limits.ts";
import { type ByteSource, HEADER_BYTES_GUESS, type Span, WindowedSource } from "./source.ts";
import { summaryOf } from "./statistics.ts";

/** Some rows of one device that are stored together. */
export interface ChunkGroup {
  readonly range: TimeRange;
  /** Known for aligned devices. */
  readonly rowCount?: number;
  /** The fields that have a value here. */
  readonly fields: readonly FieldSummary[];
  /** The named fields (all when null) that have a value here, at strictly ascending times. */
  read(fields: readonly string[] | null): Promise<Rows>;
  /** For `TsFileWriter.copy`. Null when it is stored in a way that the writer does not use. */
  encoded(): Promise<EncodedGroup | null>;
}

export interface EncodedGroup {
  readonly aligned: boolean;
  readonly range: TimeRange;
  /** The time chunk first, if it is aligned. */
  readonly chunks: readonly EncodedChunk[];
}

/** The chunks of a group that hold anything. `time` is null unless the device is aligned. */
export interface GroupChunks {
  readonly time: IndexedChunk | null;
  readonly fields: FieldChunk[];
}

/** What is read on when a chunk turns out longer than its planned span. */
const READ_AHEAD_BYTES = 1024 * 1024;
/** A time or a number that did not compress. */
const VALUE_BYTES_GUESS = 10;
const TEXT_BYTES_GUESS = 256;

const holdsValues = (chunk: IndexedChunk): boolean => chunk.statistics.count > 0;
const byOffset = (a: IndexedChunk, b: IndexedChunk): number => a.offset - b.offset;

export function hullOf(ranges: readonly TimeRange[]): TimeRange {
  let start = TIME_MAX;
  let end = TIME_MIN;
  for (const range of ranges) {
    if (range.start < start) start = range.start;
    if (range.end > end) end = range.end;
  }
  return { start, end };
}

export function chunksOf({ time, fields }: GroupChunks): IndexedChunk[] {
  return time ? [time, ...fields] : fields;
}

export function rangeOf({ time, fields }: GroupChunks): TimeRange {
  if (time) return { start: time.statistics.start, end: time.statistics.end };
  return hullOf(fields.map((chunk) => chunk.statistics));
}

function alignedGroups(time: IndexedSeries, fields: readonly IndexedSeries[]): GroupChunks[] {
  const groups = time.chunks.map((chunk): GroupChunks => ({ time: chunk, fields: [] }));
  for (const { chunks } of fields) {
    // Chunks pair by position, since compaction may write them column by column. Where a writer
    // left some out, each belongs to the time chunk before it in the file.
    const padded = chunks.length === groups.length;
    let owner = -1;
    for (const chunk of chunks) {
      if (padded) owner++;
      else while (time.chunks[owner + 1]?.offset < chunk.offset) owner++;
      if (owner < 0) damaged(`the chunk at byte ${chunk.offset} has no time chunk`);
      if (holdsValues(chunk)) groups[owner].fields.push(chunk as FieldChunk);
    }
  }
  return groups.filter(
    (group) => group.fields.length > 0 || holdsValues(group.time as IndexedChunk),
  );
}

/** A group ends where a series comes again, or where a chunk starts after all before it ended. */
function unalignedGroups(series: readonly IndexedSeries[]): GroupChunks[] {
  const groups: GroupChunks[] = [];
  const names = new Set<string>();
  let end = TIME_MIN;
  const chunks = series.flatMap((one) => one.chunks).filter(holdsValues);
  for (const chunk of chunks.sort(byOffset)) {
    if (groups.length === 0 || names.has(chunk.name) || chunk.statistics.start > end) {
      groups.push({ time: null, fields: [] });
      names.clear();
      end = TIME_MIN;
    }
    groups[groups.length - 1].fields.push(chunk as FieldChunk);
    names.add(chunk.name);
    if (chunk.statistics.end > end) end = chunk.statistics.end;
  }
  return groups;
}

export function groupChunks(series: readonly IndexedSeries[]): GroupChunks[] {
  const time = series.find((one) => one.role === "time");
  const fields = series.filter((one) => one !== time && one.chunks.some(holdsValues));
  if (fields.some((one) => one.role !== (time ? "value" : "alone"))) {
    damaged("a device mixes aligned series with others");
  }
  return time ? alignedGroups(time, fields) : unalignedGroups(fields);
}

/** The index gives no lengths, so a chunk's is guessed at. It ends no later than `limit`. */
export function spanOfChunk({ type, role, offset, statistics }: IndexedChunk, limit: number): Span {
  const text = type === "TEXT" || type === "STRING" || type === "BLOB";
  const each = text
    ? TEXT_BYTES_GUESS
    : role === "alone"
      ? 2 * VALUE_BYTES_GUESS
      : VALUE_BYTES_GUESS;
  const guess = (statistics.count + 64) * each + HEADER_BYTES_GUESS;
  return { start: offset, end: Math.min(offset + guess, limit) };
}

/** A chunk ends before the device's next one. */
function planSpans(series: readonly IndexedSeries[], dataEnd: number): Map<IndexedChunk, Span> {
  const chunks = series.flatMap((one) => one.chunks).sort(byOffset);
  const limitAt = (index: number): number =>
    (chunks[index]?.offset ?? dataEnd) + HEADER_BYTES_GUESS;
  return new Map(chunks.map((chunk, index) => [chunk, spanOfChunk(chunk, limitAt(index + 1))]));
}

function requireFits(cells: number): void {
  if (cells <= GROUP_CELLS_MAX) return;
  unsupported(`a chunk group of over ${GROUP_CELLS_MAX} cells`, "Read it with readTablets");
}

function joinTimes(cursor: PageCursor, pages: readonly BigInt64Array[]): BigInt64Array {
  for (let page = 1; page < pages.length; page++) {
    const before = pages[page - 1];
    if (pages[page][0] <= before[before.length - 1]) cursor.refuse("has pages out of order");
  }
  return concatValues("TIMESTAMP", pages);
}

/** One column of the cells of consecutive pages. */
export function joinPages(chunk: FieldChunk, pages: readonly Column[]): Column {
  if (pages.length === 1) return pages[0];
  const values = concatValues(
    chunk.type,
    pages.map((page) => page.values),
  );
  const nulls = pages.some((page) => page.nulls)
    ? pages.map((page) => page.nulls ?? new Uint8Array(page.values.length))
    : null;
  return fieldColumn(chunk, { values, nulls: nulls && concatValues("BOOLEAN", nulls) });
}

async function readAligned(
  time: PageCursor,
  fields: readonly PageCursor<FieldChunk>[],
): Promise<Rows> {
  const timePages: BigInt64Array[] = [];
  while (!time.done) timePages.push(await time.times());
  const columns: Column[] = [];
  for (const cursor of fields) {
    const pages: Column[] = [];
    for (const times of timePages) pages.push(await cursor.cells(times));
    cursor.requireDone();
    columns.push(joinPages(cursor.chunk, pages));
  }
  return { timestamps: joinTimes(time, timePages), columns };
}

export interface SeriesPoints {
  readonly chunk: FieldChunk;
  readonly times: BigInt64Array;
  readonly values: Values;
}

async function readUnaligned(fields: readonly PageCursor<FieldChunk>[]): Promise<Rows> {
  const series: SeriesPoints[] = [];
  let points = 0;
  for (const cursor of fields) {
    const timePages: BigInt64Array[] = [];
    const valuePages: Values[] = [];
    while (!cursor.done) {
      const page = await cursor.points();
      timePages.push(page.times);
      valuePages.push(page.values);
    }
    const times = joinTimes(cursor, timePages);
    points += times.length;
    requireFits(points);
    const before = series.at(-1)?.times;
    series.push({
      chunk: cursor.chunk,
      times: before && sameTimes(before, times) ? before : times,
      values: concatValues(cursor.chunk.type, valuePages),
    });
  }
  return joinSeries(series);
}

/** Rows at every time that any of the series has. */
export function joinSeries(series: readonly SeriesPoints[]): Rows {
  let timestamps: BigInt64Array = series[0]?.times ?? new BigInt64Array(0);
  for (const { times } of series) {
    timestamps = unionOfTimes(timestamps, times);
    requireFits(timestamps.length * series.length);
  }
  const columns = series.map(({ chunk, times, values }) =>
    fieldColumn(
      chunk,
      times.length === timestamps.length
        ? { values, nulls: null }
        : scatter(chunk.type, values, rowsOfTimes(times, timestamps), timestamps.length),
    ),
  );
  return { timestamps, columns };
}

export function openGroups(
  file: ByteSource,
  dataEnd: number,
  series: readonly IndexedSeries[],
): ChunkGroup[] {
  let spans: Map<IndexedChunk, Span> | undefined;

  async function load(chunks: readonly IndexedChunk[]): Promise<WindowedSource> {
    spans ??= planSpans(series, dataEnd);
    const source = new WindowedSource(file, READ_AHEAD_BYTES, Number.POSITIVE_INFINITY);
    await source.prefetch(chunks.flatMap((chunk) => spans?.get(chunk) ?? []));
    return source;
  }

  async function encoded(group: GroupChunks): Promise<EncodedGroup | null> {
    const source = await load(chunksOf(group));
    const chunks: EncodedChunk[] = [];
    for (const indexed of chunksOf(group)) {
      const chunk = await new PageCursor(source, indexed, dataEnd).encoded();
      if (!chunk) return null;
      chunks.push(chunk);
    }
    return { aligned: group.time !== null, range: rangeOf(group), chunks };
  }

  async function read({ time, fields }: GroupChunks): Promise<Rows> {
    const chunks = chunksOf({ time, fields });
    for (const chunk of chunks) requireFits(chunk.statistics.count * Math.max(1, fields.length));
    const source = await load(chunks);
    const cursors = fields.map((chunk) => new PageCursor(source, chunk, dataEnd));
    return time
      ? readAligned(new PageCursor(source, time, dataEnd), cursors)
      : readUnaligned(cursors);
  }

  return groupChunks(series).map(({ time, fields }) => ({
    range: rangeOf({ time, fields }),
    rowCount: time?.statistics.count,
    fields: fields.map(({ name, type, statistics }) => summaryOf(name, type, statistics)),
    read: (names) => {
      const wanted = names && new Set(names);
      return read({ time, fields: fields.filter(({ name }) => wanted?.has(name) ?? true) });
    },
    encoded: () => encoded({ time, fields }),
  }));
}
