/** What a pipe's metadata task knows of each region's task, and when it owes that one a call. */
import type { RegionRef } from "../../core/region.ts";
import type { Clearance, Passage } from "./contract.ts";

export interface Arrival extends Passage {
  readonly region: RegionRef;
  readonly waiting: boolean;
  /** The last edition of the clearance that it has been given. */
  readonly told: number;
}

const NO_EDITION = -1;

/** A call may come late, and then nobody hears its answer. So none takes back what another said. */
export function arrived(
  region: RegionRef,
  known: Arrival | undefined,
  { reached, wanted }: Passage,
  answer: Clearance | null,
): Arrival {
  const stillWaits = known?.waiting ? known : undefined;
  return {
    region,
    reached: Math.max(reached, known?.reached ?? 0),
    wanted: Math.max(wanted, stillWaits?.wanted ?? 0),
    waiting: stillWaits !== undefined || !answer || answer.through < wanted,
    told: answer ? (stillWaits?.told ?? answer.edition) : NO_EDITION,
  };
}

/** Also for a clearance that falls short, since one of its lanes may want less than the others. */
export function isOwedCall({ waiting, wanted, told }: Arrival, clearance: Clearance): boolean {
  return waiting && (wanted <= clearance.through || told < clearance.edition);
}

export function called(arrival: Arrival, { through, edition }: Clearance): Arrival {
  return { ...arrival, waiting: arrival.wanted > through, told: edition };
}
