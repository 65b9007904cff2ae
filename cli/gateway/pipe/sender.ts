/**
 * All the connections of one IoTDB cluster's DataNodes. It spreads the writes of a region over
 * several, without waiting for replies, so they are put back in line as they arrive.
 */
import { setTimeout as sleep } from "node:timers/promises";

/**
 * How long a deletion waits for what was sent just before it. A later write must not pass it meanwhile:
 * IoTDB holds a batch of writes for 20 ms, and takes longer than this to flush a file.
 */
const OVERTAKING_MS = { writes: 10, files: 50 };
const LOOK_MS = 10;
const SETTLING_MS_MAX = 10_000;

/** How many requests have begun to arrive through a connection, and how many of those have. */
export interface Traffic {
  readonly begun: number;
  readonly arrived: number;
}

export class Sender {
  readonly connections = new Set<Traffic>();
  /** The tree-model databases that the deployment has been told of. */
  readonly databases = new Set<string>();
  /** Whether it sends writes as they are made. Apache's builds send only files, and tablets read from them. */
  isStreaming = false;
  #opening = 0;
  #last: Promise<unknown> = Promise.resolve();
  /** While a deletion waits: the connections whose next request goes before it. */
  #deletion: { awaited: Set<Traffic>; isInLine: Promise<unknown> } | null = null;

  /** It opens a further connection only when it has something to send. */
  noteOpening(handshake: Promise<unknown>): void {
    this.#opening++;
    const opened = (): unknown => setTimeout(() => this.#opening--, this.#overtakingMs).unref();
    handshake.then(opened, opened);
  }

  get #overtakingMs(): number {
    return this.isStreaming ? OVERTAKING_MS.writes : OVERTAKING_MS.files;
  }

  /** Runs `work` after all that came before it, whether that failed or not. */
  async inLine<T>(from: Traffic, work: () => Promise<T>): Promise<T> {
    while (this.#deletion && !this.#deletion.awaited.delete(from)) await this.#deletion.isInLine;
    return this.#append(work);
  }

  /** A deletion is small, and may overtake a large write. So it goes after all that has begun to arrive. */
  async deleteInLine(work: () => Promise<void>): Promise<void> {
    const deadline = Date.now() + SETTLING_MS_MAX;
    await sleep(this.#overtakingMs);
    while (this.#opening > 0 && !this.isStreaming && Date.now() < deadline) await sleep(LOOK_MS);
    while (this.#deletion) await this.#deletion.isInLine;
    const begun = new Map(
      [...this.connections].filter((it) => it.begun > it.arrived).map((it) => [it, it.begun]),
    );
    const isInLine = this.#untilArrived(begun, deadline).then(() => {
      this.#deletion = null;
      return { done: this.#append(work) };
    });
    this.#deletion = { awaited: new Set(begun.keys()), isInLine };
    await (await isInLine).done;
  }

  async #untilArrived(begun: ReadonlyMap<Traffic, number>, deadline: number): Promise<void> {
    for (const [connection, count] of begun) {
      while (
        connection.arrived < count &&
        this.connections.has(connection) &&
        Date.now() < deadline
      )
        await sleep(LOOK_MS);
    }
  }

  #append<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#last.then(work);
    this.#last = result.catch(() => {});
    return result;
  }
}
