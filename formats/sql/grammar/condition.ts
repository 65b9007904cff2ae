import type { Expression } from "../../../core/statement/select.ts";
import type { Model } from "../../../core/tablet.ts";
import { after, optional, type Syntax } from "../syntax.ts";
import { tableExpression } from "./table-expression.ts";
import { treeExpression } from "./tree-expression.ts";

/** An optional WHERE clause without subqueries. */
export const WHERE: Readonly<Record<Model, Syntax<Expression | null>>> = {
  tree: optional(after("WHERE", treeExpression)),
  table: optional(after("WHERE", tableExpression(null))),
};
