import { parseInstant } from "../../../core/calendar.ts";
import { fail, quoted } from "../../../core/errors.ts";
import { addDuration, type Duration, multiplyDuration } from "../../../core/local-time.ts";
import { instantOf } from "../../../core/statement/instant.ts";
import type { Literal, Page } from "../../../core/statement/select.ts";
import type { Model } from "../../../core/tablet.ts";
import { type Precision, TICKS_PER_MS, TIME_MAX } from "../../../core/time.ts";
import {
  after,
  choice,
  many,
  optional,
  phrases,
  refused,
  rule,
  type Syntax,
  token,
  when,
} from "../syntax.ts";

const NANOSECONDS: Readonly<Record<string, bigint>> = {
  ns: 1n,
  us: 1000n,
  ms: 1_000_000n,
  s: 1_000_000_000n,
  m: 60_000_000_000n,
  h: 3_600_000_000_000n,
  d: 86_400_000_000_000n,
  w: 604_800_000_000_000n,
};

const MONTHS: Readonly<Record<string, bigint>> = { mo: 1n, y: 12n };
/** Far beyond any calendar, and exact as a number. */
const MONTHS_MAX = 12_000_000n;

function durationOf(written: string, precision: Precision): Duration {
  let [months, nanoseconds] = [0n, 0n];
  for (const [, amount, unit] of written.toLowerCase().matchAll(/(\d+)(\D+)/g)) {
    months += BigInt(amount) * (MONTHS[unit] ?? 0n);
    nanoseconds += BigInt(amount) * (NANOSECONDS[unit] ?? 0n);
  }
  const tick = NANOSECONDS.ms / TICKS_PER_MS[precision];
  if (nanoseconds % tick === 0n && nanoseconds / tick <= TIME_MAX && months <= MONTHS_MAX) {
    return { months: Number(months), ticks: nanoseconds / tick };
  }
  fail("SQL_SEMANTIC", `The duration ${written} is not a whole 64-bit number of ${precision}.`);
}

export const duration = rule([token("duration")], ({ text }, { precision }) =>
  durationOf(text, precision),
);

const sign = phrases({ "-": "-", "+": "" });

const number = choice(
  rule([token("integer")], ({ text }): Literal => ({ kind: "integer", text })),
  rule([token("decimal")], ({ text }): Literal => ({ kind: "decimal", text })),
);
const infinity = phrases<Literal>({ INFINITY: { kind: "decimal", text: "Infinity" } });

const dateTime = rule([token("date-time")], ({ text }, { precision, zone }): Literal => {
  const iso = text
    .toUpperCase()
    .replace(
      /^(\d+)\D(\d+)\D(\d+)/,
      (_, year: string, month: string, day: string) =>
        `${year}-${month.padStart(2, "0")}-${day.padStart(2, "0")}`,
    );
  const time = parseInstant(iso, precision, zone);
  if (time === null)
    fail(
      "SQL_SEMANTIC",
      `${quoted(text)} is not a date-time that ${precision} precision can hold.`,
    );
  return { kind: "instant", text: time.toString() };
});

/** One token, and so without a sign. */
export function constantSyntax(dialect: Model): Syntax<Literal> {
  const nonFinite = [infinity, phrases<Literal>({ NAN: { kind: "decimal", text: "NaN" } })];
  return choice<Literal>(
    number,
    dateTime,
    rule([token("now")], (_, { now }) => ({ kind: "instant", text: now.toString() })),
    rule([token("string")], ({ text }) => ({ kind: "string", text })),
    rule([token("blob")], ({ text }) => ({ kind: "blob", text })),
    rule(["NULL"], () => ({ kind: "null", text: "null" })),
    rule(["TRUE"], () => ({ kind: "boolean", text: "true" })),
    rule(["FALSE"], () => ({ kind: "boolean", text: "false" })),
    ...(dialect === "tree" ? nonFinite : []),
  );
}

const shift = choice(
  when(
    (peek) => peek(2) === "duration" || peek(2) === "",
    rule([sign, duration], (minus, given) => multiplyDuration(given, minus ? -1 : 1)),
  ),
  refused("+|-|*|/|%", "Arithmetic in place of a plain value", "Write its result."),
);

/** Where no expression may stand: a constant with its sign, or a time plus or minus durations. */
export function literalSyntax(dialect: Model): Syntax<Literal> {
  const signed = rule([sign, choice(number, infinity)], (minus, { kind, text }) => ({
    kind,
    text: minus + text,
  }));
  const cast = when(
    (peek) => peek(2) === "(",
    refused("CAST|TRY_CAST", "CAST in place of a plain value", "Write the value itself."),
  );
  return rule(
    [choice(constantSyntax(dialect), signed, cast), many(shift)],
    (base, shifts, clock): Literal => {
      if (shifts.length === 0) return base;
      const time = shifts.reduce((sum, by) => addDuration(sum, by, clock), instantOf(base, clock));
      return { kind: "instant", text: time.toString() };
    },
  );
}

export const instant = rule([literalSyntax("table")], (literal, clock) =>
  instantOf(literal, clock),
);

/** No result has more rows than the largest safe integer, so a greater count means the same. */
export const count = rule([token("integer")], ({ text }) =>
  text.startsWith("-")
    ? fail("SQL_SEMANTIC", `A count cannot be ${text}.`)
    : Math.min(Number(text), Number.MAX_SAFE_INTEGER),
);

const limit = after(
  "LIMIT",
  choice(
    count,
    rule(["ALL"], () => null),
  ),
);
const offset = rule(["OFFSET", count, optional(phrases({ "ROW|ROWS": true }))], (rows) => rows);

/** LIMIT and OFFSET, in either order. */
export const page = rule(
  [
    optional(
      choice<Page>(
        rule([limit, optional(offset)], (rows, skipped) => ({ limit: rows, offset: skipped ?? 0 })),
        rule([offset, optional(limit)], (skipped, rows) => ({ limit: rows, offset: skipped })),
      ),
    ),
  ],
  (given): Page => given ?? { limit: null, offset: 0 },
);
