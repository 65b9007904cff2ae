/** How long an `Idempotency-Key` holds. */
export const KEY_LIFETIME_MS = 86_400_000;

/** What makes a repeat of a write or a change recognisable. */
export type Once =
  /** Hex digits that stand for a user, a key and a body. */
  | { readonly kind: "key"; readonly digest: string }
  /**
   * A sender that has one request outstanding at a time and numbers them with rising `position`s,
   * as a pipe does. Unlike a key, this holds however long an outage lasts.
   */
  | { readonly kind: "stream"; readonly stream: string; readonly position: string };

/** Sorts after every position of the stream. */
export function endOf(stream: string): Once {
  return { kind: "stream", stream, position: "\uffff" };
}
