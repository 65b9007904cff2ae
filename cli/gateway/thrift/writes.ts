/**
 * The way of a connection's writes to the deployment. A small one shares a request with those of
 * other connections, under its own session's ticket, and gets its own verdict. Any other is a request
 * by itself. Both are repeated through an outage, and stored once.
 */
import { headersOf } from "../../../clients/typescript/producer.ts";
import { KIB } from "../../../core/limits.ts";
import {
  errorOf,
  type Failure,
  type Stored,
  type Verdict,
} from "../../../formats/gather/contract.ts";
import { Gatherer, type Source } from "../../../formats/gather/gatherer.ts";
import { BINARY_TYPE } from "../../../formats/message.ts";
import type { WriteMessage } from "../../../formats/write-body.ts";
import { publishTo } from "../batches.ts";
import { agentOf, type Deployment } from "../deployment.ts";
import { type Connection, isOutage, type Session } from "./connection.ts";

/** A larger write would pay more for its base64 than it saves. */
const GATHERED_BYTES_MAX = 16 * KIB;

/** One session. It has one call at a time, so its share is one write. */
class SessionSource implements Source<WriteMessage> {
  readonly isFull = false;
  readonly ticket: string;
  readonly clientId: string;
  readonly address: string;
  messages: readonly WriteMessage[] = [];
  readonly #ended: AbortSignal;
  readonly #retryMs: number;
  #answer = (_: Verdict): void => {};

  constructor({ session, peer, ended, patience }: Connection) {
    this.ticket = session.ticket;
    this.address = peer.address;
    this.clientId = agentOf("thrift", peer.address);
    this.#ended = ended;
    this.#retryMs = patience.retryMs;
  }

  hold(message: WriteMessage): Promise<Verdict> {
    this.messages = [message];
    return new Promise((resolve) => {
      this.#answer = resolve;
    });
  }

  patienceMs(failure: Failure): number {
    return isOutage(failure) && !this.#ended.aborted ? this.#retryMs : 0;
  }

  settle(_: number, verdict: Verdict): void {
    this.messages = [];
    this.#answer(verdict);
  }
}

/** For all the connections of one gateway. */
export class Writes {
  readonly #gatherer: Gatherer<WriteMessage>;
  readonly #sources = new WeakMap<Session, SessionSource>();

  constructor(deployment: Deployment) {
    this.#gatherer = new Gatherer(
      publishTo(deployment.anonymous("thrift"), "/v1/write/gathered", (message) => message),
    );
  }

  /** Resolves when the write is durable. */
  send(connection: Connection, message: WriteMessage): Promise<Stored> {
    const hasCompany = connection.others.size > 1 && message.payload.length <= GATHERED_BYTES_MAX;
    return hasCompany ? this.#gather(connection, message) : sendAlone(connection, message);
  }

  async #gather(connection: Connection, message: WriteMessage): Promise<Stored> {
    const { session, others } = connection;
    const source = this.#sources.get(session) ?? new SessionSource(connection);
    this.#sources.set(session, source);
    this.#gatherer.pace.connections = others.size;
    this.#gatherer.pace.gatherMs = session.gatherMs;
    const verdict = source.hold(message);
    this.#gatherer.offer(source);
    const { failure, refused, stored } = await verdict;
    if (stored?.[0]) return stored[0];
    if (failure?.code === "CREDENTIALS_WRONG") connection.end();
    throw errorOf((failure ?? refused?.[0]) as Failure);
  }
}

function sendAlone(connection: Connection, message: WriteMessage): Promise<Stored> {
  const { payload: body, isBinary, strings = "text", aligned = false } = message;
  const path = isBinary ? "/v1/write" : `/v1/write?strings=${strings}&aligned=${aligned}`;
  const headers = {
    ...headersOf(connection.producer.next()),
    "content-type": isBinary ? BINARY_TYPE : "application/json",
  };
  return connection.ask(({ api }) => api.json({ method: "POST", path, body, headers }));
}
