/** The bodies with which `pipeSubscribe` is answered. An older consumer passes over what follows its part. */
import type { Tablet } from "../../../core/tablet.ts";
import { ByteWriter } from "../../tsfile/bytes.ts";
import { writeBinary, writeI16, writePairs } from "../buffers.ts";
import type { Pairs } from "../pipe/reader.ts";
import { writeTablet } from "../tablet.ts";
import { CONTEXT_VERSION, type Context } from "./requests.ts";

/** A gateway is the only node of its cluster, as SHOW DATANODES says too. */
const NODE_ID = 1;
const KIND = { error: 0, tablets: 1, fileStart: 2, filePiece: 3, fileEnd: 4, end: 5 };

export interface SubscribedTopic {
  readonly name: string;
  readonly attributes: Pairs;
}

function body(write: (out: ByteWriter) => void): Uint8Array {
  const out = new ByteWriter();
  write(out);
  return out.written();
}

function writeNullable(out: ByteWriter, text: string | null): void {
  if (text === null) out.i32(-1);
  else out.text(text);
}

export function handshakeReply(consumer: string, group: string): Uint8Array {
  return body((out) => {
    out.i32(NODE_ID);
    out.text(consumer);
    out.text(group);
  });
}

/** Answers a heartbeat too, and so lists the one node: a consumer hangs up on any that is missing. */
export function topicsReply(
  topics: readonly SubscribedTopic[],
  host: string,
  port: number,
): Uint8Array {
  return body((out) => {
    out.i32(topics.length);
    for (const { name, attributes } of topics) {
      out.text(name);
      writePairs(out, attributes);
    }
    out.i32(1);
    out.i32(NODE_ID);
    out.text(host);
    out.i32(port);
    // Topics that have ended, which a poll tells too.
    out.i32(0);
  });
}

function writeContext(out: ByteWriter, { topic, group, connection, number, id }: Context): void {
  if (id !== null) out.u8(CONTEXT_VERSION);
  out.i32(NODE_ID);
  out.i32(connection);
  out.text(topic);
  out.text(group);
  out.i64(BigInt(number));
  if (id === null) return;
  // The id stands where IoTDB names a region. There is no count of seeks, no time and no writer.
  out.i64(0n);
  out.text(id);
  out.i64(0n);
  out.u8(0);
}

export function commitReply(accepted: readonly Context[]): Uint8Array {
  return body((out) => {
    out.i32(accepted.length);
    for (const context of accepted) writeContext(out, context);
    out.i32(0);
  });
}

function polled(kind: number, context: Context, write: (out: ByteWriter) => void): Uint8Array {
  return body((out) => {
    writeI16(out, kind);
    write(out);
    writeContext(out, context);
  });
}

/**
 * The tablets from `offset` on, as many as fit but at least one. All of a message's are of one
 * database, which only consumers that know the table model are told.
 */
export function tabletsReply(
  context: Context,
  tablets: readonly Tablet[],
  { offset, bytesMax, knowsTables }: { offset: number; bytesMax: number; knowsTables: boolean },
): { bytes: Uint8Array; isLast: boolean } {
  let next = offset;
  const bytes = polled(KIND.tablets, context, (out) => {
    if (knowsTables) {
      out.i32(1);
      writeNullable(out, tablets[0].model === "table" ? tablets[0].database : null);
    }
    const countAt = out.claim(4);
    for (; next < tablets.length; next++) {
      const start = out.length;
      writeTablet(out, tablets[next]);
      if (out.length <= bytesMax || next === offset) continue;
      out.length = start;
      break;
    }
    out.view.setInt32(countAt, next - offset);
    out.i32(next < tablets.length ? next : -tablets.length);
  });
  return { bytes, isLast: next >= tablets.length };
}

export function fileStartReply(context: Context, name: string): Uint8Array {
  return polled(KIND.fileStart, context, (out) => out.text(name));
}

export function filePieceReply(
  context: Context,
  name: string,
  offset: number,
  piece: Uint8Array,
): Uint8Array {
  return polled(KIND.filePiece, context, (out) => {
    out.text(name);
    out.offset(offset + piece.length);
    writeBinary(out, piece);
  });
}

export function fileEndReply(
  context: Context,
  { name, length, database }: { name: string; length: number; database: string | null },
  knowsTables: boolean,
): Uint8Array {
  return polled(KIND.fileEnd, context, (out) => {
    out.text(name);
    out.offset(length);
    if (knowsTables) writeNullable(out, database);
  });
}

/** A snapshot has been delivered and committed. The consumer then unsubscribes. */
export function endReply(context: Context): Uint8Array {
  return polled(KIND.end, context, () => {});
}

/** The consumer gives up this message, and polls on. */
export function errorReply(context: Context, message: string): Uint8Array {
  return polled(KIND.error, context, (out) => {
    out.text(message);
    out.u8(0);
  });
}
