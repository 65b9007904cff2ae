import {
  connected,
  type SentFile,
  stampFile,
  type Visits,
} from "../../core/replication/file-order.ts";
import type { Stamp } from "../../core/stamp.ts";
import { loadDocument, saveDocument } from "../../platform/documents.ts";
import type { SenderTags } from "../../rpc/catalog.ts";

const VISITS = "sender:";
const TAGS = "sender-tags:";

/** What is remembered of the IoTDB clusters that pipe into this deployment. */
export class Senders {
  readonly #storage: DurableObjectStorage;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
  }

  connect(sender: string): void {
    const before = this.#visits(sender);
    this.#save(sender, before, connected(before, Date.now()));
  }

  hangUp(sender: string): void {
    const before = this.#visits(sender);
    if (before) this.#save(sender, before, { ...before, leftAt: Date.now() });
  }

  stampFile(sender: string, file: SentFile): Stamp {
    const before = this.#visits(sender);
    const now = Date.now();
    const { visits, stamp } = stampFile(before ?? connected(before, now), file, now);
    this.#save(sender, before, visits);
    return stamp;
  }

  tags(table: string): string[] | null {
    return loadDocument<string[]>(this.#storage, TAGS + table) ?? null;
  }

  /** Tags are only ever appended, so a file with fewer of them tells nothing new. */
  noteTags(table: string, { tags, as }: SenderTags): void {
    const known = this.tags(table);
    if (as === "added" && !known) return;
    if (as === "seen" && known && tags.every((tag, at) => tag === known[at])) return;
    const all = as === "added" ? [...new Set([...(known ?? []), ...tags])] : tags;
    saveDocument(this.#storage, TAGS + table, all);
  }

  #visits(sender: string): Visits | undefined {
    return loadDocument<Visits>(this.#storage, VISITS + sender);
  }

  #save(sender: string, before: Visits | undefined, after: Visits): void {
    if (after !== before) saveDocument(this.#storage, VISITS + sender, after);
  }
}
