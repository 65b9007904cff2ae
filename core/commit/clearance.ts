/** What a reader keeps by itself was read under privileges that its user may since have lost. */
import { readScope } from "../auth/checks.ts";
import { liesWithin, type Permission, type Principal } from "../auth/grants.ts";
import type { Scope } from "../selection.ts";

/** The privileges to read data that a user had at some moment. Plain JSON. */
export type Clearance = readonly Permission[];

const READING = ["READ_DATA", "WRITE_DATA", "SELECT"];
const OF_ROOT: Clearance = [
  { model: "tree", privilege: "READ_DATA", pattern: "root.**" },
  { model: "table", privilege: "SELECT", database: null, table: null },
];

export function clearanceOf({ root, grants }: Principal): Clearance {
  return root ? OF_ROOT : grants.filter(({ privilege }) => READING.includes(privilege));
}

/**
 * What content that was read under `clearance` must be cut down to; null while nothing is lost.
 * Cutting always would not do, since a processor's output may have names that no grant covers.
 */
export function scopeSince(clearance: Clearance | undefined, principal: Principal): Scope | null {
  const now = clearanceOf(principal);
  const isLost = (had: Permission): boolean => !now.some((has) => liesWithin(had, has));
  return clearance?.some(isLost) ? readScope(principal) : null;
}
