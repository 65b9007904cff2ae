import { type AuthChange, isAuthChange } from "../../core/auth/change.ts";
import type { Change } from "../../core/catalog/schema.ts";
import { isUnder } from "../../core/path.ts";
import { literalPrefixOf } from "../../core/pattern/path-pattern.ts";
import { scopeOfNames } from "../../core/pattern/scope.ts";
import type { TabletHeader } from "../../core/tablet.ts";

/** What a change is about. While the change is parked, all that follows it about the same waits. */
export type Subject =
  | { readonly kind: "accounts" | "templates" }
  | { readonly kind: "series"; readonly patterns: readonly string[] }
  /** A null `table` is the whole database. */
  | { readonly kind: "table"; readonly database: string; readonly table: string | null };

export function subjectOf(change: Change | AuthChange): Subject {
  if (isAuthChange(change)) return { kind: "accounts" };
  if ("template" in change) return { kind: "templates" };
  const series = (patterns: readonly string[]): Subject => ({ kind: "series", patterns });
  switch (change.kind) {
    case "set-ttl":
    case "unset-ttl":
      return series([`${change.path}.**`]);
    case "create-series":
      // A view that the receiver refuses holds back none of its device's data.
      return series(
        change.devices.flatMap(({ device, series: own }) =>
          own.every(({ view }) => view)
            ? own.map(({ name }) => `${device}.${name}`)
            : `${device}.*`,
        ),
      );
    case "alter-series":
      return series([`${change.device}.${change.after.name}`]);
    case "drop-series":
      return series(change.patterns);
    case "create-table":
      return { kind: "table", database: change.database, table: change.schema.name };
    case "delete": {
      const { deletion, database } = change;
      return deletion.model === "tree"
        ? series(deletion.patterns)
        : { kind: "table", database, table: deletion.table };
    }
    default:
      if ("model" in change && change.model === "tree") return series([`${change.database}.**`]);
      return {
        kind: "table",
        database: change.database,
        table: "table" in change ? change.table : null,
      };
  }
}

/** For patterns it errs towards yes, which only makes a change wait that need not. */
export function subjectsOverlap(a: Subject, b: Subject): boolean {
  if (a.kind === "table" && b.kind === "table") {
    return (
      a.database === b.database && (a.table === null || b.table === null || a.table === b.table)
    );
  }
  if (a.kind !== "series" || b.kind !== "series") return a.kind === b.kind;
  const others = b.patterns.map(literalPrefixOf);
  return a.patterns
    .map(literalPrefixOf)
    .some((one) => others.some((other) => isUnder(one, other) || isUnder(other, one)));
}

/** Tells whether a tablet is about any of `subjects`. */
export function heldBy(subjects: readonly Subject[]): (header: TabletHeader) => boolean {
  const patterns = subjects.flatMap((subject) =>
    subject.kind === "series" ? subject.patterns : [],
  );
  const series = scopeOfNames("tree", patterns);
  return (header) =>
    header.model === "tree"
      ? header.columns.some(({ name }) => series.hasSeries(header.device, name))
      : subjects.some((it) =>
          subjectsOverlap(it, { kind: "table", database: header.database, table: header.table }),
        );
}
