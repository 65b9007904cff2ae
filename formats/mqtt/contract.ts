/** What a broker asks of the service, be it in the same Worker or behind a gateway's requests. */
import type { ErrorCode } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";

/** A batch is full at either. It holds one message whatever its size. */
export const BATCH_MESSAGES = 2000;
export const BATCH_BYTES = MIB;

export type Credentials =
  { readonly user: string; readonly password: string } | { readonly token: string };

export interface Admission {
  /** Stands for the credentials from here on, and holds as long as they do. */
  readonly ticket: string;
  readonly gatherMs: number;
}

export interface Failure {
  readonly code: ErrorCode;
  readonly message: string;
}

export interface Message {
  readonly topic: string;
  readonly payload: Uint8Array;
  /** Set for what a broker has refused by itself, and hands on to be listed. */
  readonly refusal?: Failure;
}

/** One connection's messages, in order. A connection is in one batch at a time. */
export interface Share {
  readonly ticket: string;
  readonly clientId: string;
  readonly address: string | null;
  readonly messages: readonly Message[];
}

export interface Verdict {
  /** The share is not settled: its login has ended, or else it is to be sent again. */
  readonly failure?: Failure;
  /** The messages that can never be stored whole, by their place. All else is durable. */
  readonly refused?: readonly (Failure & { readonly at: number })[];
}

/** Gives a verdict for each share. What it throws is the failure of all. */
export type Publish = (shares: readonly Share[]) => Promise<Verdict[]>;
