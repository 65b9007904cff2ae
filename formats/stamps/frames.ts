import type { FrameStamps, TabletFrame } from "../../core/log-entry.ts";
import { isUniform, type Stamp, type Stamps, stampsOf } from "../../core/stamp.ts";
import { malformedStamps, StampReader, StampWriter } from "./runs.ts";

// The writes that a list of frames is made of, as log entries, batches and parked events hold them.
// Each is its number of frames (0 for all that are left), a number of flags, and what those announce:
//   1  one stamp for all its cells, as a run of one row
//   2  for its one frame, the runs of its rows; a count; and that many column numbers, each with runs
// Many writes can so share one entry.

const ONE_STAMP = 1;
const BY_CELL = 2;
const ALL_LEFT = 0;

/** For writes that follow each other, each with one stamp for all its frames. */
export function encodeWholeWrites(writes: readonly { frames: number; stamp: Stamp }[]): Uint8Array {
  const writer = new StampWriter(32);
  for (const { frames, stamp } of writes) {
    writer.number(frames);
    writer.number(ONE_STAMP);
    writer.runs(stampsOf(stamp), 1);
  }
  return writer.written();
}

/** For any frames that are all one write. */
export function encodeOneWrite(stamp: Stamp): Uint8Array {
  return encodeWholeWrites([{ frames: ALL_LEFT, stamp }]);
}

function onlyStamp({ stamps }: TabletFrame): Stamps | undefined {
  return stamps && !stamps.columns && isUniform(stamps.rows) ? stamps.rows : undefined;
}

function areOneWrite(a: TabletFrame, b: TabletFrame): boolean {
  const [first, second] = [onlyStamp(a), onlyStamp(b)];
  if (!first || !second) return !a.stamps && !b.stamps;
  return first[0] === second[0] && first[1] === second[1];
}

/** Empty when no frame has stamps. */
export function encodeWrites(frames: readonly TabletFrame[]): Uint8Array {
  const writer = new StampWriter(32);
  for (
    let first = frames.some(({ stamps }) => stamps) ? 0 : frames.length;
    first < frames.length;
  ) {
    const { stamps, header } = frames[first];
    const only = onlyStamp(frames[first]);
    let end = first + 1;
    while (end < frames.length && areOneWrite(frames[first], frames[end])) end++;
    writer.number(end - first);
    writer.number(only ? ONE_STAMP : stamps ? BY_CELL : 0);
    if (only) writer.runs(only, 1);
    else if (stamps) {
      writer.runs(stamps.rows, header.rowCount);
      writer.number(stamps.columns?.filter(Boolean).length ?? 0);
      stamps.columns?.forEach((own, column) => {
        if (!own) return;
        writer.number(column);
        writer.runs(own, header.rowCount);
      });
    }
    first = end;
  }
  return writer.written();
}

function readByCell(reader: StampReader, { header }: TabletFrame): FrameStamps {
  const rows = reader.stamps(header.rowCount);
  const count = reader.number();
  if (count === 0) return { rows };
  const columns = new Array<Stamps | undefined>(header.columns.length).fill(undefined);
  for (let read = 0; read < count; read++) {
    const column = reader.number();
    if (column >= columns.length || columns[column]) malformedStamps("they name a wrong column");
    columns[column] = reader.stamps(header.rowCount);
  }
  return { rows, columns };
}

/** The frames with the stamps that `writes` gives them. */
export function withStamps(frames: readonly TabletFrame[], writes: Uint8Array): TabletFrame[] {
  if (writes.length === 0) return [...frames];
  const reader = new StampReader(writes);
  const stamped: TabletFrame[] = [];
  while (!reader.isAtEnd) {
    const first = stamped.length;
    const end = first + (reader.number() || frames.length - first);
    const flags = reader.number();
    if (end > frames.length || flags > BY_CELL || (flags === BY_CELL && end !== first + 1)) {
      malformedStamps("they do not fit their tablets");
    }
    let stamps: FrameStamps | undefined;
    if (flags === ONE_STAMP) stamps = { rows: reader.stamps(1) };
    if (flags === BY_CELL) stamps = readByCell(reader, frames[first]);
    for (const { header, bytes } of frames.slice(first, end))
      stamped.push({ header, bytes, stamps });
  }
  if (stamped.length < frames.length) malformedStamps("they do not fit their tablets");
  return stamped;
}
