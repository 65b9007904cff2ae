import type { StoredRange } from "./time.ts";

/** What a topic or a pipe takes, before discovery narrows it further. Plain JSON. */
export type Selection =
  | {
      readonly model: "tree";
      readonly include: PathSet;
      readonly exclude: PathSet;
      readonly range: StoredRange;
    }
  | {
      readonly model: "table";
      /** Regular expressions over whole names. */
      readonly database: string;
      readonly table: string;
      readonly range: StoredRange;
    };

/** The series that match any wildcard pattern, or whose path starts with any prefix. */
export interface PathSet {
  readonly patterns: readonly string[];
  readonly prefixes: readonly string[];
}

/**
 * Exactly which data someone takes. Selections, discovered names and privileges are all scopes,
 * and combine as such.
 */
export interface Scope {
  /** False only when nothing in the database can be in scope. */
  mayTouch(model: "tree" | "table", database: string): boolean;
  hasSeries(device: string, measurement: string): boolean;
  hasTable(database: string, table: string): boolean;
}
