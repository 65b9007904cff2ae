/**
 * A statement's result on its way from the deployment to a gateway, which hands the blocks on as they
 * are. It is a run of records: a kind byte, a 32-bit length and a payload. First comes the head, then
 * blocks, and last the end or a failure. A stream that stops before either was cut off. Filler
 * says nothing, and comes between any two records while a query is silent.
 */
import type { ErrorCode, ErrorDetails } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import type { ColumnBatch, ResultColumn, ResultStream } from "../../core/result.ts";
import { isTextOrBlob, type Value } from "../../core/tablet.ts";
import { ByteWriter, utf8 } from "../tsfile/bytes.ts";
import { writeBlock } from "./blocks.ts";

export const BLOCKS_TYPE = "application/vnd.headrace.blocks.v1";
export const RECORD = { head: 1, block: 2, end: 3, failure: 4, filler: 5 } as const;
export const RECORD_HEAD_BYTES = 5;

/** Python's client pays for each block, and the gateway holds one ahead for each open query. */
const BLOCK_ROWS_MAX = 5000;
const BLOCK_BYTES = MIB;

export interface ResultHead {
  /** Without the time, if the blocks have one. Null for a statement that gives no rows. */
  readonly columns: readonly ResultColumn[] | null;
  readonly hasTime: boolean;
}

/** What the statement means for the session that ran it. */
export interface ResultEnd {
  readonly warnings?: readonly string[];
  readonly expiredRows?: number;
  readonly zone?: string;
  readonly usedDatabase?: string;
  readonly droppedDatabase?: string;
}

export interface ResultFailure {
  readonly code: ErrorCode;
  readonly message: string;
  readonly details?: ErrorDetails;
}

function record(kind: number, capacity: number, write: (out: ByteWriter) => void): Uint8Array {
  const out = new ByteWriter(capacity);
  out.u8(kind);
  out.i32(0);
  write(out);
  out.view.setInt32(1, out.length - RECORD_HEAD_BYTES);
  return out.written();
}

export function jsonRecord(
  kind: number,
  value: ResultHead | ResultEnd | ResultFailure,
): Uint8Array {
  return record(kind, 256, (out) => out.bytes(utf8(JSON.stringify(value))));
}

/** The same rows, in batches of a block's size, each with about how many bytes it takes. */
async function* regrouped({
  columns,
  batches,
}: ResultStream): AsyncGenerator<[ColumnBatch, number]> {
  const texts = columns.flatMap(({ type }, at) => (isTextOrBlob(type) ? at : []));
  let held: (Value | null)[][] = columns.map(() => []);
  let [rows, bytes] = [0, 0];
  for await (const batch of batches) {
    for (let start = 0, end = 0; start < (batch[0]?.length ?? 0); start = end) {
      for (; end < batch[0].length && rows < BLOCK_ROWS_MAX && bytes < BLOCK_BYTES; end++, rows++) {
        bytes += 8 * (1 + columns.length);
        for (const at of texts) bytes += (batch[at][end] as string | null)?.length ?? 0;
      }
      for (const [at, cells] of held.entries())
        for (let row = start; row < end; row++) cells.push(batch[at][row]);
      if (rows < BLOCK_ROWS_MAX && bytes < BLOCK_BYTES) continue;
      yield [held, bytes];
      [held, rows, bytes] = [columns.map(() => []), 0, 0];
    }
  }
  if (rows > 0) yield [held, bytes];
}

/** `end` is asked once the rows have all been read. */
export async function* resultRecords(
  result: ResultStream | null,
  end: () => ResultEnd,
): AsyncGenerator<Uint8Array, void> {
  const hasTime = result?.shape === "series" || result?.shape === "last";
  yield jsonRecord(RECORD.head, {
    columns: result?.columns.slice(Number(hasTime)) ?? null,
    hasTime,
  });
  const types = result?.columns.map(({ type }) => type) ?? [];
  for await (const [batch, bytes] of result ? regrouped(result) : []) {
    yield record(RECORD.block, bytes + 256, (out) => writeBlock(out, types, batch, hasTime));
  }
  yield jsonRecord(RECORD.end, end());
}
