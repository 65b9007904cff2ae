import type { DeviceId } from "../../core/device.ts";
import { keepShapes } from "../../core/hot-loops.ts";
import { damaged } from "./codes.ts";

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** Below this length a loop over ASCII beats the call into TextEncoder or TextDecoder. */
const SHORT_TEXT_LENGTH = 24;
const VARINT_BYTES_MAX = 5;

export const utf8 = (text: string): Uint8Array => encoder.encode(text);

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

export function textFrom(bytes: Uint8Array): string {
  try {
    return decoder.decode(bytes);
  } catch {
    return damaged("a text is not UTF-8");
  }
}

/** A growing buffer of TsFile's primitives: big-endian numbers, varints and strings. */
export class ByteWriter {
  buffer: Uint8Array;
  view: DataView;
  length = 0;

  constructor(capacity = 256) {
    this.buffer = new Uint8Array(capacity);
    this.view = viewOf(this.buffer);
  }

  /** Appends `count` bytes for the caller to fill. Read `buffer` and `view` only afterwards. */
  claim(count: number): number {
    const at = this.length;
    this.length += count;
    if (this.length > this.buffer.length) {
      const grown = new Uint8Array(Math.max(this.length, this.buffer.length * 2));
      grown.set(this.buffer.subarray(0, at));
      this.buffer = grown;
      this.view = viewOf(grown);
    }
    return at;
  }

  /** Shares the buffer, so it is good until the next write. */
  written(): Uint8Array {
    return this.buffer.subarray(0, this.length);
  }

  u8(value: number): void {
    const at = this.claim(1);
    this.buffer[at] = value;
  }

  i32(value: number): void {
    const at = this.claim(4);
    this.view.setInt32(at, value);
  }

  i64(value: bigint): void {
    const at = this.claim(8);
    this.view.setBigInt64(at, value);
  }

  offset(value: number): void {
    this.i32(Math.floor(value / 2 ** 32));
    this.i32(value);
  }

  f32(value: number): void {
    const at = this.claim(4);
    this.view.setFloat32(at, value);
  }

  f64(value: number): void {
    const at = this.claim(8);
    this.view.setFloat64(at, value);
  }

  uvarint(value: number): void {
    let rest = value >>> 0;
    for (; rest > 0x7f; rest >>>= 7) this.u8(rest | 0x80);
    this.u8(rest);
  }

  svarint(value: number): void {
    this.uvarint((value << 1) ^ (value >> 31));
  }

  bytes(bytes: Uint8Array): void {
    const at = this.claim(bytes.length);
    this.buffer.set(bytes, at);
  }

  varBytes(bytes: Uint8Array): void {
    this.svarint(bytes.length);
    this.bytes(bytes);
  }

  varText(text: string | null): void {
    if (text === null) this.svarint(-1);
    else if (!this.#shortAscii(text)) this.varBytes(utf8(text));
  }

  #shortAscii(text: string): boolean {
    if (text.length > SHORT_TEXT_LENGTH) return false;
    const at = this.claim(1 + text.length);
    let seen = 0;
    this.buffer[at] = text.length << 1;
    for (let index = 0; index < text.length; index++) {
      const unit = text.charCodeAt(index);
      this.buffer[at + 1 + index] = unit;
      seen |= unit;
    }
    if (seen > 0x7f) this.length = at;
    return seen <= 0x7f;
  }

  text(text: string): void {
    const bytes = utf8(text);
    this.i32(bytes.length);
    this.bytes(bytes);
  }

  device(device: DeviceId): void {
    this.uvarint(device.length);
    for (const segment of device) this.varText(segment);
  }
}

/** Reads what `ByteWriter` writes. Every read is checked, and an overrun is a damaged file. */
export class ByteReader {
  readonly buffer: Uint8Array;
  readonly view: DataView;
  readonly what: string;
  at = 0;
  /** Set by an overrun: how long the buffer would have had to be. */
  needed = 0;

  /** `what` names the record in errors, as in "the page at byte 7". */
  constructor(buffer: Uint8Array, what: string) {
    this.buffer = buffer;
    this.view = viewOf(buffer);
    this.what = what;
  }

  get remaining(): number {
    return this.buffer.length - this.at;
  }

  refuse(cause: string): never {
    damaged(`${this.what} ${cause}`);
  }

  /** Passes over `count` bytes and returns where they start. */
  take(count: number): number {
    if (count < 0) this.refuse("holds a negative length");
    if (count > this.remaining) {
      this.needed = this.at + count;
      this.refuse("is cut short");
    }
    this.at += count;
    return this.at - count;
  }

  u8(): number {
    return this.buffer[this.take(1)];
  }

  i32(): number {
    return this.view.getInt32(this.take(4));
  }

  i64(): bigint {
    return this.view.getBigInt64(this.take(8));
  }

  offset(): number {
    const offset = this.i32() * 2 ** 32 + (this.i32() >>> 0);
    return offset >= 0 ? offset : this.refuse("holds a negative offset");
  }

  f32(): number {
    return this.view.getFloat32(this.take(4));
  }

  f64(): number {
    return this.view.getFloat64(this.take(8));
  }

  uvarint(): number {
    const first = this.buffer[this.at];
    if (first < 0x80) {
      this.at++;
      return first;
    }
    let value = 0;
    for (let index = 0; index < VARINT_BYTES_MAX; index++) {
      const byte = this.u8();
      value |= (byte & 0x7f) << (7 * index);
      if (byte < 0x80) return value >>> 0;
    }
    return this.refuse("holds an overlong number");
  }

  svarint(): number {
    const zigzag = this.uvarint();
    return (zigzag >>> 1) ^ -(zigzag & 1);
  }

  /** Shares the buffer. */
  bytes(count: number): Uint8Array {
    const at = this.take(count);
    return this.buffer.subarray(at, at + count);
  }

  /** The next `count` bytes as a record of their own. */
  part(count: number): ByteReader {
    return new ByteReader(this.bytes(count), this.what);
  }

  /** What is left as a record of its own, without passing over it. */
  rest(): ByteReader {
    return new ByteReader(this.buffer.subarray(this.at), this.what);
  }

  /** `count` items, each of which must take at least a byte. */
  list<T>(count: number, item: () => T): T[] {
    if (count < 0) this.refuse("holds a negative count");
    const items: T[] = [];
    while (items.length < count) items.push(item());
    return items;
  }

  #text(length: number): string {
    if (length > SHORT_TEXT_LENGTH) return textFrom(this.bytes(length));
    const start = this.take(length);
    let text = "";
    for (let at = start; at < this.at; at++) {
      if (this.buffer[at] > 0x7f) return textFrom(this.buffer.subarray(start, this.at));
      text += String.fromCharCode(this.buffer[at]);
    }
    return text;
  }

  varText(): string {
    return this.#text(this.svarint());
  }

  text(): string {
    return this.#text(this.i32());
  }

  device(): DeviceId {
    const device = this.list(this.uvarint(), () => {
      const length = this.svarint();
      return length === -1 ? null : this.#text(length);
    });
    return typeof device[0] === "string" ? device : this.refuse("holds a device without a name");
  }
}

keepShapes(new ByteWriter(0), new ByteReader(new Uint8Array(0), ""));
