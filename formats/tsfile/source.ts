import { ByteReader } from "./bytes.ts";
import { damaged } from "./codes.ts";
import { RECORD_BYTES_MAX } from "./limits.ts";

/** A file that is read by byte range. No read goes past `size`. */
export interface ByteSource {
  readonly size: number;
  read(offset: number, length: number): Promise<Uint8Array>;
}

export function bytesSource(bytes: Uint8Array): ByteSource {
  return {
    size: bytes.length,
    read: async (offset, length) => bytes.subarray(offset, offset + length),
  };
}

/** From `start` up to but not including `end`. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/** Holds any chunk or page header without long texts in it. */
export const HEADER_BYTES_GUESS = 256;
/** Object storage sends about this much in the time that a further request would take. */
const GAP_BYTES_MAX = 1024 * 1024;

/** Remembers the windows of a file that were used last, so that nearby reads share a request. */
export class WindowedSource {
  readonly #source: ByteSource;
  readonly #windowBytes: number;
  readonly #windowsMax: number;
  /** The most recently used is last. */
  readonly #windows: (Span & { readonly bytes: Promise<Uint8Array> })[] = [];

  constructor(source: ByteSource, windowBytes: number, windowsMax: number) {
    this.#source = source;
    this.#windowBytes = windowBytes;
    this.#windowsMax = windowsMax;
  }

  /** Loads `spans` at once, those that lie close together in one request. */
  async prefetch(spans: readonly Span[]): Promise<void> {
    const joined: { start: number; end: number }[] = [];
    for (const { start, end } of spans.toSorted((a, b) => a.start - b.start)) {
      const last = joined.at(-1);
      if (last && start - last.end <= GAP_BYTES_MAX) last.end = Math.max(last.end, end);
      else joined.push({ start, end });
    }
    await Promise.all(joined.map(({ start, end }) => this.#load(start, end)));
  }

  /** `what` names the record in errors. */
  async read({ start, end }: Span, what: string): Promise<ByteReader> {
    const named = `${what} at byte ${start}`;
    if (start < 0 || end < start || end > this.#source.size)
      damaged(`${named} lies outside the file`);
    if (end - start > RECORD_BYTES_MAX) damaged(`${named} claims over ${RECORD_BYTES_MAX} bytes`);
    const index = this.#windows.findLastIndex((held) => held.start <= start && end <= held.end);
    if (index < 0) {
      const bytes = await this.#load(start, Math.max(end, start + this.#windowBytes));
      return new ByteReader(bytes.subarray(0, end - start), named);
    }
    const [window] = this.#windows.splice(index, 1);
    this.#windows.push(window);
    const bytes = await window.bytes;
    return new ByteReader(bytes.subarray(start - window.start, end - window.start), named);
  }

  /** Parses a header that starts `span` and whose length is not known beforehand. */
  async parse<T>(span: Span, what: string, parse: (input: ByteReader) => T): Promise<T> {
    for (let length = HEADER_BYTES_GUESS; ; ) {
      const end = Math.min(span.end, span.start + length);
      const input = await this.read({ start: span.start, end }, what);
      try {
        return parse(input);
      } catch (error) {
        if (input.needed === 0 || span.start + input.needed > span.end) throw error;
        length = input.needed + HEADER_BYTES_GUESS;
      }
    }
  }

  async #load(start: number, wantedEnd: number): Promise<Uint8Array> {
    const end = Math.min(wantedEnd, this.#source.size);
    const window = { start, end, bytes: this.#fetch(start, end - start) };
    if (this.#windows.push(window) > this.#windowsMax) this.#windows.shift();
    try {
      return await window.bytes;
    } catch (error) {
      // A failure of the source may pass, so it is not remembered.
      const index = this.#windows.indexOf(window);
      if (index >= 0) this.#windows.splice(index, 1);
      throw error;
    }
  }

  async #fetch(start: number, length: number): Promise<Uint8Array> {
    const bytes = await this.#source.read(start, length);
    return bytes.length >= length ? bytes : damaged(`it ends at byte ${start + bytes.length}`);
  }
}
