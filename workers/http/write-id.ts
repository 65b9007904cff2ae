/** The headers by which the repeat of a request is known. */

import { crc32 } from "node:zlib";
import { z } from "@hono/zod-openapi";
import type { Context } from "hono";
import { fail } from "../../core/errors.ts";
import type { Caller } from "../../service/caller.ts";
import type { IngestOptions } from "../../service/write/ingest.ts";
import { WriteKey } from "../../service/write/key.ts";
import { checkProduced, type Produced } from "../../service/write/producer.ts";
import { reporterOf } from "./client.ts";

type Request = Caller & { readonly context: Context };

export const WRITE_ID_HEADERS = z.object({
  "Producer-Id": z
    .string()
    .optional()
    .describe("Chosen at random by each instance of a client. It needs Producer-Sequence."),
  "Producer-Sequence": z
    .number()
    .int()
    .min(0)
    .optional()
    .describe("Rises by one with each write, and stays the same when a write is repeated"),
  "Idempotency-Key": z
    .string()
    .optional()
    .describe("Instead of a producer, and dearer: any text that names this request for 24 hours"),
});

/** The path and the query. */
function routeOf({ context }: Request): string {
  const { pathname, search } = new URL(context.req.url);
  return pathname + search;
}

/** A key does all that a sequence does, so a request that has one is known by that alone. */
function producedBy({ context: { req }, principal }: Request): Produced | undefined {
  const [id, text] = [req.header("Producer-Id"), req.header("Producer-Sequence")];
  if (id === undefined && text === undefined) return undefined;
  if (id === undefined || text === undefined)
    fail("INVALID_REQUEST", "Producer-Id and Producer-Sequence go together. Send both or neither.");
  const sequence = /^\d+$/.test(text) ? Number(text) : Number.NaN;
  const produced = checkProduced({ user: principal.id, id, first: sequence, last: sequence });
  return req.header("Idempotency-Key") === undefined ? produced : undefined;
}

/** For `ingest`: the request's producer and sequence, if it has them, as used for `bytes`. */
export function producersOf(call: Request, bytes: Uint8Array): Produced[] | undefined {
  const produced = producedBy(call);
  return produced && [{ ...produced, checksum: crc32(routeOf(call), crc32(bytes)) }];
}

export function hasWriteId(call: Request): boolean {
  return producedBy(call) !== undefined || call.context.req.header("Idempotency-Key") !== undefined;
}

/**
 * The request's `Idempotency-Key`, if it has one, as used for `bytes`. A producer's sequence stands
 * in for it, for work that is more than one write, or that no region does.
 */
export function keyOf(call: Request, bytes: Uint8Array, part = 0): Promise<WriteKey> | undefined {
  return keyFrom(call, producedBy(call) ?? call.context.req.header("Idempotency-Key"), bytes, part);
}

function keyFrom(
  call: Request,
  key: string | Produced | undefined,
  bytes: Uint8Array,
  part = 0,
): Promise<WriteKey> | undefined {
  if (key === undefined) return undefined;
  return WriteKey.of(call.env, call.principal.id, key, routeOf(call), bytes, part);
}

/** For a request that is one call of `ingest`. */
export async function ingestOptionsOf(call: Request, bytes: Uint8Array): Promise<IngestOptions> {
  const producers = producersOf(call, bytes);
  const key = producers
    ? undefined
    : await keyFrom(call, call.context.req.header("Idempotency-Key"), bytes);
  return {
    principal: call.principal,
    key,
    producers,
    waitUntil: reporterOf(call.context).waitUntil,
  };
}
