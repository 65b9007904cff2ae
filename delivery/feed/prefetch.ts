import { READ_BYTES_MAX } from "../../core/limits.ts";
import type { LogEntry } from "../../core/log-entry.ts";
import type { Offer } from "../../core/reader.ts";
import { contradicts, type EntryId } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import { decodeEntry, sizeOfEntry, writtenAtIn } from "../../formats/log-entry.ts";
import { isolateMemory } from "../../platform/budget.ts";
import type { RegionApi } from "../../rpc/region.ts";

/** What one reader keeps ready: the read that it is working through, and the next. */
const BUFFER_BYTES_MAX = 2 * READ_BYTES_MAX;
/** What it reads at a time when the isolate has no room to spare. */
const SPARING_READ_BYTES = 64 * 1024;

/** Consecutive entries as they arrived together. */
interface Run {
  readonly first: number;
  readonly entries: readonly Uint8Array[];
  /** Once they are unpacked. */
  readonly bytes: number;
  /** By index, those that were costly to unpack, since a reader looks at an entry several times. */
  readonly unpacked: Map<number, LogEntry>;
}

function sizeOf(entries: readonly Uint8Array[]): number {
  return entries.reduce((sum, entry) => sum + sizeOfEntry(entry), 0);
}

function idIn(
  { first, entries }: Pick<Run, "first" | "entries">,
  index: number,
): EntryId | undefined {
  const entry = entries[index - first];
  return entry && { index, writtenAt: writtenAtIn(entry) };
}

/**
 * A reader's prefetch queue. Entries reach it two ways: offered by the region when there is room,
 * and otherwise read from the log. It is only a cache, so losing any of it loses nothing.
 */
export class Prefetch {
  readonly watch = new LogWatch();
  /** The region or the reader no longer exists there. */
  gone = false;
  /** The region was restored, and its log differs from the one read so far. Until `reset`. */
  isRewritten = false;
  readonly #stub: RegionApi;
  readonly #region: RegionRef;
  readonly #readerId: string;
  readonly #passed: () => readonly EntryId[];
  readonly #grant = isolateMemory.cache("prefetch", () => this.#giveWay());
  #runs: Run[] = [];
  /** What the reads under way may bring. */
  #comingBytes = 0;
  /** The index of the last `fill`, until it is asked for. Its caller takes its absence for a trim. */
  #promised: number | null = null;
  #ahead: Promise<unknown> | null = null;

  constructor(
    stub: RegionApi,
    region: RegionRef,
    readerId: string,
    passed: () => readonly EntryId[],
  ) {
    this.#passed = passed;
    this.#stub = stub;
    this.#region = region;
    this.#readerId = readerId;
  }

  get lastIndex(): number {
    return this.watch.lastIndex;
  }

  /** Keeps an offer's entries if it `isReading` and has room. Gives whether it wants further offers. */
  accept(offer: Offer, isReading = true): boolean {
    const { first, entries } = offer;
    const bytes = sizeOf(entries);
    const isKept =
      this.#agreesWith(offer) &&
      isReading &&
      this.#bytes + bytes <= BUFFER_BYTES_MAX &&
      this.#reserve(bytes);
    if (isKept) this.#runs.push({ first, entries, bytes, unpacked: new Map() });
    this.watch.hear(offer, isKept);
    return isKept;
  }

  /** The entry if it is at hand. One that is damaged is dropped, so that it is read anew. */
  at(index: number): LogEntry | undefined {
    if (index === this.#promised) this.#promised = null;
    const run = this.#runWith(index);
    if (!run) return undefined;
    try {
      const bytes = run.entries[index - run.first];
      const entry = run.unpacked.get(index) ?? decodeEntry(bytes, this.#region.id, index);
      if (sizeOfEntry(bytes) > 2 * bytes.length) run.unpacked.set(index, entry);
      return entry;
    } catch (error) {
      this.#keep((other) => other !== run);
      throw error;
    }
  }

  /**
   * Makes the entries from `from` on available, if there are any. Gives the first index that the
   * region still has: entries before it were trimmed because they did not concern this reader.
   */
  async fill(from: number, watch: boolean, maxBytes = READ_BYTES_MAX): Promise<number> {
    await this.#ahead;
    this.#promised = from;
    return this.#runWith(from) ? from : this.#read(from, watch, maxBytes);
  }

  /** Starts on the next read while the caller is busy with what follows `from`. */
  readAhead(from: number): void {
    let next = from;
    for (let run = this.#runWith(next); run; run = this.#runWith(next)) {
      next = run.first + run.entries.length;
    }
    if (this.#ahead || next > this.lastIndex || this.#bytes > READ_BYTES_MAX) return;
    // Whoever needs these entries reads them again, and meets the error then.
    this.#ahead = this.#read(next, false, READ_BYTES_MAX)
      .catch(() => {})
      .finally(() => {
        this.#ahead = null;
      });
  }

  /** Lets go of what no lane is about to read. `cursors` are the lanes' next indexes. */
  retain(cursors: readonly number[]): void {
    const wanted = new Set<Run>();
    for (const cursor of cursors) {
      for (
        let run = this.#runWith(cursor);
        run;
        run = this.#runWith(run.first + run.entries.length)
      ) {
        wanted.add(run);
      }
    }
    this.#keep((run) => wanted.has(run));
  }

  /** Forgets all that it knows of the log. */
  reset(): void {
    this.#keep(() => false);
    this.watch.reset();
    this.isRewritten = false;
  }

  /** Compares what the region says that it holds with what has been passed, or is at hand. */
  #agreesWith({ first, entries, previous, lastIndex, lastWrittenAt }: Offer): boolean {
    const ends = this.#runs.flatMap((run) => idIn(run, run.first + run.entries.length - 1) ?? []);
    const last = { index: lastIndex, writtenAt: lastWrittenAt };
    this.isRewritten ||= [...this.#passed(), ...ends].some((seen) =>
      [previous, idIn({ first, entries }, seen.index), last].some(
        (held) => held && contradicts(held, seen),
      ),
    );
    if (this.isRewritten) this.#keep(() => false);
    return !this.isRewritten;
  }

  get #bytes(): number {
    return this.#runs.reduce((sum, run) => sum + run.bytes, 0);
  }

  #runWith(index: number): Run | undefined {
    return this.#runs.find(
      ({ first, entries }) => first <= index && index < first + entries.length,
    );
  }

  #keep(stays: (run: Run) => boolean): void {
    this.#runs = this.#runs.filter(stays);
    this.#account();
  }

  #giveWay(): void {
    const promised = this.#promised === null ? undefined : this.#runWith(this.#promised);
    this.#keep((run) => run === promised);
  }

  #reserve(bytes: number): boolean {
    return this.#grant.tryResize(this.#bytes + this.#comingBytes + bytes);
  }

  #account(): void {
    this.#grant.force(this.#bytes + this.#comingBytes);
  }

  async #read(from: number, watch: boolean, wanted: number): Promise<number> {
    const maxBytes = this.#reserve(wanted) ? wanted : Math.min(wanted, SPARING_READ_BYTES);
    const request = { region: this.#region, readerId: this.#readerId, from, maxBytes, watch };
    this.#comingBytes += maxBytes;
    const reply = await this.watch.read(watch, this.#stub.read(request)).finally(() => {
      this.#comingBytes -= maxBytes;
      this.#account();
    });
    if (!reply) {
      this.gone = true;
      return from;
    }
    if (!this.#agreesWith(reply)) return from;
    const { first, entries } = reply;
    if (entries.length > 0)
      this.#runs.push({ first, entries, bytes: sizeOf(entries), unpacked: new Map() });
    this.#account();
    return first;
  }
}

/** What a reader knows of where the log ends, and of whether it will be told of more. */
export class LogWatch {
  /** The furthest that the log is known to reach. */
  lastIndex = 0;
  #isWatching = false;
  #refusals = 0;

  /** Whether there is nothing from `index` on, and the region will tell when there is. */
  isWaitingFor(index: number): boolean {
    return this.#isWatching && index > this.lastIndex;
  }

  /** An offer may come after a later one was refused, so taking it does not show that more will come. */
  hear({ lastIndex }: Offer, wantsMore: boolean): void {
    this.lastIndex = Math.max(this.lastIndex, lastIndex);
    if (wantsMore) return;
    this.#isWatching = false;
    this.#refusals++;
  }

  /** Call it when the region was restored, so that what is known of its log is wrong. */
  reset(): void {
    this.lastIndex = 0;
    this.#isWatching = false;
  }

  /** Learns from a read. One that `watch`es and reaches the end has asked for offers. */
  async read(watch: boolean, reading: Promise<Offer | null>): Promise<Offer | null> {
    const refusals = this.#refusals;
    const reply = await reading;
    if (!reply) return null;
    const { first, entries, lastIndex } = reply;
    if (watch && first + entries.length > lastIndex && refusals === this.#refusals)
      this.#isWatching = true;
    this.lastIndex = Math.max(this.lastIndex, lastIndex);
    return reply;
  }
}
