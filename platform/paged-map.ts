import { listDocuments, saveDocument } from "./documents.ts";

// A page is text, with a line for each key in order: the key, when it expires, and its value, with
// tabs between. It is stored under the first key of the next page, so one read finds it.

/** Stands for the first key of the page after the last. */
const END = "~";
/** Pages that one update looks at in order to delete them. */
const SWEPT_PAGES_MAX = 256;

interface Page {
  readonly bound: string;
  readonly text: string;
}

export interface Expiring {
  /** With no line break or tab, as JSON has none. */
  readonly value: string;
  /** Epoch milliseconds. */
  readonly until: number;
}

function linesOf({ text }: Page): string[] {
  return text.split("\n").slice(1, -1);
}

function keyOf(line: string): string {
  return line.slice(0, line.indexOf("\t"));
}

function isAlive(line: string, now: number): boolean {
  return Number.parseInt(line.slice(line.indexOf("\t") + 1), 36) > now;
}

function valueIn({ text }: Page, key: string, now: number): string | undefined {
  const start = text.indexOf(`\n${key}\t`) + 1;
  if (start === 0) return undefined;
  const line = text.slice(start, text.indexOf("\n", start));
  return isAlive(line, now) ? line.slice(line.lastIndexOf("\t") + 1) : undefined;
}

/**
 * A stored map whose keys share rows, so that to change many at once is billed as few. Keys are
 * printable ASCII below "~". What has expired is never given, and goes when its page is next written
 * or has become the first.
 */
export class PagedMap {
  readonly #storage: DurableObjectStorage;
  readonly #prefix: string;
  /** The page that was read last, and the least key that is known to belong in it. */
  #cached: { readonly page: Page; readonly from: string } | null = null;

  constructor(storage: DurableObjectStorage, prefix: string) {
    this.#storage = storage;
    this.#prefix = prefix;
  }

  get(key: string, now: number): string | undefined {
    let cached = this.#cached;
    if (!cached || key < cached.from || key >= cached.page.bound) {
      cached = { page: this.#pageOf(key), from: key };
      this.#cached = cached;
    }
    return valueIn(cached.page, key, now);
  }

  /** Sets each of `keys` to what `change` makes of its value. Gives by how many bytes the map grew. */
  update(
    keys: Iterable<string>,
    change: (key: string, before: string | undefined) => Expiring,
    { now, pageBytes }: { readonly now: number; readonly pageBytes: number },
  ): number {
    this.#cached = null;
    const sorted = [...keys].sort();
    let growth = -this.#sweep(now);
    for (let at = 0; at < sorted.length; ) {
      const page = this.#pageOf(sorted[at]);
      const alive = linesOf(page).filter((line) => isAlive(line, now));
      const lines = new Map(alive.map((line) => [keyOf(line), line]));
      for (; at < sorted.length && sorted[at] < page.bound; at++) {
        const key = sorted[at];
        const before = lines.get(key);
        const { until, value } = change(key, before?.slice(before.lastIndexOf("\t") + 1));
        lines.set(key, `${key}\t${Math.ceil(until).toString(36)}\t${value}`);
      }
      growth += this.#save([...lines.values()].sort(), page.bound, pageBytes) - page.text.length;
    }
    return growth;
  }

  #pageOf(key: string): Page {
    const page = { startAfter: this.#prefix + key, limit: 1 };
    const [[bound, text] = [END, ""]] = listDocuments<string>(this.#storage, this.#prefix, page);
    return { bound, text };
  }

  /** In as few pages as will do, of about equal size. Gives their bytes. */
  #save(lines: readonly string[], bound: string, pageBytes: number): number {
    const total = lines.reduce((sum, line) => sum + line.length + 1, 0);
    const share = total / Math.ceil(total / pageBytes);
    let saved = 0;
    for (let start = 0, end = 0; start < lines.length; start = end) {
      for (let bytes = 0; end < lines.length && bytes < share; ) bytes += lines[end++].length + 1;
      const text = `\n${lines.slice(start, end).join("\n")}\n`;
      const name = end < lines.length ? keyOf(lines[end]) : bound;
      saveDocument(this.#storage, this.#prefix + name, text);
      saved += text.length;
    }
    return saved;
  }

  /** Deletes the first pages for as long as all in them has expired. Gives their bytes. */
  #sweep(now: number): number {
    let freed = 0;
    for (let count = 0; count < SWEPT_PAGES_MAX; count++) {
      const page = this.#pageOf("");
      if (page.bound === END || linesOf(page).some((line) => isAlive(line, now))) break;
      this.#storage.kv.delete(this.#prefix + page.bound);
      freed += page.text.length;
    }
    return freed;
  }
}
