import type { WrittenRange } from "../core/reader.ts";
import { clockAt } from "../core/stamp.ts";
import type { WriteId } from "../core/write/once.ts";
import type { ProducerHistory, StoredRun } from "../core/write/producers.ts";

// What a region stores in order to know a repeated write. All of it is JSON. A region holds one
// history for each of its producers, so those are arrays of small differences.

/** A write that has an id, as the row of its last entry names it. */
export interface IdentifiedWrite {
  readonly id: WriteId;
  readonly range: WrittenRange;
}

type RangeFields = [last: number, before: number, writtenAt: number, ticks: number | null];
type RunFields = [first: number, more: number, checksum: number | null, ...RangeFields];

const ORIGIN: StoredRun = { first: 0, last: 0, range: { first: 0, last: 0 } };

function fieldsOfRange(range: WrittenRange, base = ORIGIN.range): RangeFields {
  const { first, last, writtenAt = 0, clock } = range;
  const ticks = clock === undefined ? null : clock - clockAt(writtenAt);
  return [last - base.last, last - first, writtenAt - (base.writtenAt ?? 0), ticks];
}

function rangeOfFields(fields: RangeFields, base = ORIGIN.range): WrittenRange {
  const [last, writtenAt] = [base.last + fields[0], (base.writtenAt ?? 0) + fields[2]];
  const range = { first: last - fields[1], last, writtenAt };
  return fields[3] === null ? range : { ...range, clock: clockAt(writtenAt) + fields[3] };
}

export function encodeRange(range: WrittenRange): string {
  return JSON.stringify(fieldsOfRange(range));
}

export function decodeRange(text: string): WrittenRange {
  return rangeOfFields(JSON.parse(text));
}

export function encodeHistory({ forgotten, runs }: ProducerHistory): string {
  const all = runs.map(({ first, last, checksum, range }, at): RunFields => {
    const base = runs[at - 1] ?? ORIGIN;
    return [
      first - base.first,
      last - first,
      checksum ?? null,
      ...fieldsOfRange(range, base.range),
    ];
  });
  return JSON.stringify([forgotten, ...all]);
}

export function decodeHistory(text: string): ProducerHistory {
  const [forgotten, ...all]: [number, ...RunFields[]] = JSON.parse(text);
  let base = ORIGIN;
  const runs = all.map(([step, more, checksum, ...range]) => {
    const first = base.first + step;
    const sequences = { first, last: first + more, checksum: checksum ?? undefined };
    base = { ...sequences, range: rangeOfFields(range, base.range) };
    return base;
  });
  return { forgotten, runs };
}

export function encodeIdentified(writes: readonly IdentifiedWrite[]): string {
  return JSON.stringify(writes.map(({ id, range }) => [id, fieldsOfRange(range)]));
}

export function decodeIdentified(text: string): IdentifiedWrite[] {
  const writes: [WriteId, RangeFields][] = JSON.parse(text);
  return writes.map(([id, fields]) => ({ id, range: rangeOfFields(fields) }));
}
