import { fail } from "../../../core/errors.ts";
import { type Call, decodeReply, encodeCall, frameLength } from "../../../formats/thrift/calls.ts";
import type { Method } from "../../../formats/thrift/service.ts";
import { FRAME_HEAD_BYTES } from "../../../formats/thrift/wire.ts";

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** All that the conversation needs of a socket. A failure to connect fails a read or a write. */
export interface Duplex {
  write(bytes: Uint8Array): Promise<void>;
  /** The next bytes to arrive, or null at the end. */
  read(): Promise<Uint8Array | null>;
  /** Drops the connection at once, and never throws. */
  close(): void;
}

/** Must not wait for the connection to open: the first call's time-out covers that. */
export type Dial = (address: Address, tls: boolean) => Duplex | Promise<Duplex>;

export function printAddress({ host, port }: Address): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Thrift calls, one at a time. After a call has thrown, it is good only for closing. */
export class Connection {
  readonly #duplex: Duplex;
  #unread: Uint8Array = new Uint8Array(0);
  #sequence = 0;

  constructor(duplex: Duplex) {
    this.#duplex = duplex;
  }

  async call<Result, M extends Method>(call: Call<Result, M>, timeoutMs: number): Promise<Result> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const late = new Promise((resolve) => {
      timer = setTimeout(resolve, timeoutMs);
    }).then(() => fail("UNAVAILABLE", `There was no answer within ${timeoutMs} ms.`));
    try {
      return await Promise.race([this.#exchange(call), late]);
    } finally {
      clearTimeout(timer);
    }
  }

  close(): void {
    this.#duplex.close();
  }

  async #exchange<Result, M extends Method>(call: Call<Result, M>): Promise<Result> {
    const sequence = ++this.#sequence | 0;
    await this.#duplex.write(encodeCall(call, sequence));
    const length = frameLength(await this.#read(FRAME_HEAD_BYTES));
    return decodeReply(call, sequence, await this.#read(length));
  }

  async #read(count: number): Promise<Uint8Array> {
    const bytes = new Uint8Array(count);
    for (let at = 0; at < count; ) {
      if (this.#unread.length === 0) {
        this.#unread =
          (await this.#duplex.read()) ??
          fail("UNAVAILABLE", "The connection was closed before an answer came.");
      }
      const piece = this.#unread.subarray(0, count - at);
      bytes.set(piece, at);
      this.#unread = this.#unread.subarray(piece.length);
      at += piece.length;
    }
    return bytes;
  }
}
