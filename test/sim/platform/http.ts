/**
 * As much of the Fetch API as the product uses. Node's own cannot carry a WebSocket, and its streams
 * would take most of a run's time.
 */
import type { Socket } from "./sockets.ts";

type Content = string | Uint8Array | AsyncIterable<Uint8Array> | null | undefined;

export interface Init {
  method?: string;
  status?: number;
  headers?: ConstructorParameters<typeof Headers>[0];
  body?: Content;
  signal?: AbortSignal;
  webSocket?: Socket | null;
}

/** A stream of one piece. */
class Body {
  readonly bytes: Uint8Array | Promise<Uint8Array>;

  constructor(bytes: Uint8Array | Promise<Uint8Array>) {
    this.bytes = bytes;
  }

  static of(content: Content): Body | null {
    if (content === null || content === undefined) return null;
    if (content instanceof Body) return content;
    if (typeof content === "string" || content instanceof Uint8Array) {
      return new Body(new Uint8Array(Buffer.from(content)));
    }
    return new Body(collect(content));
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Uint8Array> {
    yield (await this.bytes).slice();
  }

  getReader(): object {
    const pieces = this[Symbol.asyncIterator]();
    return { read: () => pieces.next(), cancel: async () => {}, releaseLock() {} };
  }

  async cancel(): Promise<void> {}
}

async function collect(stream: AsyncIterable<Uint8Array>): Promise<Uint8Array> {
  const pieces: Uint8Array[] = [];
  for await (const piece of stream) pieces.push(piece);
  return new Uint8Array(Buffer.concat(pieces));
}

class Message {
  readonly headers: Headers;
  readonly body: Body | null;
  bodyUsed = false;

  constructor(content: Content, init: Init) {
    this.headers = new Headers(init.headers);
    this.body = Body.of(content);
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    this.bodyUsed = true;
    return ((await this.body?.bytes) ?? new Uint8Array()).slice().buffer;
  }

  async text(): Promise<string> {
    return Buffer.from(await this.arrayBuffer()).toString();
  }

  async json(): Promise<unknown> {
    return JSON.parse(await this.text());
  }
}

export class Request extends Message {
  readonly url: string;
  readonly method: string;
  #signal: AbortSignal | undefined;

  constructor(url: string, init: Init = {}) {
    super(init.body, init);
    this.url = url;
    this.method = init.method ?? "GET";
  }

  /** A client that leaves goes unnoticed, which is the harder case. */
  get signal(): AbortSignal {
    this.#signal ??= new AbortController().signal;
    return this.#signal;
  }

  clone(): Request {
    return new Request(this.url, { method: this.method, headers: this.headers, body: this.body });
  }
}

export class Response extends Message {
  readonly status: number;
  readonly webSocket: Socket | null;

  constructor(content?: Content, init: Init = {}) {
    super(content, init);
    this.status = init.status ?? 200;
    this.webSocket = init.webSocket ?? null;
  }

  static json(value: unknown, init: Init = {}): Response {
    const response = new Response(JSON.stringify(value), init);
    response.headers.set("Content-Type", "application/json");
    return response;
  }

  get ok(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  clone(): Response {
    return new Response(this.body, this);
  }
}

/** Its reader gets all the writes as one piece, once it is closed. */
export class FixedLengthStream {
  readonly readable: Body;
  readonly writable: object;

  constructor() {
    let finish = (_: Uint8Array): void => {};
    this.readable = new Body(
      new Promise((resolve) => {
        finish = resolve;
      }),
    );
    const pieces: Uint8Array[] = [];
    const writer = {
      write: async (bytes: Uint8Array) => void pieces.push(bytes),
      close: async () => finish(new Uint8Array(Buffer.concat(pieces))),
    };
    this.writable = { getWriter: () => writer };
  }
}

/** Such a request must bear being repeated. */
export function hasWriteId({ headers }: Request): boolean {
  return headers.has("Idempotency-Key") || headers.has("Producer-Id");
}
