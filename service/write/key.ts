import { fail } from "../../core/errors.ts";
import { IDEMPOTENCY_KEY_CHARACTERS_MAX } from "../../core/limits.ts";
import type { WrittenRange } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import type { Once } from "../../core/write/once.ts";
import type { Share } from "../../core/write/partition.ts";
import type { Written } from "../../core/write/receipt.ts";
import { digestOf } from "../../platform/digest.ts";
import type { Env } from "../../platform/env.ts";
import type { Claim } from "../../rpc/key-shard.ts";
import { type KeyShardApi, keyShardOf } from "../../rpc/key-shard.ts";
import { regionAt } from "../../rpc/region.ts";
import type { Produced } from "./producer.ts";

/** 128 bits, so that nobody finds two keys or two bodies that are taken for one. */
const DIGEST_DIGITS = 32;
/** One hex digit: 16 objects, each good for about a thousand keys a second. Stored keys rely on it. */
const SHARD_DIGITS = 1;

function idsOf(regions: readonly RegionRef[]): string {
  return regions.map(({ id }) => id).join();
}

/** One use of an `Idempotency-Key`: by this user, for this request. */
export class WriteKey {
  readonly #env: Env;
  readonly #home: KeyShardApi;
  readonly #digest: string;
  readonly #fingerprint: string;
  #state: "unclaimed" | "first" | "repeat" = "unclaimed";
  /** Where the KeyShard will look for this write when it is repeated. */
  #claimed: readonly RegionRef[] = [];
  #claimedAt: number | undefined;
  #isNew = false;
  #isRedirected = false;

  private constructor(env: Env, digest: string, fingerprint: string) {
    this.#env = env;
    this.#home = keyShardOf(env, digest.slice(0, SHARD_DIGITS));
    this.#digest = digest;
    this.#fingerprint = fingerprint;
  }

  /** Regions know it only as it is once the key has been claimed. */
  get once(): Once {
    return this.#onceAt(this.#claimedAt);
  }

  /** Whether the latest `claim` was the key's first ever, so that no region can have the write yet. */
  get isNew(): boolean {
    return this.#isNew;
  }

  /** `route` is the path and query. `part` tells the batches of one import apart. */
  static async of(
    env: Env,
    user: string,
    key: string | Produced,
    route: string,
    body: Uint8Array,
    part = 0,
  ): Promise<WriteKey> {
    if (typeof key === "string" && (key === "" || key.length > IDEMPOTENCY_KEY_CHARACTERS_MAX)) {
      fail(
        "INVALID_REQUEST",
        `An Idempotency-Key has 1 to ${IDEMPOTENCY_KEY_CHARACTERS_MAX} characters.`,
      );
    }
    const name = typeof key === "string" ? key : [key.id, key.first];
    const digest = await digestOf(JSON.stringify([user, name, part]));
    const fingerprint = await digestOf(`${await digestOf(body)}${route}`);
    return new WriteKey(env, digest.slice(0, DIGEST_DIGITS), fingerprint.slice(0, DIGEST_DIGITS));
  }

  /** The first reply, if an earlier request under this key was stored whole. Claims nothing. */
  async earlierReply(): Promise<Written | null> {
    if (this.#state !== "unclaimed") return null;
    return this.#replyOf(await this.#home.find(this.#digest, this.#fingerprint));
  }

  /** As `earlierReply`, and from now on the key is refused for any other request. */
  async claim(shares: readonly Share[], counts: Omit<Written, "receipt">): Promise<Written | null> {
    const regions = shares.map(({ region }) => region);
    const claim = { fingerprint: this.#fingerprint, regions, ...counts };
    this.#isNew = false;
    if (this.#state === "unclaimed") {
      const { claim: standing, isFirst, isNew } = await this.#home.claim(this.#digest, claim);
      this.#isNew = isNew;
      this.#state = isFirst ? "first" : "repeat";
      this.#claimed = standing.regions;
      this.#claimedAt = standing.claimedAt;
      const reply = isFirst ? null : await this.#replyOf(standing);
      if (reply) return reply;
    }
    if (idsOf(regions) !== idsOf(this.#claimed)) {
      await this.#home.redirect(this.#digest, claim);
      this.#isRedirected = true;
    }
    this.#claimed = regions;
    return null;
  }

  /** The whole write is in these regions. After a growth they may be others than it was routed to. */
  async conclude(regionIds: readonly string[]): Promise<void> {
    const isAsClaimed =
      !this.#isRedirected && this.#claimed.every(({ id }) => regionIds.includes(id));
    if (!isAsClaimed) await this.#home.conclude(this.#digest, this.#fingerprint, regionIds);
  }

  /** For a refused write. An earlier attempt may have stored a part, so only a first claim is undone. */
  async release(): Promise<void> {
    if (this.#state === "first") await this.#home.release(this.#digest);
    this.#state = "unclaimed";
  }

  #onceAt(claimedAt: number | undefined): Once {
    return { kind: "key", digest: this.#fingerprint + this.#digest, claimedAt };
  }

  async #replyOf(claim: Claim | null): Promise<Written | null> {
    if (!claim) return null;
    const receipt = new Map<string, WrittenRange>();
    await Promise.all(
      claim.regions.map(async (region) => {
        const range = await regionAt(this.#env, region).recall(this.#onceAt(claim.claimedAt));
        if (range) receipt.set(region.id, range);
      }),
    );
    const { points, expiredRows } = claim;
    return receipt.size === claim.regions.length ? { points, expiredRows, receipt } : null;
  }
}
