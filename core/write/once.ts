/** How long an `Idempotency-Key` holds, and how long a region remembers a silent producer. */
export const KEY_LIFETIME_MS = 86_400_000;

/** What makes a repeat of a write or a change recognisable. */
export type Once = Key | StreamPlace;

/** Only regions know producers. */
export type WriteOnce = Once | Producers;

/** What a region keeps in the row of a write's entry. All else takes a row of its own. */
export type WriteId = ClaimedKey | Producers;

export interface Key {
  readonly kind: "key";
  /** Hex digits that stand for a body, and then for a user and a key. */
  readonly digest: string;
  /** Epoch milliseconds, the same in every attempt. Absent for a key that release 0.1.0 claimed. */
  readonly claimedAt?: number;
}

export type ClaimedKey = Required<Key>;

/** One write may gather those of several producers. It is a repeat when all of them are. */
export interface Producers {
  readonly kind: "producers";
  readonly runs: readonly ProducerRun[];
}

/** A producer's sequences from `first` to `last`, inclusive. */
export interface Sequences {
  readonly first: number;
  readonly last: number;
  /** Of a single write's request, by which another one under its sequence is refused. */
  readonly checksum?: number;
}

export interface ProducerRun extends Sequences {
  /** A digest of the user and the producer's id. */
  readonly producer: string;
}

export function isWriteId(once: WriteOnce): once is WriteId {
  return once.kind === "producers" || (once.kind === "key" && once.claimedAt !== undefined);
}

/**
 * An event of a sender that has one request outstanding at a time and numbers its events with rising
 * `position`s, as a pipe does. Unlike a key, this holds however long an outage lasts.
 */
export interface StreamPlace {
  readonly kind: "stream";
  readonly stream: string;
  readonly position: string;
  /** Of its batch. A copy of the sender uses the same positions again, but never the same nonce. */
  readonly nonce?: string;
  /** Where the sender must go back to if this is the last that is remembered of it. */
  readonly progress?: number;
  /** What this object has acknowledged before, unless it has been put back since. */
  readonly after?: { readonly stream: string; readonly position: string };
}
