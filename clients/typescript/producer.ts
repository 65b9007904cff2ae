import { randomId } from "./connection.ts";

/** What the service knows a write by when it comes again. */
export interface WriteId {
  readonly producer: string;
  readonly sequence: number;
}

/** Numbers the writes of one client. */
export class Producer {
  /** Drawn at the first write, since a Worker may draw nothing while it starts. */
  #id: string | undefined;
  #sequence = 0;

  next(): WriteId {
    this.#id ??= randomId();
    return { producer: this.#id, sequence: ++this.#sequence };
  }
}

export function headersOf({ producer, sequence }: WriteId): Record<string, string> {
  return { "producer-id": producer, "producer-sequence": String(sequence) };
}
