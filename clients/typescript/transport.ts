import type { PollReply } from "../../core/message.ts";
import { withJitter } from "../../core/retry.ts";
import { BINARY_TYPE, decodePoll } from "../../formats/message.ts";
import type { Connection } from "./connection.ts";
import { withClientErrors } from "./errors.ts";
import { Socket, type WebSocketClass } from "./socket.ts";

/** What becomes of leased messages. `release` is a nack that costs no attempt. */
export type Verdict =
  | { readonly action: "commit" | "release" }
  | { readonly action: "nack"; readonly delayMs?: number }
  | { readonly action: "extend"; readonly leaseMs: number };

export interface Terms {
  readonly consumer: string;
  readonly waitMs: number;
  readonly maxMessages: number;
  readonly leaseMs: number;
}

/** The consumer's side of a transport. */
export interface Inbox {
  /** Perhaps with no message: the transport is then ready for the next `demand`. */
  deliver(reply: PollReply): void;
  /** The socket is gone, and so are the leases of what it brought. */
  disown(): void;
  fail(error: unknown): void;
}

/** After a socket that failed or was short-lived, it polls for this long, doubling each time. */
const POLLING_FIRST_MS = 1000;
const POLLING_MAX_MS = 60_000;
/** A socket that lasted this long worked, so the next is tried at once. */
const WORKED_MS = 5000;

/**
 * How one consumer reaches one subscription: by stream where it can, and otherwise by polls. These
 * outlast an outage, and tell a lasting refusal from it, which a browser's WebSocket cannot.
 */
export class Transport {
  readonly #connection: Connection;
  readonly #path: string;
  readonly #terms: Terms;
  readonly #WebSocket: WebSocketClass | null;
  #socket: Socket | null = null;
  /** Granted and not yet used. */
  #credits = 0;
  #lastRef = 0;
  #isPolling = false;
  #pollUntil = 0;
  #pollingMs = POLLING_FIRST_MS;
  #owesPoll = false;

  constructor(
    connection: Connection,
    path: string,
    terms: Terms,
    WebSocket: WebSocketClass | null,
  ) {
    this.#connection = connection;
    this.#path = path;
    this.#terms = terms;
    this.#WebSocket = WebSocket;
  }

  /**
   * Asks for messages, when the inbox has none. Once `leaving` aborts a poll tries no more, but
   * still delivers whatever had been leased for it, so that those can be handed back.
   */
  demand(inbox: Inbox, leaving: AbortSignal): void {
    if (this.#socket) this.#grant(this.#socket);
    else if (this.#isPolling) return;
    else if (this.#WebSocket && !this.#owesPoll && Date.now() >= this.#pollUntil) {
      this.#connect(this.#WebSocket, inbox);
    } else this.#poll(inbox, leaving).catch(inbox.fail);
  }

  /** Gives the ids whose lease was no longer this consumer's. */
  async settle(
    { action, ...terms }: Verdict,
    ids: readonly string[],
    giveUp: AbortSignal,
  ): Promise<readonly string[]> {
    const socket = this.#socket?.isOpen && !giveUp.aborted ? this.#socket : null;
    const ref = ++this.#lastRef;
    const frame = { type: action, ids, ...terms, ref };
    const result = socket && (await socket.ask<{ stale: string[] }>(ref, frame, giveUp));
    if (result) return result.stale;
    const reply = await this.#connection.json({
      method: "POST",
      path: `${this.#path}/${action}`,
      body: { ids, ...terms },
      retry: "until-aborted",
      waitMs: 0,
      signal: giveUp,
    });
    return (reply as { stale: string[] }).stale;
  }

  /** Ends the stream. It can still settle. */
  async close(): Promise<void> {
    const socket = this.#socket;
    this.#socket = null;
    await socket?.close();
  }

  /** Credits are topped up by halves, so that most messages cost no frame for one. */
  #grant(socket: Socket): void {
    const { maxMessages } = this.#terms;
    if (!socket.isOpen || this.#credits > maxMessages / 2) return;
    const credits = maxMessages - this.#credits;
    this.#credits = maxMessages;
    socket.send({ type: "credit", credits });
  }

  #connect(WebSocket: WebSocketClass, inbox: Inbox): void {
    const { consumer, leaseMs, maxMessages } = this.#terms;
    const terms = { consumer, leaseMs: `${leaseMs}`, credits: `${maxMessages}`, format: "binary" };
    const { url, protocols } = this.#connection.socketAddress(
      `${this.#path}/stream?${new URLSearchParams(terms)}`,
    );
    let openedAt = Number.POSITIVE_INFINITY;
    const ended = (): void => {
      const hasWorked = Date.now() - openedAt >= WORKED_MS;
      this.#socket = null;
      this.#owesPoll = !hasWorked;
      this.#pollUntil = hasWorked ? 0 : Date.now() + withJitter(this.#pollingMs);
      this.#pollingMs = hasWorked
        ? POLLING_FIRST_MS
        : Math.min(2 * this.#pollingMs, POLLING_MAX_MS);
      inbox.disown();
    };
    this.#credits = maxMessages;
    try {
      this.#socket = new Socket(new WebSocket(url, protocols), {
        opened: () => {
          openedAt = Date.now();
        },
        received: (reply) => {
          this.#credits -= reply.messages.length;
          inbox.deliver(reply);
        },
        ended,
      });
    } catch {
      // A page's security policy, say, forbids the socket.
      queueMicrotask(ended);
    }
  }

  async #poll(inbox: Inbox, leaving: AbortSignal): Promise<void> {
    this.#isPolling = true;
    this.#owesPoll = false;
    const body = await this.#connection.bytes({
      method: "POST",
      path: `${this.#path}/poll`,
      body: this.#terms,
      headers: { accept: BINARY_TYPE },
      retry: "until-aborted",
      waitMs: this.#terms.waitMs,
      lastTry: leaving,
    });
    const reply = withClientErrors(() => decodePoll(body), "BAD_REPLY");
    this.#isPolling = false;
    inbox.deliver(reply);
  }
}
