import type { Reads } from "../../core/data-source.ts";
import { fail } from "../../core/errors.ts";
import { KIB, MIB, OPERATORS_BYTES_MAX, QUERY_BYTES_MAX, SCAN_BYTES } from "../../core/limits.ts";
import { isolateMemory, refuseForMemory } from "../../platform/budget.ts";

/** A query that holds less takes no grant, and so always gets in. */
const STEP_BYTES = MIB;
/** Operators cannot wait, so they may hold this much more than is granted until the next pause. */
const OVERDRAFT_BYTES_MAX = 4 * MIB;
/** A query that has read this much of its files has blocks, gets and decoded pages in hand. */
const SCANNING_FROM_BYTES = 256 * KIB;

function refuseSize(holder: string, most: number): never {
  fail(
    "TOO_LARGE",
    `${holder} takes the query past its ${most / MIB} MiB of memory. Select fewer rows or columns, or add a LIMIT.`,
    { iotdbCode: 719 },
  );
}

/** One query's part of the isolate's budget: its operators, its lists and its open scans. */
export class QueryMemory {
  readonly #grant = isolateMemory.grant("query").keepAlive();
  readonly #reads: Readonly<Reads>;
  #operatorBytes = 0;
  #listBytes = 0;
  #waiting: Promise<void> | undefined;
  #hasEnded = false;
  /** What its scans have decoded, or are about to. */
  pieceBytes = 0;
  /** The most that its operators have held. */
  peakBytes = 0;

  constructor(reads: Readonly<Reads>) {
    this.#reads = reads;
  }

  get bytes(): number {
    return this.#grant.bytes;
  }

  get #needed(): number {
    const isScanning =
      this.#reads.fileBytes >= SCANNING_FROM_BYTES || this.pieceBytes >= STEP_BYTES;
    const scans = isScanning ? Math.max(SCAN_BYTES, this.pieceBytes + SCAN_BYTES / 2) : 0;
    const bytes = Math.min(QUERY_BYTES_MAX, this.#operatorBytes + this.#listBytes + scans);
    return this.#hasEnded ? 0 : bytes - (bytes % STEP_BYTES);
  }

  /** Negative bytes are given back. `holder` is the subject of an error. */
  holdForOperator(bytes: number, holder: string): void {
    this.#operatorBytes += bytes;
    this.peakBytes = Math.max(this.peakBytes, this.#operatorBytes);
    if (bytes > 0 && this.#operatorBytes > OPERATORS_BYTES_MAX)
      refuseSize(holder, OPERATORS_BYTES_MAX);
    this.#note(bytes, holder);
  }

  /** For what stays until the query ends, such as its series. */
  holdList(bytes: number, holder: string): Promise<void> | undefined {
    this.#listBytes += bytes;
    this.#requireFit(holder);
    return this.cover();
  }

  #requireFit(holder: string): void {
    if (this.#operatorBytes + this.#listBytes > QUERY_BYTES_MAX - SCAN_BYTES)
      refuseSize(holder, QUERY_BYTES_MAX);
  }

  #note(growth: number, holder: string): void {
    if (growth > 0) this.#requireFit(holder);
    const needed = this.#needed;
    if (needed === this.#grant.bytes || this.#grant.tryResize(needed)) return;
    if (growth > 0 && needed - this.#grant.bytes > OVERDRAFT_BYTES_MAX + SCAN_BYTES)
      refuseForMemory("This query");
  }

  /** Gives something to await if the query holds more than it has been granted. */
  cover(): Promise<void> | undefined {
    const needed = this.#needed;
    if (needed <= this.#grant.bytes) return undefined;
    // Its scans run side by side, and share one place in the line.
    this.#waiting ??= this.#grant.awaitResize(needed).then((isGranted) => {
      this.#waiting = undefined;
      if (this.#hasEnded) this.#grant.release();
      else if (!isGranted) refuseForMemory("This query");
    });
    return this.#waiting;
  }

  end(): void {
    this.#hasEnded = true;
    this.#grant.release();
  }
}
