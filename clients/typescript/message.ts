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

export interface Message extends Omit<WireMessage, "frames" | "delete"> {
  readonly topic: string;
  readonly delete?: Deletion;
  /** Later tablets win. Decoded when first read. */
  readonly tablets: readonly Tablet[];
  /** The same tablets as typed arrays over the received bytes, with no value copied. */
  readonly columnar: readonly ColumnarTablet[];
  /**
   * Resolves once the commit is durable: true, or false when the lease was lost and the message
   * will come again. The first `ack` or `nack` decides, and later ones give its result.
   */
  ack(): Promise<boolean>;
  /** Gives the message back to be delivered again, at the cost of one attempt. */
  nack(options?: { readonly delayMs?: number }): Promise<boolean>;
}

export function receivedMessage(topic: string, wire: WireMessage, settler: Settler): Message {
  const { frames, delete: deletion, ...envelope } = wire;
  let columnar: readonly ColumnarTablet[] | undefined;
  let tablets: readonly Tablet[] | undefined;
  let settled: Promise<boolean> | undefined;
  return {
    ...envelope,
    ...(deletion && { delete: deletionOf(deletion) }),
    topic,
    get tablets() {
      tablets ??= this.columnar.map(plainTablet);
      return tablets;
    },
    get columnar() {
      columnar ??= withClientErrors(
        () => frames.flatMap((bytes) => readFrames(bytes)).map(decodeTablet),
        "BAD_REPLY",
      );
      return columnar;
    },
    ack() {
      settled ??= settler.ack(wire.id);
      return settled;
    },
    nack({ delayMs } = {}) {
      settled ??= settler.nack(wire.id, delayMs);
      return settled;
    },
  };
}
