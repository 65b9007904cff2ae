/** A discovery starts before its topic or pipe is on record, and has this long to find it there. */
export const OWNER_GRACE_MS = 5 * 60_000;

export interface Schedule {
  readonly startedAt: number;
  readonly intervalMs: number;
}

/** One round falls at the end of the grace, however long the interval, to look for the owner. */
export function nextRoundAt({ startedAt, intervalMs }: Schedule, now: number): number {
  const graceEnd = startedAt + OWNER_GRACE_MS;
  return now < graceEnd ? Math.min(graceEnd, now + intervalMs) : now + intervalMs;
}

/** True for the first round of each period of grace but the first, which needs nothing stored. */
export function isOwnerCheckDue(
  { startedAt }: Schedule,
  previousRoundAt: number,
  now: number,
): boolean {
  const periodOf = (time: number): number => Math.floor((time - startedAt) / OWNER_GRACE_MS);
  return periodOf(now) > Math.max(0, periodOf(previousRoundAt));
}
