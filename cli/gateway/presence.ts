/**
 * Keeps a gateway listed at its deployment, by one WebSocket that carries a report whenever its
 * connections have changed. At rest it sends only the protocol's pings, which wake nothing. Nothing
 * that the gateway does for a client depends on it.
 */
import { WebSocket } from "ws";
import {
  CLIENT_HEADER,
  type GatewayReport,
  MANY_CLIENTS,
  PRESENCE_PATH,
} from "../../core/gateway.ts";
import { withJitter } from "../../core/retry.ts";

/** Keeps proxies from closing the socket, and finds out one that has died in silence. */
const PING_MS = 45_000;
const RETRY_MS_FIRST = 500;
const RETRY_MS_MAX = 60_000;

export class Presence {
  readonly #reportMs: number;
  readonly #report: () => GatewayReport;
  #socket: WebSocket | null = null;
  #sent = "";
  #reportTimer: NodeJS.Timeout | undefined;
  #retryTimer: NodeJS.Timeout | undefined;

  constructor(reportMs: number, report: () => GatewayReport) {
    this.#reportMs = reportMs;
    this.#report = report;
  }

  start(url: URL, key: string, retryMs = RETRY_MS_FIRST): void {
    const address = `${url.origin.replace(/^http/, "ws")}${url.pathname.replace(/\/$/, "")}${PRESENCE_PATH}`;
    const headers = { [CLIENT_HEADER]: `${key} ${MANY_CLIENTS}` };
    const socket = new WebSocket(address, { headers, perMessageDeflate: false });
    this.#socket = socket;
    let nextRetryMs = Math.min(2 * retryMs, RETRY_MS_MAX);
    let hasAnswered = false;
    const pings = setInterval(() => {
      if (hasAnswered) socket.ping();
      else socket.terminate();
      hasAnswered = false;
    }, PING_MS);
    socket.on("pong", () => {
      hasAnswered = true;
    });
    socket.on("open", () => {
      hasAnswered = true;
      nextRetryMs = RETRY_MS_FIRST;
      this.#sent = "";
      this.#send();
    });
    // Its close follows.
    socket.on("error", () => {});
    socket.on("close", () => {
      clearInterval(pings);
      if (this.#socket !== socket) return;
      this.#retryTimer = setTimeout(
        () => this.start(url, key, nextRetryMs),
        withJitter(nextRetryMs),
      );
    });
  }

  changed(): void {
    if (!this.#socket) return;
    this.#reportTimer ??= setTimeout(() => {
      this.#reportTimer = undefined;
      this.#send();
    }, this.#reportMs);
  }

  stop(): void {
    const socket = this.#socket;
    this.#socket = null;
    clearTimeout(this.#reportTimer);
    clearTimeout(this.#retryTimer);
    socket?.terminate();
  }

  #send(): void {
    const report = JSON.stringify(this.#report());
    if (report === this.#sent || this.#socket?.readyState !== WebSocket.OPEN) return;
    this.#sent = report;
    this.#socket.send(report);
  }
}
