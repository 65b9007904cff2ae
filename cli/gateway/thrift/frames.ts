/** A socket as a sequence of Thrift frames, in bounded memory and with bounded waits. */
import type { Socket } from "node:net";
import { KIB, THRIFT_FRAMES_BYTES_MAX } from "../../../core/limits.ts";
import { PieceReader } from "../piece-reader.ts";

/** A frame up to this size needs no room, and is the most that may come before a login. */
export const SMALL_FRAME_BYTES = 64 * KIB;

/** Room for large frames, shared by all connections and granted in the order of asking. */
export class FrameRoom {
  #free = THRIFT_FRAMES_BYTES_MAX;
  readonly #waiting: { readonly bytes: number; readonly grant: () => void }[] = [];

  /** Runs `work` once there is room for `bytes`. */
  async hold<T>(bytes: number, work: () => Promise<T>): Promise<T> {
    if (bytes <= SMALL_FRAME_BYTES) return work();
    await new Promise<void>((grant) => {
      this.#waiting.push({ bytes, grant });
      this.#admit();
    });
    try {
      return await work();
    } finally {
      this.#free += bytes;
      this.#admit();
    }
  }

  #admit(): void {
    while (this.#waiting.length > 0 && this.#waiting[0].bytes <= this.#free) {
      this.#free -= this.#waiting[0].bytes;
      this.#waiting.shift()?.grant();
    }
  }
}

/** Below this many bytes a second a client counts as stalled, however steadily it trickles. */
const BYTES_PER_SECOND_MIN = 4 * KIB;
const PIECE_BYTES = 256 * KIB;

export class FrameSocket {
  readonly #socket: Socket;
  readonly #reader: PieceReader;
  readonly #stallMs: number;

  constructor(socket: Socket, stallMs: number) {
    this.#socket = socket;
    this.#reader = new PieceReader(socket);
    this.#stallMs = stallMs;
  }

  /** Waits for as long as it takes. Null at the end. */
  async nextLength(): Promise<number | null> {
    if (!(await this.#reader.hasMore())) return null;
    return (await this.read(4))?.readUInt32BE(0) ?? null;
  }

  /** Null if the client leaves or stalls first. */
  async read(count: number, stallMs = this.#stallMs): Promise<Buffer | null> {
    if (this.#reader.buffered >= count) return this.#reader.read(count);
    return this.#whileMoving(() => this.#socket.bytesRead, stallMs, this.#reader.read(count));
  }

  /** Resolves when the system has taken the bytes, or the socket has closed. */
  async write(frame: Uint8Array): Promise<void> {
    const socket = this.#socket;
    // In pieces, since a socket does not tell how far one write has got.
    for (let at = 0; at < frame.length && !socket.destroyed; at += PIECE_BYTES) {
      const taken = new Promise((done) => socket.write(frame.subarray(at, at + PIECE_BYTES), done));
      if (socket.writableLength > 0) await this.#whileMoving(() => 0, this.#stallMs, taken);
    }
  }

  /** False if the client leaves or stalls first. */
  async skip(count: number): Promise<boolean> {
    for (let left = count; left > 0; left -= PIECE_BYTES) {
      if (!(await this.read(Math.min(left, PIECE_BYTES)))) return false;
    }
    return true;
  }

  async #whileMoving<T>(progress: () => number, stallMs: number, work: Promise<T>): Promise<T> {
    let seen = progress();
    const watch = setInterval(() => {
      if (progress() - seen < (BYTES_PER_SECOND_MIN * stallMs) / 1000) this.#socket.destroy();
      seen = progress();
    }, stallMs);
    try {
      return await work;
    } finally {
      clearInterval(watch);
    }
  }
}
