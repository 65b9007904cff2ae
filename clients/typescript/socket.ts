import type { PollReply } from "../../core/message.ts";
import { decodePoll } from "../../formats/message.ts";

/** What the client needs of a WebSocket: the browser's, a Worker's and that of `ws` all have it. */
export interface WebSocketLike {
  binaryType: string;
  send(data: string | Uint8Array): void;
  close(code?: number): void;
  addEventListener(type: "open" | "close" | "error", listener: () => void): void;
  addEventListener(type: "message", listener: (event: { data: unknown }) => void): void;
  /** Only in `ws`, which otherwise waits long for a dead peer to confirm a close. */
  terminate?(): void;
}

export type WebSocketClass = new (url: string, protocols: string[]) => WebSocketLike;

/** The global one or, as Node 20 has none, that of `ws`. Null when there is neither. */
export async function defaultWebSocket(): Promise<WebSocketClass | null> {
  const { WebSocket } = globalThis as { WebSocket?: WebSocketClass };
  if (WebSocket) return WebSocket;
  // Named through a variable, so that bundlers for the browser leave it out.
  const name = "ws";
  return import(/* @vite-ignore */ name).then(
    (module) => module.default,
    () => null,
  );
}

export interface SocketListener {
  opened(): void;
  /** Only a subscription's stream brings messages. */
  received?(reply: PollReply): void;
  /** Called once, whatever the cause, unless `close` came first. */
  ended(): void;
}

/** A socket that is silent for a whole interval after a ping, or after connecting, is dead. */
const HEARTBEAT_MS = 15_000;
/** How long a consumer that is leaving waits for its goodbye to be heard. */
const CLOSING_MS = 1000;
const NORMAL_CLOSURE = 1000;
/** Not a normal closure, so what it held costs an attempt, as after a crash. */
const GIVEN_UP = 4000;

/** One connection of a stream, from its opening to its end. */
export class Socket {
  isOpen = false;
  readonly #socket: WebSocketLike;
  readonly #listener: SocketListener;
  readonly #asked = new Map<number, (answer: unknown) => void>();
  readonly #heartbeat = setInterval(() => this.#beat(), HEARTBEAT_MS);
  readonly #gone: Promise<void>;
  #isHeard = false;
  #isEnded = false;

  constructor(socket: WebSocketLike, listener: SocketListener) {
    this.#socket = socket;
    this.#listener = listener;
    socket.binaryType = "arraybuffer";
    socket.addEventListener("open", () => {
      this.#isHeard = true;
      this.isOpen = !this.#isEnded;
      if (this.isOpen) listener.opened();
    });
    socket.addEventListener("message", ({ data }) => this.#receive(data));
    socket.addEventListener("error", () => this.#giveUp());
    this.#gone = new Promise((resolve) => socket.addEventListener("close", () => resolve()));
    void this.#gone.then(() => this.#giveUp());
  }

  /** Text and bytes go as they are, and anything else as JSON. */
  send(frame: object | string): void {
    try {
      const isRaw = typeof frame === "string" || frame instanceof Uint8Array;
      this.#socket.send(isRaw ? frame : JSON.stringify(frame));
    } catch {
      this.#giveUp();
    }
  }

  /** Sends `frame`, and gives the answer that has `ref` as its ref or sequence; null if none will come. */
  ask<Answer>(ref: number, frame: object, giveUp: AbortSignal): Promise<Answer | null> {
    return new Promise((resolve) => {
      if (this.#isEnded) return resolve(null);
      const answer = (given: unknown): void => {
        giveUp.removeEventListener("abort", abandon);
        this.#asked.delete(ref);
        resolve(given as Answer | null);
      };
      const abandon = (): void => answer(null);
      giveUp.addEventListener("abort", abandon);
      this.#asked.set(ref, answer);
      this.send(frame);
    });
  }

  /** Whatever it still holds goes back at no cost. */
  async close(): Promise<void> {
    if (!this.#end(NORMAL_CLOSURE)) return;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const late = new Promise((resolve) => {
      timer = setTimeout(resolve, CLOSING_MS);
    });
    await Promise.race([this.#gone, late]);
    clearTimeout(timer);
    this.#socket.terminate?.();
  }

  #receive(data: unknown): void {
    this.#isHeard = true;
    if (this.#isEnded || data === "pong") return;
    try {
      if (typeof data !== "string") {
        this.#listener.received?.(decodePoll(new Uint8Array(data as ArrayBuffer)));
        return;
      }
      const frame = JSON.parse(data);
      const { type, ref = frame.sequence } = frame;
      if (type !== "error") this.#asked.get(ref)?.(frame);
      if (type === "done") this.#listener.received?.({ messages: [], done: true });
      // The request that comes next tells whether the error lasts.
      if (type === "error") this.#giveUp();
    } catch {
      this.#giveUp();
    }
  }

  #beat(): void {
    if (this.#isHeard) this.send("ping");
    else this.#giveUp();
    this.#isHeard = false;
  }

  #giveUp(): void {
    if (!this.#end(GIVEN_UP)) return;
    this.#socket.terminate?.();
    this.#listener.ended();
  }

  /** Gives false when it had ended already. */
  #end(code: number): boolean {
    if (this.#isEnded) return false;
    this.#isEnded = true;
    this.isOpen = false;
    clearInterval(this.#heartbeat);
    for (const answer of [...this.#asked.values()]) answer(null);
    try {
      this.#socket.close(code);
    } catch {
      // Some runtimes refuse to close a socket that never opened or is closed already.
    }
    return true;
  }
}
