import { fail } from "../core/errors.ts";
import { decodeSegmentTable, segmentTableBytes } from "../formats/log-segment.ts";
import { readRange } from "./bucket.ts";

/** A run of the log in R2. */
export interface StoredSegment {
  readonly key: string;
  readonly first: number;
  readonly last: number;
  readonly unpackedBytes: number;
}

/**
 * The entries from `from` on that unpack to about `maxBytes`, and at least one, unchecked. Only
 * those are fetched, since a reader that is short of memory takes a segment in many small reads.
 */
export async function readSegment(
  bucket: R2Bucket,
  { key, first, last, unpackedBytes }: StoredSegment,
  from: number,
  maxBytes: number,
): Promise<Uint8Array[]> {
  const read = async (offset: number, length: number): Promise<Uint8Array> =>
    (await readRange(bucket, key, offset, Math.max(1, length))) ??
    fail("DATA_DAMAGED", `The log segment ${key} is missing from the bucket.`);
  const count = last - first + 1;
  const table = decodeSegmentTable(await read(0, segmentTableBytes(count)), count, key);
  const [start, ...later] = table.slice(from - first);
  const packedShare = (table[count] - table[0]) / unpackedBytes;
  const over = later.findIndex((end) => end - start > maxBytes * packedShare);
  const ends = over < 0 ? later : later.slice(0, Math.max(1, over));
  const bytes = await read(start, Math.max(...ends) - start);
  // Copies, since a view would drag all that was fetched along through a call.
  return ends.map((end, at) => bytes.slice((ends[at - 1] ?? start) - start, end - start));
}
