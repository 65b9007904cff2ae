/** GROUP BY in the tree dialect. */
import { fail } from "../../../core/errors.ts";
import type { Duration } from "../../../core/local-time.ts";
import type {
  Keep,
  Pooling,
  Segments,
  TimeWindows,
  TreeSelect,
} from "../../../core/statement/select.ts";
import {
  after,
  choice,
  list,
  many,
  optional,
  parenthesized,
  phrases,
  rule,
  type Syntax,
  token,
  when,
} from "../syntax.ts";
import { objectName } from "./names.ts";
import { comparison } from "./operators.ts";
import { treeExpression } from "./tree-expression.ts";
import { count, duration, instant } from "./values.ts";

const interval = rule(
  [duration],
  (given): Duration =>
    given.months > 0 || given.ticks > 0n
      ? given
      : fail("SQL_SEMANTIC", "An interval must be longer than 0."),
);

const windows = rule(
  [
    "(",
    phrases({ "[": false, "(": true }),
    instant,
    ",",
    instant,
    phrases({ ")": false, "]": true }),
    ",",
    interval,
    optional(after(",", interval)),
    ")",
  ],
  (isLeftOpen, start, end, isRightClosed, width, step): TimeWindows => {
    if (isLeftOpen !== isRightClosed)
      fail("SQL_SEMANTIC", "A GROUP BY range is [start, end) or (start, end].");
    if (start >= end) fail("SQL_SEMANTIC", "The GROUP BY range must start before it ends.");
    return { kind: "time", start, end, interval: width, step: step ?? width, isLeftOpen };
  },
);

const ignoreNull = choice(
  // IoTDB's manual spells it both ways.
  after("IGNORENULL|IGNORINGNULL =", phrases({ TRUE: true, FALSE: false })),
  rule([token("string"), "=", token("string")], (key, value) =>
    /^ignorenull=(true|false)$/i.test(`${key.text}=${value.text}`)
      ? /^true$/i.test(value.text)
      : fail("SQL_SEMANTIC", "The only option of a GROUP BY is ignoreNull, true or false."),
  ),
);
const ignoresNulls = rule([optional(after(",", ignoreNull))], (given) => given ?? true);

const delta = optional(
  when(
    (peek) => peek(2) === "integer" || peek(2) === "decimal",
    rule([",", choice(token("integer"), token("decimal"))], ({ text }) => Number(text)),
  ),
);

const keep = choice<Keep>(
  rule(["KEEP", comparison, count], (operator, rows) => ({ operator, rows })),
  rule([count], (rows) => ({ operator: "=", rows })),
);

const segments = choice<Segments>(
  rule(["SESSION (", duration, ")"], ({ months, ticks }) =>
    months === 0
      ? { kind: "session", gap: ticks }
      : fail("SQL_SEMANTIC", "A session's gap cannot be in months."),
  ),
  rule(["VARIATION (", treeExpression, delta, ignoresNulls, ")"], (control, given, ignores) => ({
    kind: "variation",
    control,
    delta: given ?? 0,
    ignoresNulls: ignores,
  })),
  rule(
    ["CONDITION (", treeExpression, ",", keep, ignoresNulls, ")"],
    (control, given, ignores) => ({
      kind: "condition",
      control,
      keep: given,
      ignoresNulls: ignores,
    }),
  ),
  rule(["COUNT (", treeExpression, ",", count, ignoresNulls, ")"], (control, rows, ignores) =>
    rows > 0
      ? { kind: "count", control, rows, ignoresNulls: ignores }
      : fail("SQL_SEMANTIC", "GROUP BY COUNT takes at least one row for a group."),
  ),
);

const pooling = choice<Pooling>(
  rule(
    ["LEVEL =", count, many(when((peek) => peek(2) === "integer", after(",", count)))],
    (first, others) => ({ kind: "level", levels: [first, ...others] }),
  ),
  rule(["TAGS", parenthesized(list(objectName))], (keys) => ({ kind: "tags", keys })),
);

type Grouping = Pick<TreeSelect, "groups" | "pooling">;

export const groupBy: Syntax<Grouping> = rule(
  [
    optional(
      after(
        "GROUP BY",
        list(
          choice<TimeWindows | Segments | Pooling>(
            windows,
            after("TIME", windows),
            segments,
            pooling,
          ),
        ),
      ),
    ),
  ],
  (given) => {
    const pools = (given ?? []).filter((it) => it.kind === "level" || it.kind === "tags");
    const groups = (given ?? []).filter((it) => it.kind !== "level" && it.kind !== "tags");
    if (
      pools.length > 1 ||
      groups.length > 1 ||
      (pools[0] && groups[0] && groups[0].kind !== "time")
    ) {
      fail(
        "SQL_SEMANTIC",
        "GROUP BY takes one kind of group, or time windows with either LEVEL or TAGS.",
      );
    }
    return { groups: groups[0] ?? null, pooling: pools[0] ?? null };
  },
);
