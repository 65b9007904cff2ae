/** The requests of `pipeTransfer` that wrap others, open a connection or carry files. */
import { fail } from "../../../core/errors.ts";
import { MIB, PIPE_REQUEST_BYTES_MAX } from "../../../core/limits.ts";
import type { Compression } from "../../tsfile/codes.ts";
import { decompress } from "../../tsfile/compression.ts";
import type { PipeRequest } from "../pipe-requests.ts";
import { type Pairs, PipeReader } from "./reader.ts";

export const TYPE = {
  configHandshakeV1: 0,
  handshakeV1: 1,
  node: 2,
  tablet: 3,
  filePiece: 4,
  fileSeal: 5,
  batch: 6,
  logged: 7,
  filesPiece: 8,
  filesSeal: 9,
  nodeV2: 10,
  tabletV2: 11,
  loggedV2: 12,
  batchV2: 13,
  configHandshake: 50,
  handshake: 51,
  plan: 100,
  seriesSnapshotPiece: 101,
  seriesSnapshotSeal: 102,
  configPlan: 200,
  configSnapshotPiece: 201,
  configSnapshotSeal: 202,
  compressed: 300,
  slice: 400,
} as const;

/** By their codes, which are not TsFile's. */
const COMPRESSIONS: readonly Compression[] = ["SNAPPY", "GZIP", "LZ4", "ZSTD", "LZMA2"];

function checkedSize(bytes: number): number {
  if (bytes >= 0 && bytes <= PIPE_REQUEST_BYTES_MAX) return bytes;
  fail(
    "TOO_LARGE",
    `A request of the pipe has ${bytes} bytes, and one may have ${PIPE_REQUEST_BYTES_MAX / MIB} MiB. Lower the sink's batch.size-bytes.`,
  );
}

export interface Compressed {
  /** The most that any stage of `expand` gives. */
  readonly bytes: number;
  expand(): PipeRequest;
}

export function readCompressed(body: Uint8Array): Compressed {
  const from = new PipeReader(body, "the compressed request");
  const stages = from.list(from.u8(), () => ({
    compression: COMPRESSIONS[from.u8()] ?? from.refuse("names an unknown compressor"),
    size: checkedSize(from.i32()),
  }));
  if (stages.length > COMPRESSIONS.length) from.refuse("names too many compressors");
  const packed = from.bytes(from.remaining);
  return {
    bytes: Math.max(0, ...stages.map(({ size }) => size)),
    expand() {
      const plain = stages.reduceRight(
        (bytes, { compression, size }) =>
          decompress(compression, bytes, size) ?? from.refuse(`is not valid ${compression}`),
        packed,
      );
      const inner = new PipeReader(plain, from.what);
      inner.u8();
      return { type: inner.i16(), body: inner.bytes(inner.remaining) };
    },
  };
}

/** A part of a request that is too large for one frame. */
export interface Slice {
  readonly id: number;
  readonly type: number;
  readonly wholeBytes: number;
  readonly bytes: Uint8Array;
  readonly index: number;
  readonly count: number;
}

export function readSlice(body: Uint8Array): Slice {
  const from = new PipeReader(body, "the slice");
  return {
    id: from.i32(),
    type: from.i16(),
    wholeBytes: checkedSize(from.i32()),
    bytes: from.binary(),
    index: from.i32(),
    count: from.i32(),
  };
}

export function readHandshake(body: Uint8Array): Partial<Pairs> {
  return new PipeReader(body, "the handshake").pairs();
}

export function readPiece(body: Uint8Array): { name: string; offset: number; bytes: Uint8Array } {
  const from = new PipeReader(body, "the piece of a file");
  return { name: from.text(), offset: from.offset(), bytes: from.binary() };
}

/** Says that files are whole, and belong together. */
export interface Seal {
  /** A snapshot has a null for a file that it lacks. */
  readonly files: readonly ({ readonly name: string; readonly length: number } | null)[];
  readonly parameters: Partial<Pairs>;
}

export function readSeal({ type, body }: PipeRequest): Seal {
  const from = new PipeReader(body, "the seal of a file");
  if (type === TYPE.fileSeal)
    return { files: [{ name: from.text(), length: from.offset() }], parameters: {} };
  const names = from.items(() => from.textOrNull());
  const lengths = from.items(() => from.offset());
  if (names.length !== lengths.length) from.refuse("lacks a length");
  const files = names.map((name, at) => (name === null ? null : { name, length: lengths[at] }));
  return { files, parameters: from.pairs() };
}
