import type { Subject } from "../../core/pipe/hold.ts";
import { Document } from "../common/document.ts";
import type { Clearance, Passage } from "./contract.ts";

interface Place {
  /** This task has sent all that comes before the barriers up to this catalog version. */
  readonly passed: number;
  readonly clearance: Clearance;
}

const NO_CLEARANCE: Clearance = { edition: 0, through: -1, holds: [] };

/**
 * A region task's side of keeping data in order with the catalog's changes. It sends nothing of a
 * catalog version until the metadata task has sent that version's changes, and the metadata task
 * sends a barrier's change only when every region has come up to it.
 */
export class LineUp {
  readonly #place: Document<Place>;
  readonly #arrive: (request: Passage) => Promise<Clearance | null>;
  /** What is held back has changed, which an answer to `arrive` may tell as well as a call. */
  readonly #onHolds: () => void;
  /** The metadata task knows of this wait, and will call. */
  #waitingFor: Passage | null = null;

  constructor(
    storage: DurableObjectStorage,
    start: number,
    arrive: (request: Passage) => Promise<Clearance | null>,
    onHolds: () => void,
  ) {
    this.#place = new Document<Place>(storage, "line-up", {
      passed: start,
      clearance: NO_CLEARANCE,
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
    const clearance = await this.#arrive({ wanted, reached });
    this.#waitingFor = { wanted, reached };
    if (clearance) this.accept(clearance);
    return this.isCleared(wanted);
  }

  accept(clearance: Clearance): void {
    const place = this.#place.value;
    if (clearance.edition < place.clearance.edition) return;
    this.#place.set({ ...place, clearance });
    if (JSON.stringify(clearance.holds) !== JSON.stringify(place.clearance.holds)) this.#onHolds();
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
