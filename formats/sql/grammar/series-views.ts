/** Views of the tree model, each of which is a series. */
import type { Statement } from "../../../core/statement.ts";
import { choice, list, rule, type Syntax } from "../syntax.ts";
import { labelEdits } from "./labels.ts";
import { exactPath, pattern } from "./names.ts";
import { alterSeries } from "./series.ts";

export const seriesViewStatements: Syntax<Statement>[] = [
  rule(["ALTER VIEW", exactPath, choice(...labelEdits())], (path, edit) =>
    alterSeries([path], edit, { ofView: true }),
  ),
  rule(["DELETE|DROP VIEW", list(pattern)], (patterns) => ({
    kind: "drop-series-views",
    patterns,
  })),
];
