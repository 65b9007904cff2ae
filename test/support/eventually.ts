import { setTimeout as sleep } from "node:timers/promises";

const PAUSE_MS_MAX = 200;

/** Repeats an assertion until it passes and gives its result; in the end, throws its failure. */
export async function eventually<T>(
  assertion: () => T | Promise<T>,
  timeoutMs = 15_000,
): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (let pauseMs = 5; ; pauseMs = Math.min(pauseMs * 2, PAUSE_MS_MAX)) {
    try {
      return await assertion();
    } catch (error) {
      if (Date.now() >= deadline) throw error;
    }
    await sleep(pauseMs);
  }
}
