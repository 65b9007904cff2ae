/**
 * Keeps a pipe's data in order with the catalog's changes. A change that spans regions, such as
 * DROP TABLE, stands in the catalog's log and as a barrier in each region's log. It must reach the
 * receiver once, after all earlier data and before all later data.
 * 1. A region's task sends up to the barrier, and tells the metadata task that it has arrived.
 * 2. When all have, the metadata task sends the change, and raises its watermark.
 * 3. It gives the watermark to each task that waits, which then goes on.
 *
 * The metadata task stores each arrival before it answers, and each region's task stores the
 * watermark. After a crash a region's task arrives again, and the metadata task repeats the calls
 * that it has not noted as made. Neither side polls.
 */

import type { RegionRef } from "../../core/region.ts";
import { Document, listDocuments, loadDocument, saveDocument } from "../../platform/documents.ts";
import type { BarrierPosition, Watermark } from "./contract.ts";
import type { Subject } from "./hold.ts";

interface Place {
  /** This task has sent all that comes before the barriers up to this catalog version. */
  readonly passed: number;
  /** The last watermark that it was given. */
  readonly clearance: Watermark;
}

const NO_WATERMARK: Watermark = { edition: 0, through: -1, holds: [] };

/** A region task's side. The functions after it are the metadata task's. */
export class BarrierAlignment {
  readonly #place: Document<Place>;
  readonly #arrive: (request: BarrierPosition) => Promise<Watermark | null>;
  /** What is held back has changed, which an answer to `arrive` may tell as well as a call. */
  readonly #onHolds: () => void;
  /** The metadata task knows of this wait, and will call. */
  #waitingFor: BarrierPosition | null = null;

  constructor(
    storage: DurableObjectStorage,
    start: number,
    arrive: (request: BarrierPosition) => Promise<Watermark | null>,
    onHolds: () => void,
  ) {
    this.#place = new Document<Place>(storage, "line-up", {
      passed: start,
      clearance: NO_WATERMARK,
    });
    this.#arrive = arrive;
    this.#onHolds = onHolds;
  }

  get passed(): number {
    return this.#place.value.passed;
  }

  get holds(): readonly Subject[] {
    return this.#place.value.clearance.holds;
  }

  isCleared(version: number): boolean {
    return version <= this.#place.value.clearance.through;
  }

  /** Says how far it has come, and asks to go on. Gives whether it may now. */
  async arrive(wanted: number, reached = wanted): Promise<boolean> {
    const known = this.#waitingFor;
    if (known?.wanted === wanted && known.reached === reached) return this.isCleared(wanted);
    const watermark = await this.#arrive({ wanted, reached });
    this.#waitingFor = { wanted, reached };
    if (watermark) this.accept(watermark);
    return this.isCleared(wanted);
  }

  accept(watermark: Watermark): void {
    const place = this.#place.value;
    if (watermark.edition < place.clearance.edition) return;
    this.#place.set({ ...place, clearance: watermark });
    if (JSON.stringify(watermark.holds) !== JSON.stringify(place.clearance.holds)) this.#onHolds();
  }

  pass(version: number): void {
    if (version > this.passed) this.#place.set({ ...this.#place.value, passed: version });
  }

  /** Makes it ask again, for when the metadata task has been given schema to send first. */
  reset(): void {
    const place = this.#place.value;
    this.#waitingFor = null;
    this.#place.set({ ...place, clearance: { ...place.clearance, through: -1 } });
  }
}

// What a pipe's metadata task knows of each region's task, and when it owes that one a call.

export interface Arrival extends BarrierPosition {
  readonly region: RegionRef;
  readonly waiting: boolean;
  /** The last edition of the watermark that it has been given. */
  readonly told: number;
}

const NO_EDITION = -1;
const ARRIVAL = "arrival:";
/** Release 0.1.0 kept them all in this row. */
const ALL_ARRIVALS = "arrivals";

/** A row for each region, so that an arrival costs the same however many regions the pipe reads. */
export class Arrivals {
  readonly #storage: DurableObjectStorage;
  readonly #byRegion: Map<string, Arrival>;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
    this.#byRegion = new Map(listDocuments<Arrival>(storage, ARRIVAL));
    const earlier = loadDocument<Arrival[]>(storage, ALL_ARRIVALS);
    for (const arrival of earlier ?? []) this.put(arrival);
    if (earlier) storage.kv.delete(ALL_ARRIVALS);
  }

  of(regionId: string): Arrival | undefined {
    return this.#byRegion.get(regionId);
  }

  all(): Arrival[] {
    return [...this.#byRegion.values()];
  }

  put(arrival: Arrival): void {
    saveDocument(this.#storage, ARRIVAL + arrival.region.id, arrival);
    this.#byRegion.set(arrival.region.id, arrival);
  }
}

/** A call may come late, with nobody to hear its answer, so it never undoes an earlier arrival. */
export function arrived(
  region: RegionRef,
  known: Arrival | undefined,
  { reached, wanted }: BarrierPosition,
  answer: Watermark | null,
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

/** Also for a watermark that falls short, since one of its lanes may want less than the others. */
export function isOwedCall({ waiting, wanted, told }: Arrival, watermark: Watermark): boolean {
  return waiting && (wanted <= watermark.through || told < watermark.edition);
}

export function called(arrival: Arrival, { through, edition }: Watermark): Arrival {
  return { ...arrival, waiting: arrival.wanted > through, told: edition };
}
