import { MASK, secretSpans } from "../../core/attributes/mask.ts";
import type { AttributeReader } from "../../core/attributes/reader.ts";
import { messageOf } from "../../core/errors.ts";
import { KIB } from "../../core/limits.ts";
import { SinkError } from "./sink.ts";

const TIMEOUT_MS = 30_000;
/** An alarm may run for 15 minutes, and must outlast the call. */
const TIMEOUT_MS_MAX = 600_000;
/** Room for any error of Headrace's. The rest of a reply is never read. */
const REPLY_BYTES_MAX = 16 * KIB;
const EXCERPT_CHARACTERS_MAX = 400;
/** A receiver cannot put a pipe to sleep for longer. */
const RETRY_AFTER_MS_MAX = 3_600_000;
/** These 4xx are about credentials, the address or the moment, and not about what was sent. */
const PASSING_STATUSES = [401, 403, 404, 407, 408, 421, 423, 425, 429];

export interface Reply {
  readonly status: number;
  readonly retryAfterMs: number;
  /** The start of the body. */
  readonly text: string;
}

export interface EndpointOptions {
  readonly url: URL;
  /** What errors call it. A URL's path and query may be secret, so this is usually the host. */
  readonly name: string;
  readonly timeoutMs: number;
  /** Kept out of errors, should the receiver or the runtime repeat them. */
  readonly secrets: readonly string[];
  /** A service binding to call through. */
  readonly fetcher?: Pick<Fetcher, "fetch">;
}

export function timeoutOf(attributes: AttributeReader): number {
  return attributes.integer("timeout-ms", TIMEOUT_MS, { min: 1, max: TIMEOUT_MS_MAX });
}

/** The runtime logs a header that is anything else, value and all. */
export function isHeaderValue(text: string): boolean {
  return /^[\t -~]*$/.test(text);
}

export function basicCredentials(user: string, password: string): string {
  return Buffer.from(`${user}:${password}`).toString("base64");
}

function unescaped(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** The user and password that stand in a URL, which `fetch` would not send. */
export function loginIn({ username, password }: URL): { user: string; password: string } | null {
  if (username === "" && password === "") return null;
  return { user: unescaped(username), password: unescaped(password) };
}

function kindOf(status: number): SinkError["kind"] {
  if (status === 413) return "too-large";
  return status >= 400 && status < 500 && !PASSING_STATUSES.includes(status) ? "refused" : "outage";
}

function retryAfterMsOf(header: string | null): number {
  if (header === null) return 0;
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? Math.min(ms, RETRY_AFTER_MS_MAX) : 0;
}

/** The status has been given, so a body that breaks off or stalls changes nothing. */
async function readStart({ body }: Response): Promise<string> {
  const decoder = new TextDecoder();
  let text = "";
  let room = REPLY_BYTES_MAX;
  try {
    for await (const piece of (body ?? []) as AsyncIterable<Uint8Array>) {
      text += decoder.decode(piece.subarray(0, room), { stream: true });
      room -= piece.length;
      if (room <= 0) break;
    }
    return text;
  } catch {
    return text;
  }
}

/** Where a sink posts its batches. Its errors are `SinkError`s: one short line with no secret. */
export class Endpoint {
  readonly #options: EndpointOptions;
  readonly #url: string;
  readonly #secrets: readonly string[];

  constructor(options: EndpointOptions) {
    const { href } = options.url;
    const inUrl = secretSpans("url", href).map(([start, end]) => href.slice(start, end));
    this.#options = options;
    this.#url = Object.assign(new URL(href), { username: "", password: "" }).href;
    this.#secrets = [...options.secrets, ...inUrl, ...inUrl.map(unescaped)]
      .flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1)])
      .filter((secret) => secret !== "")
      .sort((a, b) => b.length - a.length);
  }

  /** Gives any reply, and throws when there is none. */
  async post(headers: Headers, body: Uint8Array): Promise<Reply> {
    const { name, timeoutMs, fetcher = globalThis } = this.#options;
    const abort = new AbortController();
    // Unlike `AbortSignal.timeout`, this leaves no timer to keep an idle object awake.
    const timer = setTimeout(() => abort.abort(), timeoutMs);
    try {
      // A redirect would take the data and the credentials to a host that nobody named.
      const request = { method: "POST", headers, body, redirect: "manual" } as const;
      const response = await fetcher.fetch(this.#url, { ...request, signal: abort.signal });
      const retryAfterMs = retryAfterMsOf(response.headers.get("Retry-After"));
      return { status: response.status, retryAfterMs, text: await readStart(response) };
    } catch (error) {
      throw new SinkError(
        "outage",
        abort.signal.aborted
          ? `${name} did not answer within ${timeoutMs} ms.`
          : `${name} could not be reached: ${this.#excerpt(messageOf(error))}`,
      );
    } finally {
      clearTimeout(timer);
    }
  }

  /** The error for a reply that does not acknowledge. */
  failure({ status, retryAfterMs, text }: Reply, kind = kindOf(status)): SinkError {
    const isRedirect = status >= 300 && status < 400;
    const said = isRedirect
      ? "Redirects are not followed. Give the final URL."
      : this.#excerpt(text);
    const message = `${this.#options.name} answered ${status}${said === "" ? "." : `: ${said}`}`;
    return new SinkError(kind, message, retryAfterMs);
  }

  #excerpt(text: string): string {
    const line = this.#secrets
      .reduce((rest, secret) => rest.replaceAll(secret, MASK), text)
      .replaceAll(/[\s\p{C}]+/gu, " ")
      .trim();
    const characters = [...line];
    if (characters.length <= EXCERPT_CHARACTERS_MAX) return line;
    return `${characters.slice(0, EXCERPT_CHARACTERS_MAX).join("")}…`;
  }
}
