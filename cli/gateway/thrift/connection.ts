/** What the calls of one Thrift connection share. */
import { HeadraceError } from "../../../core/errors.ts";
import type { Model } from "../../../core/tablet.ts";
import type { Args, Method, Result } from "../../../formats/thrift/service.ts";
import type { Peer } from "../listener.ts";
import type { Login } from "../logins.ts";

const NOT_LOGGED_IN = 802;

export function notLoggedIn(): HeadraceError {
  return new HeadraceError(
    "CREDENTIALS_MISSING",
    "Log in first: this connection has no open session.",
    { iotdbCode: NOT_LOGGED_IN },
  );
}

/** What `openSession` begins. Its statements may change the rest. */
export interface Session extends Login {
  dialect: Model;
  database: string | null;
  zone: string;
}

export class Connection {
  readonly peer: Peer;
  readonly queryIdleMs: number;
  #session: Session | null = null;
  #ending = new AbortController();

  constructor(peer: Peer, queryIdleMs: number) {
    this.peer = peer;
    this.queryIdleMs = queryIdleMs;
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
    if (!this.peer.closed.aborted) this.#session = session;
  }

  end(): void {
    this.#session = null;
    this.#ending.abort();
    this.#ending = new AbortController();
  }
}

/** A connection's calls come one at a time. What a handler throws becomes the call's status. */
export type Handlers = {
  readonly [M in Method]?: (args: Args<M>) => Result<M> | Promise<Result<M>>;
};

/** Makes the handlers of one connection, which may keep state in their closure. */
export type Service = (connection: Connection) => Handlers;
