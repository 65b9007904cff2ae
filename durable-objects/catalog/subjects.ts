/**
 * Which entries of the metadata log make which needless. An entry supersedes an earlier one when
 * whoever replays the log, from any place, ends the same without that one. It does no I/O.
 */

import { type AuthChange, isAuthChange } from "../../core/auth/change.ts";
import type { MetadataEntry } from "../../core/catalog/metadata-log.ts";
import type { Change } from "../../core/catalog/schema.ts";
import type { Deletion } from "../../core/deletion.ts";
import { isUnder } from "../../core/path.ts";
import { joinRanges } from "../../core/rows.ts";
import { compareStamps, OLDEST } from "../../core/stamp.ts";
import { ALL_TIME, covers, loadRange, type TimeRange } from "../../core/time.ts";
import { isRemoving } from "../../storage/removals.ts";

export type Entry = Omit<MetadataEntry, "regions">;

/** What an entry settles: all that lies at or under `path`, for the times in `range`. */
export interface Subject {
  readonly path: readonly string[];
  readonly range: TimeRange;
}

/** A step that only an equal one matches is given as its contents. */
type Path = readonly unknown[];

function pathOfAccounts(change: AuthChange, { stamp }: Entry): Path {
  // A pipe may cut a grant into parts, so one that comes back is known only by its stamp, and stays.
  if ("grantee" in change) return [change.grantee.kind, change.grantee.name, stamp, change];
  if ("role" in change) return ["user", change.user, change];
  const account = [change.kind.endsWith("-user") ? "user" : "role", change.name];
  if (change.kind.startsWith("drop-")) return account;
  return [...account, change.kind === "alter-user" ? change.kind : change];
}

/** A deletion of every series or device has no last step, and so lies above the others. */
function pathOfDeletion(database: string, deletion: Deletion): Path {
  if (deletion.model === "tree") {
    const { patterns } = deletion;
    const owner = ["tree", database, patterns.every((it) => isUnder(it, database))];
    return String(patterns) === `${database}.**` ? owner : [...owner, patterns];
  }
  const { table, clauses, column, devices, forgets } = deletion;
  const owner = ["table", database, table, { column, devices, forgets }];
  if (clauses.length !== 1) return [...owner, clauses];
  return clauses[0].tags.length === 0 ? owner : [...owner, clauses[0].tags];
}

function pathOfSchema(change: Change, { stamp, spares }: Entry): Path | null {
  const databaseOf = (model: string, name: string): Path => ["database", model, name];
  const tableOf = (database: string, name: string): Path => [
    ...databaseOf("table", database),
    [name],
  ];
  switch (change.kind) {
    case "delete":
      return ["delete", spares, change.spares, ...pathOfDeletion(change.database, change.deletion)];
    case "drop-series":
    case "drop-column":
    case "drop-devices":
      return ["drop", spares, change];
    case "set-ttl":
    case "unset-ttl":
      return ["ttl", change.path];
    case "drop-database":
      return databaseOf(change.model, change.database);
    case "create-database":
      return [...databaseOf(change.model, change.database), change];
    case "set-database-ttl":
      return [...databaseOf("table", change.database), change.kind];
    case "drop-table":
      return tableOf(change.database, change.table);
    case "create-table":
      return [...tableOf(change.database, change.schema.name), change];
    case "add-columns":
      return [...tableOf(change.database, change.table), change];
    case "set-table-ttl":
    case "set-view":
      return [...tableOf(change.database, change.table), change.kind];
    case "set-comment":
      return [...tableOf(change.database, change.table), [change.kind, change.column]];
    // Values are converted step by step, so no change of type stands for another.
    case "set-column-type":
      return [...tableOf(change.database, change.table), stamp, change];
    default:
      return null;
  }
}

function rangeOf(change: Change | AuthChange): TimeRange {
  if (change.kind !== "delete") return ALL_TIME;
  const { deletion } = change;
  const parts = deletion.model === "tree" ? [deletion] : deletion.clauses;
  return parts.length > 0 ? parts.map((it) => loadRange(it.range)).reduce(joinRanges) : ALL_TIME;
}

/**
 * Null for an entry that stays for good. The path begins with the site that made the change, since a
 * pipe may carry this site's changes and no other's.
 */
export function subjectOf(entry: Entry): Subject | null {
  const { change, origin } = entry;
  const path = isAuthChange(change) ? pathOfAccounts(change, entry) : pathOfSchema(change, entry);
  if (!path) return null;
  const steps = [origin[0]?.deployment, ...path].map((step) => JSON.stringify(step ?? null));
  return { path: steps, range: rangeOf(change) };
}

/** Against how many a removal holds: see `Removal.isPrivate`. */
const reachOf = ({ removal }: Entry): number => [undefined, "private", "shared"].indexOf(removal);

export function supersedes(later: Entry, earlier: Entry): boolean {
  const [outer, inner] = [subjectOf(later), subjectOf(earlier)];
  if (!outer || !inner || !covers(outer.range, inner.range)) return false;
  if (outer.path.some((step, at) => step !== inner.path[at])) return false;
  if (compareStamps(later.stamp ?? OLDEST, earlier.stamp ?? OLDEST) < 0) return false;
  if (later.isInert && !earlier.isInert) return false;
  if (!isRemoving(earlier.change)) return true;
  // A pipe may carry one kind of removal and not another. A database's drop also names its regions.
  const { kind } = earlier.change;
  return (
    kind !== "drop-database" && later.change.kind === kind && reachOf(later) >= reachOf(earlier)
  );
}
