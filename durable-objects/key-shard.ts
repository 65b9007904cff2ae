import { fail, type Outcome, outcomeOf } from "../core/errors.ts";
import { KEY_LIFETIME_MS } from "../core/write/once.ts";
import { OnceStore } from "../platform/once.ts";
import { StoredObject } from "../platform/stored-object.ts";
import type { Claim, KeyShardApi, Standing } from "../rpc/key-shard.ts";
import type { Served } from "../rpc/stub.ts";

/**
 * Holds a share of idempotency keys. Regions recognise the repeat of a write by themselves, but
 * another body may go to other regions, so only a place chosen by the key alone can refuse it.
 */
export class KeyShard extends StoredObject implements Served<KeyShardApi> {
  readonly #claims = new OnceStore<Claim & { isReleased?: true }>(this.ctx.storage);

  find(digest: string, fingerprint: string): Promise<Outcome<Claim | null>> {
    return outcomeOf(() => this.#find(digest, fingerprint));
  }

  claim(digest: string, given: Claim): Promise<Outcome<Standing>> {
    return outcomeOf(async () => {
      const earlier = this.#claims.recall({ kind: "key", digest });
      if (earlier && !earlier.isReleased)
        return { claim: requireSame(earlier, given.fingerprint), isFirst: false, isNew: false };
      // An attempt under a released claim may have been stored, and regions know it by that time.
      const claim = { ...given, claimedAt: earlier ? earlier.claimedAt : Date.now() };
      this.#claims.remember({ kind: "key", digest }, claim);
      // The alarm empties the shard, so it must stay beyond the life of the newest key.
      const expiry = Date.now() + KEY_LIFETIME_MS;
      if (((await this.ctx.storage.getAlarm()) ?? 0) < expiry) {
        await this.ctx.storage.setAlarm(expiry + KEY_LIFETIME_MS);
      }
      return { claim, isFirst: true, isNew: !earlier };
    });
  }

  redirect(digest: string, claim: Claim): void {
    const earlier = this.#find(digest, claim.fingerprint);
    if (!earlier) return;
    const kept = earlier.regions.filter(
      (old) =>
        claim.regions.some(({ databaseId }) => databaseId === old.databaseId) &&
        !claim.regions.some(({ id }) => id === old.id),
    );
    const regions = [...claim.regions, ...kept];
    this.#claims.remember(
      { kind: "key", digest },
      { ...claim, regions, claimedAt: earlier.claimedAt },
    );
  }

  conclude(digest: string, fingerprint: string, regionIds: readonly string[]): void {
    const claim = this.#find(digest, fingerprint);
    const regions = claim?.regions.filter(({ id }) => regionIds.includes(id)) ?? [];
    // With none, the claim is of a database that has been made anew meanwhile.
    if (claim && regions.length > 0)
      this.#claims.remember({ kind: "key", digest }, { ...claim, regions });
  }

  release(digest: string): void {
    const claim = this.#claims.recall({ kind: "key", digest });
    if (claim) this.#claims.remember({ kind: "key", digest }, { ...claim, isReleased: true });
  }

  override async alarm(): Promise<void> {
    // A claim that came in as this alarm fell due has set a later one.
    if ((await this.ctx.storage.getAlarm()) === null) await this.ctx.storage.deleteAll();
  }

  #find(digest: string, fingerprint: string): Claim | null {
    const claim = this.#claims.recall({ kind: "key", digest });
    return claim && !claim.isReleased ? requireSame(claim, fingerprint) : null;
  }
}

function requireSame(claim: Claim, fingerprint: string): Claim {
  if (claim.fingerprint === fingerprint) return claim;
  fail(
    "IDEMPOTENCY_CONFLICT",
    "This Idempotency-Key, or this producer's sequence, was used for another request in the last " +
      "24 hours. Send the same request again, or use a new one.",
  );
}
