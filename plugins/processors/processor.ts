import type { AttributeReader } from "../../core/attributes/reader.ts";
import type { Model, Tablet } from "../../core/tablet.ts";
import type { Precision } from "../../core/time.ts";
import type { PluginFactory } from "../registry.ts";

/**
 * Turns one region's inserts, history and live alike and in order, into what is sent. It is pure
 * and synchronous: its state is saved in the same transaction as its output and the progress.
 */
export interface Processor {
  /** `database` is the one that the tablets are from; `now` is in epoch milliseconds. */
  process(tablets: readonly Tablet[], database: string, now: number): Tablet[];
  /** When it has output to give even if no more input comes; null for never. */
  dueAt(): number | null;
  /** That output. */
  emitDue(now: number): Tablet[];
  /** All that `open` needs to carry on, as text; null when it has no state. */
  save(): string | null;
  /** These two move devices' states to another region. Absent where it has none. */
  release?(leaves: (key: string) => boolean): [key: string, text: string][];
  adopt?(key: string, text: string, database: string, now: number): void;
}

/**
 * Holds state that does not fit in memory, as texts by key. It is saved along with the rest, and
 * what is taken from it is no longer in it.
 */
export interface Overflow {
  take(key: string): string | null;
  put(key: string, text: string): void;
}

/** A processor's attributes, understood. */
export interface ProcessorSetup {
  /** Its output is not cells of the source, so a redrive cannot check it against them. */
  readonly derivesValues: boolean;
  /** The table-model database that its output goes to, if that is not the source's. */
  readonly database?: string;
  open(saved: string | null, overflow?: Overflow): Processor;
}

export interface ProcessorFactory extends PluginFactory {
  /** Reads its attributes and refuses bad ones. Null when it would pass everything unchanged. */
  configure(
    attributes: AttributeReader,
    /** `ends` when its input is existing data alone. */
    context: { dialect: Model; precision: Precision; ends?: boolean },
  ): ProcessorSetup | null;
}
