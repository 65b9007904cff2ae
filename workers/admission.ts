/** An isolate that runs out of memory fails all its requests, so large bodies must find room first. */
import { ByteBudget } from "../core/budget.ts";
import { fail } from "../core/errors.ts";
import { BODIES_BYTES_MAX, KIB } from "../core/limits.ts";

/** Polls, commits and single rows always get in, and the budget's list of grants stays short. */
export const UNCOUNTED_BYTES = 64 * KIB;
/** The runtime drops a request whose client has gone, and that one gives nothing back. */
const GRANT_MS = 30_000;

const budget = new ByteBudget(BODIES_BYTES_MAX);
const grants = new WeakMap<Request, { readonly bytes: number; readonly release: () => void }>();

/** Makes sure that the request has room for `bytes` in all. */
export function admitBody(request: Request, bytes: number): void {
  if (!(bytes > (grants.get(request)?.bytes ?? UNCOUNTED_BYTES))) return;
  releaseBody(request);
  const now = Date.now();
  const release =
    budget.reserve(bytes, now, now + GRANT_MS) ??
    fail("OVERLOADED", "Too many large requests are under way. Send fewer at once, and try again.");
  grants.set(request, { bytes, release });
}

export function releaseBody(request: Request): void {
  grants.get(request)?.release();
  grants.delete(request);
}
