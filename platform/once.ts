import { fail } from "../core/errors.ts";
import type { Held } from "../core/replication/marks.ts";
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
    if (nonce === undefined || nonce === last.nonce) return last.value;
    fail("STREAM_MISMATCH", "Another batch has had this place in the stream.");
  }

  checkpointOf(stream: string): Held | null {
    const last = this.#lastOf(stream);
    return last ? { position: last.id, progress: last.progress ?? 0, nonce: last.nonce } : null;
  }

  remember(once: Once, value: T): void {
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
          ];
    saveDocument(this.#storage, rowOf(once), remembered);
  }

  #lastOf(stream: string): Remembered<T> | undefined {
    return this.#alive({ kind: "stream", stream, position: "" })[0];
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
