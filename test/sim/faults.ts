/** Which faults one seed has, and how often. Each seed leaves some out, so that others go deep. */
import type { Random } from "../workload/random.ts";

/** What a message travels over. */
export type Link = "object" | "R2" | "D1" | "HTTP";

/** What may happen to a request. A late one fails for its caller, and arrives all the same. */
const MISHAPS = ["dropped", "overloaded", "reply lost", "repeated", "late"] as const;
export type Mishap = (typeof MISHAPS)[number];

/** For each fault, the greatest chance in percent that a seed gives it at each opportunity. */
const CHANCES = {
  dropped: 4,
  overloaded: 1,
  "reply lost": 4,
  repeated: 6,
  late: 3,
  delayed: 4,
  outage: 0.3,
  eviction: 3,
  "eviction at storage": 2,
  "request killed": 2,
  "isolate restarted": 0.05,
  "alarm lost": 10,
  "alarm late": 15,
  "socket broken": 5,
};
export type Fault = keyof typeof CHANCES;

const OUTAGE_MS = [300, 3000, 20_000, 150_000];
const DELAY_MS = [50, 500, 5000, 40_000];
/** R2, D1 and HTTP carry far fewer messages than objects do, so each of theirs fails more often. */
const SCARCE_LINK_FACTOR = 3;

export class Faults {
  readonly counts = new Map<Fault, number>();
  isStorming = false;
  readonly #random: Random;
  readonly #chances: Map<Fault, number>;
  readonly #latencyMsMax: number;
  readonly #downUntil = new Map<string, number>();

  constructor(random: Random) {
    this.#random = random;
    this.#latencyMsMax = random.pick([2, 10, 60]);
    const chosen = random.some(Object.keys(CHANCES) as Fault[], random.pick([25, 50, 90]));
    this.#chances = new Map(chosen.map((it) => [it, CHANCES[it] * random.pick([0.1, 0.3, 1])]));
  }

  /** Whether some work may have to wait until its object is called. */
  get hasLostAlarms(): boolean {
    return this.counts.has("alarm lost") || this.counts.has("eviction at storage");
  }

  has(fault: Fault): boolean {
    return this.#chances.has(fault);
  }

  strikes(fault: Fault, factor = 1): boolean {
    const chance = this.#chances.get(fault);
    if (!this.isStorming || !chance || !this.#random.percent(chance * factor)) return false;
    this.note(fault);
    return true;
  }

  note(fault: Fault): void {
    this.counts.set(fault, (this.counts.get(fault) ?? 0) + 1);
  }

  /** Every message takes a time of its own, so any two may change places. */
  latencyMs(): number {
    return this.#random.below(this.#latencyMsMax) + (this.strikes("delayed") ? this.delayMs() : 0);
  }

  delayMs(): number {
    return this.#random.below(this.#random.pick(DELAY_MS));
  }

  coin(): boolean {
    return this.#random.percent(50);
  }

  mishapOf(link: Link, target: string, now: number, isRepeatable: boolean): Mishap | null {
    if (!this.isStorming) return null;
    const factor = link === "object" ? 1 : SCARCE_LINK_FACTOR;
    if (this.strikes("outage", factor)) {
      this.#downUntil.set(target, now + this.#random.pick(OUTAGE_MS));
    }
    if (now < (this.#downUntil.get(target) ?? 0)) return "dropped";
    const isPossible = (it: Mishap): boolean =>
      isRepeatable || (it !== "repeated" && it !== "late");
    return MISHAPS.find((it) => isPossible(it) && this.strikes(it, factor)) ?? null;
  }
}
