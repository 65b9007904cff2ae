import type { Settler } from "./message.ts";
import type { Transport, Verdict } from "./transport.ts";

/** Two extensions in a row can be late before a lease runs out. */
const EXTENSIONS_PER_LEASE = 3;
/** Within what the service takes in one call. */
const IDS_PER_CALL_MAX = 1000;

interface Commit {
  readonly ids: string[];
  readonly stale: Promise<ReadonlySet<string>>;
}

/** The messages of one topic that a consumer holds: kept alive until settled or handed back. */
export class Leases implements Settler {
  /** From here on, whatever still arrives must be handed back by whoever receives it. */
  isHandedBack = false;
  readonly #transport: Transport;
  readonly #giveUp: AbortSignal;
  readonly #onError: (error: unknown) => void;
  readonly #held = new Set<string>();
  readonly #calls = new Set<Promise<unknown>>();
  readonly #timer: ReturnType<typeof setInterval>;
  #isExtending = false;
  #isClosed = false;
  /** The commit that acknowledgements join while the one before it is under way. */
  #nextCommit: Commit | null = null;
  #lastCommit: Promise<unknown> = Promise.resolve();

  /** `onError` hears of every failure, since nobody need await an acknowledgement. */
  constructor(
    transport: Transport,
    leaseMs: number,
    giveUp: AbortSignal,
    onError: (error: unknown) => void,
  ) {
    this.#transport = transport;
    this.#giveUp = giveUp;
    this.#onError = onError;
    this.#timer = setInterval(() => this.#extend(leaseMs), leaseMs / EXTENSIONS_PER_LEASE);
  }

  hold(id: string): void {
    this.#held.add(id);
  }

  forget(id: string): void {
    this.#held.delete(id);
  }

  holds(id: string): boolean {
    return this.#held.has(id);
  }

  ack(id: string): Promise<boolean> {
    if (this.#isClosed) return Promise.resolve(false);
    if (!this.#nextCommit) {
      const ids: string[] = [];
      const stale = this.#lastCommit.then(() => {
        this.#nextCommit = null;
        return this.#settle({ action: "commit" }, ids);
      });
      this.#nextCommit = { ids, stale };
      this.#lastCommit = stale.catch(this.#onError);
    }
    this.#nextCommit.ids.push(id);
    return this.#track(this.#nextCommit.stale.then((stale) => !stale.has(id)));
  }

  nack(id: string, delayMs: number | undefined): Promise<boolean> {
    if (this.#isClosed) return Promise.resolve(false);
    return this.#track(
      this.#settle({ action: "nack", delayMs }, [id]).then((stale) => !stale.has(id)),
    );
  }

  /** Finishes what was begun, and hands back the rest. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.allSettled(this.#calls);
    clearInterval(this.#timer);
    // Closed first, or what is handed back would be pushed here again.
    await this.#transport.close();
    this.isHandedBack = true;
    // If this fails the leases run out, which hands the messages back too.
    await this.#settle({ action: "release" }, [...this.#held]).catch(() => {});
  }

  #track<T>(call: Promise<T>): Promise<T> {
    this.#calls.add(call);
    call.catch(this.#onError).finally(() => this.#calls.delete(call));
    return call;
  }

  #extend(leaseMs: number): void {
    if (this.#isExtending) return;
    this.#isExtending = true;
    this.#track(
      this.#settle({ action: "extend", leaseMs }, [...this.#held]).finally(() => {
        this.#isExtending = false;
      }),
    );
  }

  async #settle(verdict: Verdict, ids: readonly string[]): Promise<ReadonlySet<string>> {
    const stale = new Set<string>();
    for (let at = 0; at < ids.length; at += IDS_PER_CALL_MAX) {
      const some = ids.slice(at, at + IDS_PER_CALL_MAX);
      for (const id of await this.#transport.settle(verdict, some, this.#giveUp)) stale.add(id);
    }
    for (const id of verdict.action === "extend" ? stale : ids) this.#held.delete(id);
    return stale;
  }
}
