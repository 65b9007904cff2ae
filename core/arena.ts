import { MIB } from "./limits.ts";
import { allocateValues, type DataType, type Values } from "./tablet.ts";

/** Holds two log entries, or the longest column of a chunk group. */
const PAGE_BYTES = 2 * MIB;

const NUMBER_ARRAYS = {
  BOOLEAN: Uint8Array,
  INT32: Int32Array,
  DATE: Int32Array,
  INT64: BigInt64Array,
  TIMESTAMP: BigInt64Array,
  FLOAT: Float32Array,
  DOUBLE: Float64Array,
} as const;

/**
 * Hands out arrays from pages that it uses again. V8 collects its whole heap each time that some
 * 64 MB of buffers have been made, so work that makes many short-lived ones is slowed by far more
 * than their making. An array is overwritten once the arena is rewound past it.
 */
export class Arena {
  readonly #pages: ArrayBuffer[] = [];
  /** Where the next array starts, counted through all pages. */
  position = 0;

  get size(): number {
    return this.#pages.length * PAGE_BYTES;
  }

  /** At a multiple of 8, and not cleared. */
  readonly bytes = (length: number): Uint8Array<ArrayBuffer> => {
    if (length > PAGE_BYTES) return new Uint8Array(length);
    const room = PAGE_BYTES - (this.position % PAGE_BYTES);
    const start = length > room ? this.position + room : this.position;
    const page = Math.floor(start / PAGE_BYTES);
    this.#pages[page] ??= new ArrayBuffer(PAGE_BYTES);
    this.position = start + Math.ceil(length / 8) * 8;
    return new Uint8Array(this.#pages[page], start % PAGE_BYTES, length);
  };

  /** As `allocateValues`. */
  readonly values = (type: DataType, length: number): Values => {
    if (!(type in NUMBER_ARRAYS)) return allocateValues(type, length);
    const NumberArray = NUMBER_ARRAYS[type as keyof typeof NUMBER_ARRAYS];
    const { buffer, byteOffset } = this.bytes(length * NumberArray.BYTES_PER_ELEMENT).fill(0);
    return new NumberArray(buffer, byteOffset, length);
  };

  /** Lets go of the pages beyond the next, which an earlier use has left. */
  trim(): void {
    this.#pages.splice(Math.ceil(this.position / PAGE_BYTES) + 1);
  }
}
