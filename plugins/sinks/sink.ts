import type { AttributeReader } from "../../core/attributes/reader.ts";
import type { AuthChange } from "../../core/auth/change.ts";
import type { Change } from "../../core/catalog/schema.ts";
import type { Origin, TabletFrame } from "../../core/log-entry.ts";
import type { Acknowledgement } from "../../core/replication/marks.ts";
import type { Stamp } from "../../core/stamp.ts";
import type { Model } from "../../core/tablet.ts";
import type { Precision } from "../../core/time.ts";
import type { Conversion } from "../../core/write/conform.ts";
import type { Sending } from "../../formats/batch.ts";
import type { Bindings } from "../bindings.ts";
import type { PluginFactory } from "../registry.ts";

export type Payload =
  /** Of one database, later frames winning. */
  | { readonly type: "insert"; readonly frames: readonly TabletFrame[] }
  /** A deletion, or a change of schema, users or privileges, narrowed to what the pipe selects. */
  | { readonly type: "change"; readonly change: Change | AuthChange }
  /** A TsFile of history with only what the pipe selects. Only for a sink that `takesFiles`. */
  | {
      readonly type: "file";
      readonly name: string;
      readonly database: string;
      readonly bytes: Uint8Array;
    };

export type PipeEvent = Payload & {
  /**
   * Rises, as text, with each event of a stream and is the same in every retry. A copy of this
   * deployment uses the same positions for other events, so only the batch's `nonce` proves a repeat.
   */
  readonly position: string;
  /** As `position`, but no copy uses it, and it goes on rising after a restore. */
  readonly id: string;
  /** The pipes that it came through, this one last. */
  readonly origin: Origin;
  /** Orders the changes of one catalog. It is the same in both halves of a double-living pipe. */
  readonly version?: number;
  /** Of a change, for a sink that `takesStamps`. An insert's are with its frames. */
  readonly stamp?: Stamp;
  /** The receiver made it, and may have lost it in a restore. */
  readonly isReturned?: true;
};

export interface Batch {
  /** The same in every retry of these events, and never used for others. Letters, digits, `.-_`. */
  readonly id: string;
  /** Names one task of one incarnation of the pipe, which sends one batch at a time. */
  readonly stream: string;
  /** Drawn when its events were first sent. Absent where release 0.1.0 did that. */
  readonly nonce?: string;
  readonly events: readonly PipeEvent[];
  /** For a sink that `takesStamps`, which may also be given no events, only to check this. */
  readonly sending?: Sending;
}

/**
 * Why a batch was not taken. After "refused" or "too-large" the pipe sends it again in smaller
 * parts, and parks what is refused even alone, so those are only for faults of the events. Any
 * other error is an outage, and is retried. `faults.ts` has two special cases. A message is shown
 * and stored as it is, so a sink makes it without secrets.
 */
export class SinkError extends Error {
  override readonly name = "SinkError";
  readonly kind: "refused" | "too-large" | "outage";
  readonly retryAfterMs: number;

  constructor(kind: SinkError["kind"], message: string, retryAfterMs = 0) {
    super(message);
    this.kind = kind;
    this.retryAfterMs = retryAfterMs;
  }
}

export interface Sink {
  /**
   * Resolves once the receiver has all of it, or with a deployment's word on why it has not. Ends by
   * itself, within its own time-out.
   */
  send(batch: Batch): Promise<Acknowledgement | undefined> | Promise<void>;
  /** Called when the pipe falls idle or has failed. `send` may follow, and connects again. */
  close(): Promise<void>;
}

export interface SinkContext {
  readonly pipe: string;
  readonly dialect: Model;
  readonly precision: Precision;
  readonly deploymentId: string;
  readonly env: Bindings;
  /** How many calls deep the pipe's task is at the moment. */
  readonly callDepth?: { readonly value: number };
  /**
   * Applies a batch to this very deployment, as `user` with that password, or else as the pipe's
   * own user. It throws `HeadraceError`s.
   */
  writeBack(
    batch: Batch,
    options: { login: { user: string; password: string } | null; conversion: Conversion },
  ): Promise<Acknowledgement>;
}

/** A sink's attributes, understood. */
export interface SinkSetup {
  /** Whether history may come as whole files. */
  readonly takesFiles: boolean;
  /** Whether its receiver heeds a deletion's `spares`. Other sinks get patterns that need none. */
  readonly spares?: boolean;
  /** Its own defaults for `batch.max-delay-ms` and `batch.size-bytes`. */
  readonly batching?: { readonly maxDelayMs: number; readonly sizeBytes: number };
  /** Does no I/O until the first `send`. */
  open(context: SinkContext): Sink;
}

export interface SinkFactory extends PluginFactory {
  /** Whether its receiver is a deployment, which goes by stamps and acknowledges with marks. */
  readonly takesStamps?: boolean;
  /**
   * Reads its attributes, with secrets open, and refuses bad ones. No I/O: CREATE PIPE calls this
   * to validate. The pipe itself reads `sink` and the `batch.*` keys.
   */
  configure(attributes: AttributeReader, context: Pick<SinkContext, "dialect" | "env">): SinkSetup;
}

/** The receiver wants nothing more. The pipe stops, and keeps what it has not sent. */
export class ReceiverGone extends SinkError {
  constructor(message: string) {
    super("outage", message);
  }
}

/**
 * A refusal that may be of the events, or of anything that is sent: a webhook answers 400 both to
 * a bad value and to a wrong signature. The pipe confirms it before it splits or parks.
 */
export class UnconfirmedRefusal extends SinkError {
  /** Asks the receiver. Resolves if the events are at fault, and throws an outage otherwise. */
  readonly confirm: () => Promise<void>;

  constructor({ kind, message }: SinkError, confirm: () => Promise<void>) {
    super(kind, message);
    this.confirm = confirm;
  }
}
