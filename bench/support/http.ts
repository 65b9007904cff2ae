/** The one client of every contender. `fetch` costs several times as much, on the same cores. */
import { Agent, request } from "node:http";

/** workerd closes a connection that has been idle for 5 s, so this side does it first. */
const IDLE_MS = 2000;

export class HttpClient {
  readonly #agent = new Agent({ keepAlive: true, timeout: IDLE_MS });
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;

  constructor(url: string, headers: Readonly<Record<string, string>> = {}) {
    this.url = new URL(url);
    this.headers = { "Content-Type": "application/json", ...headers };
  }

  /** Gives the body of a 2xx reply, and throws any other. */
  send(
    method: string,
    path: string,
    body: Uint8Array | string = "",
    headers: Readonly<Record<string, string>> = {},
  ): Promise<Buffer> {
    const { hostname, port } = this.url;
    const options = { agent: this.#agent, hostname, port, method, path };
    return new Promise((resolve, reject) => {
      let hasReply = false;
      const sent = request({ ...options, headers: { ...this.headers, ...headers } }, (reply) => {
        hasReply = true;
        const chunks: Buffer[] = [];
        reply.on("data", (chunk) => chunks.push(chunk));
        reply.on("error", reject);
        reply.on("end", () => {
          const { statusCode = 0 } = reply;
          const bytes = Buffer.concat(chunks);
          if (statusCode < 300) resolve(bytes);
          else reject(new Error(`${method} ${path} gave ${statusCode}: ${bytes}`));
        });
      });
      sent.on("error", (error: NodeJS.ErrnoException) => {
        // A busy workerd may take a connection for idle before it has read the request on it.
        const isUnread = !hasReply && sent.reusedSocket && error.code === "ECONNRESET";
        if (isUnread) resolve(this.send(method, path, body, headers));
        else reject(new Error(`${method} ${path} failed.`, { cause: error }));
      });
      sent.end(body);
    });
  }

  async json<T>(method: string, path: string, body?: unknown): Promise<T> {
    return JSON.parse(String(await this.send(method, path, JSON.stringify(body))));
  }

  close(): void {
    this.#agent.destroy();
  }
}
