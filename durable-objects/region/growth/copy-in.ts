/** What a new region has taken from one old region. */

import type { DeviceSchema, SeriesChange } from "../../../core/catalog/schema.ts";
import type { HybridClock } from "../../../core/stamp.ts";
import { Document } from "../../../platform/documents.ts";
import type { CopyBatch, CopyResult } from "../../../rpc/growth.ts";
import type { MovingCells } from "../../../storage/moving-cells.ts";
import type { Switches } from "./switches.ts";

interface Taken {
  readonly sequence: number;
  /** The index there of the last change of type. */
  readonly retypedThrough: number;
}

interface Received {
  /** By the old region's number. */
  readonly sources: Readonly<Record<number, Taken>>;
  /** No entry of an old region that it has heard of was written later. */
  readonly writtenAt: number;
}

export interface CopyInHost {
  readonly clock: HybridClock;
  readonly switches: Switches;
  readonly lastBarrier: { readonly version: number; readonly dropsDatabase: boolean };
  insert(write: MovingCells & { readonly catalogVersion: number }): unknown;
  adoptSeries(devices: readonly DeviceSchema[], catalogVersion: number): void;
  adoptRetype(change: SeriesChange, catalogVersion: number): void;
}

/** A new region's side of a growth: it takes each batch once, in order, and at its sender's barrier. */
export class CopyIn {
  readonly #host: CopyInHost;
  readonly #received: Document<Received>;

  constructor(storage: DurableObjectStorage, host: CopyInHost) {
    this.#host = host;
    this.#received = new Document<Received>(storage, "copy-in", { sources: {}, writtenAt: 0 });
  }

  /** The time of its switch is no earlier, so that a device's messages from here sort above all before. */
  get switchNotBefore(): number {
    return this.#received.value.writtenAt + 1;
  }

  /** It does not await, so all of it is one transaction. */
  take(batch: CopyBatch): CopyResult {
    const host = this.#host;
    const { lastBarrier, switches } = host;
    const { source, sequence, catalogVersion } = batch;
    const isAtBarrier = lastBarrier.version === batch.barrierVersion && !lastBarrier.dropsDatabase;
    if (!isAtBarrier || !switches.isFilling) return { status: "stale" };
    const { sources, writtenAt } = this.#received.value;
    const taken = sources[source] ?? { sequence: 0, retypedThrough: 0 };
    if (taken.sequence < batch.after || taken.sequence > sequence)
      return { status: "mismatch", sequence: taken.sequence };

    host.clock.observe(batch.clock);
    // A repeat may bring these anew, for the cells of its first coming too.
    const retypes = batch.retypes.filter(({ index }) => index > taken.retypedThrough);
    for (const { change } of retypes) host.adoptRetype(change, catalogVersion);
    if (sequence > taken.sequence) {
      host.adoptSeries(batch.devices, catalogVersion);
      for (const cells of batch.cells) host.insert({ ...cells, catalogVersion });
    }
    const retypedThrough = retypes.at(-1)?.index ?? taken.retypedThrough;
    this.#received.set({
      sources: { ...sources, [source]: { sequence, retypedThrough } },
      writtenAt: Math.max(writtenAt, batch.writtenAt),
    });
    return { status: "stored" };
  }
}
