/** Mulberry32. Each actor has its own, so that its choices do not depend on the others' timing. */
export class Random {
  #state: number;

  constructor(seed: number) {
    this.#state = seed;
  }

  /** From 0 to `bound - 1`. */
  below(bound: number): number {
    this.#state = (this.#state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(this.#state ^ (this.#state >>> 15), this.#state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) % bound;
  }

  /** From 0 up to 1, like `Math.random`. */
  fraction(): number {
    return this.below(2 ** 32) / 2 ** 32;
  }

  percent(chance: number): boolean {
    return this.fraction() * 100 < chance;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)];
  }

  /** Each of `choices` with this chance. */
  some<T>(choices: readonly T[], percent: number): T[] {
    return choices.filter(() => this.percent(percent));
  }

  fork(): Random {
    return new Random(this.below(2 ** 32));
  }
}
