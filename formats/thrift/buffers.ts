/** What IoTDB puts inside the binary fields of its messages. Numbers are big-endian. */

import { fail } from "../../core/errors.ts";
import { ByteReader, type ByteWriter } from "../tsfile/bytes.ts";
import { utf8Length, writeUtf8 } from "../utf8.ts";

export function writeI16(out: ByteWriter, value: number): void {
  out.u8(value >> 8);
  out.u8(value);
}

export function writeBinary(out: ByteWriter, bytes: Uint8Array): void {
  out.i32(bytes.length);
  out.bytes(bytes);
}

export function writeText(out: ByteWriter, text: string): void {
  const length = utf8Length(text);
  out.i32(length);
  const at = out.claim(length);
  writeUtf8(out.buffer, at, text);
}

export function writePairs(out: ByteWriter, pairs: Readonly<Record<string, string>>): void {
  const entries = Object.entries(pairs);
  out.i32(entries.length);
  for (const text of entries.flat()) out.text(text);
}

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

/** Reads part of a request. Every read is checked. */
export class RequestReader extends ByteReader {
  override refuse(cause: string): never {
    fail("INVALID_REQUEST", `The request is malformed: ${this.what} ${cause}.`);
  }
}
