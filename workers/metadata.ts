import { fail, HeadraceError, messageOf } from "../core/errors.ts";
import type { Env } from "../durable-objects/common/env.ts";

/** Runs `work` on the built-in D1 database, whose every failure is worth another try. */
export async function withMetadata<T>(env: Env, work: (d1: D1Database) => Promise<T>): Promise<T> {
  try {
    return await work(env.METADATA);
  } catch (error) {
    if (error instanceof HeadraceError) throw error;
    // drizzle's own message is the statement; D1's is its cause.
    const cause = messageOf((error as Error).cause ?? error);
    fail("UNAVAILABLE", `The METADATA database failed: ${cause}. Try again.`);
  }
}
