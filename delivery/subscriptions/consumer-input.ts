import { z } from "zod";
import { fail, quoted } from "../../core/errors.ts";
import {
  CREDITS_MAX,
  FRAME_CHARACTERS_MAX,
  IDS_MAX,
  LEASE_MS_MAX,
  NACK_DELAY_MS_MAX,
  NAME_CHARACTERS_MAX,
} from "../../core/limits.ts";
import type { Ack } from "./lease.ts";

// What consumers may say, over HTTP and on a stream alike. docs/reference/subscription-api.md is the contract.

export const CONSUMER = z.string().min(1).max(NAME_CHARACTERS_MAX);
export const IDS = z.array(z.string()).max(IDS_MAX);
export const LEASE_MS = z.number().int().min(1).max(LEASE_MS_MAX);
export const DEFAULT_LEASE_MS = 30_000;
export const DELAY_MS = z.number().int().min(0).max(NACK_DELAY_MS_MAX).default(0);

const CREDITS = z.number().int().min(0).max(CREDITS_MAX);
const acking = {
  ids: IDS,
  ref: z.union([z.number(), z.string().max(255)]).optional(),
  credits: CREDITS.default(0),
};
const FRAME = z.discriminatedUnion("type", [
  z.object({ type: z.literal("credit"), credits: CREDITS }),
  z.object({ type: z.enum(["commit", "release"]), ...acking }),
  z.object({ type: z.literal("nack"), ...acking, delayMs: DELAY_MS }),
  z.object({ type: z.literal("extend"), ...acking, leaseMs: LEASE_MS.optional() }),
]);

export type Frame = z.infer<typeof FRAME>;

export function parseFrame(data: string | ArrayBuffer): Frame {
  if (typeof data !== "string" || data.length > FRAME_CHARACTERS_MAX) {
    fail("INVALID_REQUEST", `Send text frames of at most ${FRAME_CHARACTERS_MAX} characters.`);
  }
  let value: unknown;
  try {
    value = JSON.parse(data);
  } catch {
    fail("INVALID_REQUEST", `The frame ${quoted(data)} is not JSON.`);
  }
  const result = FRAME.safeParse(value);
  if (result.success) return result.data;
  const [{ path, message }] = result.error.issues;
  const where = path.length > 0 ? `${quoted(path.join("."))} in the frame` : "The frame";
  fail("INVALID_REQUEST", `${where} is not valid. ${message}.`);
}

/** `leaseMs` is the stream's own. */
export function ackOf(frame: Exclude<Frame, { type: "credit" }>, leaseMs: number): Ack {
  if (frame.type === "nack") return { kind: "nack", delayMs: frame.delayMs };
  if (frame.type === "extend") return { kind: "extend", leaseMs: frame.leaseMs ?? leaseMs };
  return { kind: frame.type };
}
