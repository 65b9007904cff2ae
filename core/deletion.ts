import type { StoredRange } from "./time.ts";

/** Selects the rows in `range` of the devices whose tags equal all of `tags`. */
export interface DeletionClause {
  readonly tags: readonly (readonly [name: string, value: string | null])[];
  readonly range: StoredRange;
}

/** Removes what was written before it in its region's log, and nothing written after. */
export type Deletion =
  | {
      readonly model: "tree";
      /** Canonical patterns over full series paths. */
      readonly patterns: readonly string[];
      readonly range: StoredRange;
    }
  | {
      readonly model: "table";
      readonly database: string;
      readonly table: string;
      /** A row goes when any clause selects it. */
      readonly clauses: readonly DeletionClause[];
      /** When set, only this FIELD's or ATTRIBUTE's cells go, and the rows stay. */
      readonly column?: string;
      /** When set, the devices go too, with their attributes: the table is being dropped. */
      readonly devices?: true;
      /** When set, the devices that the clauses select go too, with their attributes. */
      readonly forgets?: true;
    };
