/** A call between objects may arrive after a later one, so one that replaces a value says how new that is. */
export interface Editioned {
  /** Rises with each change. Absent means 0. */
  readonly edition?: number;
}

export function isOutdated(given: Editioned, held: Editioned | null | undefined): boolean {
  return (given.edition ?? 0) < (held?.edition ?? 0);
}
