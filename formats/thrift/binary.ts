/** Thrift's binary protocol in its framed transport, as a client needs it. */
import { fail, quoted } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import { ByteReader, ByteWriter, viewOf } from "../tsfile/bytes.ts";

const TYPE = {
  stop: 0,
  bool: 2,
  i8: 3,
  double: 4,
  i16: 6,
  i32: 8,
  i64: 10,
  binary: 11,
  struct: 12,
  map: 13,
  set: 14,
  list: 15,
} as const;

const MESSAGE = { call: 0x8001_0001 | 0, reply: 0x8001_0002 | 0, exception: 0x8001_0003 | 0 };

export const FRAME_HEAD_BYTES = 4;
/** An error may quote a whole request in hexadecimal. TLS and HTTP replies read as far more. */
const REPLY_BYTES_MAX = 16 * MIB;
/** A status nests a few deep. The bound keeps a damaged reply from overflowing the stack. */
const DEPTH_MAX = 32;
/** A one-byte value becomes a far larger object, so bytes alone do not bound memory. */
const VALUES_MAX = 200_000;
/** More of a receiver's message than this helps nobody. */
const TEXT_BYTES_MAX = 8192;

export type Field =
  | readonly [id: number, type: "i8" | "i16" | "i32", value: number]
  | readonly [id: number, type: "i64", value: bigint]
  | readonly [id: number, type: "binary", value: string | Uint8Array]
  | readonly [id: number, type: "map", value: Readonly<Record<string, string>>]
  | readonly [id: number, type: "struct", value: readonly Field[]];

/** A map is held as its keys and values in turn. */
type Decoded = number | bigint | Uint8Array | Struct | Decoded[];

const lenientDecoder = new TextDecoder();

export function damagedReply(cause: string): never {
  fail(
    "UNAVAILABLE",
    `The reply ${cause}. Check that this is IoTDB's Thrift port, that both ends agree on TLS, and that dn_rpc_thrift_compression_enable is off.`,
  );
}

/** Reads part of a reply. Every read is checked. */
export class ReplyReader extends ByteReader {
  constructor(bytes: Uint8Array) {
    super(bytes, "the reply");
  }

  override refuse(cause: string): never {
    damagedReply(cause);
  }
}

/** A decoded struct. A field of another type than the one asked for counts as absent. */
export class Struct {
  readonly #fields: ReadonlyMap<number, Decoded>;

  constructor(fields: ReadonlyMap<number, Decoded>) {
    this.#fields = fields;
  }

  number(id: number): number | null {
    const value = this.#fields.get(id);
    return typeof value === "number" ? value : null;
  }

  i64(id: number): bigint | null {
    const value = this.#fields.get(id);
    return typeof value === "bigint" ? value : null;
  }

  binary(id: number): Uint8Array | null {
    const value = this.#fields.get(id);
    return value instanceof Uint8Array ? value : null;
  }

  text(id: number): string {
    return lenientDecoder.decode(this.binary(id)?.subarray(0, TEXT_BYTES_MAX));
  }

  struct(id: number): Struct | null {
    const value = this.#fields.get(id);
    return value instanceof Struct ? value : null;
  }

  structs(id: number): Struct[] {
    return this.#list(id).filter((item) => item instanceof Struct);
  }

  binaries(id: number): Uint8Array[] {
    return this.#list(id).filter((item) => item instanceof Uint8Array);
  }

  #list(id: number): Decoded[] {
    const value = this.#fields.get(id);
    return Array.isArray(value) ? value : [];
  }
}

export function writeI16(out: ByteWriter, value: number): void {
  out.u8(value >> 8);
  out.u8(value);
}

export function writeBinary(out: ByteWriter, bytes: Uint8Array): void {
  out.i32(bytes.length);
  out.bytes(bytes);
}

export function writePairs(out: ByteWriter, pairs: Readonly<Record<string, string>>): void {
  const entries = Object.entries(pairs);
  out.i32(entries.length);
  for (const text of entries.flat()) out.text(text);
}

function writeValue(out: ByteWriter, [, type, value]: Field): void {
  if (type === "i8") out.u8(value);
  else if (type === "i16") writeI16(out, value);
  else if (type === "i32") out.i32(value);
  else if (type === "i64") out.i64(value);
  else if (type === "struct") writeStruct(out, value);
  else if (type === "map") {
    out.bytes(Uint8Array.of(TYPE.binary, TYPE.binary));
    writePairs(out, value);
  } else if (typeof value === "string") out.text(value);
  else writeBinary(out, value as Uint8Array);
}

function writeStruct(out: ByteWriter, fields: readonly Field[]): void {
  for (const field of fields) {
    out.u8(TYPE[field[1]]);
    writeI16(out, field[0]);
    writeValue(out, field);
  }
  out.u8(TYPE.stop);
}

export interface Call<Result> {
  readonly method: string;
  readonly fields: readonly Field[];
  /** Given the struct whose field 0 is what the method returns. */
  read(reply: Struct): Result;
}

/** A whole frame, with its length. */
export function encodeCall({ method, fields }: Call<unknown>, sequence: number): Uint8Array {
  const out = new ByteWriter();
  out.claim(FRAME_HEAD_BYTES);
  out.i32(MESSAGE.call);
  out.text(method);
  out.i32(sequence);
  writeStruct(out, fields);
  out.view.setInt32(0, out.length - FRAME_HEAD_BYTES);
  return out.written();
}

/** The length of what follows a frame's head. */
export function frameLength(head: Uint8Array): number {
  const length = viewOf(head).getUint32(0);
  return length <= REPLY_BYTES_MAX ? length : damagedReply("is not a Thrift frame");
}

class ValueReader extends ReplyReader {
  #values = 0;

  struct(depth: number): Struct {
    const fields = new Map<number, Decoded>();
    for (let type = this.u8(); type !== TYPE.stop; type = this.u8()) {
      fields.set(this.view.getInt16(this.take(2)), this.#value(type, depth + 1));
    }
    return new Struct(fields);
  }

  #items(types: readonly number[], depth: number): Decoded[] {
    let at = 0;
    const next = (): Decoded => this.#value(types[at++ % types.length], depth + 1);
    return this.list(this.i32() * types.length, next);
  }

  #value(type: number, depth: number): Decoded {
    if (depth > DEPTH_MAX) this.refuse("nests too deep");
    if (++this.#values > VALUES_MAX) this.refuse("holds too many values");
    switch (type) {
      case TYPE.bool:
      case TYPE.i8:
        return this.u8();
      case TYPE.i16:
        return this.view.getInt16(this.take(2));
      case TYPE.i32:
        return this.i32();
      case TYPE.i64:
        return this.i64();
      case TYPE.double:
        return this.f64();
      case TYPE.binary:
        return this.bytes(this.i32());
      case TYPE.struct:
        return this.struct(depth);
      case TYPE.map:
        return this.#items([this.u8(), this.u8()], depth);
      case TYPE.set:
      case TYPE.list:
        return this.#items([this.u8()], depth);
      default:
        return this.refuse(`holds the unknown type ${type}`);
    }
  }
}

/** `frame` is without its head. Anything but this call's answer is UNAVAILABLE. */
export function decodeReply<Result>(
  call: Call<Result>,
  sequence: number,
  frame: Uint8Array,
): Result {
  const reader = new ValueReader(frame);
  const kind = reader.i32();
  if (kind !== MESSAGE.reply && kind !== MESSAGE.exception) damagedReply("is not a Thrift reply");
  const method = lenientDecoder.decode(reader.bytes(reader.i32()));
  if (reader.i32() !== sequence || method !== call.method) damagedReply("answers another call");
  const reply = reader.struct(0);
  if (kind === MESSAGE.exception) {
    fail("UNAVAILABLE", `The call ${method} failed with ${quoted(reply.text(1))}.`);
  }
  return call.read(reply);
}
