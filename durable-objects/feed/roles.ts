import type { DeliveryState, IndexRange } from "../../core/reader.ts";

/** New log, from a region to a reader that asked for it. Either part may be all that arrives. */
export interface Offer {
  /** The index of the first of `entries`. */
  readonly first: number;
  readonly entries: readonly Uint8Array[];
  readonly lastIndex: number;
}

/** What a CommitState and a PipeTask both are to a region and to a receipt. */
export interface ReaderTask {
  /** Answers at once, with whether it wants further offers. */
  offer(offer: Offer): Promise<boolean>;
  stateOf(range: IndexRange): Promise<DeliveryState>;
}

/** What a ConsumerGroup and a PipeRegistry both are to the catalog. */
export interface ReaderOwner {
  /** Something in the reader's view has changed: fetch it, and bring its tasks in line. */
  refresh(readerId: string): Promise<void>;
}
