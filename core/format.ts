import { fail, HeadraceError, messageOf } from "./errors.ts";

const ADVICE = "from a newer release. Deploy that release again, or a later one.";

/**
 * Refuses a stored form that is newer than this release knows, as after a rollback. It is not
 * damage, which may be passed over, and not the caller's fault, which would end its retries.
 */
export function requireFormat(what: string, found: number, known: number): void {
  if (found > known) fail("NEWER_FORMAT", `${what} has format ${found}, ${ADVICE}`);
}

/** The refusal in an error that has lost its class, as one from an object's constructor has. */
export function newerFormatIn(error: unknown): HeadraceError | null {
  const message = messageOf(error).replace(/^\w*Error: /, "");
  return message.endsWith(ADVICE) ? new HeadraceError("NEWER_FORMAT", message) : null;
}
