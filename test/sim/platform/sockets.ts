/** WebSockets. Frames keep their order, and a connection may break at any of them. */
import { clone } from "./clone.ts";
import type { World } from "./world.ts";

const BROKEN = 1006;
/** By then the reply that carried a socket to its client has arrived, or never will. */
const HANDSHAKE_MS_MAX = 240_000;

export interface Listener {
  message(text: string): void;
  close(code: number): void;
}

/** One end. */
export class Socket {
  peer: Socket = this;
  isOpen = true;
  readonly #world: World;
  #listener: Listener | null = null;
  #unheard: ((listener: Listener) => void)[] = [];
  #hasHeardClose = false;
  #lastArrivalAt = 0;
  #attachment: unknown = null;

  constructor(world: World) {
    this.#world = world;
  }

  get isListenedTo(): boolean {
    return this.#listener !== null;
  }

  listen(listener: Listener): void {
    this.#listener = listener;
    for (const event of this.#unheard.splice(0)) event(listener);
  }

  send(text: string): void {
    if (!this.isOpen) throw new TypeError("Can't call WebSocket send() after close().");
    if (!this.#world.scheduler.current.isAlive) return;
    if (this.#world.faults.strikes("socket broken")) this.terminate();
    else this.peer.#arrive(text, (listener) => listener.message(text));
  }

  close(code: number): void {
    if (!this.#world.scheduler.current.isAlive) return;
    this.isOpen = false;
    for (const end of [this.peer, this]) end.#hearClose(code);
  }

  terminate(): void {
    for (const end of [this.peer, this]) end.#hearClose(BROKEN);
  }

  /** Its owner is gone, and hears of nothing more. */
  abandon(): void {
    this.isOpen = false;
    this.#listener = { message() {}, close() {} };
    this.terminate();
  }

  serializeAttachment(value: unknown): void {
    this.#attachment = clone(value);
  }

  deserializeAttachment(): unknown {
    return clone(this.#attachment);
  }

  #hearClose(code: number): void {
    this.#arrive(code, (listener) => {
      this.isOpen = false;
      listener.close(code);
    });
    this.#hasHeardClose = true;
  }

  #arrive(frame: string | number, event: (listener: Listener) => void): void {
    if (this.#hasHeardClose) return;
    const { scheduler, faults } = this.#world;
    this.#lastArrivalAt = Math.max(this.#lastArrivalAt, scheduler.now + faults.latencyMs());
    scheduler.after(this.#lastArrivalAt - scheduler.now, () => {
      this.#world.record("frame", frame);
      if (this.#listener) event(this.#listener);
      else this.#unheard.push(event);
    });
  }
}

export function socketPair(world: World): { 0: Socket; 1: Socket } {
  const [client, server] = [new Socket(world), new Socket(world)];
  client.peer = server;
  server.peer = client;
  world.scheduler.after(HANDSHAKE_MS_MAX, () => client.isListenedTo || client.abandon());
  return { 0: client, 1: server };
}
