import type { AuthChange } from "../../core/auth/change.ts";
import { Document, listDocuments } from "../../platform/documents.ts";
import type { ChangeOptions, LoggedAccountChanges } from "../../rpc/catalog.ts";
import type { Changes } from "./changes.ts";
import type { CatalogParts } from "./parts.ts";

/**
 * How many users, roles and tokens each go in one page. Release 0.1.0 kept all users and roles
 * within 16 MiB, so a page fits one call.
 */
const HANDOVER_PAGE = 1000;

/** Gives the Accounts object's changes their place in the log. */
export class AccountChanges {
  readonly #parts: CatalogParts;
  readonly #changes: Changes;
  readonly #last: Document<LoggedAccountChanges>;

  constructor(parts: CatalogParts, changes: Changes) {
    this.#parts = parts;
    this.#changes = changes;
    this.#last = new Document<LoggedAccountChanges>(parts.storage, "account-changes", {
      sequence: 0,
      firstVersion: null,
    });
  }

  async log(
    sequence: number,
    changes: readonly AuthChange[],
    options: ChangeOptions,
  ): Promise<LoggedAccountChanges> {
    const { storage, log, bindings, notices } = this.#parts;
    if (sequence > this.#last.value.sequence) {
      // Stored first, so that a repeat of a refused sequence gets null and logs nothing.
      this.#last.set({ sequence, firstVersion: null });
      if (!this.#changes.isRepeat(options)) {
        storage.transactionSync(() => {
          const firstVersion = log.version + 1;
          const logged = changes.map((change) => ({ change, barred: [] }));
          if (!this.#changes.append(logged, options) || changes.length === 0) return;
          notices.refresh(bindings.allReaders().filter(({ user }) => user !== "root"));
          this.#last.set({ sequence, firstVersion });
        });
      }
    }
    const logged = this.#last.value;
    void notices.runAll("notify").catch(() => {});
    await notices.arm();
    return logged;
  }

  handOver(taken: readonly string[]): [key: string, value: unknown][] {
    const { storage } = this.#parts;
    for (const key of taken) storage.kv.delete(key);
    return ["user:", "role:", "token:"].flatMap((prefix) =>
      listDocuments(storage, prefix, { startAfter: prefix, limit: HANDOVER_PAGE }).map(
        ([rest, value]): [string, unknown] => [prefix + rest, value],
      ),
    );
  }
}
