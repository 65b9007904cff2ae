/**
 * Which of IoTDB's consumers have subscribed to what. One that reconnects asks for its topics, and the
 * last to unsubscribe ends the subscription. Other consumers neither join nor leave.
 */

/** A heartbeat costs a stored row only this often. */
const NOTE_EVERY_MS = 60_000;
/** One that has been silent for this long has crashed, and keeps no subscription alive. */
const SILENCE_MS_MAX = 5 * NOTE_EVERY_MS;
const MEMBERS_MAX = 1000;

/** Of one subscription, the one that was heard of last at the end. */
export type Members = readonly (readonly [consumer: string, seenAt: number])[];

export function without(members: Members, consumer: string): Members {
  return members.filter(([name]) => name !== consumer);
}

/** The same list if nothing need be stored. */
export function withSeen(members: Members, consumer: string, now: number): Members {
  if (members.some(([name, seenAt]) => name === consumer && now - seenAt < NOTE_EVERY_MS))
    return members;
  return [...without(members, consumer), [consumer, now] as const].slice(-MEMBERS_MAX);
}

export function isDeserted(members: Members, now: number): boolean {
  return members.every(([, seenAt]) => now - seenAt > SILENCE_MS_MAX);
}
