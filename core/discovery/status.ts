import type { MalformedName } from "./names.ts";

export interface DiscoveryStatus {
  /** What the last good round listed, which is what is followed. */
  readonly names: readonly string[];
  readonly malformed: readonly MalformedName[];
  /** Null when the last round succeeded. */
  readonly lastError: string | null;
  /** In epoch milliseconds. */
  readonly lastSuccessAt: number;
}
