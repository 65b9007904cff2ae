// Small writes share a log entry, and it costs least to deliver that as one message. But a message
// fails as a whole, and one bad write must not have its neighbours parked. So each write becomes a
// message of its own unless the group is busy, and always once their common message has failed.

import type { TabletFrame } from "../../core/log-entry.ts";
import { isUniform } from "../../core/stamp.ts";
import type { Item } from "../feed/item.ts";
import { type Leases, type OpenLease, UNDELIVERED } from "./lease.ts";

/** Writes that are further apart than this belong to different busy times. */
const PAUSE_MS = 1000;

function clockOf({ stamps }: TabletFrame): number {
  return stamps && !stamps.columns && isUniform(stamps.rows) ? stamps.rows[0] : Number.NaN;
}

/** The clocks of the writes in an item, in order. Undefined unless it is several from one entry. */
export function writesIn({ span, origin, content }: Item): number[] | undefined {
  if (span.kind !== "log" || span.first !== span.last) return undefined;
  if (content.kind !== "tablets" || origin.length > 0) return undefined;
  const clocks = content.frames.map(clockOf);
  if (!clocks.every((clock, at) => clock >= (clocks[at - 1] ?? 0))) return undefined;
  return clocks[0] < clocks[clocks.length - 1] ? [...new Set(clocks)] : undefined;
}

/** Puts a message for each write in the place of `lease`. They have had its attempts. */
export function splitLease(leases: Leases, lease: OpenLease, clocks: readonly number[]): Leases {
  const { span, attempt, turn } = lease;
  const parts = clocks.map((clock, at) => {
    // The first keeps the sequence, so that the whole message's id is stale and not taken for committed.
    const sequence = at === 0 ? lease.sequence : leases.nextSequence + at - 1;
    return { ...UNDELIVERED, sequence, span, attempt, turn, clock };
  });
  const open = leases.open.flatMap((it) => (it === lease ? parts : it));
  return { ...leases, open, nextSequence: leases.nextSequence + clocks.length - 1 };
}

/** Counts the writes that have followed each other with no pause. */
export class WriteStreak {
  #count = 0;
  #writtenAt = 0;

  /** Gives how many came before these. */
  add(count: number, writtenAt: number): number {
    const before = Math.abs(writtenAt - this.#writtenAt) > PAUSE_MS ? 0 : this.#count;
    [this.#count, this.#writtenAt] = [before + count, writtenAt];
    return before;
  }
}
