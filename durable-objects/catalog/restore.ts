import { fail } from "../../core/errors.ts";

/** In order. Data is not written again once TTLs may be in force. */
export const RESTORE_STAGES = ["data", "definitions", "done"] as const;

export interface Restore {
  /** The incarnation: the same backup, restored again after all was dropped, has another. */
  readonly id: string;
  readonly backup: string;
  readonly stage: (typeof RESTORE_STAGES)[number];
}

/** The restore that a request for `backup` belongs to, after `last`. */
export function restoreFor(backup: string, last: Restore | null, isEmpty: boolean): Restore {
  if (isEmpty) return { id: crypto.randomUUID(), backup, stage: "data" };
  if (last?.backup === backup) return last;
  fail(
    "DATABASE_EXISTS",
    "This deployment has databases, users, roles, topics or pipes. Restore into an empty one.",
  );
}
