import { fail, HeadraceError, quoted } from "../../core/errors.ts";
import { STREAMS_MAX } from "../../core/limits.ts";
import type { RegionRef } from "../../core/region.ts";
import { ackedOf, sendAck } from "../../delivery/subscriptions/acks.ts";
import { ackOf, parseFrame } from "../../delivery/subscriptions/consumer-input.ts";
import type {
  Push,
  PushReply,
  StreamRequest,
  SubscriptionView,
} from "../../delivery/subscriptions/contract.ts";
import { commitStateOf } from "../../delivery/subscriptions/contract.ts";
import { allSettled } from "../../platform/async.ts";
import type { Env } from "../../platform/env.ts";
import { logFailure } from "../../platform/log.ts";
import { Stream } from "./stream.ts";

/** What Streams needs of the group. */
export interface StreamsHost {
  /** Undefined once it is being dropped. */
  subscription(readerId: string): SubscriptionView | undefined;
  /** Sees to it, by alarm, that `announce` is called until it succeeds. */
  announceLater(readerId: string): Promise<void>;
}

/** The longest run that one push leases to one stream before the next has its turn. */
const PUSH_MESSAGES_MAX = 64;

const DROPPED = new HeadraceError("SUBSCRIPTION_NOT_FOUND", "This subscription has been dropped.");

/** A group's WebSockets. They cost it no row and no alarm, unless a call fails. */
export class Streams {
  readonly #ctx: DurableObjectState;
  readonly #env: Env;
  readonly #host: StreamsHost;
  readonly #streams = new Map<WebSocket, Stream>();
  /** The CommitStates that last heard that every stream has credit, and so need no news of more. */
  readonly #regionsWithCredit = new Map<string, Set<string>>();

  constructor(ctx: DurableObjectState, env: Env, host: StreamsHost) {
    this.#ctx = ctx;
    this.#env = env;
    this.#host = host;
    for (const socket of ctx.getWebSockets()) this.#find(socket);
  }

  /** Gives the client's end. */
  async accept(request: StreamRequest): Promise<WebSocket> {
    const { readerId } = request;
    const view = this.#host.subscription(readerId) ?? fail(DROPPED.code, DROPPED.message);
    if (this.#of(readerId).length >= STREAMS_MAX) {
      const name = quoted(view.reader.name);
      fail("OVERLOADED", `${name} has ${STREAMS_MAX} streams already. Poll instead.`);
    }
    const [client, socket] = Object.values(new WebSocketPair());
    this.#ctx.setWebSocketAutoResponse(new WebSocketRequestResponsePair("ping", "pong"));
    this.#ctx.acceptWebSocket(socket);
    this.#streams.set(socket, new Stream(socket, request));
    await this.#tell(view, view.regions);
    if (view.regions.length === 0) await this.#endIfDone(view);
    return client;
  }

  async push(
    readerId: string,
    regionId: string,
    push: Push | null,
    isDone: boolean,
  ): Promise<PushReply> {
    const view = this.#host.subscription(readerId);
    if (!view) return { sent: 0, streamCredits: [] };
    const target = this.#of(readerId).find(({ state }) => state.stream === push?.stream);
    // Ending a stream calls back the CommitState that is waiting here, so that is not awaited.
    const refusal = target?.isCheckDue ? await this.#refusalOf(target, view) : null;
    if (target && refusal) void this.#end(target, refusal);
    const sent = (push && target?.deliver(regionId, push)) ?? 0;
    if (isDone) await this.#endIfDone(view);
    const streamCredits = this.#of(readerId).map(
      ({ state: { stream, consumer, leaseMs }, room }) => {
        // Each region gets a share, so that a busy one neither starves the others nor leases in vain.
        const credits = Math.min(
          Math.ceil(room / Math.max(view.regions.length, 1)),
          PUSH_MESSAGES_MAX,
        );
        return { stream, consumer, leaseMs, credits };
      },
    );
    const regionsWithCredit = this.#regionsWithCredit.get(readerId) ?? new Set();
    if (streamCredits.every(({ credits }) => credits > 0)) regionsWithCredit.add(regionId);
    else regionsWithCredit.delete(regionId);
    this.#regionsWithCredit.set(readerId, regionsWithCredit);
    return { sent, streamCredits };
  }

  async receive(socket: WebSocket, data: string | ArrayBuffer): Promise<void> {
    const stream = this.#find(socket);
    if (!stream || stream.state.isEnded) return;
    try {
      const view = this.#host.subscription(stream.state.readerId);
      if (!view) throw DROPPED;
      const frame = parseFrame(data);
      const wasStalled = stream.room === 0;
      stream.hear(frame.credits);
      const regionsWithCredit = this.#regionsWithCredit.get(view.reader.id);
      const starved =
        wasStalled && stream.room > 0
          ? view.regions.filter(({ id }) => !regionsWithCredit?.has(id))
          : [];
      const acknowledge = async (): Promise<void> => {
        if (stream.isCheckDue) await stream.check(this.#env, view.reader);
        if (frame.type === "credit") return;
        const ack = ackOf(frame, stream.state.leaseMs);
        const answers = await sendAck(this.#env, view, frame.ids, ack);
        stream.say({ type: "result", ref: frame.ref, ...ackedOf(frame.ids, answers) });
      };
      await allSettled([stream.acking(acknowledge()), this.#tell(view, starved)]);
    } catch (error) {
      if (!(error instanceof HeadraceError)) logFailure("stream failed", error);
      const unexpected = new HeadraceError("UNAVAILABLE", "The stream failed. Connect again.");
      await this.#end(stream, error instanceof HeadraceError ? error : unexpected);
    }
  }

  /** After a clean close, what the consumer still held costs no attempt. */
  async closed(socket: WebSocket, isClean: boolean): Promise<void> {
    const stream = this.#find(socket);
    if (stream) await this.#end(stream, null, isClean);
  }

  /** The subscription has changed: ends the streams that may not go on, and tells `regions`. */
  async review(readerId: string, regions: readonly RegionRef[]): Promise<void> {
    const view = this.#host.subscription(readerId);
    const streams = this.#of(readerId);
    if (!view) this.#regionsWithCredit.delete(readerId);
    await allSettled(
      streams.map(async (stream) => {
        const refusal = view ? await this.#refusalOf(stream, view) : DROPPED;
        if (refusal) await this.#end(stream, refusal);
      }),
    );
    if (view && streams.length > 0) await this.#wake(view, regions, null);
  }

  /** Has each CommitState fetch the list of streams. */
  async announce(readerId: string): Promise<void> {
    const view = this.#host.subscription(readerId);
    if (view) await this.#wake(view, view.regions, null);
  }

  #find(socket: WebSocket): Stream | undefined {
    const stream = this.#streams.get(socket) ?? new Stream(socket);
    if (!stream.state.isEnded) this.#streams.set(socket, stream);
    return this.#streams.get(socket);
  }

  #of(readerId: string): Stream[] {
    return [...this.#streams.values()].filter(({ state }) => state.readerId === readerId);
  }

  async #refusalOf(stream: Stream, { reader }: SubscriptionView): Promise<HeadraceError | null> {
    try {
      await stream.check(this.#env, reader);
      return null;
    } catch (error) {
      if (error instanceof HeadraceError) return error;
      throw error;
    }
  }

  async #end(stream: Stream, reason: Parameters<Stream["end"]>[0], isClean = false): Promise<void> {
    if (stream.state.isEnded) return;
    await stream.end(reason);
    const view = this.#host.subscription(stream.state.readerId);
    const { stream: id } = stream.state;
    // Released while it is still listed, since a CommitState that misses it lets its leases expire.
    if (view && isClean) await this.#tell(view, view.regions, id);
    this.#streams.delete(stream.socket);
    if (view) await this.#tell(view, view.regions);
  }

  async #endIfDone({ reader, regions }: SubscriptionView): Promise<void> {
    const streams = this.#of(reader.id).filter(({ state }) => !state.isEnded);
    if (reader.followsLog || streams.length === 0) return;
    for (const region of regions) {
      if (!(await commitStateOf(this.#env, reader.id, region).isDone())) return;
    }
    for (const stream of streams) void this.#end(stream, "done");
  }

  async #tell(
    view: SubscriptionView,
    regions: readonly RegionRef[],
    leaving: string | null = null,
  ): Promise<void> {
    await this.#wake(view, regions, leaving).catch((error) => {
      logFailure("wake-up failed", error, { subscription: view.reader.name });
      return this.#host.announceLater(view.reader.id);
    });
  }

  async #wake(
    { reader }: SubscriptionView,
    regions: readonly RegionRef[],
    leaving: string | null,
  ): Promise<void> {
    // Starting anywhere gives every region its turn at a scarce credit.
    const start = Math.floor(Math.random() * regions.length);
    await allSettled(
      [...regions.slice(start), ...regions.slice(0, start)].map((region) => {
        const state = commitStateOf(this.#env, reader.id, region);
        return leaving === null ? state.streamsChanged() : state.releaseStream(leaving);
      }),
    );
  }
}
