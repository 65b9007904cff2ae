import { HeadraceError } from "../../core/errors.ts";
import { ENTRY_BYTES_MAX } from "../../core/limits.ts";
import type { Offer, Reader } from "../../core/reader.ts";
import { sizeOfEntry } from "../../formats/log-entry.ts";
import { withTimeout } from "../../platform/async.ts";
import { logFailure } from "../../platform/log.ts";
import type { RegionLog } from "../../storage/log/log.ts";
import type { ReaderRecord, RegionReaders } from "./readers.ts";

const OFFER_TIMEOUT_MS = 10_000;

interface OfferState {
  /** The reader knows that the log reaches this far. */
  toldThrough: number;
  outstanding: boolean;
  /** Counts its requests for offers, so that an older refusal cannot cancel a newer one. */
  requests: number;
}

/** Gives the entries just appended, if they start at `first` and fit an offer. */
type Fresh = (first: number) => Uint8Array[] | undefined;

/**
 * Tells waiting readers of new entries. The writer never waits for this, and nothing is queued: a
 * reader has one offer outstanding, and fetches from the log whatever no offer brought it.
 */
export class Offers {
  readonly #readers: RegionReaders;
  readonly #log: RegionLog;
  readonly #send: (reader: Reader, offer: Offer) => Promise<boolean>;
  readonly #states = new Map<string, OfferState>();

  constructor(
    readers: RegionReaders,
    log: RegionLog,
    send: (reader: Reader, offer: Offer) => Promise<boolean>,
  ) {
    this.#readers = readers;
    this.#log = log;
    this.#send = send;
  }

  /** The reader has just been told where the log ends, and asks to hear of what follows. */
  watch(record: ReaderRecord): void {
    const state = this.#stateOf(record);
    state.requests++;
    state.toldThrough = this.#log.lastIndex;
    this.#readers.setWatching(record.reader.id, true);
  }

  /** Whether some waiting reader may not know of the last entry. The alarm then offers again. */
  get owed(): boolean {
    return this.#readers.all().some((record) => this.#isOwed(record));
  }

  /** `appended` are the newest entries as stored, which saves reading them back. */
  offerAll(appended: readonly Uint8Array[] = []): void {
    let fresh: Fresh | undefined;
    for (const record of this.#readers.all()) {
      if (!this.#isOwed(record)) continue;
      fresh ??= this.#freshOf(appended);
      void this.#offer(record.reader.id, fresh);
    }
  }

  forget(readerId: string): void {
    this.#states.delete(readerId);
  }

  #stateOf({ reader, index }: ReaderRecord): OfferState {
    const state = this.#states.get(reader.id) ?? {
      toldThrough: index,
      outstanding: false,
      requests: 0,
    };
    this.#states.set(reader.id, state);
    return state;
  }

  #isOwed(record: ReaderRecord): boolean {
    return record.watching && this.#stateOf(record).toldThrough < this.#log.lastIndex;
  }

  /** They are checked at most once, and only for a reader that lacks exactly these. */
  #freshOf(appended: readonly Uint8Array[]): Fresh {
    const first = this.#log.lastIndex - appended.length + 1;
    const fits = appended.reduce((sum, entry) => sum + sizeOfEntry(entry), 0) <= ENTRY_BYTES_MAX;
    // An offer holds this until it is answered, so it keeps no more than an offer can carry.
    const kept = fits ? appended : null;
    let entries: Uint8Array[] | undefined;
    return (from) => {
      if (from !== first || !kept) return undefined;
      entries ??= this.#log.checked(first, kept, ENTRY_BYTES_MAX);
      return entries;
    };
  }

  async #offer(readerId: string, fresh?: Fresh): Promise<void> {
    const record = this.#readers.find(readerId);
    if (!record || !this.#isOwed(record)) return;
    const state = this.#stateOf(record);
    if (state.outstanding) return;
    const { requests } = state;
    const offer = this.#offerAfter(state.toldThrough, fresh);
    state.outstanding = true;
    try {
      const sent = this.#send(record.reader, offer);
      const wantsMore = await withTimeout(sent, OFFER_TIMEOUT_MS, "An offer");
      state.toldThrough = Math.max(state.toldThrough, offer.lastIndex);
      if (!wantsMore && state.requests === requests) this.#readers.setWatching(readerId, false);
    } catch (error) {
      logFailure("offer failed", error, { reader: record.reader.name });
      return;
    } finally {
      state.outstanding = false;
    }
    await this.#offer(readerId);
  }

  #offerAfter(told: number, fresh?: Fresh): Offer {
    const first = told + 1;
    const entries = fresh?.(first) ?? this.#hotFrom(first);
    return this.#log.offerOf(first, entries);
  }

  /** None when they are in R2 or cannot be read. The reader then asks, and is told why. */
  #hotFrom(first: number): Uint8Array[] {
    try {
      return first < this.#log.hot.firstIndex ? [] : this.#log.readHot(first, ENTRY_BYTES_MAX);
    } catch (error) {
      if (error instanceof HeadraceError) return [];
      throw error;
    }
  }
}
