import { fail, HeadraceError } from "../../core/errors.ts";
import { IMPORT_BYTES_MAX, KIB } from "../../core/limits.ts";
import { printReceipt, type Receipt, uniteReceipts } from "../../core/write/receipt.ts";
import { type Preview, previewOf } from "../../formats/preview.ts";
import { type Pieces, peek } from "../../formats/text/pieces.ts";
import { type FileFormat, isGzip, SNIFFED_BYTES, sniffFormat } from "../../formats/text/sniff.ts";
import { logFailure } from "../../platform/log.ts";
import { asExpected } from "../caller.ts";
import type { WriteKey } from "../write/key.ts";
import { SchemaView, writeBySchema } from "../write/schema-view.ts";
import { BATCH_READERS, type Import } from "./batches.ts";
import { limitedPieces, type ReadUpload, streamOf } from "./streams.ts";

/** A file up to this size is held whole, so that it can be read by the cached schema, and read again. */
const SMALL_FILE_BYTES = 128 * KIB;

export interface Upload {
  readonly read: ReadUpload;
  readonly format?: FileFormat;
  readonly checkTimes?: boolean;
  /** Gives each batch its idempotency key, if the import has one. */
  readonly keyOf?: (identity: Uint8Array, batch: number) => Promise<WriteKey> | undefined;
}

export interface Imported {
  readonly points: number;
  readonly receipt: string;
  readonly expiredRows?: number;
  readonly warnings?: readonly string[];
}

/** The body, also when it is a .gz file that was sent with no Content-Encoding. */
async function opened(
  body: AsyncIterator<Uint8Array>,
): Promise<{ head: Uint8Array; pieces: Pieces }> {
  // With no `return`, so that a reader that gives up leaves the body open to be drained.
  const kept = { [Symbol.asyncIterator]: () => ({ next: () => body.next() }) };
  const file = await peek(kept, SNIFFED_BYTES);
  if (!isGzip(file.head)) return file;
  return peek(limitedPieces(streamOf(file.pieces), "gzip", IMPORT_BYTES_MAX), SNIFFED_BYTES);
}

/** Many clients read no reply until they have sent everything, and would see only a broken pipe. */
async function drain(body: AsyncIterator<Uint8Array>): Promise<void> {
  try {
    while (!(await body.next()).done);
  } catch {
    // The first fault is the one to tell.
  }
}

async function* piecesOf(bytes: Uint8Array): Pieces {
  yield bytes;
}

/** Stores a file batch by batch. Each is atomic, and an error says how many came before it. */
export async function importFile(
  call: Import,
  { format, checkTimes, read, keyOf }: Upload,
): Promise<Imported> {
  const { env, principal } = call;
  const body = read(IMPORT_BYTES_MAX);
  let points = 0;
  let expiredRows = 0;
  let batches = 0;
  let lastLine: number | undefined;
  let receipt: Receipt = new Map();
  let warnings: readonly string[] = [];
  const store = async (kind: FileFormat, pieces: Pieces, schema: SchemaView): Promise<void> => {
    for await (const batch of BATCH_READERS[kind](call, pieces, schema)) {
      const key = await keyOf?.(batch.identity(), batches);
      const written = await schema.ingest(batch.tablets, {
        principal,
        key,
        trustsTimes: checkTimes === false,
      });
      points += written.points;
      expiredRows += written.expiredRows ?? 0;
      batches++;
      receipt = uniteReceipts(receipt, written.receipt);
      lastLine = batch.lastLine;
      warnings = batch.warnings ?? [];
    }
  };
  try {
    const file = await opened(body);
    const kind = format ?? sniffFormat(file.head, call.options.encoding);
    const { head, pieces } = await peek(file.pieces, SMALL_FILE_BYTES + 1);
    if (head.length > SMALL_FILE_BYTES) await store(kind, pieces, new SchemaView(env, "catalog"));
    else await writeBySchema(env, (schema) => store(kind, piecesOf(head), schema));
  } catch (thrown) {
    await drain(body);
    if (!(thrown instanceof HeadraceError)) logFailure("an import failed", thrown);
    const { code, message, details, retryable } = asExpected(thrown);
    const through = lastLine === undefined ? "" : `, through line ${lastLine}`;
    const stored = `${points} points were stored before this${through}.`;
    const isNone = batches === 0 && !retryable && code !== "INTERNAL";
    fail(code, `${message} ${isNone ? "Nothing was stored." : stored}`, {
      ...details,
      storedPoints: points,
      storedBatches: batches,
      storedThroughLine: lastLine ?? null,
    });
  }
  return {
    points,
    receipt: printReceipt(receipt),
    ...(expiredRows > 0 && { expiredRows }),
    ...(warnings.length > 0 && { warnings }),
  };
}

/** How an import would read its first batch. It stores nothing, and looks at no later batch. */
export async function previewFile(call: Import, { format, read }: Upload): Promise<Preview> {
  const body = read(IMPORT_BYTES_MAX);
  try {
    const { head, pieces } = await opened(body);
    const kind = format ?? sniffFormat(head, call.options.encoding);
    const schema = new SchemaView(call.env, "catalog");
    for await (const { tablets, warnings } of BATCH_READERS[kind](call, pieces, schema)) {
      if (tablets.length > 0) return previewOf(kind, tablets, warnings);
    }
    return previewOf(kind, []);
  } finally {
    await drain(body);
  }
}
