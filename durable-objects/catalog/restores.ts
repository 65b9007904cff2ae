import { fail } from "../../core/errors.ts";
import { Document } from "../../platform/documents.ts";
import type { Restore } from "../../rpc/catalog.ts";

/** The restore of a backup that is under way, or was last. */
export class Restores {
  readonly #last: Document<Restore | null>;

  constructor(storage: DurableObjectStorage) {
    this.#last = new Document<Restore | null>(storage, "restore", null);
  }

  get last(): Restore | null {
    return this.#last.value;
  }

  /** Gives the restore that a request for `backup` belongs to. */
  begin(backup: string, isEmpty: boolean): Restore {
    if (isEmpty) this.#last.set({ id: crypto.randomUUID(), backup, stage: "data" });
    if (this.last?.backup === backup) return this.last;
    fail(
      "DATABASE_EXISTS",
      "This deployment has databases, templates, users, roles, topics or pipes. Restore into an empty one.",
    );
  }

  advance(stage: Restore["stage"]): void {
    const { last } = this;
    if (last && last.stage !== "done") this.#last.set({ ...last, stage });
  }
}
