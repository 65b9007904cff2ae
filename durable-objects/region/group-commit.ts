/**
 * Group commit. Appends wait for company as `core/write/linger.ts` says, and are then all checked
 * and stored in one turn, in the order of their arrival. What is written in one turn is one
 * transaction and one sync to disk, and no answer leaves before that: a crash loses only writes that
 * have not been answered.
 *
 * Small direct writes also share one entry, which is one billed row and one message to each reader.
 * Each is checked by itself, and has a stamp, an id and a receipt of its own.
 */

import { KIB, SMALL_WRITE_BYTES } from "../../core/limits.ts";
import { FULL_WRITES, Linger } from "../../core/write/linger.ts";
import { isWriteId, type Sequences } from "../../core/write/once.ts";
import { overlap } from "../../core/write/producers.ts";
import { unpackedSize } from "../../formats/tablet/pack.ts";
import type { AppendRequest, AppendResult } from "../../rpc/region.ts";
import type { RegionState } from "./state.ts";
import { Admitted, type Postponed } from "./writing.ts";

/** An entry is the least that a reader takes, and the least that it can fail on. */
const SHARED_ENTRY_BYTES = 128 * KIB;
/** About what a row needs to name one key, or one run of a producer. */
const ID_BYTES = 128;

/** Refuses a write, recognises it as a repeat, puts it off, or admits it. It does not await. */
export type Check = () => AppendResult | Postponed | Admitted;

interface Waiting {
  readonly request: AppendRequest;
  readonly check: Check;
  /** Null for a write that shares no entry. */
  readonly bytes: number | null;
  resolve(result: AppendResult | Postponed): void;
  reject(error: unknown): void;
}

/** What a pipe brings has an origin and stamps, which an entry's readers take for all of it. */
function sharedBytesOf({ entries, origin, oldest, once }: AppendRequest): number | null {
  if (entries.length !== 1 || entries[0].writes || origin.length > 0 || oldest !== undefined)
    return null;
  if (once && !isWriteId(once)) return null;
  const bytes = unpackedSize(entries[0].tablets);
  if (bytes > SMALL_WRITE_BYTES) return null;
  return bytes + ID_BYTES * (once?.kind === "producers" ? once.runs.length : 1);
}

const WHOLE_KEY: Sequences = { first: 0, last: 0 };

function idsOf({ once }: AppendRequest): [owner: string, sequences: Sequences][] {
  if (once?.kind === "producers") return once.runs.map((run) => [run.producer, run]);
  return once?.kind === "key" ? [[once.digest, WHOLE_KEY]] : [];
}

/** Admitted writes that will be one entry. Until it is stored, the region does not know their ids. */
class SharedEntry {
  readonly writes: Waiting[] = [];
  readonly #ids = new Map<string, Sequences[]>();
  #bytes = 0;

  /** False for a write that is too large, or that repeats one of those here. */
  takes({ request, bytes }: Waiting): boolean {
    if (bytes === null || this.#bytes + bytes > SHARED_ENTRY_BYTES) return false;
    return !idsOf(request).some(([owner, sequences]) =>
      this.#ids.get(owner)?.some((other) => overlap(other, sequences) > 0),
    );
  }

  add(write: Waiting): void {
    this.writes.push(write);
    this.#bytes += write.bytes ?? 0;
    for (const [owner, sequences] of idsOf(write.request)) {
      if (!this.#ids.get(owner)?.push(sequences)) this.#ids.set(owner, [sequences]);
    }
  }
}

export class GroupCommit {
  readonly #state: RegionState;
  readonly #linger: Linger;
  #waiting: Waiting[] = [];
  /** A write that gains nothing by company is waiting, so the others go with it. */
  #isUrgent = false;
  #dueAt = 0;
  #timer: { readonly handle: ReturnType<typeof setTimeout>; readonly dueAt: number } | null = null;

  constructor(state: RegionState) {
    this.#state = state;
    this.#linger = new Linger(state.settings.writeGatherMs, FULL_WRITES);
  }

  /** Settles in the turn in which the write is checked and stored. */
  add(request: AppendRequest, check: Check): Promise<AppendResult | Postponed> {
    const now = Date.now();
    const bytes = sharedBytesOf(request);
    this.#state.traffic.noteAppend(request.once?.kind === "key", request.arrival);
    if (bytes === null) this.#isUrgent = true;
    else this.#dueAt = this.#linger.add(now);
    if (this.#isUrgent) this.#dueAt = now;
    if (!this.#timer || (this.#dueAt < this.#timer.dueAt && now < this.#timer.dueAt))
      this.#setTimer(now);
    return new Promise((resolve, reject) => {
      this.#waiting.push({ request, check, bytes, resolve, reject });
    });
  }

  /** Even a wait of nothing lets in the writes that have arrived together. */
  #setTimer(now: number): void {
    if (this.#timer) clearTimeout(this.#timer.handle);
    const dueAt = this.#dueAt;
    const fire = (): void => {
      const now = Math.max(dueAt, Date.now());
      if (this.#dueAt > now) this.#setTimer(now);
      else this.#commit(now);
    };
    this.#timer = { dueAt, handle: setTimeout(fire, Math.max(0, dueAt - now)) };
  }

  #commit(now: number): void {
    const waiting = this.#waiting;
    this.#linger.close(now, this.#isUrgent);
    [this.#waiting, this.#isUrgent, this.#timer] = [[], false, null];
    let shared = new SharedEntry();
    for (const write of waiting) {
      if (!shared.takes(write)) {
        this.#storeShared(shared.writes);
        shared = new SharedEntry();
      }
      try {
        const result = write.check();
        if (!(result instanceof Admitted)) write.resolve(result);
        else if (write.bytes !== null) shared.add(write);
        else write.resolve(this.#storeAlone(write.request, result));
      } catch (error) {
        write.reject(error);
      }
    }
    this.#storeShared(shared.writes);
  }

  #storeAlone(request: AppendRequest, { entries, superseded }: Admitted): AppendResult {
    return { status: "stored", ...this.#state.insert({ ...request, entries }), superseded };
  }

  #storeShared(writes: readonly Waiting[]): void {
    if (writes.length === 0) return;
    try {
      const ranges = this.#state.insertTogether(writes.map(({ request }) => request));
      for (const [at, write] of writes.entries())
        write.resolve({ status: "stored", ...ranges[at] });
    } catch (error) {
      for (const write of writes) write.reject(error);
    }
  }
}
