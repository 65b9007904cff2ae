import { isDate } from "../../core/calendar.ts";
import { fail, quoted } from "../../core/errors.ts";
import type { TabletFrame } from "../../core/log-entry.ts";
import {
  type Column,
  countPoints,
  sliceRows,
  type Tablet,
  timeRangeOf,
} from "../../core/tablet.ts";
import { joinBytes } from "../text/pieces.ts";
import { checkTablet, describeTarget } from "./check.ts";
import { decodeTablet } from "./decode.ts";
import { frameSize, writeFrame } from "./encode.ts";
import { malformed } from "./layout.ts";

export { decodeTablet, readFrames } from "./decode.ts";

/** A tablet never changes, so one that arrived as a sound frame goes on as those same bytes. */
const checkedFrames = new WeakMap<Tablet, TabletFrame>();

export function encodeTablet(tablet: Tablet): TabletFrame {
  return checkedFrames.get(tablet) ?? writeFrame(tablet);
}

/** As `encodeTablet`. If it has to write the frame, `room` gives zeros at the start of a buffer. */
export function encodeTabletInto(tablet: Tablet, room?: (size: number) => Uint8Array): TabletFrame {
  return checkedFrames.get(tablet) ?? writeFrame(tablet, room);
}

/** The result spans its whole buffer, so storing or sending it takes no other bytes along. */
export function joinFrames(frames: readonly TabletFrame[]): Uint8Array {
  const only = frames.length === 1 ? frames[0].bytes : null;
  if (only && only.length === only.buffer.byteLength) return only;
  return joinBytes(frames.map(({ bytes }) => bytes));
}

function checkValues(tablet: Tablet, { name, type, values, nulls }: Column): void {
  if (nulls?.some((mark) => mark > 1)) malformed(`a null mark of column ${quoted(name)} is over 1`);
  if (type !== "BOOLEAN" && type !== "DATE") return;
  for (let row = 0; row < values.length; row++) {
    const value = values[row] as number;
    if (nulls?.[row] || (type === "DATE" ? isDate(value) : value <= 1)) continue;
    fail(
      "INVALID_VALUE",
      `In ${describeTarget(tablet)}, column ${quoted(name)}, row ${row}: ${value} is not a ${type}. ` +
        `Give ${type === "DATE" ? "a day as the integer yyyymmdd" : "0 or 1"}.`,
      { column: name, row },
    );
  }
}

/** Decodes a frame from outside. Readers skip frames by their headers, so a header must not lie. */
export function checkFrame(frame: TabletFrame): Tablet {
  const tablet = decodeTablet(frame);
  for (const column of tablet.columns) checkValues(tablet, column);
  const { start, end } = timeRangeOf(tablet.timestamps);
  if (start !== frame.header.range.start || end !== frame.header.range.end) {
    malformed(`its timestamps run from ${start} to ${end}, which is not the range in its header`);
  }
  const points = countPoints(tablet);
  if (points !== frame.header.points) {
    malformed(`it has ${points} points, and its header says ${frame.header.points}`);
  }
  const checked = checkTablet(tablet);
  if (checked === tablet) checkedFrames.set(tablet, frame);
  return checked;
}

/** The end of the longest run of rows from `start` whose frame fits; `start` when none does. */
function endOfFittingRows(tablet: Tablet, start: number, maxBytes: number): number {
  // Doubling first keeps the work near the size of the frame, whatever the size of the tablet.
  const rows = tablet.timestamps.length;
  let fits = start;
  let tooFar = start + 1;
  while (tooFar <= rows && frameSize(tablet, start, tooFar) <= maxBytes) {
    fits = tooFar;
    tooFar += tooFar - start;
  }
  tooFar = Math.min(tooFar, rows + 1);
  while (tooFar - fits > 1) {
    const middle = (fits + tooFar) >>> 1;
    if (frameSize(tablet, start, middle) <= maxBytes) fits = middle;
    else tooFar = middle;
  }
  return fits;
}

/** Cuts by rows, in order, into the fewest frames of at most `maxBytes` each. */
export function splitToFrames(tablet: Tablet, maxBytes: number): TabletFrame[] {
  return splitTablet(tablet, maxBytes).map(encodeTablet);
}

/** The tablets of those frames, which share the values of `tablet`. */
export function splitTablet(tablet: Tablet, maxBytes: number): Tablet[] {
  const rows = tablet.timestamps.length;
  const size = checkedFrames.get(tablet)?.bytes.length ?? frameSize(tablet, 0, rows);
  if (size <= maxBytes) return [tablet];
  const parts: Tablet[] = [];
  for (let start = 0; start < rows; ) {
    const end = endOfFittingRows(tablet, start, maxBytes);
    if (end === start) {
      fail(
        "TOO_LARGE",
        `Row ${start} of ${describeTarget(tablet)} takes ${frameSize(tablet, start, start + 1)} ` +
          `bytes, and a row may take ${maxBytes}. Shorten its values, or write its columns apart.`,
        { row: start },
      );
    }
    parts.push(sliceRows(tablet, start, end));
    start = end;
  }
  return parts;
}
