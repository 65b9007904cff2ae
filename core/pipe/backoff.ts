const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 60_000;

/**
 * How long to wait after `failures` failures in a row. It at most doubles and levels off at a minute.
 * `spread`, from 0 to 1 and the same throughout an outage, keeps pipes that failed together from
 * retrying together.
 */
export function retryDelayMs(failures: number, spread = 0): number {
  const first = Math.round(FIRST_RETRY_MS * (1 + spread));
  return Math.min(LONGEST_RETRY_MS, first * 2 ** Math.max(0, failures - 1));
}
