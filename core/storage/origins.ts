import type { Origin } from "../log/entry.ts";

/** Gives each distinct origin a small number, so that merging compares no lists. */
export class OriginNumbers {
  readonly #numbers = new Map<string, number>();
  readonly #origins: Origin[] = [];

  numberOf(origin: Origin): number {
    const key = JSON.stringify(origin.map(({ deployment, pipe }) => [deployment, pipe]));
    const number = this.#numbers.get(key) ?? this.#origins.push(origin) - 1;
    this.#numbers.set(key, number);
    return number;
  }

  originOf(number: number): Origin {
    return this.#origins[number];
  }
}
