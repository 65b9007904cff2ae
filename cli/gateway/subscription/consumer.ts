/** One of IoTDB's Java consumers, as a member of a consumer group. A push consumer polls too. */
import { randomInt, randomUUID } from "node:crypto";
import { hasCode } from "../../../core/errors.ts";
import { MIB } from "../../../core/limits.ts";
import type { Model } from "../../../core/tablet.ts";
import type { TopicConfig } from "../../../core/topic.ts";
import { decodeTablet, readFrames } from "../../../formats/tablet/binary.ts";
import type { Pairs } from "../../../formats/thrift/pipe/reader.ts";
import {
  endReply,
  errorReply,
  fileEndReply,
  filePieceReply,
  fileStartReply,
  type SubscribedTopic,
  tabletsReply,
} from "../../../formats/thrift/subscription/replies.ts";
import type { ConsumerRequest, Context } from "../../../formats/thrift/subscription/requests.ts";
import type { Api } from "../deployment.ts";
import { type Lease, Leases } from "./leases.ts";

/** Its commits and heartbeats share the connection, and wait for a poll to end. */
const WAIT_MS_MAX = 500;
const MESSAGES_MAX = 16;
const PIECE_BYTES_MAX = 4 * MIB;
/** Of a group that was given no name. Nobody can come back to it. */
const UNNAMED = "unnamed-";
/** Of what cannot be committed. */
const NO_NUMBER = -1;

type Request<Kind> = Extract<ConsumerRequest, { kind: Kind }>;
type Topic = { readonly name: string } & Pick<TopicConfig, "mode" | "format">;

export class Consumer {
  readonly name: string;
  readonly group: string;
  readonly #api: Api;
  readonly #dialect: Model;
  readonly #knowsTables: boolean;
  readonly #connection = randomInt(2 ** 31);
  readonly #leases: Leases;
  /** A poll of several topics ends with the first that has something. The others go on. */
  readonly #polls = new Map<string, Promise<void>>();
  readonly #ended = new Set<string>();
  readonly #databases = new Map<string, string>();
  #topics: readonly Topic[] = [];
  #file: { lease: Lease; bytes: Uint8Array } | null = null;

  constructor(api: Api, dialect: Model, attributes: Partial<Pairs>) {
    this.name = attributes["consumer-id"] || randomUUID();
    this.group = attributes["group-id"] || UNNAMED + randomUUID();
    this.#api = api;
    this.#dialect = dialect;
    // The release that added the table model to messages also added the login to the handshake.
    this.#knowsTables = attributes.username !== undefined;
    this.#leases = new Leases(api, this.group, this.name);
  }

  /** Gives all its topics, as the deployment has them after `change`. */
  async changeTopics(
    change: Partial<Record<"subscribe" | "unsubscribe" | "leave", string[]>> = {},
  ): Promise<SubscribedTopic[]> {
    await this.#leases.giveBack(
      "release",
      ({ topic }) => change.unsubscribe?.includes(topic) ?? false,
    );
    const { topics } = await this.#api.json<{ topics: Topic[] }>({
      method: "POST",
      path: `/v1/groups/${encodeURIComponent(this.group)}/members`,
      body: { consumer: this.name, dialect: this.#dialect, ...change },
    });
    this.#topics = topics;
    return topics.map(({ name, mode, format }) => ({
      name,
      attributes: {
        mode,
        format: format === "files" ? "TsFileHandler" : "SessionDataSetsHandler",
        "__system.sql-dialect": this.#dialect,
      },
    }));
  }

  async poll({
    topics: asked,
    timeoutMs,
    bytesMax,
    hasIds,
  }: Request<"poll">): Promise<Uint8Array[]> {
    const topics = this.#topics.filter(({ name }) => asked.length === 0 || asked.includes(name));
    const names = topics.map(({ name }) => name);
    const hasNews = (): boolean =>
      this.#leases.waiting(names).length > 0 || names.some((name) => this.#ended.has(name));
    if (!hasNews()) {
      for (const topic of topics)
        this.#startPoll(topic, Math.max(0, Math.min(timeoutMs, WAIT_MS_MAX)));
    }
    for (
      let polls = this.#pollsOf(names);
      polls.length > 0 && !hasNews();
      polls = this.#pollsOf(names)
    )
      await Promise.race(polls);
    const contextOf = (topic: string, number: number, id: string): Context => {
      return {
        topic,
        group: this.group,
        connection: this.#connection,
        number,
        id: hasIds ? id : null,
      };
    };
    const replies = names
      .filter((name) => this.#ended.delete(name))
      .map((name) => endReply(contextOf(name, NO_NUMBER, "")));
    let room = bytesMax;
    for (const lease of this.#leases.waiting(names)) {
      const { topic, number, message } = lease;
      const context = contextOf(topic, number, message.id);
      const reply = message.file
        ? fileStartReply(context, message.file.name)
        : this.#tablets(lease, context, 0, bytesMax);
      room -= reply.length;
      if (room < 0 && replies.length > 0) {
        lease.message = message;
        break;
      }
      lease.isHandedOut = true;
      replies.push(reply);
    }
    return replies;
  }

  /** The rest of a message's tablets, or a piece of its file. */
  async more({ context, offset, bytesMax }: Request<"more">): Promise<Uint8Array> {
    const lease = this.#leaseOf(context);
    const file = lease?.message.file;
    if (!lease || (!file && (offset < 0 || offset >= lease.message.frames.length)))
      return errorReply(context, "This consumer no longer holds the message. It will come again.");
    if (!file) return this.#tablets(lease, context, offset, bytesMax);
    if (this.#file?.lease !== lease)
      this.#file = { lease, bytes: await this.#api.bytes({ method: "GET", path: file.url }) };
    const { bytes } = this.#file;
    if (offset < bytes.length) {
      const piece = bytes.subarray(
        offset,
        offset + Math.max(1, Math.min(bytesMax, PIECE_BYTES_MAX)),
      );
      return filePieceReply(context, file.name, offset, piece);
    }
    this.#file = null;
    const database = await this.#databaseOf(lease.message.region);
    return fileEndReply(
      context,
      { name: file.name, length: bytes.length, database },
      this.#knowsTables,
    );
  }

  /** Gives those that were accepted, once that is durable. */
  async commit({ contexts, isNack }: Request<"commit">): Promise<Context[]> {
    const named = contexts.flatMap((context) => {
      const id = context.id || this.#leaseOf(context)?.message.id;
      return id ? { context, id } : [];
    });
    const accepted: Context[] = [];
    for (const topic of new Set(named.map(({ context }) => context.topic))) {
      const own = named.filter(({ context }) => context.topic === topic);
      const ids = await this.#leases
        .settle(
          isNack ? "nack" : "commit",
          topic,
          own.map(({ id }) => id),
        )
        .catch((error) => unlessUnsubscribed(error, new Set<string>()));
      accepted.push(...own.filter(({ id }) => ids.has(id)).map(({ context }) => context));
    }
    return accepted;
  }

  async seek({ topic, to }: Request<"seek">): Promise<void> {
    await Promise.allSettled(this.#pollsOf([topic]));
    await this.#api.json({
      method: "POST",
      path: `${this.#leases.pathOf(topic)}/seek`,
      body: { to },
    });
    await this.#leases.giveBack("release", (lease) => lease.topic === topic);
  }

  /** A named group keeps its progress, so that a consumer can resume. */
  async close(): Promise<void> {
    await this.#leases.close("release");
    const names = this.#topics.map(({ name }) => name);
    await this.changeTopics(
      this.group.startsWith(UNNAMED) ? { unsubscribe: names } : { leave: names },
    );
  }

  /** Its connection is gone. That costs an attempt, so a message that crashes it is parked in the end. */
  vanish(): Promise<void> {
    return this.#leases.close("nack");
  }

  #leaseOf({ connection, number }: Context): Lease | undefined {
    return connection === this.#connection ? this.#leases.get(number) : undefined;
  }

  #pollsOf(names: readonly string[]): Promise<void>[] {
    return names.flatMap((name) => this.#polls.get(name) ?? []);
  }

  #startPoll({ name, format }: Topic, waitMs: number): void {
    if (this.#polls.has(name)) return;
    // A consumer downloads all the files of a poll within that poll's time.
    const polling = this.#leases
      .take(name, waitMs, format === "files" ? 1 : MESSAGES_MAX)
      .then((isDone) => {
        if (isDone) this.#ended.add(name);
      })
      .catch((error) => {
        this.#topics = unlessUnsubscribed(
          error,
          this.#topics.filter((it) => it.name !== name),
        );
      })
      .finally(() => this.#polls.delete(name));
    // If nobody waits for it any more, the next poll meets the same failure.
    polling.catch(() => {});
    this.#polls.set(name, polling);
  }

  #tablets(lease: Lease, context: Context, offset: number, bytesMax: number): Uint8Array {
    const tablets = lease.message.frames.flatMap((bytes) => readFrames(bytes)).map(decodeTablet);
    const { bytes, isLast } = tabletsReply(context, tablets, {
      offset,
      bytesMax,
      knowsTables: this.#knowsTables,
    });
    if (isLast) lease.message = { ...lease.message, frames: [] };
    return bytes;
  }

  async #databaseOf(region: string): Promise<string | null> {
    if (this.#dialect === "tree") return null;
    if (!this.#databases.has(region)) {
      type Listed = { regions: { region: string; database: string }[] };
      const { regions } = await this.#api.json<Listed>({ method: "GET", path: "/v1/regions" });
      for (const it of regions) this.#databases.set(it.region, it.database);
    }
    return this.#databases.get(region) ?? null;
  }
}

function unlessUnsubscribed<T>(error: unknown, instead: T): T {
  if (hasCode(error, "SUBSCRIPTION_NOT_FOUND")) return instead;
  throw error;
}
