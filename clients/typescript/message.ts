import type { Deletion as StoredDeletion } from "../../core/deletion.ts";
import type { Message as WireMessage } from "../../core/message.ts";
import type { Tablet as ColumnarTablet } from "../../core/tablet.ts";
import { loadRange, type TimeRange } from "../../core/time.ts";
import { clausesWithTagObjects } from "../../formats/message.ts";
import { decodeTablet, readFrames } from "../../formats/tablet/binary.ts";
import { withClientErrors } from "./errors.ts";
import { plainTablet, type Tablet } from "./tablets.ts";

/** Ranges include both ends. */
export type Deletion =
  | { readonly model: "tree"; readonly patterns: readonly string[]; readonly range: TimeRange }
  | {
      readonly model: "table";
      readonly database: string;
      readonly table: string;
      /** A row goes when it lies in any clause's range and has all of that clause's tags. */
      readonly clauses: readonly {
        readonly tags: Record<string, string | null>;
        readonly range: TimeRange;
      }[];
      /** When set, only this column's cells go. */
      readonly column?: string;
      /** When set, the table is being dropped. */
      readonly devices?: true;
    };

function deletionOf(stored: StoredDeletion): Deletion {
  if (stored.model === "tree") return { ...stored, range: loadRange(stored.range) };
  const clauses = clausesWithTagObjects(stored.clauses).map(({ tags, range }) => ({
    tags,
    range: loadRange(range),
  }));
  return { ...stored, clauses };
}

/** The leases behind messages. Each method tells whether the lease was still this consumer's. */
export interface Settler {
  ack(id: string): Promise<boolean>;
  nack(id: string, delayMs: number | undefined): Promise<boolean>;
}

export class Message {
  readonly topic: string;
  readonly id: string;
  readonly region: string;
  /** The log entries that it spans; null for existing data read from files. */
  readonly firstIndex: number | null;
  readonly lastIndex: number | null;
  /** Of two messages from one region, the one whose version sorts higher holds the later values. */
  readonly version: string;
  /** Counts from 1. */
  readonly attempt: number;
  readonly delete: Deletion | undefined;
  /** Fetch it with `client.download(file.url)`. */
  readonly file: { readonly name: string; readonly url: string } | undefined;

  readonly #frames: readonly Uint8Array[];
  readonly #settler: Settler;
  #columnar: readonly ColumnarTablet[] | undefined;
  #tablets: readonly Tablet[] | undefined;
  #settled: Promise<boolean> | undefined;

  constructor(topic: string, wire: WireMessage, settler: Settler) {
    this.topic = topic;
    this.id = wire.id;
    this.region = wire.region;
    this.firstIndex = wire.firstIndex;
    this.lastIndex = wire.lastIndex;
    this.version = wire.version;
    this.attempt = wire.attempt;
    this.delete = wire.delete && deletionOf(wire.delete);
    this.file = wire.file;
    this.#frames = wire.frames;
    this.#settler = settler;
  }

  /** Later tablets win. Decoded when first read. */
  get tablets(): readonly Tablet[] {
    this.#tablets ??= this.columnar.map(plainTablet);
    return this.#tablets;
  }

  /** The same tablets as typed arrays over the received bytes, with no value copied. */
  get columnar(): readonly ColumnarTablet[] {
    this.#columnar ??= withClientErrors(
      () => this.#frames.flatMap((bytes) => readFrames(bytes)).map(decodeTablet),
      "BAD_REPLY",
    );
    return this.#columnar;
  }

  /**
   * Resolves once the commit is durable: true, or false when the lease was lost and the message
   * will come again. The first `ack` or `nack` decides, and later ones give its result.
   */
  ack(): Promise<boolean> {
    this.#settled ??= this.#settler.ack(this.id);
    return this.#settled;
  }

  /** Gives the message back to be delivered again, at the cost of one attempt. */
  nack({ delayMs }: { readonly delayMs?: number } = {}): Promise<boolean> {
    this.#settled ??= this.#settler.nack(this.id, delayMs);
    return this.#settled;
  }
}
