/**
 * Numbers the shares of connections that have no producer of their own, so that a batch which is
 * sent again is stored once. A batch takes one producer, and its shares take adjacent sequences,
 * which a region remembers as one run.
 *
 * A region forgets a producer's older sequences as it stores newer ones. So a producer serves no
 * other batch while a share of it may still be sent again.
 */
import type { Numbers } from "./contract.ts";

interface Producer {
  readonly id: string;
  next: number;
  /** Its shares that are not settled. */
  unsettled: number;
}

export class Numbering {
  readonly #free: Producer[] = [];
  readonly #lent = new Map<string, Producer>();

  /** For one batch: gives each share its `count` sequences. */
  begin(): (count: number) => Numbers {
    let producer: Producer | undefined;
    return (count) => {
      producer ??= this.#free.pop() ?? { id: crypto.randomUUID(), next: 1, unsettled: 0 };
      this.#lent.set(producer.id, producer);
      producer.unsettled++;
      producer.next += count;
      return { producer: producer.id, first: producer.next - count, last: producer.next - 1 };
    };
  }

  /** The share with these numbers will not be sent again. */
  release({ producer: id }: Numbers): void {
    const producer = this.#lent.get(id);
    if (!producer || --producer.unsettled > 0) return;
    this.#lent.delete(id);
    this.#free.push(producer);
  }
}
