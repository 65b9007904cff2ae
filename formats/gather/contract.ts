/**
 * What a hub or a gateway asks of the service for the connections that it holds, be that in the
 * same Worker or by a request: to store a batch, in which each connection has a share.
 */
import { type ErrorCode, type ErrorDetails, HeadraceError, messageOf } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";

/** A batch is full at either. It holds one message whatever its size. */
export const BATCH_MESSAGES = 2000;
export const BATCH_BYTES = MIB;
/** Beside its payload, about what a message takes in memory. */
const MESSAGE_OVERHEAD_BYTES = 256;

export interface Admission {
  /** Stands for the credentials from here on, and holds as long as they do. */
  readonly ticket: string;
  /** The longest that a message waits for others. */
  readonly gatherMs: number;
}

export interface Failure {
  readonly code: ErrorCode;
  readonly message: string;
  readonly details?: ErrorDetails;
}

export interface Message {
  readonly payload: Uint8Array;
  /** Set for what has been refused on arrival, and is handed on to be listed. */
  readonly refusal?: Failure;
}

/** Who sends a share. */
export interface Origin {
  readonly ticket: string;
  /** What the client calls itself. Its refused writes are listed with this and its address. */
  readonly clientId: string;
  readonly address: string | null;
}

/** Sequences of a producer that the gatherer has made up, with at least one for each byte of a share. */
export interface Numbers {
  readonly producer: string;
  readonly first: number;
  readonly last: number;
}

/** One connection's messages, in order. A connection is in one batch at a time. */
export interface Share<M extends Message> extends Origin {
  readonly messages: readonly M[];
  /** A share that is sent again has the same messages and numbers, and so is stored once. */
  readonly numbers?: Numbers;
}

/** What `/v1/write` answers. */
export interface Stored {
  readonly points: number;
  readonly receipt: string;
  readonly expiredRows?: number;
}

export interface Verdict {
  /** The share is not settled: its login has ended, or else it may be sent again. */
  readonly failure?: Failure;
  /** The messages that can never be stored whole, by their place. All else is durable. */
  readonly refused?: readonly (Failure & { readonly at: number })[];
  /** For messages that are whole writes, by their place. Null for one that is refused. */
  readonly stored?: readonly (Stored | null)[];
}

/** Gives a verdict for each share. What it throws is the failure of all. */
export type Publish<M extends Message> = (shares: readonly Share<M>[]) => Promise<Verdict[]>;

export function weightOf({ payload }: Message): number {
  return MESSAGE_OVERHEAD_BYTES + payload.length;
}

export function failureOf(error: unknown): Failure {
  return error instanceof HeadraceError
    ? { code: error.code, message: error.message, details: error.details }
    : { code: "UNAVAILABLE", message: messageOf(error) };
}

export function errorOf({ code, message, details }: Failure): HeadraceError {
  return new HeadraceError(code, message, details);
}
