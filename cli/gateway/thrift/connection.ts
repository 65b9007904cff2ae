/** What the calls of one Thrift connection share. */

import { setMaxListeners } from "node:events";
import { Producer } from "../../../clients/typescript/producer.ts";
import { HeadraceError, hasCode } from "../../../core/errors.ts";
import { LOGIN_MS_MAX } from "../../../core/limits.ts";
import type { Model } from "../../../core/tablet.ts";
import type { Admission, Failure } from "../../../formats/gather/contract.ts";
import type { Args, Method, Result } from "../../../formats/thrift/service.ts";
import type { Credentials } from "../deployment.ts";
import type { Peer } from "../listener.ts";
import type { Login } from "../logins.ts";
import { outlast } from "../outlast.ts";

const NOT_LOGGED_IN = 802;

export function notLoggedIn(): HeadraceError {
  return new HeadraceError(
    "CREDENTIALS_MISSING",
    "Log in first: this connection has no open session.",
    { iotdbCode: NOT_LOGGED_IN },
  );
}

/** What `openSession` begins. Its statements may change the rest. */
export interface Session extends Login, Admission {
  readonly openedAt: number;
  dialect: Model;
  database: string | null;
  zone: string;
}

export interface Patience {
  /** For a client that leaves a frame half sent or a reply unread. */
  readonly stallMs: number;
  readonly queryIdleMs: number;
  /** For a deployment that is down or overloaded. */
  readonly retryMs: number;
}

/** IoTDB's clients take any status for final, so these are waited out in the gateway. */
export function isOutage({ code }: Failure): boolean {
  return code === "UNAVAILABLE" || code === "OVERLOADED";
}

function ending(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

export class Connection {
  readonly peer: Peer;
  readonly patience: Patience;
  /** Those of the gateway that have a session, this one too. */
  readonly others: Set<Connection>;
  /** Numbers the writes and statements that it sends by themselves. */
  readonly producer = new Producer();
  /** How many of its results have pages left. */
  openQueries = 0;
  #session: Session | null = null;
  #ending = ending();

  constructor(peer: Peer, patience: Patience, others: Set<Connection>) {
    this.peer = peer;
    this.patience = patience;
    this.others = others;
    peer.closed.addEventListener("abort", () => this.end());
  }

  /** Refuses the call unless the client has logged in. */
  get session(): Session {
    if (this.#session) return this.#session;
    throw notLoggedIn();
  }

  /** Aborts when the present session ends, or the socket closes. */
  get ended(): AbortSignal {
    return this.#ending.signal;
  }

  begin(session: Session): void {
    this.end();
    if (this.peer.closed.aborted) return;
    this.#session = session;
    this.others.add(this);
  }

  end(): void {
    this.#session = null;
    this.others.delete(this);
    this.#ending.abort();
    this.#ending = ending();
  }

  /** Runs a request to the deployment, which must be safe to repeat. A password that no longer holds ends the session. */
  async ask<T>(request: (session: Session) => Promise<T>): Promise<T> {
    const { session } = this;
    try {
      return await this.#outlast(this.patience.retryMs, () => request(session));
    } catch (error) {
      if (hasCode(error, "CREDENTIALS_WRONG", "TOO_MANY_FAILED_LOGINS")) this.end();
      throw error;
    }
  }

  /** Gives up in time to tell the client why, before it is let go as a stranger. */
  logIn(credentials: Credentials): Promise<Login & Admission> {
    return this.#outlast(Math.min(this.patience.retryMs, LOGIN_MS_MAX / 2), () =>
      this.peer.logIn<Admission>(credentials, "/v1/write/login"),
    );
  }

  #outlast<T>(waitMs: number, request: () => Promise<T>): Promise<T> {
    return outlast(request, { mayPass: isOutage, waitMs, signal: this.ended });
  }
}

/** A connection's calls come one at a time. What a handler throws becomes the call's status. */
export type Handlers = {
  readonly [M in Method]?: (args: Args<M>) => Result<M> | Promise<Result<M>>;
};

/** Makes the handlers of one connection, which may keep state in their closure. */
export type Service = (connection: Connection) => Handlers;
