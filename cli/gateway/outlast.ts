import { setTimeout as sleep } from "node:timers/promises";
import { HeadraceError } from "../../core/errors.ts";
import { withJitter } from "../../core/retry.ts";

const FIRST_RETRY_MS = 50;
const LONGEST_RETRY_MS = 1000;

export interface Outage {
  /** Whether it is worth waiting for the end of this failure. */
  mayPass(error: HeadraceError): boolean;
  readonly waitMs: number;
  /** Aborts when the client has gone. It may have gone on elsewhere, so no try may follow. */
  readonly signal: AbortSignal;
}

/** Repeats a request, which must be safe to repeat, through an outage of the deployment. */
export async function outlast<T>(
  request: () => Promise<T>,
  { mayPass, waitMs, signal }: Outage,
): Promise<T> {
  const giveUpAt = Date.now() + waitMs;
  for (let delayMs = FIRST_RETRY_MS; ; delayMs = Math.min(2 * delayMs, LONGEST_RETRY_MS)) {
    try {
      return await request();
    } catch (error) {
      if (!(error instanceof HeadraceError && mayPass(error)) || Date.now() >= giveUpAt)
        throw error;
      await sleep(withJitter(delayMs));
      if (signal.aborted) throw error;
    }
  }
}
