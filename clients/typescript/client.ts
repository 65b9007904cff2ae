import { type ClientOptions, Connection, randomId } from "./connection.ts";
import { Consumer } from "./consumer.ts";
import { HeadraceError, withClientErrors } from "./errors.ts";
import type { Message } from "./message.ts";
import { headersOf, Producer } from "./producer.ts";
import { isReadOnly, jsonOfParameter, type SqlOptions, type SqlResult } from "./sql.ts";
import { cellOfJson, encodeWrite, type TabletInput } from "./tablets.ts";
import { Transport } from "./transport.ts";
import { postWrite, type WriteResult, WriteTransport } from "./write-transport.ts";
import { Writer, type WriterOptions } from "./writer.ts";

export interface WriteOptions {
  /** Give one to make a repeat harmless across restarts of your program too. Good for 24 hours. */
  readonly idempotencyKey?: string;
  readonly signal?: AbortSignal;
}

export interface RequestOptions extends WriteOptions {
  readonly headers?: Readonly<Record<string, string>>;
}

export type SubscribeOptions = (
  | { readonly topic: string; readonly topics?: undefined }
  | { readonly topics: readonly string[]; readonly topic?: undefined }
) & {
  readonly group: string;
  /** This member's name in the group. Random unless given. */
  readonly consumer?: string;
  readonly ordered?: boolean;
  readonly maxAttempts?: number;
  /** Where a new subscription starts. Without it, the topic's mode decides. */
  readonly from?: "earliest" | "latest";
  /** How long after this consumer dies its messages go to another. Default 30,000. */
  readonly leaseMs?: number;
  /** The most messages of one topic fetched ahead of the loop. Default 16. */
  readonly maxMessages?: number;
  /** Without a stream, how long one poll waits for a message. Default 5,000. */
  readonly waitMs?: number;
  /** Ends the loop, without an error. */
  readonly signal?: AbortSignal;
};

const LEASE_MS = 30_000;
const MAX_MESSAGES = 16;
/** A poll that waits when the loop ends is seen through, so it keeps a process up to this long. */
const WAIT_MS = 5000;

/** A URL resolves `.` and `..` however they are escaped, which would call another route. */
function segment(name: string, what: string): string {
  if (typeof name === "string" && !/^\.{0,2}$/.test(name)) return encodeURIComponent(name);
  throw new HeadraceError(
    "INVALID_REQUEST",
    `${JSON.stringify(name)} is not the name of a ${what}.`,
  );
}

export class Headrace {
  readonly #connection: Connection;
  readonly #producer = new Producer();
  #timezone: string | undefined;

  constructor(options: ClientOptions) {
    this.#connection = new Connection(options);
  }

  /** Resolves once the points are durable. However often it is tried, they are stored once. */
  async write(tablets: readonly TabletInput[], options: WriteOptions = {}): Promise<WriteResult> {
    const { idempotencyKey: key, signal } = options;
    const body = withClientErrors(() => encodeWrite(tablets));
    const headers =
      key === undefined ? headersOf(this.#producer.next()) : { "idempotency-key": key };
    return postWrite(this.#connection, body, headers, signal);
  }

  /** For many small writes, which it gathers into few. Close it when you are done. */
  writer(options: WriterOptions = {}): Writer {
    return new Writer(new WriteTransport(this.#connection, options.stream ?? false), options);
  }

  /** Runs one statement. Only one that reads is tried again. */
  async sql(sql: string, options: SqlOptions = {}): Promise<SqlResult> {
    const { database, timezone = this.#timezone, rowLimit, timeoutMs, signal } = options;
    const { dialect = database === undefined ? "tree" : "table" } = options;
    const parameters = options.parameters?.map(jsonOfParameter);
    const reply = await this.#connection.json({
      method: "POST",
      path: "/v1/sql",
      body: { dialect, database, sql, parameters, timezone, rowLimit, timeoutMs },
      retry: isReadOnly(sql) ? "bounded" : "never",
      signal,
    });
    const {
      columns,
      rows,
      timezone: chosen,
    } = reply as Pick<SqlResult, "columns"> & { rows: unknown[][]; timezone?: string };
    this.#timezone = chosen ?? this.#timezone;
    return {
      columns,
      rows: rows.map((row) => row.map((cell, at) => cellOfJson(columns[at].type, cell))),
    };
  }

  /**
   * Calls any route and gives its JSON, in which integers beyond 2^53 are bigints. A body of bytes
   * goes as it is. GET, PUT and a call with an idempotency key are tried again.
   */
  async request<Reply = unknown>(
    method: string,
    path: string,
    body?: unknown,
    options: RequestOptions = {},
  ): Promise<Reply> {
    const { idempotencyKey: key, signal } = options;
    const headers =
      key === undefined ? options.headers : { ...options.headers, "idempotency-key": key };
    const retry = key !== undefined || /^(GET|PUT)$/i.test(method) ? "bounded" : "never";
    return (await this.#connection.json({
      method: method.toUpperCase(),
      path,
      body,
      headers,
      retry,
      signal,
    })) as Reply;
  }

  /** The bytes at a path that the service gave, such as a file's `url`. */
  download(path: string, { signal }: { readonly signal?: AbortSignal } = {}): Promise<Uint8Array> {
    return this.#connection.bytes({ method: "GET", path, retry: "bounded", signal });
  }

  /**
   * Subscribes the group if it is not yet, and yields its messages to this consumer. Leases are
   * extended until a message is settled, and leaving the loop hands back those that were not.
   */
  async *subscribe(options: SubscribeOptions): AsyncGenerator<Message, void> {
    const { group, ordered, maxAttempts, from, maxMessages = MAX_MESSAGES, signal } = options;
    const { consumer = randomId(), leaseMs = LEASE_MS, waitMs = WAIT_MS } = options;
    const terms = { consumer, waitMs, maxMessages, leaseMs };
    const WebSocket = await this.#connection.webSocketClass();
    const transports = new Map<string, Transport>();
    for (const topic of options.topics ?? [options.topic]) {
      const path = `/v1/groups/${segment(group, "group")}/subscriptions/${segment(topic, "topic")}`;
      try {
        await this.request("PUT", path, { ordered, maxAttempts, from }, { signal });
      } catch (error) {
        if (signal?.aborted) return;
        throw error;
      }
      transports.set(topic, new Transport(this.#connection, path, terms, WebSocket));
    }
    yield* new Consumer(transports, leaseMs).messages(signal);
  }
}
