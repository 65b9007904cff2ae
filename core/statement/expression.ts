/** A value as it was written. Its type is settled only against the column that it meets. */
export interface Literal {
  readonly kind: "null" | "boolean" | "integer" | "decimal" | "string" | "blob" | "instant";
  /**
   * By kind: "null"; "true" or "false"; digits with any minus sign; a number with a point or an
   * exponent, "NaN", "Infinity" or "-Infinity"; the text without its quoting; pairs of hex digits;
   * and, for a bare date-time or `now()`, the timestamp in decimal.
   */
  readonly text: string;
}

export type Comparison = "=" | "!=" | "<" | "<=" | ">" | ">=";

/** A column, or a literal. In the tree model `name` is a pattern, below FROM unless from `root`. */
export type Operand =
  | { readonly kind: "time" }
  | { readonly kind: "column"; readonly name: string }
  | { readonly kind: "literal"; readonly literal: Literal };

/** BETWEEN, IS NOT NULL, NOT IN and NOT LIKE are spelled with "and" and "not". */
export type Condition =
  | { readonly kind: "and" | "or"; readonly terms: readonly Condition[] }
  | { readonly kind: "not"; readonly term: Condition }
  | {
      readonly kind: "compare";
      readonly operator: Comparison;
      readonly left: Operand;
      readonly right: Operand;
    }
  | { readonly kind: "in"; readonly operand: Operand; readonly list: readonly Literal[] }
  | { readonly kind: "is-null"; readonly operand: Operand }
  | {
      readonly kind: "like";
      readonly operand: Operand;
      readonly pattern: string;
      readonly escape: string | null;
    };
