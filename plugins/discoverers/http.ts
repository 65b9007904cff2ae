import { DISCOVERER_PREFIX } from "../../core/discovery/config.ts";
import { assert } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import type { DiscovererContext, TableDiscoverer, TableDiscovererFactory } from "./discoverer.ts";

const URL_KEY = `${DISCOVERER_PREFIX}http.url`;
const TOKEN_KEY = `${DISCOVERER_PREFIX}http.token`;
const HEADER_PREFIX = `${DISCOVERER_PREFIX}http.header.`;

/** Room for the longest list allowed, at several hundred bytes a name. */
const REPLY_BYTES_MAX = 4 * MIB;

async function readText(response: Response): Promise<string> {
  const decoder = new TextDecoder();
  let text = "";
  let bytes = 0;
  for await (const chunk of response.body ?? []) {
    bytes += chunk.byteLength;
    if (bytes > REPLY_BYTES_MAX)
      throw new Error(`the reply is longer than ${REPLY_BYTES_MAX} bytes.`);
    text += decoder.decode(chunk, { stream: true });
  }
  return text + decoder.decode();
}

/** A list, or `{"tables": [...]}` as another deployment's `/v1/discovery` gives it. */
function parseList(text: string): unknown[] | null {
  try {
    const reply = JSON.parse(text);
    const list = Array.isArray(reply) ? reply : reply.tables;
    return Array.isArray(list) ? list : null;
  } catch {
    return null;
  }
}

class HttpDiscoverer implements TableDiscoverer {
  #url: URL | null = null;
  readonly #headers = new Headers({ accept: "application/json" });

  open({ attributes }: DiscovererContext): void {
    const setHeader = (key: string, name: string, value: string): void => {
      try {
        this.#headers.set(name, value);
      } catch {
        attributes.refuse(key, "does not make a legal HTTP header");
      }
    };
    const url = attributes.httpUrl(URL_KEY);
    if (url.username !== "" || url.password !== "") {
      attributes.refuse(
        URL_KEY,
        `may not hold credentials. Give "${TOKEN_KEY}" or "${HEADER_PREFIX}Authorization"`,
      );
    }
    if (attributes.has(TOKEN_KEY))
      setHeader(TOKEN_KEY, "authorization", `Bearer ${attributes.required(TOKEN_KEY)}`);
    for (const [name, value] of attributes.under(HEADER_PREFIX))
      setHeader(HEADER_PREFIX + name, name, value);
    this.#url = url;
  }

  async discover(signal: AbortSignal): Promise<unknown[]> {
    assert(this.#url, "a discoverer is opened before it is asked");
    // A redirect would take the headers, and their secrets, to a host that nobody named.
    const response = await fetch(this.#url, { headers: this.#headers, redirect: "manual", signal });
    if (!response.ok) {
      await response.body?.cancel();
      const hint = response.status < 400 ? " Redirects are not followed; give the final URL." : "";
      throw new Error(`${this.#url.host} answered with status ${response.status}.${hint}`);
    }
    const list = parseList(await readText(response));
    if (!list) throw new Error('the reply is not a JSON list such as ["farm.pumps"].');
    return list;
  }

  close(): void {}
}

/** Follows the names that a URL returns as a JSON list. */
export const httpDiscoverer: TableDiscovererFactory = {
  identifier: "http",
  createDiscoverer: () => new HttpDiscoverer(),
};
