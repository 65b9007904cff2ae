import { fail } from "../errors.ts";
import type { Precision } from "../time.ts";

/** Under another precision every stored time means another moment, and a TTL would delete it. */
export function requirePrecision(stored: Precision, configured: Precision): void {
  if (stored === configured) return;
  fail(
    "NOT_CONFIGURED",
    `HEADRACE_TIMESTAMP_PRECISION is ${configured}, but the stored data is in ${stored}. ` +
      `Set it back to ${stored}.`,
  );
}
