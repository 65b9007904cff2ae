/**
 * The service layer is what the product does, for any protocol. A protocol reads a request into
 * plain values, gets a `Caller`, calls one function in this folder, and spells the result or the
 * `HeadraceError` in its own way.
 *
 * Every rule of access is applied here. So is every rule of validation, with two that a protocol
 * starts as it parses: tablets come from a codec in `formats/` or through `checkTablet`, and
 * options pass a schema that is exported here, whose type brand the compiler demands.
 */

import type { z } from "zod";
import type { Principal } from "../core/auth/grants.ts";
import { fail, HeadraceError, quoted } from "../core/errors.ts";
import { diskError } from "../platform/disk.ts";
import type { Env } from "../platform/env.ts";

/**
 * The service layer is what the product does, for any protocol. A protocol reads a request into
 * plain values, gets a `Caller`, calls one function in this folder, and spells the result or the
 * `HeadraceError` in its own way. Every rule of access and validation is applied here, so a
 * protocol needs none of its own.
 */

/** Who asks. `authenticate` gives the principal. */
export interface Caller {
  readonly env: Env;
  readonly principal: Principal;
}

/** What a call that waits needs of its protocol. */
export interface Connection {
  /** Aborts when the client has gone. */
  readonly signal: AbortSignal;
  /** Keeps the request alive after its reply, until `work` is done. */
  waitUntil(work: Promise<unknown>): void;
  /** Authenticates again, since a wait may outlast the credentials that it began with. */
  reauthenticate(): Promise<unknown>;
}

/** As `z.ZodType<T>`, which would lose a brand. */
export type Schema<T> = z.ZodType & { readonly _zod: { readonly output: T } };

export function checked<T>(schema: Schema<T>, value: unknown, part: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data as T;
  const [{ path, message }] = result.error.issues;
  const where = path.length > 0 ? `${quoted(path.join("."))} in the ${part}` : `The ${part}`;
  fail("INVALID_REQUEST", `${where} is not valid. ${message}.`);
}

/** What went wrong inside is for the log, since it may name what the caller must not see. */
export function asExpected(error: unknown): HeadraceError {
  if (error instanceof HeadraceError) return error;
  return new HeadraceError(
    "INTERNAL",
    "Something went wrong inside Headrace, and its log says what. The outcome is unknown: " +
      "repeat a write under the same Producer-Sequence or Idempotency-Key.",
  );
}

/** A full disk makes objects and R2 fail in ways that do not name it. */
export async function withCause(env: Env, error: HeadraceError): Promise<HeadraceError> {
  const isVague = error.code === "INTERNAL" || error.code === "UNAVAILABLE";
  const full = isVague ? await diskError(env, "after-failure") : null;
  if (!full) return error;
  return new HeadraceError(full.code, full.message, { ...error.details, ...full.details });
}
