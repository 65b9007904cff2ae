/** Declared messages to and from frames, in the binary and compact protocols of the `thrift` library. */
/// <reference path="./library.d.ts" />
import { Buffer } from "node:buffer";
import Int64 from "node-int64";
import BinaryProtocol from "thrift/lib/nodejs/lib/thrift/binary_protocol.js";
import CompactProtocol from "thrift/lib/nodejs/lib/thrift/compact_protocol.js";
import FramedTransport from "thrift/lib/nodejs/lib/thrift/framed_transport.js";
import { fail, HeadraceError, messageOf } from "../../core/errors.ts";
import { viewOf } from "../tsfile/bytes.ts";
import { type Fields, I32, optional, STRING, struct, type Type } from "./schema.ts";

export const FRAME_HEAD_BYTES = 4;
export const KIND = { call: 1, reply: 2, exception: 3 } as const;
/** The body of a message of the kind `exception`. */
export const EXCEPTION = struct({ message: optional(1, STRING), type: optional(2, I32) });

const STOP = 0;
const WIRE_TYPES = {
  bool: 2,
  i8: 3,
  i16: 6,
  i32: 8,
  i64: 10,
  string: 11,
  binary: 11,
  struct: 12,
  map: 13,
  list: 15,
};
const COMPACT_ID = 0x82;
/** A status nests a few deep. The bound keeps a damaged message from overflowing the stack. */
const DEPTH_MAX = 32;

export interface Envelope {
  readonly method: string;
  readonly kind: number;
  readonly sequence: number;
  /** What IoTDB's clients call RPC compression. */
  readonly isCompact: boolean;
}

type Protocol = BinaryProtocol;

/** The library's transport takes nothing else. Shares the bytes. */
function bufferOf(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

function write(out: Protocol, type: Type, value: unknown): void {
  if (type.kind === "struct") {
    out.writeStructBegin();
    for (const [name, field] of Object.entries(type.fields)) {
      const member = (value as Record<string, unknown>)[name];
      if (member === undefined) continue;
      out.writeFieldBegin(name, WIRE_TYPES[field.type.kind], field.id);
      write(out, field.type, member);
    }
    out.writeFieldStop();
    out.writeStructEnd();
  } else if (type.kind === "list") {
    out.writeListBegin(WIRE_TYPES[type.item.kind], (value as unknown[]).length);
    for (const item of value as unknown[]) write(out, type.item, item);
  } else if (type.kind === "map") {
    const entries = Object.entries(value as object);
    out.writeMapBegin(WIRE_TYPES.string, WIRE_TYPES[type.item.kind], entries.length);
    for (const [key, item] of entries) {
      out.writeString(key);
      write(out, type.item, item);
    }
  } else if (type.kind === "i64") {
    const bytes = Buffer.alloc(8);
    viewOf(bytes).setBigInt64(0, value as bigint);
    out.writeI64(new Int64(bytes));
  } else if (type.kind === "binary") out.writeBinary(bufferOf(value as Uint8Array));
  else if (type.kind === "string") out.writeString(value as string);
  else if (type.kind === "bool") out.writeBool(value as boolean);
  else if (type.kind === "i8") out.writeByte(value as number);
  else if (type.kind === "i16") out.writeI16(value as number);
  else out.writeI32(value as number);
}

/** A whole frame, with its length. */
export function encodeMessage<T>(
  { method, kind, sequence, isCompact }: Envelope,
  type: Type<T>,
  body: T,
): Uint8Array {
  let frame: Uint8Array = new Uint8Array(0);
  const transport = new FramedTransport(undefined, (bytes) => {
    frame = bytes;
  });
  const out = new (isCompact ? CompactProtocol : BinaryProtocol)(transport);
  out.writeMessageBegin(method, kind, sequence);
  write(out, type, body);
  out.flush();
  return frame;
}

function refuse(cause: string): never {
  fail("INVALID_REQUEST", cause);
}

/** One frame, without its length. Every failure is an INVALID_REQUEST whose message is a predicate, such as "is cut short". */
export class MessageReader {
  readonly envelope: Envelope;
  readonly #from: Protocol;
  #valuesLeft: number;

  /** A one-byte value becomes a far larger object, so `valuesMax` bounds what bytes alone do not. */
  constructor(frame: Uint8Array, valuesMax: number) {
    const isCompact = frame[0] === COMPACT_ID;
    const transport = new FramedTransport(bufferOf(frame));
    this.#from = new (isCompact ? CompactProtocol : BinaryProtocol)(transport, true);
    this.#valuesLeft = valuesMax;
    const { fname, mtype, rseqid } = checked(() => this.#from.readMessageBegin());
    this.envelope = { method: fname, kind: mtype, sequence: rseqid, isCompact };
  }

  /** Binary values share the frame. */
  body<T>(type: Type<T>): T {
    return checked(() => this.#value(type, 0)) as T;
  }

  #struct(fields: Fields, depth: number): object {
    const from = this.#from;
    const declared = Object.entries(fields);
    const members: Record<string, unknown> = {};
    from.readStructBegin();
    for (let head = from.readFieldBegin(); head.ftype !== STOP; head = from.readFieldBegin()) {
      const { fid, ftype } = head;
      const found = declared.find(
        ([, { id, type }]) => id === fid && WIRE_TYPES[type.kind] === ftype,
      );
      this.#count(1);
      if (found) members[found[0]] = this.#value(found[1].type, depth + 1);
      else from.skip(ftype);
    }
    from.readStructEnd();
    for (const [name, { isRequired }] of declared) {
      if (isRequired && members[name] === undefined) refuse(`holds no ${name}`);
    }
    return members;
  }

  #count(values: number): void {
    if (values < 0) refuse("holds a negative count");
    this.#valuesLeft -= values;
    if (!(this.#valuesLeft >= 0)) refuse("holds too many values");
  }

  #items<T>(size: number, isAsDeclared: boolean, item: () => T): T[] {
    this.#count(size);
    if (size > 0 && !isAsDeclared) refuse("holds a list or map of the wrong type");
    const items: T[] = [];
    while (items.length < size) items.push(item());
    return items;
  }

  #value(type: Type, depth: number): unknown {
    const from = this.#from;
    if (depth > DEPTH_MAX) refuse("nests too deep");
    switch (type.kind) {
      case "bool":
        return from.readBool();
      case "i8":
        return from.readByte();
      case "i16":
        return from.readI16();
      case "i32":
        return from.readI32();
      case "i64":
        return viewOf(from.readI64().buffer).getBigInt64(0);
      case "string":
        return from.readString();
      case "binary":
        return from.readBinary();
      case "struct":
        return this.#struct(type.fields, depth);
      case "list": {
        const { etype, size } = from.readListBegin();
        return this.#items(size, etype === WIRE_TYPES[type.item.kind], () =>
          this.#value(type.item, depth + 1),
        );
      }
      case "map": {
        const { ktype, vtype, size } = from.readMapBegin();
        const fits = ktype === WIRE_TYPES.string && vtype === WIRE_TYPES[type.item.kind];
        return Object.fromEntries(
          this.#items(size, fits, () => [from.readString(), this.#value(type.item, depth + 1)]),
        );
      }
    }
  }
}

function checked<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (error instanceof HeadraceError) throw error;
    if ((error as Error).name === "InputBufferUnderrunError") refuse("is cut short");
    refuse(`is not Thrift (${messageOf(error)})`);
  }
}
