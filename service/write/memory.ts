import { KIB, MIB } from "../../core/limits.ts";
import type { Tablet } from "../../core/tablet.ts";
import { type Grant, isolateMemory, refuseForMemory } from "../../platform/budget.ts";

/** The objects of one column, however few its rows: as parsed, as planned, and in its frame. */
const COLUMN_BYTES = 300;
const UNCOUNTED_BYTES = 256 * KIB;

/**
 * Many small tablets take far more memory than their body was given. That shows only once they are
 * parsed, so one such write may overdraw the budget, and those that come meanwhile are refused.
 */
export function holdColumns(tablets: readonly Tablet[]): Grant | undefined {
  const bytes = tablets.reduce((sum, { columns }) => sum + COLUMN_BYTES * (1 + columns.length), 0);
  if (bytes <= UNCOUNTED_BYTES) return undefined;
  const grant = isolateMemory.grant("write").keepAlive();
  if (!grant.tryResize(Math.min(bytes, MIB))) refuseForMemory("This write");
  grant.force(bytes);
  return grant;
}
