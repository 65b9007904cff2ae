/**
 * The deployment's HTTP API, as the gateway calls it for a client. It tries nothing twice unless
 * asked to. Every failure is a HeadraceError: the deployment's own, or UNAVAILABLE for no reply.
 */
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { urlToHttpOptions } from "node:url";
import { errorOfReply } from "../../clients/typescript/errors.ts";
import { type ErrorCode, fail, HeadraceError, messageOf } from "../../core/errors.ts";
import { CLIENT_HEADER, IOTDB_CODE_HEADER, MANY_CLIENTS } from "../../core/gateway.ts";
import { QUERY_MS_MAX } from "../../core/limits.ts";
import { parseJson } from "../../formats/json/parse.ts";
import { stringifyJson } from "../../formats/json/stringify.ts";

/** workerd closes a connection that has been idle for 5 s, perhaps under the next request. */
const IDLE_MS_MAX = 4000;
/** Longer than any query, poll or import is silent. */
const SILENCE_MS_MAX = QUERY_MS_MAX + 60_000;

export type Credentials =
  { readonly user: string; readonly password: string } | { readonly token: string };

export interface ApiRequest {
  readonly method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** With its query. */
  readonly path: string;
  /** Bytes go as they are, and anything else as JSON. */
  readonly body?: unknown;
  readonly headers?: Readonly<Record<string, string>>;
  readonly signal?: AbortSignal;
}

/** The list of refused writes shows this as a client's User-Agent. */
export function agentOf(protocol: string, address: string): string {
  return `headrace-gateway (${protocol}; ${address})`;
}

export class Deployment {
  readonly url: URL;
  readonly #key: string | undefined;
  readonly #protocol: typeof http | typeof https;
  readonly #agent: http.Agent;
  readonly #target: http.RequestOptions;

  /** With `key`, the deployment believes what it is told of a client's address. */
  constructor(url: string, key?: string) {
    if (!URL.canParse(url) || !/^https?:\/\//i.test(url))
      fail("INVALID_REQUEST", `--url must start with http:// or https://, and is ${url}.`);
    this.url = new URL(url);
    this.#key = key || undefined;
    this.#protocol = this.url.protocol === "https:" ? https : http;
    this.#agent = new this.#protocol.Agent({ keepAlive: true, timeout: IDLE_MS_MAX });
    const { hostname, port } = urlToHttpOptions(this.url);
    this.#target = { hostname, port, agent: this.#agent, timeout: SILENCE_MS_MAX };
  }

  /** `protocol` and `address` are the client's. The list of refused writes shows them. */
  as(credentials: Credentials, protocol: string, address: string): Api {
    const authorization =
      "token" in credentials
        ? `Bearer ${credentials.token.replace(/[^!-~]/g, "?")}`
        : `Basic ${Buffer.from(`${credentials.user}:${credentials.password}`).toString("base64")}`;
    const headers = {
      authorization,
      "user-agent": agentOf(protocol, address),
      ...(this.#key && { [CLIENT_HEADER]: `${this.#key} ${address}` }),
    };
    return new Api((request) => this.#send(request, headers));
  }

  /** For a request that carries the proof of each client that it speaks for. */
  anonymous(protocol: string): Api {
    const headers = {
      "user-agent": `headrace-gateway (${protocol})`,
      ...(this.#key && { [CLIENT_HEADER]: `${this.#key} ${MANY_CLIENTS}` }),
    };
    return new Api((request) => this.#send(request, headers));
  }

  close(): void {
    this.#agent.destroy();
  }

  #send(
    { method, path, body, headers, signal }: ApiRequest,
    own: object,
  ): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      const request = this.#protocol.request(
        {
          ...this.#target,
          method,
          path: this.url.pathname.replace(/\/$/, "") + path,
          headers: { ...own, ...headers },
          signal,
        },
        resolve,
      );
      request.on("timeout", () => request.destroy(new Error("it fell silent")));
      request.on("error", (error) => reject(unreachable(error)));
      request.end(body === undefined || body instanceof Uint8Array ? body : stringifyJson(body));
    });
  }
}

export function unreachable(cause: unknown): HeadraceError {
  const reason = messageOf(cause) || (cause as NodeJS.ErrnoException).code;
  return new HeadraceError(
    "UNAVAILABLE",
    `The gateway got no answer from its deployment: ${reason}. Try again.`,
  );
}

function bodyOf(response: IncomingMessage): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const pieces: Buffer[] = [];
    response.on("data", (piece) => pieces.push(piece));
    response.on("end", () => resolve(Buffer.concat(pieces)));
    response.on("error", (error) => reject(unreachable(error)));
  });
}

/** One client's calls, under its own credentials, which the deployment checks every time. */
export class Api {
  readonly #send: (request: ApiRequest) => Promise<IncomingMessage>;

  constructor(send: (request: ApiRequest) => Promise<IncomingMessage>) {
    this.#send = send;
  }

  /** A successful reply, whose body the caller must read or destroy. */
  async stream(request: ApiRequest): Promise<IncomingMessage> {
    const response = await this.#send(request);
    const { statusCode = 0, headers } = response;
    if (statusCode >= 200 && statusCode < 300) return response;
    const { code, message, details } = errorOfReply(statusCode, await bodyOf(response));
    if (code === "BAD_REPLY") throw unreachable(message);
    const iotdbCode = headers[IOTDB_CODE_HEADER];
    fail(
      code as ErrorCode,
      message,
      iotdbCode ? { ...details, iotdbCode: Number(iotdbCode) } : details,
    );
  }

  async bytes(request: ApiRequest): Promise<Uint8Array> {
    return bodyOf(await this.stream(request));
  }

  /** Integers beyond 2^53 come as bigints. */
  async json<T>(request: ApiRequest): Promise<T> {
    return parseJson(await this.bytes(request)) as T;
  }

  /** Lists a write that the gateway has refused by itself. Its client is told in any case. */
  async noteRefusal(route: string, { code, message, details }: HeadraceError): Promise<void> {
    const body = { route, code, message, device: details?.device, column: details?.column };
    await this.bytes({ method: "POST", path: "/v1/rejections", body }).catch(() => {});
  }
}
