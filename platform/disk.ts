/** A local run has one disk, which can fill. On Cloudflare there is no `DISK`, and this asks nothing. */
import type { DiskState } from "../core/disk.ts";
import { HeadraceError } from "../core/errors.ts";
import { MIB } from "../core/limits.ts";
import type { Env } from "./env.ts";

const RETRY_AFTER_SECONDS = 5;

let known: { readonly state: DiskState; readonly until: number } | null = null;

/**
 * The error to give while the disk is full, and otherwise null. "recent" may answer from memory,
 * and "after-failure" has the disk tried with a write.
 */
export async function diskError(
  { DISK }: Env,
  look: "recent" | "now" | "after-failure" = "recent",
): Promise<HeadraceError | null> {
  if (!DISK) return null;
  if (!known || look !== "recent" || Date.now() >= known.until) {
    const ask = (): Promise<Response> => DISK.fetch(`http://disk/${look}`);
    // The other end may close an idle connection just as it is used again.
    const state = await (await ask().catch(ask)).json<DiskState>();
    known = { state, until: Date.now() + state.holdsMs };
  }
  if (!known.state.isFull) return null;
  return new HeadraceError(
    "DISK_FULL",
    `The disk is full, so writes are refused until ${known.state.neededBytes / MIB} MiB of it are free. ` +
      "Remove other files from it, enlarge it or drop a database, and try again.",
    { retryAfterSeconds: RETRY_AFTER_SECONDS },
  );
}

/** For work that adds data. What room is left is for statements that remove some. */
export async function requireDiskRoom(env: Env): Promise<void> {
  const error = await diskError(env);
  if (error) throw error;
}
