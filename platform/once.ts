import { fail } from "../core/errors.ts";
import type { Held } from "../core/replication/marks.ts";
import type { StreamPlace } from "../core/write/once.ts";
import { KEY_LIFETIME_MS, type Once } from "../core/write/once.ts";
import { loadDocument, saveDocument } from "./documents.ts";

/** About a million slots: few keys share one, and a store of stale ones stays small. */
const SLOT_DIGITS = 5;

interface Remembered<T> {
  readonly id: string;
  readonly until: number;
  readonly value: T;
  readonly nonce?: string;
  readonly progress?: number;
}

function valueFor<T>(held: Remembered<T>, nonce: string | undefined): T {
  if (nonce === undefined || nonce === held.nonce) return held.value;
  fail("STREAM_MISMATCH", "Another batch has had this place in the stream.");
}

function rowOf(once: Once): string {
  return once.kind === "key" ? `key:${once.digest.slice(-SLOT_DIGITS)}` : `stream:${once.stream}`;
}

/**
 * Remembers what a write or a change gave, so that its repeat does nothing. Keys share rows and an
 * expired one goes when its row is next written, so a key costs one billed row and no deletion.
 */
export class OnceStore<T> {
  readonly #storage: DurableObjectStorage;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
  }

  /**
   * For a stream, the value of its latest position, which may be later than the one asked for. It
   * fails rather than take an event for a repeat that it cannot prove to be one.
   */
  recall(once: Once): T | undefined {
    if (once.kind === "key") return this.#alive(once).find(({ id }) => id === once.digest)?.value;
    const { stream, position, nonce, after } = once;
    const last = this.#lastOf(stream);
    const before = after && (after.stream === stream ? last : this.#lastOf(after.stream));
    if (after && (before?.id ?? "") < after.position) {
      fail("STREAM_MISMATCH", "This object lacks events that it has acknowledged.");
    }
    if (!last || last.id < position) return undefined;
    return valueFor(last, nonce);
  }

  checkpointOf(stream: string): Held | null {
    const last = this.#lastOf(stream);
    return last ? { position: last.id, progress: last.progress ?? 0, nonce: last.nonce } : null;
  }

  /** Of the places of a stream that were kept and `count`, the first that is at or after this one. */
  recallKept(
    { stream, position, nonce }: StreamPlace,
    counts: (value: T) => boolean,
  ): T | undefined {
    const held = this.#places(stream).findLast((it) => counts(it.value) && it.id >= position);
    return held && valueFor(held, nonce);
  }

  /** The last position of a stream among those that were kept and `count`. */
  positionKept(stream: string, counts: (value: T) => boolean): string | undefined {
    return this.#places(stream).find(({ value }) => counts(value))?.id;
  }

  /** A stream's new place takes that of the one before, unless it `keeps` that. */
  remember(once: Once, value: T, keeps: (value: T) => boolean = () => false): void {
    const remembered: Remembered<T>[] =
      once.kind === "key"
        ? [...this.#others(once), { id: once.digest, until: Date.now() + KEY_LIFETIME_MS, value }]
        : [
            {
              id: once.position,
              until: Number.POSITIVE_INFINITY,
              value,
              nonce: once.nonce,
              progress: once.progress,
            },
            ...this.#places(once.stream).filter((it) => keeps(it.value)),
          ];
    saveDocument(this.#storage, rowOf(once), remembered);
  }

  #lastOf(stream: string): Remembered<T> | undefined {
    return this.#places(stream)[0];
  }

  /** The latest first. */
  #places(stream: string): Remembered<T>[] {
    return this.#alive({ kind: "stream", stream, position: "" });
  }

  #others(once: Once & { kind: "key" }): Remembered<T>[] {
    return this.#alive(once).filter(({ id }) => id !== once.digest);
  }

  #alive(once: Once): Remembered<T>[] {
    const now = Date.now();
    return (loadDocument<Remembered<T>[]>(this.#storage, rowOf(once)) ?? []).filter(
      ({ until }) => until > now,
    );
  }
}
