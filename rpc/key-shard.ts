/**
 * A write with an idempotency key first claims the key at its KeyShard, with the regions that it
 * will go to, and then appends. Each region stores the key with the entries. A repeat asks those
 * regions, and appends only to the ones that lack it, so a crash between two appends is made good
 * by the retry.
 */

import type { RegionRef } from "../core/region.ts";
import type { Env } from "../platform/env.ts";
import { remote } from "./stub.ts";

/** What a key was first used for. */
export interface Claim {
  /** A digest of the route and the body. */
  readonly fingerprint: string;
  /** Epoch milliseconds. Regions file the key under this. Absent in a claim of release 0.1.0. */
  readonly claimedAt?: number;
  readonly regions: readonly RegionRef[];
  readonly points: number;
  readonly expiredRows?: number;
}

export interface Standing {
  /** With the `claimedAt` that all attempts under the key must use. */
  readonly claim: Claim;
  readonly isFirst: boolean;
  /** It is the first, and no claim was released before it. */
  readonly isNew: boolean;
}

/** Each method refuses a key that has been claimed with another fingerprint. */
export interface KeyShardApi {
  find(digest: string, fingerprint: string): Promise<Claim | null>;
  claim(digest: string, claim: Claim): Promise<Standing>;
  /**
   * The write goes to other regions than were claimed, since its database was made anew or has grown.
   * Those of the same database stay claimed: they may have a part, and this call may be a late one.
   */
  redirect(digest: string, claim: Claim): Promise<void>;
  /** The whole write is stored, in these of the claimed regions. */
  conclude(digest: string, fingerprint: string, regionIds: readonly string[]): Promise<void>;
  /** Frees the key of a write that was refused, so that it can be corrected and sent again. */
  release(digest: string): Promise<void>;
}

export function keyShardOf(env: Env, shard: string): KeyShardApi {
  return remote(env, "KEY_SHARD", shard);
}
