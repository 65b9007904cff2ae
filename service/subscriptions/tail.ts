/**
 * A tail shows a topic's new writes to someone who only watches. It reads the regions' logs under
 * the caller's own privileges, and its cursor is all the state there is: no object knows of it, and
 * it holds no log.
 */

import { z } from "zod";
import { readScope } from "../../core/auth/checks.ts";
import { fail } from "../../core/errors.ts";
import type { LogEntry } from "../../core/log-entry.ts";
import type { Message } from "../../core/message.ts";
import { fromOpaque, toOpaque } from "../../core/opaque.ts";
import { narrowDeletion, selectedWithin } from "../../core/pattern/filter.ts";
import { intersectScopes, scopeOfNames } from "../../core/pattern/scope.ts";
import type { Offer } from "../../core/reader.ts";
import { contradicts } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import type { Scope } from "../../core/selection.ts";
import { loadRange } from "../../core/time.ts";
import type { Topic } from "../../core/topic.ts";
import { selectFrames } from "../../delivery/feed/item.ts";
import { versionOfIndex } from "../../delivery/progress/window.ts";
import { sizeOf } from "../../delivery/subscriptions/message-body.ts";
import { decodeEntry } from "../../formats/log-entry.ts";
import type { Env } from "../../platform/env.ts";
import { regionCatalog, topicCatalog } from "../../rpc/catalog.ts";
import { discoveryStatus } from "../../rpc/discovery.ts";
import type { TailOffer } from "../../rpc/region.ts";
import { regionAt } from "../../rpc/region.ts";
import type { Caller, Connection } from "../caller.ts";
import { REPLY_BYTES, WAIT_MS } from "./poll.ts";
import { requireReading } from "./subscription.ts";

export const TAIL_OPTIONS = z
  .object({
    cursor: z.string().nullish(),
    waitMs: WAIT_MS,
    maxMessages: z.number().int().min(1).default(100),
  })
  .brand<"checked">();

export interface TailReply {
  readonly messages: readonly Message[];
  readonly cursor: string;
  /** Log entries that were trimmed before they could be shown. */
  readonly missed: number;
  /** The log has more than this reply has read. */
  readonly behind: boolean;
}

/**
 * The next index in each region, and when the entry before it was written. A region that it lacks
 * came to life later.
 */
const CURSOR = z.array(z.tuple([z.string(), z.number().int().min(1), z.number().optional()]));
/** Nothing tells a tail of a new region, so it looks for one this often. */
const RELIST_MS = 2000;

export async function tail(
  caller: Caller,
  name: string,
  options: z.infer<typeof TAIL_OPTIONS>,
  connection: Connection,
): Promise<TailReply> {
  const deadline = Date.now() + options.waitMs;
  const topic = await topicCatalog(caller.env).topic(name);
  requireReading(caller.principal, topic.dialect);
  const reader = new TailReader(
    caller.env,
    topic,
    await scopeOf(caller, topic),
    options.maxMessages,
  );
  await reader.begin(options.cursor ?? undefined);
  for (;;) {
    const isBehind = await reader.advance();
    const waitMs = Math.min(deadline - Date.now(), RELIST_MS);
    if (reader.hasNews || waitMs <= 0 || connection.signal.aborted) break;
    if (!isBehind) await reader.wait(waitMs);
  }
  if (options.waitMs > 0) await connection.reauthenticate();
  return reader.reply;
}

async function scopeOf({ env, principal }: Caller, { id, dialect, config }: Topic): Promise<Scope> {
  const scope = selectedWithin(config.selection, readScope(principal));
  if (!config.discovery) return scope;
  const names = (await discoveryStatus(env, id))?.names ?? [];
  return intersectScopes(scope, scopeOfNames(dialect, names));
}

class TailReader {
  readonly #env: Env;
  readonly #scope: Scope;
  readonly #topic: Topic;
  readonly #maxMessages: number;
  readonly #messages: Message[] = [];
  #next = new Map<string, number>();
  readonly #passedAt = new Map<string, number>();
  #regions: RegionRef[] = [];
  #missed = 0;
  #bytes = 0;
  #isBehind = false;

  constructor(env: Env, topic: Topic, scope: Scope, maxMessages: number) {
    this.#env = env;
    this.#scope = scope;
    this.#maxMessages = maxMessages;
    this.#topic = topic;
  }

  get hasNews(): boolean {
    return this.#messages.length + this.#missed > 0;
  }

  get reply(): TailReply {
    const cursor = toOpaque(
      this.#regions.map((region) =>
        [region.id, this.#nextIn(region), this.#passedAt.get(region.id)].filter(
          (it) => it !== undefined,
        ),
      ),
    );
    return { messages: this.#messages, cursor, missed: this.#missed, behind: this.#isBehind };
  }

  /** Without a cursor, at the end of every region. */
  async begin(cursor: string | undefined): Promise<void> {
    if (cursor !== undefined) {
      const places =
        CURSOR.safeParse(fromOpaque(cursor)).data ??
        fail("INVALID_REQUEST", 'Give the "cursor" of the last reply, or none to start from now.');
      for (const [region, next, passedAt] of places) {
        this.#next.set(region, next);
        if (passedAt !== undefined) this.#passedAt.set(region, passedAt);
      }
      return;
    }
    await this.#list();
    await Promise.all(
      this.#regions.map(async (region) => {
        const end = await regionAt(this.#env, region).readLog(region, Number.MAX_SAFE_INTEGER);
        this.#next.set(region.id, (end?.lastIndex ?? 0) + 1);
        if (end) this.#passedAt.set(region.id, end.lastWrittenAt);
      }),
    );
  }

  /** Reads each region once. Gives whether any has more. */
  async advance(): Promise<boolean> {
    await this.#list();
    let isBehind = false;
    // Starting anywhere gives every region its turn.
    const start = Math.floor(Math.random() * this.#regions.length);
    for (const region of [...this.#regions.slice(start), ...this.#regions.slice(0, start)]) {
      if (this.#isFull) break;
      const read = await regionAt(this.#env, region).readLog(region, this.#nextIn(region));
      if (read && !(await this.#rewind(region, read))) this.#take(region, read);
      isBehind ||= read !== null && this.#nextIn(region) <= read.lastIndex;
    }
    // A full reply may have left some regions unread.
    this.#isBehind = isBehind || this.#isFull;
    return isBehind;
  }

  async wait(waitMs: number): Promise<void> {
    if (this.#regions.length === 0) return scheduler.wait(waitMs);
    let end = (): void => {};
    const ending = new Promise<void>((resolve) => {
      end = resolve;
    });
    await Promise.race(
      this.#regions.map((region) =>
        regionAt(this.#env, region).awaitLog(region, this.#nextIn(region), waitMs, () => ending),
      ),
    ).finally(end);
  }

  get #isFull(): boolean {
    return this.#messages.length >= this.#maxMessages || this.#bytes >= REPLY_BYTES;
  }

  #nextIn({ id }: RegionRef): number {
    return this.#next.get(id) ?? 1;
  }

  async #list(): Promise<void> {
    const { dialect } = this.#topic;
    this.#regions = (await regionCatalog(this.#env).regions()).flatMap(
      ({ ref, model, database }) =>
        !ref.replica && model === dialect && this.#scope.mayTouch(model, database) ? ref : [],
    );
  }

  /** If the region was restored, goes to the first entry since. Gives whether it was. */
  async #rewind(region: RegionRef, { previous }: Offer): Promise<boolean> {
    const writtenAt = this.#passedAt.get(region.id);
    const index = this.#nextIn(region) - 1;
    if (!previous || writtenAt === undefined) return false;
    if (previous.index >= index && !contradicts(previous, { index, writtenAt })) return false;
    const target = { writtenAt: writtenAt + 1 };
    this.#next.set(region.id, (await regionAt(this.#env, region).locate(region, target)) ?? 1);
    this.#passedAt.delete(region.id);
    return true;
  }

  #contentOf(entry: LogEntry): Pick<Message, "frames" | "delete"> | null {
    const { selection, deletions } = this.#topic.config;
    if (entry.kind === "insert") {
      const frames = selectFrames(entry.frames, this.#scope, loadRange(selection.range));
      return frames.length > 0 ? { frames: frames.map(({ bytes }) => bytes) } : null;
    }
    const { change } = entry;
    if (!deletions || entry.kind !== "delete" || change.kind !== "delete") return null;
    const deletion = narrowDeletion(change.deletion, selection, this.#scope);
    return deletion && { frames: [], delete: deletion };
  }

  #take(region: RegionRef, { first, firstOwn, entries }: TailOffer): void {
    this.#missed += first - Math.max(this.#nextIn(region), firstOwn);
    if (first > this.#nextIn(region)) this.#passedAt.delete(region.id);
    let index = first;
    for (; index < first + entries.length && !this.#isFull; index++) {
      const entry = decodeEntry(entries[index - first], region.id, index);
      this.#passedAt.set(region.id, entry.writtenAt);
      const content = this.#contentOf(entry);
      if (!content) continue;
      const message = {
        firstIndex: index,
        lastIndex: index,
        version: versionOfIndex(index, entry.writtenAt),
        id: `${region.id}.${index}`,
        region: region.id,
        attempt: 1,
        ...content,
      };
      this.#messages.push(message);
      this.#bytes += sizeOf(message);
    }
    this.#next.set(region.id, index);
  }
}
