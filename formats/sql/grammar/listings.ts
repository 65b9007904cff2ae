/** SHOW and COUNT of series, devices and nodes. */
import { fail, hasCode } from "../../../core/errors.ts";
import type { SchemaFilter, Statement } from "../../../core/statement.ts";
import { loadRange } from "../../../core/time.ts";
import { treeDeletion } from "../deletion.ts";
import {
  after,
  choice,
  flag,
  optional,
  parenthesized,
  phrases,
  rule,
  type Syntax,
  when,
} from "../syntax.ts";
import { WHERE } from "./condition.ts";
import { label } from "./labels.ts";
import { dataType, optionalPattern, text } from "./names.ts";
import { count, page } from "./values.ts";

const FILTERS: Readonly<Record<string, string>> = {
  series: "TIMESERIES CONTAINS, DATATYPE =, TAGS(key) = or CONTAINS",
  devices: "DEVICE CONTAINS, TEMPLATE =, != or IS NULL",
};

const ofSeries = choice<SchemaFilter>(
  rule(["TIMESERIES CONTAINS", text], (contains) => ({ kind: "path", contains })),
  rule(["DATATYPE =|==", dataType], (type) => ({ kind: "type", type })),
  rule(
    ["TAGS", parenthesized(label), phrases({ "=|==": true, CONTAINS: false }), label],
    (key, isExact, value) => ({
      kind: "tag",
      key,
      value,
      isExact,
    }),
  ),
);

const ofDevices = choice<SchemaFilter>(
  rule(["DEVICE CONTAINS", text], (contains) => ({ kind: "path", contains })),
  rule(["TEMPLATE IS", flag("NOT"), "NULL"], (not) => ({
    kind: "template",
    name: null,
    isEqual: !not,
  })),
  rule(["TEMPLATE", phrases({ "=|==": true, "!=|<>": false }), label], (isEqual, name) => ({
    kind: "template",
    name,
    isEqual,
  })),
);

/** One of `own`, which start with `words`, or else a condition on the time. */
function filterOf(
  what: keyof typeof FILTERS,
  words: string[],
  own: Syntax<SchemaFilter>,
): Syntax<SchemaFilter | null> {
  const given = optional(when((peek) => words.includes(peek(2)), after("WHERE", own)));
  return rule([given, WHERE.tree], (filter, where, clock): SchemaFilter | null => {
    if (!where) return filter;
    try {
      const times = treeDeletion([], where, clock);
      if (!filter && times.model === "tree") return { kind: "time", range: loadRange(times.range) };
    } catch (error) {
      if (!hasCode(error, "SQL_SEMANTIC")) throw error;
    }
    fail(
      "SQL_SEMANTIC",
      `The WHERE of ${what} is one interval of time, or one of ${FILTERS[what]}.`,
    );
  });
}

const seriesFilter = filterOf("series", ["TIMESERIES", "DATATYPE", "TAGS"], ofSeries);
const deviceFilter = filterOf("devices", ["DEVICE", "TEMPLATE"], ofDevices);
const order = rule(
  [
    optional(
      after("ORDER BY TIMESERIES", optional(phrases({ ASC: "ascending", DESC: "descending" }))),
    ),
  ],
  (given) => given ?? "ascending",
);

export const listingStatements: Syntax<Statement>[] = [
  rule(
    ["SHOW TIMESERIES", optionalPattern, seriesFilter, order, page],
    (pattern, filter, direction, rows) => ({
      kind: "show-series",
      pattern,
      filter,
      order: direction,
      ...rows,
    }),
  ),
  rule(
    ["SHOW LATEST TIMESERIES", optionalPattern, seriesFilter, page],
    (pattern, filter, rows) => ({
      kind: "show-series",
      pattern,
      filter,
      order: "latest",
      ...rows,
    }),
  ),
  rule(["SHOW VIEW", optionalPattern, seriesFilter, page], (pattern, filter, rows) => ({
    kind: "show-series-views",
    pattern,
    filter,
    ...rows,
  })),
  rule(
    [
      "SHOW DEVICES",
      optionalPattern,
      optional(phrases({ "WITH DATABASE": true, "WITH STORAGE GROUP": true })),
      deviceFilter,
      page,
    ],
    (pattern, withDatabase, filter, rows) => ({
      kind: "show-devices",
      pattern,
      filter,
      withDatabase: withDatabase !== null,
      ...rows,
    }),
  ),
  rule(
    ["COUNT TIMESERIES", optionalPattern, seriesFilter, optional(after("GROUP BY LEVEL =", count))],
    (pattern, filter, level) => ({ kind: "count-series", pattern, filter, level }),
  ),
  rule(["COUNT DEVICES", optionalPattern, deviceFilter], (pattern, filter) => ({
    kind: "count-devices",
    pattern,
    filter,
  })),
  rule(["SHOW CHILD PATHS", optionalPattern], (pattern) => ({ kind: "show-child-paths", pattern })),
  rule(["SHOW CHILD NODES", optionalPattern], (pattern) => ({ kind: "show-child-nodes", pattern })),
  rule(["COUNT NODES", optionalPattern, "LEVEL =", count], (pattern, level) => ({
    kind: "count-nodes",
    pattern,
    level,
  })),
];
