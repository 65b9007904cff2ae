import type { Readable } from "node:stream";

/** Takes exact counts of bytes from a stream, which is read no further ahead than its own buffer. */
export class PieceReader {
  readonly #pieces: AsyncIterator<Buffer>;
  #unread: Buffer = Buffer.alloc(0);

  constructor(stream: Readable) {
    this.#pieces = stream[Symbol.asyncIterator]();
  }

  /** How many bytes can be had without waiting. */
  get buffered(): number {
    return this.#unread.length;
  }

  /** False once the stream has ended or broken. */
  async hasMore(): Promise<boolean> {
    if (this.#unread.length > 0) return true;
    const next = await this.#pieces.next().catch(() => null);
    if (!next || next.done) return false;
    this.#unread = next.value;
    return true;
  }

  /** Null if the stream ends first. */
  async read(count: number): Promise<Buffer | null> {
    if (count <= this.#unread.length) return this.#take(count);
    const bytes = Buffer.allocUnsafe(count);
    for (let at = 0; at < count; ) {
      if (!(await this.hasMore())) return null;
      at += this.#take(count - at).copy(bytes, at);
    }
    return bytes;
  }

  #take(count: number): Buffer {
    const piece = this.#unread.subarray(0, count);
    this.#unread = this.#unread.subarray(piece.length);
    return piece;
  }
}
