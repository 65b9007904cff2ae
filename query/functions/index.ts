/** The scalar functions of each dialect. */
import { closest, distance } from "fastest-levenshtein";
import { fail, quoted } from "../../core/errors.ts";
import { DATA_TYPES, type Model } from "../../core/tablet.ts";
import { AGGREGATES } from "../aggregates/index.ts";
import { constant, logic, type Typed } from "../expression/typed.ts";
import { WINDOW_FUNCTIONS } from "../windows/functions.ts";
import { BYTE_FUNCTIONS } from "./bytes.ts";
import {
  callOf,
  checkArguments,
  type Environment,
  eachRow,
  type Invocation,
  requireOption,
  type ScalarFunction,
} from "./call.ts";
import { cast } from "./cast.ts";
import { compare } from "./comparison.ts";
import { CONDITIONAL_FUNCTIONS } from "./conditional.ts";
import { format } from "./format.ts";
import { MATH_FUNCTIONS, TABLE_MATH_FUNCTIONS, TREE_MATH_FUNCTIONS } from "./math.ts";
import { diff, STEP_FUNCTIONS } from "./sequence.ts";
import { TABLE_TEXT_FUNCTIONS, TREE_TEXT_FUNCTIONS } from "./text.ts";
import { TIME_FUNCTIONS } from "./time.ts";

/** Whether a series lies within the bounds that options give. */
function within(...bounds: (readonly [operator: ">=" | "<=", option: string])[]): ScalarFunction {
  return (args, call, clock) => {
    const [value] = checkArguments(call, args, ["number"]);
    const boundOf = (key: string): Typed =>
      cast(constant("TEXT", requireOption(call, key)), "DOUBLE", clock);
    return logic(
      "and",
      bounds.map(([operator, key]) => compare(operator, value, boundOf(key), clock)),
    );
  };
}

const fixedValue: ScalarFunction = (args, call, clock) => {
  const written = requireOption(call, "type");
  const type =
    DATA_TYPES.find((it) => it === written.toUpperCase()) ??
    fail("SQL_SEMANTIC", `${quoted(written)} is not a type.`);
  const value = cast(constant("TEXT", requireOption(call, "value")), type, clock);
  return callOf(
    "const",
    type,
    [value, ...checkArguments(call, args, ["any"])],
    eachRow(type, (it) => it),
  );
};

const SCALARS: Readonly<Record<Model, ReadonlyMap<string, ScalarFunction>>> = {
  tree: new Map(
    Object.entries({
      ...MATH_FUNCTIONS,
      ...TREE_MATH_FUNCTIONS,
      ...TREE_TEXT_FUNCTIONS,
      ...STEP_FUNCTIONS,
      diff,
      const: fixedValue,
      on_off: within([">=", "threshold"]),
      in_range: within([">=", "lower"], ["<=", "upper"]),
    }),
  ),
  table: new Map(
    Object.entries({
      ...MATH_FUNCTIONS,
      ...TABLE_MATH_FUNCTIONS,
      ...TABLE_TEXT_FUNCTIONS,
      ...BYTE_FUNCTIONS,
      ...TIME_FUNCTIONS,
      ...CONDITIONAL_FUNCTIONS,
      diff,
      format,
    }),
  ),
};

export function functionsOf(
  dialect: Model,
): { name: string; kind: "scalar" | "aggregate" | "window" }[] {
  const windows = dialect === "table" ? [...WINDOW_FUNCTIONS.keys()] : [];
  return [
    ...Array.from(SCALARS[dialect].keys(), (name) => ({ name, kind: "scalar" as const })),
    ...Array.from(AGGREGATES[dialect].keys(), (name) => ({ name, kind: "aggregate" as const })),
    ...windows.map((name) => ({ name, kind: "window" as const })),
  ];
}

/** What each dialect writes for a name from the other, or from other databases. */
const COUNTERPARTS: Readonly<Record<Model, Readonly<Record<string, string>>>> = {
  tree: {
    min: "min_value(x)",
    max: "max_value(x)",
    first: "first_value(x)",
    last: "last_value(x)",
    starts_with: "startswith(x, 'target'='…')",
    ends_with: "endswith(x, 'target'='…')",
    strpos: "locate(x, 'target'='…')",
    regexp_like: "x REGEXP '…'",
    date_bin: "GROUP BY ([start, end), interval)",
    date_bin_gapfill: "GROUP BY ([start, end), interval)",
    top_k: "ORDER BY x DESC LIMIT k",
    bottom_k: "ORDER BY x LIMIT k",
  },
  table: {
    min_value: "min(x)",
    max_value: "max(x)",
    min_time: "first_by(time, x)",
    max_time: "last_by(time, x)",
    count_time: "count(*)",
    startswith: "starts_with(x, prefix)",
    endswith: "ends_with(x, suffix)",
    locate: "strpos(x, part)",
    string_matches: "regexp_like(x, pattern)",
    difference: "diff(x)",
    date_trunc: "date_bin(interval, time)",
    time_bucket: "date_bin(interval, time)",
    substr: "substring(x, start, length)",
  },
};

/** Those of IoTDB's own functions that we do not have. */
const LEFT_OUT =
  /^(m4|equal_size_bucket_\w+|(non_)?zero_(count|duration)|master_repair|forecast|[lr]pad|hmac_\w+|xxhash64|murmur3|spooky_\w+|(to|from)_(base32|\w+_(32|64)))$/;

const TYPO_DISTANCE_MAX = 2;

function hintFor(name: string, dialect: Model): string {
  const other = dialect === "tree" ? "table" : "tree";
  if (Object.hasOwn(COUNTERPARTS[dialect], name))
    return `In this dialect, write ${COUNTERPARTS[dialect][name]}.`;
  if (LEFT_OUT.test(name)) return "It is one of IoTDB's that are not supported.";
  if (functionsOf(other).some((it) => it.name === name))
    return `It belongs to the ${other} dialect.`;
  const near = closest(
    name,
    functionsOf(dialect).map((it) => it.name),
  );
  const isTypo = distance(name, near) <= Math.min(TYPO_DISTANCE_MAX, name.length / 3);
  return isTypo
    ? `Did you mean ${near}()?`
    : "User-defined functions are not supported. SHOW FUNCTIONS lists what is.";
}

export function callScalar(
  call: Invocation,
  args: readonly Typed[],
  environment: Environment,
): Typed {
  const { dialect } = environment;
  const known = SCALARS[dialect].get(call.name);
  if (known) return known(args, call, environment);
  fail(
    "NOT_SUPPORTED",
    `The ${dialect} dialect has no function ${call.written}(). ${hintFor(call.name, dialect)}`,
    { name: call.name },
  );
}
