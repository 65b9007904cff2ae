/** The alias, the tags and the attributes of a series or a view. */

import type { Labels, SeriesEdit } from "../../../core/catalog/series-edit.ts";
import { fail } from "../../../core/errors.ts";
import { canonicalMeasurement, nodeOf } from "../../../core/path.ts";
import { isWellFormed } from "../../utf8.ts";
import {
  after,
  choice,
  list,
  optional,
  parenthesized,
  rule,
  type Syntax,
  when,
} from "../syntax.ts";
import { measurement, requireDistinct, text } from "./names.ts";
import { propertyValue } from "./properties.ts";

export const alias = choice(
  measurement,
  rule([text], (written) => canonicalMeasurement(nodeOf(written))),
);

/** A key or a value. */
export const label = rule([propertyValue], (written) =>
  isWellFormed(written) && written !== "__proto__"
    ? written
    : fail("SQL_SEMANTIC", "A tag or an attribute must be well-formed Unicode, and not __proto__."),
);

const pairs = rule([list(rule([label, "=", label], (key, value) => [key, value]))], (given) => {
  requireDistinct(
    given.map(([key]) => key),
    "key",
  );
  return Object.fromEntries(given) as Record<string, string>;
});

export const labelClauses = rule(
  [
    optional(after("TAGS", parenthesized(pairs))),
    optional(after("ATTRIBUTES", parenthesized(pairs))),
  ],
  (tags, attributes): Labels => {
    requireDistinct([...Object.keys(tags ?? {}), ...Object.keys(attributes ?? {})], "key");
    return { ...(tags && { tags }), ...(attributes && { attributes }) };
  },
);

/** What ALTER can do to them. `settings` are what else may follow its SET. */
export function labelEdits(...settings: Syntax<SeriesEdit>[]): Syntax<SeriesEdit>[] {
  const values = when(
    (peek) => peek(2) === "=",
    rule([pairs], (given): SeriesEdit => ({ kind: "set", values: given })),
  );
  return [
    after("SET", choice(values, ...settings)),
    rule(["RENAME", label, "TO", label], (from, to) => ({ kind: "rename", from, to })),
    rule(["DROP", list(label)], (keys) => ({ kind: "drop", keys })),
    rule(["ADD TAGS", pairs], (tags) => ({ kind: "add", tags })),
    rule(["ADD ATTRIBUTES", pairs], (attributes) => ({ kind: "add", attributes })),
    rule(["UPSERT", optional(after("ALIAS =", alias)), labelClauses], (given, labels) => ({
      kind: "upsert",
      ...(given !== null && { alias: given }),
      ...labels,
    })),
  ];
}
