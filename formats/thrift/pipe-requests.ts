/** The bodies of `pipeTransfer`, as IoTDB's pipe receiver reads them. Numbers are big-endian. */
import { gzipSync } from "fflate";
import snappy from "snappyjs";
import { ByteWriter } from "../tsfile/bytes.ts";
import { compressLz4 } from "../tsfile/lz4.ts";
import { ReplyReader, writeBinary, writeI16, writePairs } from "./buffers.ts";

export const PIPE_VERSION = 1;

export const REQUEST = { filePiece: 8, seal: 9, tablets: 13, handshake: 51, compressed: 300 };

export interface PipeRequest {
  readonly type: number;
  readonly body: Uint8Array;
}

function request(type: number, write: (out: ByteWriter) => void): PipeRequest {
  const out = new ByteWriter();
  write(out);
  return { type, body: out.written() };
}

export function handshakeRequest(parameters: Readonly<Record<string, string>>): PipeRequest {
  return request(REQUEST.handshake, (out) => writePairs(out, parameters));
}

/** `tablets` come from `serializeTablet`. The receiver applies those of one device in order. */
export function tabletsRequest(tablets: readonly Uint8Array[]): PipeRequest {
  return request(REQUEST.tablets, (out) => {
    // Two lists in IoTDB's internal formats come first.
    out.i32(0);
    out.i32(0);
    out.i32(tablets.length);
    for (const tablet of tablets) out.bytes(tablet);
  });
}

export function filePieceRequest(name: string, offset: number, piece: Uint8Array): PipeRequest {
  return request(REQUEST.filePiece, (out) => {
    out.text(name);
    out.offset(offset);
    writeBinary(out, piece);
  });
}

/** How much of the file the receiver has, from its reply to a piece. */
export function receivedLength(body: Uint8Array): number {
  return new ReplyReader(body).offset();
}

/** Has the receiver load the file. `database` is null in the tree model. */
export function sealRequest(name: string, length: number, database: string | null): PipeRequest {
  return request(REQUEST.seal, (out) => {
    out.i32(1);
    out.text(name);
    out.i32(1);
    out.offset(length);
    writePairs(out, database === null ? {} : { [`DATABASE_NAME_${name}`]: database });
  });
}

function lz4(bytes: Uint8Array): Uint8Array {
  const out = new ByteWriter();
  compressLz4(out, bytes);
  return out.written();
}

const COMPRESSORS = {
  snappy: { code: 0, compress: (bytes: Uint8Array): Uint8Array => snappy.compress(bytes) },
  gzip: { code: 1, compress: (bytes: Uint8Array): Uint8Array => gzipSync(bytes, { level: 3 }) },
  lz4: { code: 2, compress: lz4 },
};

export type Compressor = keyof typeof COMPRESSORS;

/** Applies the compressors one after the other. */
export function compressRequest(
  plain: PipeRequest,
  compressors: readonly Compressor[],
): PipeRequest {
  if (compressors.length === 0) return plain;
  let { body } = request(plain.type, (out) => {
    out.u8(PIPE_VERSION);
    writeI16(out, plain.type);
    out.bytes(plain.body);
  });
  return request(REQUEST.compressed, (out) => {
    out.u8(compressors.length);
    for (const name of compressors) {
      out.u8(COMPRESSORS[name].code);
      out.i32(body.length);
      body = COMPRESSORS[name].compress(body);
    }
    out.bytes(body);
  });
}
