import { messageOf } from "../../core/errors.ts";
import { AUTHORIZATION_PROTOCOL, STREAM_PROTOCOL } from "../../core/message.ts";
import { toBase64Url } from "../../core/opaque.ts";
import { parseJson } from "../../formats/json/parse.ts";
import { stringifyJson } from "../../formats/json/stringify.ts";
import { encodeUtf8 } from "../../formats/utf8.ts";
import { errorOfReply, HeadraceError, withClientErrors } from "./errors.ts";
import { defaultWebSocket, type WebSocketClass } from "./socket.ts";

export interface ClientOptions {
  /** Where the service is, such as `http://127.0.0.1:8787`. */
  readonly url: string;
  /** `root` when only a password is given. */
  readonly user?: string;
  readonly password?: string;
  /** Used in place of the user and password. */
  readonly token?: string;
  /** In a Worker, pass a service binding's: `(url, init) => env.HEADRACE.fetch(url, init)`. */
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;
  /**
   * What subscriptions and writers stream through; null makes them use requests. By default the global one or that of
   * `ws`, unless `fetch` is given, since a socket would not go the same way.
   */
  readonly WebSocket?: WebSocketClass | null;
  /** How long a request that is safe to repeat is tried again. Default 30,000; 0 for never. */
  readonly retryMs?: number;
  /** How long one try of a write, poll or acknowledgement may take. Default 60,000. */
  readonly timeoutMs?: number;
  /** Told of each failure that the client is about to try again. */
  readonly onRetry?: (error: HeadraceError) => void;
}

export interface Call {
  readonly method: string;
  readonly path: string;
  /** Bytes go as they are, and anything else as JSON. */
  readonly body?: unknown;
  readonly headers?: Readonly<Record<string, string>>;
  readonly retry: "never" | "bounded" | "until-aborted";
  /** How long the service may rightly hold the call. Without it, a try has no time limit. */
  readonly waitMs?: number;
  /** Ends the call at once. */
  readonly signal?: AbortSignal;
  /** Lets the try under way finish, and starts no other. */
  readonly lastTry?: AbortSignal;
}

const LINE_FEED = 10;
const RETRY_MS = 30_000;
const TIMEOUT_MS = 60_000;
const BACKOFF_FIRST_MS = 50;
/** A consumer is back within this long of a restarted service. */
const BACKOFF_MAX_MS = 2000;
/** A longer timer would overflow and fire at once. */
const TIMER_MAX_MS = 2 ** 31 - 1;

type Attempt = { body: Uint8Array } | { error: HeadraceError; retryAfterMs: number };

function authorizationOf({ user, password, token }: ClientOptions): Record<string, string> {
  if (token !== undefined) return { authorization: `Bearer ${token}` };
  if (user === undefined && password === undefined) return {};
  const credentials = encodeUtf8(`${user ?? "root"}:${password ?? ""}`);
  return { authorization: `Basic ${btoa(String.fromCharCode(...credentials))}` };
}

/** `Retry-After` is seconds or a date. */
function retryAfterMs(header: string | null): number {
  if (header === null) return 0;
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? Math.min(ms, TIMER_MAX_MS) : 0;
}

/** Ends early, and without an error, when `signal` aborts. */
function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : ms);
    signal?.addEventListener("abort", end);
  });
}

/** `crypto.randomUUID` is missing from pages served over plain HTTP. */
export function randomId(): string {
  const words = crypto.getRandomValues(new Uint32Array(4));
  return Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("");
}

/** Authenticated calls to one service, tried again where that is safe. */
export class Connection {
  readonly #options: ClientOptions;
  readonly #base: string;
  readonly #authorization: Record<string, string>;

  constructor(options: ClientOptions) {
    const url =
      /^https?:\/\//i.test(options.url) && URL.canParse(options.url) && new URL(options.url);
    if (!url || url.username || url.password) {
      throw new HeadraceError(
        "INVALID_REQUEST",
        "The url must be like http://127.0.0.1:8787, with the user and password as options beside it.",
      );
    }
    this.#options = options;
    this.#base = url.origin + url.pathname.replace(/\/$/, "");
    this.#authorization = authorizationOf(options);
  }

  async bytes(call: Call): Promise<Uint8Array> {
    const init = this.#requestOf(call);
    const { retryMs = RETRY_MS, onRetry } = this.#options;
    const deadline = Date.now() + (call.retry === "bounded" ? retryMs : Number.POSITIVE_INFINITY);
    for (let backoffMs = BACKOFF_FIRST_MS; ; backoffMs = Math.min(2 * backoffMs, BACKOFF_MAX_MS)) {
      const attempt = await this.#attempt(call, init);
      if ("body" in attempt) return attempt.body;
      const { error } = attempt;
      // Jitter keeps the clients of a restarted service from returning all at once. It is added to
      // Retry-After, which is the same for all of them.
      const delayMs = attempt.retryAfterMs + backoffMs * (0.5 + Math.random() / 2);
      if (call.retry === "never" || !error.retryable || Date.now() + delayMs > deadline)
        throw error;
      onRetry?.(error);
      await pause(delayMs, call.lastTry ?? call.signal);
      if (call.lastTry?.aborted) throw error;
    }
  }

  /** Undefined for a reply with no body. */
  async json(call: Call): Promise<unknown> {
    const body = await this.bytes(call);
    // A result that fails while it is streamed ends in a line with the error.
    const lastLine = body.subarray(body.lastIndexOf(LINE_FEED) + 1);
    if (call.path.startsWith("/v1/sql") && lastLine.length < body.length)
      throw errorOfReply(200, lastLine);
    return body.length === 0 ? undefined : withClientErrors(() => parseJson(body), "BAD_REPLY");
  }

  async webSocketClass(): Promise<WebSocketClass | null> {
    const { WebSocket, fetch: ownFetch } = this.#options;
    if (WebSocket !== undefined) return WebSocket;
    return ownFetch ? null : defaultWebSocket();
  }

  /** The credentials go as a subprotocol, which is the one header that a browser lets us set. */
  socketAddress(path: string): { url: string; protocols: string[] } {
    const carriers = Object.values(this.#authorization).map(
      (value) => AUTHORIZATION_PROTOCOL + toBase64Url(encodeUtf8(value)),
    );
    return {
      url: this.#base.replace(/^http/, "ws") + path,
      protocols: [STREAM_PROTOCOL, ...carriers],
    };
  }

  #requestOf({ method, path, body, headers }: Call): RequestInit {
    // Anything else could name another host, which would be sent the credentials.
    if (!path.startsWith("/")) {
      throw new HeadraceError(
        "INVALID_REQUEST",
        `The path ${JSON.stringify(path)} must start with "/".`,
      );
    }
    const isBytes = body instanceof Uint8Array;
    const all = new Headers(this.#authorization);
    if (body !== undefined)
      all.set("content-type", isBytes ? "application/octet-stream" : "application/json");
    for (const [name, value] of Object.entries(headers ?? {})) all.set(name, value);
    const content = isBytes || body === undefined ? body : stringifyJson(body);
    return { method, headers: all, body: content as RequestInit["body"] };
  }

  async #attempt({ path, signal, waitMs }: Call, init: RequestInit): Promise<Attempt> {
    signal?.throwIfAborted();
    const { fetch: send = fetch, timeoutMs = TIMEOUT_MS } = this.#options;
    const controller = new AbortController();
    const abort = (): void => controller.abort();
    const timer =
      waitMs === undefined ? null : setTimeout(abort, Math.min(waitMs + timeoutMs, TIMER_MAX_MS));
    signal?.addEventListener("abort", abort);
    try {
      const response = await send(this.#base + path, { ...init, signal: controller.signal });
      const body = new Uint8Array(await response.arrayBuffer());
      if (response.ok) return { body };
      return {
        error: errorOfReply(response.status, body),
        retryAfterMs: retryAfterMs(response.headers.get("retry-after")),
      };
    } catch (cause) {
      signal?.throwIfAborted();
      const reason = controller.signal.aborted
        ? "it timed out"
        : messageOf((cause as Error)?.cause ?? cause);
      const message = `No reply from ${this.#base}: ${reason || "it cannot be reached"}. Check the address, and that the service is running.`;
      return { error: new HeadraceError("NETWORK", message, { cause }), retryAfterMs: 0 };
    } finally {
      if (timer !== null) clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  }
}
