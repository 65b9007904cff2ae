/**
 * Gathers rows and tablets into few writes. One write is under way at a time, so the later value
 * wins. A write that is refused is halved until each row or tablet at fault is alone, and a refusal
 * stores nothing, so the halves store nothing twice.
 */
import { KIB, MIB } from "../../core/limits.ts";
import { encodeBatch, type Held, hold, type Row } from "./batch.ts";
import { type ClientErrorCode, HeadraceError, withClientErrors } from "./errors.ts";
import type { TabletInput } from "./tablets.ts";
import type { WriteTransport } from "./write-transport.ts";

export interface WriterOptions {
  /** The longest that a row waits for others. Default 1,000. */
  readonly lingerMs?: number;
  /** A batch of this size leaves at once. Default 512 KiB. */
  readonly batchBytes?: number;
  /** `add` waits while more than this is not yet stored. Default 8 MiB. */
  readonly bufferBytes?: number;
  /** Sends over a WebSocket where it can, for a twentieth of a request's price. */
  readonly stream?: boolean;
  /** Told of each row or tablet that has failed. Without it, `add`, `flush` or `close` throws. */
  readonly onError?: (failure: WriteFailure) => void | Promise<void>;
}

export interface WriteFailure {
  /** What was added. */
  readonly write: Row | TabletInput;
  /** If it is `retryable`, the client has given up trying, and the write may or may not be stored. */
  readonly error: HeadraceError;
}

/** Of all that a writer has stored so far. */
export interface WriterTotals {
  readonly points: number;
  /** Rows that had outlived their TTL and were left out. */
  readonly expiredRows: number;
}

/** Has the code and the status of the first of its failures. */
export class WriterError extends HeadraceError {
  readonly failures: readonly WriteFailure[];

  constructor(failures: readonly WriteFailure[]) {
    const [{ error }] = failures;
    const count = failures.length === 1 ? "A write has" : `${failures.length} writes have`;
    super(error.code, `${count} failed: ${error.message}`, {
      status: error.status ?? undefined,
      details: error.details,
      cause: error,
    });
    this.failures = failures;
  }
}

const DEFAULTS = { lingerMs: 1000, batchBytes: 512 * KIB, bufferBytes: 8 * MIB };
const SETTING_MAX = 2 ** 31 - 1;
const CONTENT_TOO_LARGE = 413;
/** Refusals that no row has caused. */
const OF_THE_WHOLE: readonly ClientErrorCode[] = [
  "CREDENTIALS_MISSING",
  "CREDENTIALS_WRONG",
  "ROUTE_NOT_FOUND",
  "NOT_CONFIGURED",
  "DATA_DAMAGED",
  "SEQUENCE_EXPIRED",
  "BAD_REPLY",
];

function mayBeOfOneRow({ code, status, retryable }: HeadraceError): boolean {
  return status === CONTENT_TOO_LARGE || (!retryable && !OF_THE_WHOLE.includes(code));
}

function settingOf(options: WriterOptions, name: keyof typeof DEFAULTS): number {
  const value = options[name] ?? DEFAULTS[name];
  if (typeof value === "number" && value >= 0 && value <= SETTING_MAX) return value;
  throw new HeadraceError("INVALID_REQUEST", `${name} must be a number from 0 to ${SETTING_MAX}.`);
}

export class Writer {
  readonly #transport: WriteTransport;
  readonly #settings: typeof DEFAULTS;
  readonly #onError: WriterOptions["onError"];
  readonly #queue: Held[] = [];
  readonly #failures: WriteFailure[] = [];
  #waiters: { readonly isOver: () => boolean; readonly resolve: () => void }[] = [];
  #totals: WriterTotals = { points: 0, expiredRows: 0 };
  /** Those of the queue, and of the batch that is under way. */
  #bytes = 0;
  /** How many writes have been added, how many of them may wait no longer, and how many are settled. */
  #added = 0;
  #due = 0;
  #settled = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #isSending = false;
  #isClosed = false;

  constructor(transport: WriteTransport, options: WriterOptions) {
    this.#transport = transport;
    this.#settings = {
      lingerMs: settingOf(options, "lingerMs"),
      batchBytes: settingOf(options, "batchBytes"),
      bufferBytes: settingOf(options, "bufferBytes"),
    };
    this.#onError = options.onError;
  }

  /**
   * Takes a copy of a row or a tablet, which is stored whole or not at all, and resolves when there
   * is room for more. A `WriterError` is about earlier writes: this one has been taken all the same.
   */
  async add(write: Row | TabletInput): Promise<void> {
    if (this.#isClosed) throw new HeadraceError("INVALID_REQUEST", "This writer is closed.");
    const held = withClientErrors(() => hold(write));
    this.#queue.push(held);
    this.#bytes += held.bytes;
    this.#added++;
    this.#timer ??= setTimeout(() => this.#sendAll(), this.#settings.lingerMs);
    void this.#send();
    await this.#until(() => this.#bytes <= this.#settings.bufferBytes);
  }

  /** Resolves when all that has been added so far is durable, or has been reported as failed. */
  async flush(): Promise<WriterTotals> {
    const through = this.#added;
    this.#sendAll();
    await this.#until(() => this.#settled >= through);
    return this.#totals;
  }

  /** Flushes, and takes no more. */
  async close(): Promise<WriterTotals> {
    this.#isClosed = true;
    try {
      return await this.flush();
    } finally {
      await this.#transport.close();
    }
  }

  async #until(isOver: () => boolean): Promise<void> {
    if (!isOver()) await new Promise<void>((resolve) => this.#waiters.push({ isOver, resolve }));
    if (this.#failures.length > 0) throw new WriterError(this.#failures.splice(0));
  }

  #sendAll(): void {
    this.#stopTimer();
    this.#due = this.#added;
    void this.#send();
  }

  #stopTimer(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  get #hasBatch(): boolean {
    const { batchBytes, bufferBytes } = this.#settings;
    const isFull = this.#bytes >= Math.min(batchBytes, bufferBytes);
    return this.#queue.length > 0 && (isFull || this.#settled < this.#due);
  }

  async #send(): Promise<void> {
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.#hasBatch) {
      const batch = this.#takeBatch();
      const failedBefore = this.#failures.length;
      await this.#write(batch);
      this.#settled += batch.length;
      for (const { bytes } of batch) this.#bytes -= bytes;
      // The program may never call again, and must still hear of it.
      if (this.#waiters.length === 0 && this.#failures.length > failedBefore)
        console.error(`Headrace: ${new WriterError(this.#failures).message}`);
      this.#waiters = this.#waiters.filter(({ isOver, resolve }) => !isOver() || void resolve());
    }
    this.#isSending = false;
  }

  #takeBatch(): Held[] {
    let bytes = 0;
    const end = this.#queue.findIndex((held, at) => {
      bytes += held.bytes;
      return at > 0 && bytes > this.#settings.batchBytes;
    });
    if (end < 0) this.#stopTimer();
    return this.#queue.splice(0, end < 0 ? this.#queue.length : end);
  }

  async #write(batch: readonly Held[]): Promise<void> {
    try {
      const { points, expiredRows = 0 } = await this.#transport.send(encodeBatch(batch));
      const before = this.#totals;
      this.#totals = {
        points: before.points + points,
        expiredRows: before.expiredRows + expiredRows,
      };
    } catch (thrown) {
      const error =
        thrown instanceof HeadraceError
          ? thrown
          : new HeadraceError("BAD_REPLY", `The write ended in ${thrown}.`, { cause: thrown });
      if (batch.length > 1 && mayBeOfOneRow(error)) {
        await this.#write(batch.slice(0, batch.length >> 1));
        await this.#write(batch.slice(batch.length >> 1));
      } else for (const { given } of batch) this.#report({ write: given, error });
    }
  }

  /** It does not wait for `onError`, which may itself be waiting for room. */
  #report(failure: WriteFailure): void {
    const keep = (): void => void this.#failures.push(failure);
    try {
      if (this.#onError) Promise.resolve(this.#onError(failure)).catch(keep);
      else keep();
    } catch {
      keep();
    }
  }
}
