/** `pipeTransfer`: the handshake, the life of a pipe's connection, and how failures are answered. */
import type { Socket } from "node:net";
import { type ErrorCode, fail, HeadraceError, messageOf } from "../../../core/errors.ts";
import { readHandshake, TYPE } from "../../../formats/thrift/pipe/envelope.ts";
import { PIPE_VERSION, type PipeRequest } from "../../../formats/thrift/pipe-requests.ts";
import { OK } from "../../../formats/thrift/replies.ts";
import type { Status } from "../../../formats/thrift/service.ts";
import type { Peer } from "../listener.ts";
import type { Service } from "../thrift/connection.ts";
import { FrameRoom } from "../thrift/frames.ts";
import { Link } from "./link.ts";
import { Receiver, type Reply, type Shared } from "./receiver.ts";
import { Sender, type Traffic } from "./sender.ts";
import { Spool } from "./spool.ts";

const CODE = { other: 1107, version: 1800, handshake: 1802, busy: 1808, conflict: 1810 };
/** Of the pipe's own codes, those after which IoTDB sends again for ever. */
const OWN_CODES = [1801, 1804];
/**
 * A template may be activated before it is set here, or after it has been unset again.
 * IoTDB sends a conflict again for a minute, and then logs it and goes on.
 */
const CONFLICTS: readonly ErrorCode[] = ["TEMPLATE_NOT_FOUND"];

/** IoTDB takes some of the usual codes to mean that the data may be dropped, so none is used. */
function statusOf(error: unknown): Status {
  const message = messageOf(error);
  if (!(error instanceof HeadraceError)) return { code: CODE.other, message };
  if (error.retryable) return { code: CODE.busy, message };
  if (CONFLICTS.includes(error.code)) return { code: CODE.conflict, message };
  return { code: OWN_CODES.find((it) => it === error.details?.iotdbCode) ?? CODE.other, message };
}

/** False when the gateway closed it, or the network failed. */
function wasClosedByPeer({ readableEnded, errored }: Socket): boolean {
  return readableEnded || (errored as NodeJS.ErrnoException | null)?.code === "ECONNRESET";
}

class PipeConnection implements Traffic {
  arrived = 0;
  readonly #peer: Peer;
  readonly #shared: Shared;
  readonly #senders: Map<string, Sender>;
  #bytesAtLastCall = 0;
  #session: { receiver: Receiver; leave(): void } | null = null;
  #answering: Promise<unknown> = Promise.resolve();

  constructor(peer: Peer, shared: Shared, senders: Map<string, Sender>) {
    this.#peer = peer;
    this.#shared = shared;
    this.#senders = senders;
    peer.closed.addEventListener("abort", () => this.#answering.then(() => this.#end()));
  }

  get begun(): number {
    return this.arrived + Number(this.#peer.socket.bytesRead > this.#bytesAtLastCall);
  }

  answer(request: PipeRequest): Promise<Reply> {
    this.arrived++;
    this.#bytesAtLastCall = this.#peer.socket.bytesRead;
    const reply = this.#isHandshake(request) ? this.#shakeHands(request) : this.#receive(request);
    this.#answering = reply;
    if (this.#peer.closed.aborted) reply.then(() => this.#end());
    return reply;
  }

  #isHandshake({ type }: PipeRequest): boolean {
    return type === TYPE.handshake || type === TYPE.configHandshake || !this.#session;
  }

  async #receive(request: PipeRequest): Promise<Reply> {
    const { receiver } = this.#session as { receiver: Receiver };
    try {
      return await receiver.receive(request);
    } catch (error) {
      if (error instanceof HeadraceError) await receiver.link.list(error);
      else if (!this.#peer.closed.aborted) console.error("A pipe's request failed:", error);
      return { status: statusOf(error) };
    }
  }

  async #shakeHands({ type, body }: PipeRequest): Promise<Reply> {
    try {
      if (type !== TYPE.handshake && type !== TYPE.configHandshake)
        fail("CREDENTIALS_MISSING", "Shake hands first, with the sink's user and password.");
      await this.#end();
      const parameters = readHandshake(body);
      const { clusterID, timestampPrecision = "", username: user, password } = parameters;
      if (!clusterID || user === undefined || password === undefined)
        fail("CREDENTIALS_MISSING", "The handshake needs a clusterID, a username and a password.");
      // A ConfigNode sends no data, and outlives the restart of a DataNode.
      const key = type === TYPE.handshake ? JSON.stringify([user, clusterID]) : null;
      const opening = this.#peer.logIn({ user, password }).then(async ({ api }) => {
        const link = new Link(api, parameters, this.#peer.closed);
        await link.connect(timestampPrecision, key !== null);
        this.#begin(link, key);
      });
      if (key !== null) this.#senders.get(key)?.noteOpening(opening);
      await opening;
      return { status: OK };
    } catch (error) {
      return { status: { code: CODE.handshake, message: messageOf(error) } };
    }
  }

  #begin(link: Link, key: string | null): void {
    const sender = (key !== null && this.#senders.get(key)) || new Sender();
    if (key !== null) this.#senders.set(key, sender);
    sender.connections.add(this);
    const leave = (): void => {
      sender.connections.delete(this);
      if (key === null || sender.connections.size > 0) return;
      this.#senders.delete(key);
      // If this is lost, the files that it sends again are ordered only among themselves.
      if (wasClosedByPeer(this.#peer.socket)) link.hangUp().catch(() => {});
    };
    this.#session = { receiver: new Receiver(link, sender, this.#shared, this), leave };
  }

  async #end(): Promise<void> {
    const session = this.#session;
    this.#session = null;
    session?.leave();
    await session?.receiver.close();
  }
}

/** For all the connections of one gateway. */
export function pipeCalls(): Service {
  const rooms = { joined: new FrameRoom(), expanded: new FrameRoom(), read: new FrameRoom() };
  const shared = { spool: new Spool(), rooms };
  const senders = new Map<string, Sender>();
  return ({ peer }) => {
    let connection: PipeConnection | undefined;
    return {
      pipeTransfer({ req }) {
        if (req.version !== PIPE_VERSION)
          return { status: { code: CODE.version, message: `Version ${req.version} is unknown.` } };
        connection ??= new PipeConnection(peer, shared, senders);
        return connection.answer(req);
      },
    };
  };
}
