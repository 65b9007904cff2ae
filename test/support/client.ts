/** Plain HTTP to a running service, independent of the product's own client. */
import { parseJson, stringifyJson } from "./json.ts";

// biome-ignore lint/suspicious/noExplicitAny: a test states what it expects by asserting it.
export type Json = any;

export type Auth = { user: string; password: string } | { token: string } | null;

export interface RequestOptions {
  headers?: Record<string, string>;
  /** Root unless given; null sends no credentials. */
  auth?: Auth;
  signal?: AbortSignal;
}

export interface Reply {
  status: number;
  headers: Headers;
  /** Parsed if it is JSON, a string if it is text or empty, and otherwise a Uint8Array. */
  body: Json;
}

export interface SqlResult {
  columns: { name: string; type: string }[];
  rows: Json[][];
}

export function authorization(auth: NonNullable<Auth>): string {
  if ("token" in auth) return `Bearer ${auth.token}`;
  return `Basic ${Buffer.from(`${auth.user}:${auth.password}`).toString("base64")}`;
}

/** Its methods are bound, so a test may destructure them. */
export class Client {
  readonly url: string;
  readonly #root: Auth;

  constructor(url: string, rootPassword = "root") {
    this.url = url;
    this.#root = { user: "root", password: rootPassword };
  }

  /** A string or bytes go as they are, anything else as JSON; all but bytes are labelled JSON. */
  request = async (
    method: string,
    path: string,
    body?: unknown,
    { auth = this.#root, ...options }: RequestOptions = {},
  ): Promise<Reply> => {
    const headers = new Headers(options.headers);
    if (auth !== null && !headers.has("Authorization")) {
      headers.set("Authorization", authorization(auth));
    }
    const isBytes = body instanceof Uint8Array;
    if (body !== undefined && !headers.has("Content-Type")) {
      headers.set("Content-Type", isBytes ? "application/octet-stream" : "application/json");
    }
    const isRaw = isBytes || body === undefined || typeof body === "string";
    const response = await fetch(this.url + path, {
      method,
      headers,
      body: isRaw ? (body as RequestInit["body"]) : stringifyJson(body),
      signal: options.signal,
    });
    return { status: response.status, headers: response.headers, body: await bodyOf(response) };
  };

  /** Gives the body of a 2xx reply, and throws any other. */
  ok = async (
    method: string,
    path: string,
    body?: unknown,
    options?: RequestOptions,
  ): Promise<Json> => {
    const reply = await this.request(method, path, body, options);
    if (reply.status >= 200 && reply.status < 300) return reply.body;
    throw new Error(`${method} ${path} gave ${reply.status}: ${stringifyJson(reply.body)}`);
  };

  tree = (sql: string): Promise<SqlResult> => this.ok("POST", "/v1/sql", { dialect: "tree", sql });

  table = (sql: string, database?: string): Promise<SqlResult> =>
    this.ok("POST", "/v1/sql", { dialect: "table", database, sql });

  write = (...tablets: unknown[]): Promise<{ points: number; receipt: string }> =>
    this.ok("POST", "/v1/write", { tablets });
}

async function bodyOf(response: Response): Promise<Json> {
  const type = response.headers.get("Content-Type") ?? "";
  const bytes = new Uint8Array(await response.arrayBuffer());
  if (bytes.length === 0) return "";
  if (/[/+]json\b/.test(type)) return parseJson(new TextDecoder().decode(bytes));
  return type.startsWith("text/") ? new TextDecoder().decode(bytes) : bytes;
}
