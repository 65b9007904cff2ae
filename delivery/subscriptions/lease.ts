import { DEFAULT_TUNING } from "../../core/settings.ts";
import type { Lane, Open, Window } from "../progress/window.ts";

/** What a subscription remembers about a message that is not committed yet. */
export interface Lease {
  /** Deliveries so far, leaving out those that were handed back unread. */
  readonly attempt: number;
  /** Rises with every delivery, so that an earlier holder cannot touch a later one's lease. */
  readonly turn: number;
  /** Null between deliveries. */
  readonly consumer: string | null;
  /** When the lease ends or, between deliveries, when the message is due again. */
  readonly until: number;
  /** Its key among the dead letters, when its content is not read again from its span. */
  readonly kept?: number;
  /** When it is one of the writes that share its entry: the clock of that write's stamp. */
  readonly clock?: number;
  /** The stream that it was last pushed to, whose closing ends the lease. */
  readonly stream?: string;
  /** Until the group has said whether it went out: the push that carries it, and its place there. */
  readonly unconfirmed?: { readonly push: number; readonly place: number };
}

export type Leases = Window<Lease>;
export type OpenLease = Open & Lease;

/** Names one delivery of one message. */
export interface DeliveryTag {
  readonly sequence: number;
  readonly turn: number;
}

export interface DeliveryRules {
  readonly ordered: boolean;
  readonly maxAttempts: number;
  /** The most messages that may be open at once. */
  readonly openMax?: number;
}

export const UNDELIVERED: Lease = { attempt: 0, turn: 0, consumer: null, until: 0 };

export interface Holder {
  readonly consumer: string;
  readonly stream?: string;
  readonly push?: number;
}

/** `place` counts the messages that were leased before it for the same reply. */
export function nextLease(
  lease: OpenLease,
  { consumer, stream, push }: Holder,
  until: number,
  place = 0,
): OpenLease {
  const unconfirmed = push === undefined ? undefined : { push, place };
  // Taken from the clock, so that an id from before a restore matches no later delivery.
  const [attempt, turn] = [lease.attempt + 1, Math.max(lease.turn + 1, until)];
  return { ...lease, attempt, turn, consumer, stream, unconfirmed, until };
}

/** The first `sent` messages of `push` went out. The others come back, at no cost of an attempt. */
export function confirmPush(leases: Leases, push: number, sent: number, now: number): Leases {
  const open = leases.open.map((lease) => {
    const { unconfirmed, ...confirmed } = lease;
    if (unconfirmed?.push !== push) return lease;
    return unconfirmed.place < sent || lease.consumer === null
      ? confirmed
      : released(confirmed, now);
  });
  return { ...leases, open };
}

function released(lease: OpenLease, now: number): OpenLease {
  return { ...lease, attempt: lease.attempt - 1, consumer: null, until: now };
}

/**
 * Ends the leases of every stream that is not among `streams`, as if they had run out.
 * Those of the push `unsent` stay, since the answer to it will give them back unread.
 */
export function expireAllBut(
  leases: Leases,
  streams: ReadonlySet<string>,
  now: number,
  unsent?: number,
): Leases {
  const isOrphan = (lease: Lease): boolean =>
    lease.stream !== undefined &&
    !streams.has(lease.stream) &&
    isHeld(lease, now) &&
    (unsent === undefined || lease.unconfirmed?.push !== unsent);
  if (!leases.open.some(isOrphan)) return leases;
  // Nobody is left to say what reached such a stream, so all of it counts as delivered.
  const expire = ({ unconfirmed: _, ...lease }: OpenLease): OpenLease => ({ ...lease, until: now });
  return { ...leases, open: leases.open.map((it) => (isOrphan(it) ? expire(it) : it)) };
}

export function replaceLease(leases: Leases, lease: OpenLease): Leases {
  return {
    ...leases,
    open: leases.open.map((it) => (it.sequence === lease.sequence ? lease : it)),
  };
}

export function isHeld(lease: Lease, now: number): boolean {
  return lease.consumer !== null && lease.until > now;
}

/** Messages whose last attempt was refused or has run out. They are to be parked. */
export function exhausted(leases: Leases, rules: DeliveryRules, now: number): OpenLease[] {
  return leases.open.filter((lease) => lease.attempt >= rules.maxAttempts && !isHeld(lease, now));
}

/** When a message is next to be parked if its consumer stays silent. */
export function parkingAt(leases: Leases, rules: DeliveryRules, now: number): number | null {
  const last = leases.open.filter(({ attempt }) => attempt >= rules.maxAttempts);
  const times = last.map((lease) => (isHeld(lease, now) ? lease.until : now));
  return times.length > 0 ? Math.min(...times) : null;
}

/** Of the messages that one entry's writes have become, only the first. The others wait behind it. */
function heads({ open }: Leases): OpenLease[] {
  const entryOf = ({ span, clock }: OpenLease): string | null =>
    span?.kind === "log" && clock !== undefined ? `${span.lane} ${span.first}` : null;
  return open.filter((it, at) => at === 0 || !entryOf(it) || entryOf(it) !== entryOf(open[at - 1]));
}

/** Lanes share no series, so while each has one open message at most, none need wait for another. */
function isByLane(leases: Leases): boolean {
  const lanes = heads(leases).map(({ span }) => span?.lane);
  return !lanes.includes(undefined) && new Set(lanes).size === lanes.length;
}

/** The oldest message that is due to be delivered again. */
export function nextDue(leases: Leases, rules: DeliveryRules, now: number): OpenLease | undefined {
  if (rules.ordered && leases.open.some((lease) => isHeld(lease, now))) return undefined;
  let candidates = leases.open;
  if (rules.ordered) candidates = isByLane(leases) ? heads(leases) : candidates.slice(0, 1);
  return candidates.find((lease) => lease.until <= now && lease.attempt < rules.maxAttempts);
}

/**
 * If ordered, one message is open at once. With two, the first could fail after the second was
 * handled, and its next attempt would then overwrite later values.
 */
export function hasRoom(leases: Leases, rules: DeliveryRules): boolean {
  return leases.open.length < (rules.ordered ? 1 : (rules.openMax ?? DEFAULT_TUNING.openMessages));
}

/** With `ordered`, a message that waits to be tried again holds back its own lane only. */
export function lanesWithRoom(leases: Leases, rules: DeliveryRules, now: number): readonly Lane[] {
  const { lanes, open } = leases;
  if (hasRoom(leases, rules)) return lanes;
  if (!rules.ordered || !isByLane(leases) || open.some((lease) => isHeld(lease, now))) return [];
  return lanes.filter(({ id }) => !open.some(({ span }) => span?.lane === id));
}

/** The next moment at which the passing of time alone changes anything. */
export function nextDeadline(leases: readonly Lease[], now: number): number | null {
  const future = leases.map(({ until }) => until).filter((until) => until > now);
  return future.length > 0 ? Math.min(...future) : null;
}

export type Ack =
  | { readonly kind: "commit" }
  | { readonly kind: "nack"; readonly delayMs: number }
  | { readonly kind: "release" }
  | { readonly kind: "extend"; readonly leaseMs: number };

/**
 * Applies a consumer's ack to one delivery; null when that delivery is not the current one.
 * A lease that has run out still counts until the message is given to someone else.
 */
export function acknowledge(
  leases: Leases,
  tag: DeliveryTag,
  ack: Ack,
  now: number,
): Leases | null {
  const lease = leases.open.find(({ sequence }) => sequence === tag.sequence);
  if (lease?.turn !== tag.turn) return null;
  if (lease.consumer === null) {
    // Already handed back: saying so again is a harmless retry, anything else comes too late.
    return ack.kind === "nack" || ack.kind === "release" ? leases : null;
  }
  switch (ack.kind) {
    case "commit":
      return { ...leases, open: leases.open.filter((it) => it !== lease) };
    case "nack":
      return replaceLease(leases, { ...lease, consumer: null, until: now + ack.delayMs });
    case "release":
      return replaceLease(leases, released(lease, now));
    case "extend":
      return replaceLease(leases, { ...lease, until: now + ack.leaseMs });
  }
}
