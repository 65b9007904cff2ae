/**
 * The one budget of an isolate's memory, which its requests and objects share. An isolate that runs
 * out fails all of them, so whatever holds much takes a grant first. `core/limits.ts` has the shares.
 *
 * - Caches use what the others leave, and give it back at once when it is needed.
 * - Flushes and merges have a share of their own. A flush always fits it, so a write may wait for a
 *   flush while it holds memory.
 * - Writes have a reserve that no read can take, and within it they pass those who wait. When reads
 *   hold nearly all that they may, the rest of the reserve is borrowed from the share of merges.
 * - Whoever finds no room waits in line, and is refused after a few seconds. One that holds memory
 *   itself is refused at once if only those who wait could make room for it.
 * - A cancelled request or an evicted object runs no `finally`, and so gives nothing back. Its timers
 *   die with it, so a grant lapses unless its holder, or a timer of its holder's, keeps renewing it.
 *
 * No promise passes between holders, since in workerd one request cannot resume on another's I/O.
 * Each that waits looks again on a timer of its own.
 */
import { fail } from "../core/errors.ts";
import {
  FILE_WORK_BYTES_MAX,
  MEMORY_BUDGET_BYTES,
  MEMORY_WAIT_MS_MAX,
  MIB,
  OPTIONAL_BYTES_MAX,
  PREFETCH_BYTES_MAX,
  READS_BYTES_MAX,
  REQUESTS_BYTES_MAX,
  WRITES_RESERVE_BYTES,
} from "../core/limits.ts";

export type Use =
  /** A body with what is decoded from it, or messages that wait to be stored. */
  | "write"
  | "query"
  /** For work that can do with less: it reads less far ahead, or sends a smaller batch. */
  | "optional"
  /** A flush or a merge. */
  | "files"
  /** What an object must keep in order to work at all. Only caches give way to it. */
  | "state"
  | CacheUse;

/** In the order in which they give way. */
const CACHE_USES = ["cache", "prefetch"] as const;
export type CacheUse = (typeof CACHE_USES)[number];

interface Share {
  readonly uses: readonly Use[];
  readonly bytes: number;
}

const REQUESTS: Share = { uses: ["write", "query", "optional"], bytes: REQUESTS_BYTES_MAX };
const BORROWED_BYTES_MAX = READS_BYTES_MAX + WRITES_RESERVE_BYTES - REQUESTS_BYTES_MAX;

/** A use must fit every share that names it. Those who wait for the first of these form one line. */
const SHARES: readonly Share[] = [
  { uses: ["files"], bytes: FILE_WORK_BYTES_MAX },
  REQUESTS,
  { uses: ["query", "optional"], bytes: READS_BYTES_MAX },
  { uses: ["optional"], bytes: OPTIONAL_BYTES_MAX },
  { uses: ["prefetch"], bytes: PREFETCH_BYTES_MAX },
];

const lineOf = (use: Use): Share | undefined => SHARES.find(({ uses }) => uses.includes(use));

/** A grant up to this size passes those who wait, and is not worth a timer that renews it. */
const SMALL_BYTES = MIB;
/** An object that has been idle for this long has hibernated, and its memory is free. */
export const LEASE_MS = 10_000;
const RENEW_MS = LEASE_MS / 4;
const LOOK_AGAIN_MS = 10;
/** Each has a timer running, so a longer line would slow those that it waits for. */
const LINE_MAX = 256;

/** One holder's part of the budget. Only the request or the object that took it may call it. */
export interface Grant {
  readonly bytes: number;
  /** False, with nothing changed, when there is no room now. Shrinking always succeeds. */
  tryResize(bytes: number): boolean;
  /** As `tryResize`, but it waits in line. */
  awaitResize(bytes: number, waitMs?: number): Promise<boolean>;
  /** For memory that is in use already. It may overdraw a share, and then others find no room. */
  force(bytes: number): void;
  /** From now on it does not lapse while its holder lives, who must therefore release it. */
  keepAlive(): Grant;
  release(): void;
}

/** What the budget knows of a grant. */
interface Account {
  readonly use: Use;
  /** Frees about that many bytes, and resizes the grant. Any holder may call it, so it does no I/O. */
  readonly giveWay?: (bytes: number) => void;
  bytes: number;
  leaseMs: number;
  lapsesAt: number;
}

export class MemoryBudget {
  /** Those that hold anything, the least recently changed first. */
  readonly #accounts = new Set<Account>();
  readonly #used = new Map<Use, number>();
  /** Those that wait, in the order of their arrival. */
  readonly #line = new Set<Account>();
  #id: string | undefined;
  #total = 0;
  #sweptAt = 0;
  #shortAt = Number.NEGATIVE_INFINITY;

  /** Tells this isolate from others. It is made late, since a module's top level may not use chance. */
  get id(): string {
    this.#id ??= crypto.randomUUID();
    return this.#id;
  }

  /** What nothing uses, not even a cache. */
  get spare(): number {
    return Math.max(0, MEMORY_BUDGET_BYTES - this.#total);
  }

  /** Whether a write or a query has lately had to wait, or been refused. */
  get isShort(): boolean {
    return Date.now() - this.#shortAt < MEMORY_WAIT_MS_MAX;
  }

  used(use: Use): number {
    return this.#used.get(use) ?? 0;
  }

  /** It starts empty. */
  grant(use: Exclude<Use, CacheUse>): Grant {
    return this.#grantOf({ use, bytes: 0, leaseMs: LEASE_MS, lapsesAt: 0 });
  }

  /** A cache whose grant lapses is told to give up all that it has. */
  cache(use: CacheUse, giveWay: (bytes: number) => void, leaseMs = LEASE_MS): Grant {
    return this.#grantOf({ use, giveWay, bytes: 0, leaseMs, lapsesAt: 0 });
  }

  #grantOf(account: Account): Grant {
    let isKeptAlive = false;
    let timer: ReturnType<typeof setTimeout> | undefined;
    // The account is emptied when it lapses, and a holder that was only slow then takes this again.
    let held = 0;
    const renew = (): void => {
      timer = undefined;
      force(held);
    };
    const force = (bytes: number): void => {
      held = bytes;
      this.#set(account, bytes);
      if (isKeptAlive && bytes > SMALL_BYTES) timer ??= setTimeout(renew, RENEW_MS);
      else if (timer !== undefined) {
        clearTimeout(timer);
        timer = undefined;
      }
    };
    const tryResize = (bytes: number): boolean => {
      const fits = bytes <= held || this.#admits(account, bytes);
      if (fits) force(bytes);
      return fits;
    };
    const grant: Grant = {
      get bytes() {
        return held;
      },
      tryResize,
      awaitResize: async (bytes, waitMs = MEMORY_WAIT_MS_MAX) =>
        tryResize(bytes) || this.#wait(account, bytes, waitMs, () => tryResize(bytes)),
      force,
      keepAlive() {
        isKeptAlive = true;
        force(held);
        return grant;
      },
      release: () => force(0),
    };
    return grant;
  }

  #admits(account: Account, bytes: number): boolean {
    this.#sweep();
    const { use } = account;
    const growth = bytes - account.bytes;
    if (use === "write" && this.#fitsReserve(growth)) return true;
    const lent = use === "files" ? this.#borrowedAfter(0) : 0;
    const fits =
      SHARES.every(
        (share) => !share.uses.includes(use) || this.#usedOf(share) + growth + lent <= share.bytes,
      ) &&
      (!account.giveWay || growth <= this.spare) &&
      !this.#isBehindOthers(account, bytes);
    if (!fits && (use === "write" || use === "query")) this.#shortAt = Date.now();
    return fits;
  }

  #fitsReserve(growth: number): boolean {
    return (
      this.used("write") + growth <= WRITES_RESERVE_BYTES &&
      this.used("files") + this.#borrowedAfter(growth) <= FILE_WORK_BYTES_MAX
    );
  }

  /** What writes would have of the share of merges. An overdraft beyond that must not stop a flush. */
  #borrowedAfter(growth: number): number {
    const excess = this.#usedOf(REQUESTS) + growth - REQUESTS.bytes;
    return Math.min(BORROWED_BYTES_MAX, Math.max(0, excess));
  }

  #usedOf({ uses }: Share): number {
    return uses.reduce((sum, use) => sum + this.used(use), 0);
  }

  /** Work that is under way goes first, since those who wait need it to end. */
  #isBehindOthers(account: Account, bytes: number): boolean {
    const isUnderWay = account.bytes >= SMALL_BYTES && account.use !== "optional";
    if (this.#line.size === 0 || bytes <= SMALL_BYTES || isUnderWay) return false;
    for (const first of this.#line) {
      if (lineOf(first.use) === lineOf(account.use)) return first !== account;
    }
    return false;
  }

  async #wait(
    account: Account,
    bytes: number,
    waitMs: number,
    tryAgain: () => boolean,
  ): Promise<boolean> {
    if (this.#line.size >= LINE_MAX && account.use !== "files") return false;
    if (this.#wouldDeadlock(account, bytes)) return false;
    const deadline = Date.now() + waitMs;
    try {
      while (Date.now() < deadline) {
        this.#line.add(account);
        account.lapsesAt = Date.now() + account.leaseMs;
        await new Promise((resolve) => setTimeout(resolve, LOOK_AGAIN_MS));
        if (tryAgain()) return true;
      }
      return false;
    } finally {
      this.#line.delete(account);
    }
  }

  /** Whether it would find no room even after all that is not waiting has ended. */
  #wouldDeadlock({ use, bytes: held }: Account, bytes: number): boolean {
    const waiting = held > 0 ? [...this.#line] : [];
    return SHARES.some(({ uses, bytes: most }) => {
      const stuck = waiting.filter((it) => uses.includes(it.use));
      return uses.includes(use) && stuck.reduce((sum, it) => sum + it.bytes, bytes) > most;
    });
  }

  #set(account: Account, bytes: number): void {
    const growth = bytes - account.bytes;
    account.bytes = bytes;
    account.lapsesAt = Date.now() + account.leaseMs;
    this.#total += growth;
    this.#used.set(account.use, this.used(account.use) + growth);
    this.#accounts.delete(account);
    if (bytes > 0) this.#accounts.add(account);
    if (growth > 0 && this.#total > MEMORY_BUDGET_BYTES) this.#reclaimFor(account);
  }

  #reclaimFor(growing: Account): void {
    this.#sweep();
    for (const use of CACHE_USES) {
      for (const cache of [...this.#accounts].filter((it) => it.use === use && it !== growing)) {
        if (this.#total <= MEMORY_BUDGET_BYTES) return;
        cache.giveWay?.(this.#total - MEMORY_BUDGET_BYTES);
      }
    }
  }

  /** Takes back what has lapsed. */
  #sweep(): void {
    const now = Date.now();
    if (Math.abs(now - this.#sweptAt) < LOOK_AGAIN_MS) return;
    this.#sweptAt = now;
    for (const account of [...this.#accounts, ...this.#line]) {
      if (account.lapsesAt > now) continue;
      account.giveWay?.(account.bytes);
      this.#set(account, 0);
      this.#line.delete(account);
    }
  }
}

export const isolateMemory = new MemoryBudget();

/**
 * For an object that buffers what its WebSockets send. It gives the function that notes how much
 * that is now, and tells whether the isolate has room for it. Less than a MiB always fits.
 */
export function bufferRoom(): (bytes: number) => boolean {
  const grant = isolateMemory.grant("write").keepAlive();
  return (bytes) => {
    const counted = bytes - (bytes % SMALL_BYTES);
    return counted === grant.bytes || grant.tryResize(counted);
  };
}

/** `what` is the subject of the sentence, such as "This query". */
export function refuseForMemory(what: string): never {
  fail(
    "OVERLOADED",
    `${what} needs memory that other large writes and queries hold. Try again, with fewer at once.`,
  );
}
