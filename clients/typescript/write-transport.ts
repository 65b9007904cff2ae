import { WRITE_MESSAGE_BYTES_MAX } from "../../core/limits.ts";
import { withJitter } from "../../core/retry.ts";
import { BINARY_TYPE } from "../../formats/message.ts";
import { type Answer, encodeWriteFrame } from "../../formats/write-stream/frames.ts";
import type { Connection } from "./connection.ts";
import { HeadraceError } from "./errors.ts";
import { headersOf, Producer, type WriteId } from "./producer.ts";
import { Socket } from "./socket.ts";

export interface WriteResult {
  readonly points: number;
  /** For `GET /v1/receipts/{receipt}`. */
  readonly receipt: string;
  /** Rows that had outlived their TTL and were left out, if any were. */
  readonly expiredRows?: number;
}

/** After a socket that failed, writes are requests for this long, doubling each time. */
const PAUSE_FIRST_MS = 1000;
const PAUSE_MAX_MS = 60_000;
/** Longer than a hub waits out an outage. */
const ANSWER_MS_MAX = 45_000;

/** Every try has the same `headers`, which name the write, so it is stored once. */
export async function postWrite(
  connection: Connection,
  body: Uint8Array,
  headers: Readonly<Record<string, string>>,
  signal?: AbortSignal,
): Promise<WriteResult> {
  const reply = await connection.json({
    method: "POST",
    path: "/v1/write",
    body,
    headers: { ...headers, "content-type": BINARY_TYPE },
    retry: "bounded",
    waitMs: 0,
    signal,
  });
  return reply as WriteResult;
}

/**
 * How one writer's batches travel, one at a time. What a stream leaves unanswered is sent again as a
 * request, under the same sequence. Requests outlast an outage, and tell a lasting refusal from it,
 * which a browser's WebSocket cannot.
 */
export class WriteTransport {
  readonly #connection: Connection;
  readonly #streams: boolean;
  readonly #producer = new Producer();
  #socket: Socket | null = null;
  #pausedUntil = 0;
  #pauseMs = PAUSE_FIRST_MS;

  constructor(connection: Connection, streams: boolean) {
    this.#connection = connection;
    this.#streams = streams;
  }

  async send(body: Uint8Array): Promise<WriteResult> {
    const id = this.#producer.next();
    const mayStream =
      this.#streams && body.length <= WRITE_MESSAGE_BYTES_MAX && Date.now() >= this.#pausedUntil;
    const answer = mayStream ? await this.#ask(id, body) : null;
    if (answer?.type === "refused") {
      const { code, message, details } = answer.error;
      throw new HeadraceError(code, message, { details });
    }
    if (answer?.type !== "stored") return postWrite(this.#connection, body, headersOf(id));
    const { type: _, sequence: __, ...written } = answer;
    return written;
  }

  async close(): Promise<void> {
    const socket = this.#socket;
    this.#socket = null;
    await socket?.close();
  }

  async #ask({ producer, sequence }: WriteId, body: Uint8Array): Promise<Answer | null> {
    this.#socket ??= await this.#open(producer);
    const frame = encodeWriteFrame(sequence, body);
    const answer = await this.#socket?.ask<Answer>(
      sequence,
      frame,
      AbortSignal.timeout(ANSWER_MS_MAX),
    );
    if (answer) {
      this.#pauseMs = PAUSE_FIRST_MS;
      return answer;
    }
    await this.close();
    this.#pausedUntil = Date.now() + withJitter(this.#pauseMs);
    this.#pauseMs = Math.min(2 * this.#pauseMs, PAUSE_MAX_MS);
    return null;
  }

  async #open(producer: string): Promise<Socket | null> {
    const WebSocket = await this.#connection.webSocketClass();
    if (!WebSocket) return null;
    const path = `/v1/write/stream?producer=${producer}`;
    const { url, protocols } = this.#connection.socketAddress(path);
    const opening = new Promise<Socket | null>((resolve) => {
      const socket: Socket = new Socket(new WebSocket(url, protocols), {
        opened: () => resolve(socket),
        ended: () => {
          if (this.#socket === socket) this.#socket = null;
          resolve(null);
        },
      });
    });
    // A page's security policy, say, forbids the socket.
    return opening.catch(() => null);
  }
}
