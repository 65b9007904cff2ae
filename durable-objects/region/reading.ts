import { ttlsOf } from "../../core/catalog/ttl.ts";
import { fail } from "../../core/errors.ts";
import { READ_BYTES_MAX } from "../../core/limits.ts";
import { type LogEntry, mayHaveClock } from "../../core/log-entry.ts";
import type { Offer, Reader, WrittenRange } from "../../core/reader.ts";
import { MAIN_LANE } from "../../core/reader.ts";
import {
  type Beginning,
  HISTORY_PAGE_FILES,
  type PinnedFiles,
  type ReadRequest,
  type SeekTarget,
  type Start,
} from "../../rpc/region.ts";
import type { Manifest } from "../../storage/files/manifest.ts";
import { mayConcern } from "./readers.ts";
import type { RegionState } from "./state.ts";

/** Enough for the largest write. An import's receipt may span any amount of log. */
const RECEIPT_READS_MAX = 8;

export function pinId(readerId: string, lane: number | ""): string {
  return `${readerId}/${lane}`;
}

/** The versions of history's messages begin with the time, and must sort above the log before them. */
function pin({ files, log }: RegionState, id: string, filesMax: number): Manifest {
  return files.pin(id, filesMax, log.hot.markOf(files.flushedIndex).writtenAt);
}

/** No barrier may lie between pinned files and now: their reader would see what it has removed. */
async function flushPastBarriers(state: RegionState, flush: () => Promise<void>): Promise<void> {
  while (state.lastBarrier.index > state.files.flushedIndex) await flush();
}

/** Gives the same start however often it is asked; null for a reader that has been dropped. */
export async function attach(
  state: RegionState,
  flush: () => Promise<void>,
  reader: Reader,
  beginning: Beginning,
): Promise<Start | null> {
  const { readers, log } = state;
  if (readers.hasDeparted(reader.id)) return null;
  const known = readers.find(reader.id);
  if (known?.start) {
    if (JSON.stringify(known.reader) !== JSON.stringify(reader)) readers.save({ ...known, reader });
    return known.start;
  }
  const wantsHistory = beginning !== "now";
  const heldIndex = known?.index ?? (wantsHistory ? state.firstReadable - 1 : log.lastIndex);
  const record = { reader, start: null, index: heldIndex, epoch: 0, watching: false };
  if (wantsHistory) {
    readers.save(record);
    if (beginning === "flushed" || ttlsOf(state.database).length > 0) await flush();
    await flushPastBarriers(state, flush);
    const meanwhile = readers.find(reader.id);
    if (!meanwhile || meanwhile.start) return meanwhile?.start ?? null;
  }
  // The drop lies before its start, so a dropped database's files would come after the drop.
  const hasHistory = wantsHistory && !state.lastBarrier.dropsDatabase;
  const handover = hasHistory
    ? pin(state, pinId(reader.id, MAIN_LANE), 0).flushedIndex
    : log.lastIndex;
  const start = {
    next: handover + 1,
    previousAt: log.hot.markOf(handover).writtenAt,
    hasHistory,
    heldIndex,
    database: state.database.name,
    catalogVersion: Math.max(state.database.version, state.lastBarrier.version),
  };
  readers.save({ ...record, start });
  return start;
}

/** The files pinned for a lane; null for a reader that has been dropped. */
export async function pinnedFiles(
  state: RegionState,
  readerId: string,
  lane: number,
): Promise<PinnedFiles | null> {
  if (!state.readers.find(readerId)) return null;
  const { database } = state;
  const id = pinId(readerId, lane);
  const manifest = pin(state, id, HISTORY_PAGE_FILES);
  return { manifest, database, handoverAt: state.files.flushedAtOf(id) };
}

/** Pins all that exists now for a new lane. Of a dropped database, that is nothing. */
export async function pinAnew(
  state: RegionState,
  flush: () => Promise<void>,
  readerId: string,
  lane: number,
): Promise<PinnedFiles | null> {
  await flush();
  await flushPastBarriers(state, flush);
  const { dropsDatabase } = state.lastBarrier;
  const pinned = await pinnedFiles(state, readerId, lane);
  if (!pinned || !dropsDatabase) return pinned;
  const manifest = { ...pinned.manifest, fileCount: 0, files: [], tombstones: [] };
  return { ...pinned, manifest, database: { ...pinned.database, tables: [] } };
}

/** Its `first` is beyond `from` only when the entries between were trimmed as not concerning it. */
export async function read(state: RegionState, request: ReadRequest): Promise<Offer | null> {
  const { log, readers, offers } = state;
  const record = readers.find(request.readerId);
  if (!record && !readers.hasDeparted(request.readerId)) {
    fail(
      "DATA_DAMAGED",
      `Region ${state.ref.id} has been put back to before this reader was made. Drop the reader and make it again.`,
    );
  }
  if (!record) return null;
  const first = Math.max(request.from, log.firstIndex);
  if (first - 1 > Math.max(record.index, request.from - 1)) log.refuseGone(request.from);
  const entries = await log.read(first, Math.min(request.maxBytes, READ_BYTES_MAX));
  const { lastIndex } = log;
  if (request.watch && first + entries.length > lastIndex) offers.watch(record);
  return log.offerOf(first, entries);
}

/** The index that a seek would read next. */
export async function locate(state: RegionState, target: SeekTarget): Promise<number> {
  const { log, ref, firstReadable } = state;
  const { own } = state.switches;
  // The log of a region that a growth has added is whole from its switch on.
  const start = own && firstReadable === own.index + 1 ? own : null;
  if ("to" in target) return target.to === "earliest" ? firstReadable : log.lastIndex + 1;
  if ("writtenAt" in target) {
    const isBefore = start && target.writtenAt <= start.writtenAt;
    return isBefore ? firstReadable : log.indexAtTime(target.writtenAt);
  }
  if (start && target.index < firstReadable) return firstReadable;
  if (target.index < log.firstIndex) log.refuseGone(target.index);
  if (target.index <= log.lastIndex + 1) return target.index;
  fail(
    "INDEX_UNAVAILABLE",
    `Region ${ref.id} has no index ${target.index} yet. The next one is ${log.lastIndex + 1}.`,
  );
}

/** Holds the log from `next` on. Moving forward is left to a report, once the reader has moved. */
export function rewind(state: RegionState, readerId: string, epoch: number, next: number): void {
  const record = state.readers.find(readerId);
  if (!record || epoch < record.epoch) return;
  if (next < state.log.firstIndex) state.log.refuseGone(next);
  state.readers.save({ ...record, epoch, index: Math.min(record.index, next - 1) });
}

/** Once the entry has been trimmed, nothing tells it from another that had its index. */
async function requireHeld(
  { log, ref }: RegionState,
  { last, writtenAt }: WrittenRange,
): Promise<void> {
  if (writtenAt === undefined) return;
  if (last <= log.lastIndex && ((await log.writtenAtOf(last)) ?? writtenAt) === writtenAt) return;
  fail(
    "INDEX_UNAVAILABLE",
    `Region ${ref.id} does not hold this write. It has been put back to an earlier state, or the receipt is from a copy of it. Write the data again.`,
  );
}

/** Leaves out the other writes that share the entry. */
function partOf(entry: LogEntry, { clock }: WrittenRange): LogEntry {
  if (entry.kind !== "insert" || clock === undefined) return entry;
  return { ...entry, frames: entry.frames.filter((frame) => mayHaveClock(frame, clock)) };
}

/** The readers that a write is or was on its way to. */
export async function readersOf(state: RegionState, range: WrittenRange): Promise<Reader[]> {
  const { log, readers } = state;
  await requireHeld(state, range);
  const candidates = readers.all().flatMap(({ reader, start, index }) => {
    const isBefore = start !== null && range.last < start.next;
    return (isBefore ? !start.hasHistory && range.last <= index : !reader.followsLog) ? [] : reader;
  });
  let unconcerned = candidates;
  for (let next = range.first, reads = 0; next <= range.last && unconcerned.length > 0; reads++) {
    // What has been trimmed, or is too much to read, cannot rule a reader out.
    if (next < log.firstIndex || next > log.lastIndex || reads === RECEIPT_READS_MAX)
      return candidates;
    const bytes = await log.read(next, next === range.last ? 0 : READ_BYTES_MAX);
    const held = state.decode(next, bytes.slice(0, range.last - next + 1));
    const entries = held.map((entry) => partOf(entry, range));
    unconcerned = unconcerned.filter((reader) => !entries.some(mayConcern(reader)));
    next += entries.length;
  }
  return candidates.filter((reader) => !unconcerned.includes(reader));
}
