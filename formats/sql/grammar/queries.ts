import type { Select } from "../../../core/statement/select.ts";
import type { Statement } from "../../../core/statement.ts";
import type { Model } from "../../../core/tablet.ts";
import { checkZone } from "../../../core/zone.ts";
import { choice, flag, phrases, rule, type Syntax } from "../syntax.ts";
import { text } from "./names.ts";
import { tableSelect } from "./table-select.ts";
import { treeSelect } from "./tree-select.ts";

export function queryStatements(dialect: Model): Syntax<Statement>[] {
  const select: Syntax<Select> = dialect === "tree" ? treeSelect : tableSelect;
  return [
    select,
    rule(["EXPLAIN", flag("ANALYZE"), flag("VERBOSE"), select], (analyzes, _, explained) => ({
      kind: "explain",
      select: explained,
      analyzes,
    })),
    rule(["SET TIME ZONE", choice(text, phrases({ LOCAL: null }))], (zone) => ({
      kind: "set-time-zone",
      zone: zone === null ? null : checkZone(zone),
    })),
  ];
}
