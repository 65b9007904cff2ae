import { z } from "@hono/zod-openapi";
import { MIB } from "../../core/limits.ts";
import type { Message, PollReply } from "../../core/message.ts";
import type { RegionRef } from "../../core/region.ts";
import type { PollResult } from "../../durable-objects/subscription/contract.ts";
import { sizeOf } from "../../durable-objects/subscription/parcel.ts";
import { BINARY_TYPE, encodePoll, pollJson } from "../../formats/message.ts";
import type { JsonOptions } from "../../formats/tablet/json.ts";
import { authenticate, credentialsOf } from "../authenticate.ts";
import type { Call } from "../http.ts";
import type { Subscription } from "./subscription.ts";

export interface PollOptions {
  readonly consumer: string;
  readonly waitMs: number;
  readonly maxMessages: number;
  readonly leaseMs: number;
}

type PollCall = Call<PollOptions, JsonOptions>;

/** A reply stops growing here. As JSON it is a few times larger, and still fits an isolate. */
export const REPLY_BYTES = 4 * MIB;
/** Longer waits are cut to this: proxies close a silent connection soon after. */
const WAIT_MS_MAX = 90_000;
export const WAIT_MS = z
  .number()
  .int()
  .min(0)
  .overwrite((ms) => Math.min(ms, WAIT_MS_MAX))
  .default(0);
/** A client that has waited this long may have left without `request.signal` saying so. */
const MAY_HAVE_LEFT_MS = 25;
const NOTHING: PollReply = { messages: [], done: false };

/** Answers as soon as any region has a message, and leases only what its client is there to take. */
export async function poll(call: PollCall, subscription: Subscription): Promise<Response> {
  const { req, executionCtx } = call.context;
  const startedAt = Date.now();
  const reply = await gather(subscription, call.body, req.raw.signal);
  const handBack = async (): Promise<void> => {
    const ids = reply.messages.map(({ id }) => id);
    if (ids.length > 0) await subscription.judge(ids, { kind: "release" });
  };
  await requireStillValid(call).catch(async (error) => {
    await handBack();
    throw error;
  });
  if (req.raw.signal.aborted) await handBack();
  const isBinary = req.header("Accept")?.includes(BINARY_TYPE);
  const body = isBinary ? encodePoll(reply) : pollJson(reply, call.query);
  const headers = { "Content-Type": isBinary ? BINARY_TYPE : "application/json" };
  if (reply.messages.length === 0 || Date.now() - startedAt < MAY_HAVE_LEFT_MS) {
    return new Response(body, { headers });
  }
  const bytes = typeof body === "string" ? new TextEncoder().encode(body) : body;
  const { readable, writable } = new FixedLengthStream(bytes.length);
  executionCtx.waitUntil(sendAfterHeaders(writable.getWriter(), bytes).catch(handBack));
  return new Response(readable, { headers });
}

/**
 * workerd on its own notices a reset connection, but not one that was closed politely. Headers that
 * go ahead provoke the reset, and writing the body then fails.
 */
async function sendAfterHeaders(
  writer: WritableStreamDefaultWriter,
  body: Uint8Array,
): Promise<void> {
  await scheduler.wait(0);
  await writer.write(body);
  // The client has all of it, and may hang up as it likes.
  await writer.close().catch(() => {});
}

/** A wait may outlast the credentials that it began with. */
export async function requireStillValid(
  call: Call<{ readonly waitMs: number }, unknown>,
): Promise<void> {
  if (call.body.waitMs === 0) return;
  await authenticate(call.env, credentialsOf(call.context.req.header("Authorization")));
}

async function gather(
  subscription: Subscription,
  options: PollOptions,
  disconnected: AbortSignal,
): Promise<PollReply> {
  const deadline = Date.now() + options.waitMs;
  let unreachable: readonly string[] = [];
  while (!disconnected.aborted) {
    const round = new Round(subscription, options, deadline);
    const { reader, regions: all } = subscription.view;
    const regions = all.filter(({ id }) => !unreachable.includes(id));
    disconnected.addEventListener("abort", round.end);
    try {
      if (regions.length > 0) await round.run(regions);
      else if (await subscription.refresh(reader.followsLog ? round.waitMs : 0, round.ended)) {
        unreachable = [];
        continue;
      }
    } finally {
      disconnected.removeEventListener("abort", round.end);
      round.end();
    }
    const { messages, stale } = round;
    if (messages.length > 0) return { messages, done: false };
    if (stale.length > 0) {
      // A region that is still being set up must not hold up the others.
      unreachable = (await subscription.refresh()) ? [] : [...unreachable, ...stale];
      continue;
    }
    const done = !reader.followsLog && round.done.size === all.length;
    // A snapshot gains no region later, so it has none to wait for.
    const isHopeless = !reader.followsLog && regions.every(({ id }) => round.done.has(id));
    if (done || isHopeless || Date.now() >= deadline) return { messages, done };
  }
  return NOTHING;
}

/** One attempt with one view of the subscription. */
class Round {
  readonly messages: Message[] = [];
  readonly stale: string[] = [];
  /** The regions of a snapshot that have delivered everything. */
  readonly done = new Set<string>();
  end: () => void = () => {};
  readonly #ending = new Promise<void>((resolve) => {
    this.end = resolve;
  });
  readonly #subscription: Subscription;
  readonly #options: PollOptions;
  readonly #deadline: number;
  #bytes = 0;

  constructor(subscription: Subscription, options: PollOptions, deadline: number) {
    this.#subscription = subscription;
    this.#options = options;
    this.#deadline = deadline;
  }

  readonly ended = (): Promise<void> => this.#ending;

  get waitMs(): number {
    return Math.max(0, this.#deadline - Date.now());
  }

  get #room(): number {
    return this.#bytes < REPLY_BYTES ? this.#options.maxMessages - this.messages.length : 0;
  }

  async run(regions: readonly RegionRef[]): Promise<void> {
    if (regions.length === 1) {
      this.#note(regions[0], await this.#ask(regions[0], this.#room, this.waitMs));
      return;
    }
    // Starting anywhere gives every region its turn, and under load this one call fills the reply.
    const start = Math.floor(Math.random() * regions.length);
    const inTurn = [...regions.slice(start), ...regions.slice(0, start)];
    const errors: unknown[] = [];
    const take = async (region: RegionRef): Promise<void> => {
      if (this.#room <= 0) return;
      await this.#ask(region, this.#room, 0).then(
        (result) => this.#keep(result),
        (error) => errors.push(error),
      );
    };
    const probe = (region: RegionRef, waitMs: number): Promise<RegionRef | null> =>
      this.#ask(region, 0, waitMs).then(
        (result) => (this.#note(region, result) ? region : null),
        (error) => {
          errors.push(error);
          return null;
        },
      );
    await take(inTurn[0]);
    if (this.#room > 0) {
      const ready = await Promise.all(inTurn.map((region) => probe(region, 0)));
      for (const region of ready) if (region) await take(region);
    }
    const waiting = inTurn.filter(({ id }) => !this.done.has(id));
    const hasNews = this.messages.length + this.stale.length + errors.length > 0;
    if (!hasNews && this.waitMs > 0 && waiting.length > 0) {
      const woken = await Promise.race(waiting.map((region) => probe(region, this.waitMs)));
      if (woken) await take(woken);
    }
    // What is leased must be delivered, so one failing region shows only when there is nothing.
    if (this.messages.length === 0 && errors.length > 0) throw errors[0];
  }

  #ask(region: RegionRef, maxMessages: number, waitMs: number): Promise<PollResult> {
    const { consumer, leaseMs } = this.#options;
    const { revision } = this.#subscription.view;
    const request = {
      revision,
      consumer,
      leaseMs,
      maxMessages,
      maxBytes: REPLY_BYTES - this.#bytes,
      waitMs,
    };
    return this.#subscription.at(region).poll(request, waitMs > 0 ? this.ended : undefined);
  }

  #keep(result: PollResult): void {
    for (const message of result.status === "stale" ? [] : result.messages) {
      this.messages.push(message);
      this.#bytes += sizeOf(message);
    }
  }

  /** Gives whether the region has a message. */
  #note(region: RegionRef, result: PollResult): boolean {
    this.#keep(result);
    if (result.status === "stale") this.stale.push(region.id);
    if (result.status === "done") this.done.add(region.id);
    return result.status === "ready";
  }
}
