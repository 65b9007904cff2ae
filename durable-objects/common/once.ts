import { KEY_LIFETIME_MS, type Once } from "../../core/write/once.ts";
import { loadDocument, saveDocument } from "./document.ts";

/** About a million slots: few keys share one, and a store of stale ones stays small. */
const SLOT_DIGITS = 5;

interface Kept<T> {
  readonly id: string;
  readonly until: number;
  readonly value: T;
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

  /** For a stream, the value of its latest position, which may be later than the one asked for. */
  recall(once: Once): T | undefined {
    const matches = ({ id }: Kept<T>): boolean =>
      once.kind === "key" ? id === once.digest : id >= once.position;
    return this.#alive(once).find(matches)?.value;
  }

  remember(once: Once, value: T): void {
    const kept: Kept<T>[] =
      once.kind === "key"
        ? [...this.#others(once), { id: once.digest, until: Date.now() + KEY_LIFETIME_MS, value }]
        : [{ id: once.position, until: Number.POSITIVE_INFINITY, value }];
    saveDocument(this.#storage, rowOf(once), kept);
  }

  forget(once: Once & { kind: "key" }): void {
    saveDocument(this.#storage, rowOf(once), this.#others(once));
  }

  #others(once: Once & { kind: "key" }): Kept<T>[] {
    return this.#alive(once).filter(({ id }) => id !== once.digest);
  }

  #alive(once: Once): Kept<T>[] {
    const now = Date.now();
    return (loadDocument<Kept<T>[]>(this.#storage, rowOf(once)) ?? []).filter(
      ({ until }) => until > now,
    );
  }
}
