import { createHash } from "node:crypto";
import QuickLRU from "quick-lru";
import { assert, fail } from "../../core/errors.ts";
import { PRODUCER_ID_CHARACTERS_MAX, PRODUCERS_PER_WRITE_MAX } from "../../core/limits.ts";
import type { Sequences, WriteOnce } from "../../core/write/once.ts";

/** Writes of one producer that are stored together. */
export interface Produced extends Sequences {
  /** The id of the user, to whom the producer's own id belongs. */
  readonly user: string;
  readonly id: string;
}

/** 132 bits, so that nobody finds two producers that are taken for one. */
const DIGEST_CHARACTERS = 22;

/** A producer comes again, and a hash is slow beside the rest of a small write. */
const digests = new QuickLRU<string, string>({ maxSize: 5000 });

function digestOfProducer(user: string, id: string): string {
  const name = JSON.stringify([user, id]);
  const known = digests.get(name);
  if (known) return known;
  const digest = createHash("sha256").update(name).digest("base64url").slice(0, DIGEST_CHARACTERS);
  digests.set(name, digest);
  return digest;
}

export function checkProduced(produced: Produced): Produced {
  const { id, first, last } = produced;
  if (id === "" || id.length > PRODUCER_ID_CHARACTERS_MAX) {
    fail("INVALID_REQUEST", `A Producer-Id has 1 to ${PRODUCER_ID_CHARACTERS_MAX} characters.`);
  }
  if (!Number.isSafeInteger(first) || !Number.isSafeInteger(last) || first < 0 || last < first) {
    fail(
      "INVALID_REQUEST",
      `A Producer-Sequence is a whole number from 0 to ${Number.MAX_SAFE_INTEGER}.`,
    );
  }
  return produced;
}

/** No two of `all` may have a sequence of one producer in common. */
export function onceOfProducers(all: readonly Produced[]): WriteOnce | undefined {
  assert(all.length <= PRODUCERS_PER_WRITE_MAX, "a write's producers fit the row of its entry");
  const runs = all.map(checkProduced).map(({ user, id, first, last, checksum }) => ({
    producer: digestOfProducer(user, id),
    first,
    last,
    checksum,
  }));
  return runs.length > 0 ? { kind: "producers", runs } : undefined;
}
