import { fail, quoted } from "../../core/errors.ts";
import { TEXT_CHARACTERS_MAX } from "../../core/limits.ts";
import type { DataType } from "../../core/tablet.ts";
import { constant } from "../expression/typed.ts";
import { compareValues } from "../order.ts";
import {
  type Compute,
  callOf,
  checkArguments,
  eachRow,
  optionOf,
  requireKind,
  requireOption,
  type ScalarFunction,
  scalar,
} from "./call.ts";
import { matches } from "./patterns.ts";

// Places count from 1 and, as in IoTDB, in UTF-16 units.

export function requireTextLength(length: number): void {
  if (length <= TEXT_CHARACTERS_MAX) return;
  fail("TOO_LARGE", `A function's result has at most ${TEXT_CHARACTERS_MAX} characters.`);
}

function concatenate(...texts: (string | null)[]): string | null {
  const given = texts.filter((text) => text !== null);
  requireTextLength(given.reduce((sum, text) => sum + text.length, 0));
  return given.length === 0 ? null : given.join("");
}

function replace(text: string, old: string, replacement = ""): string {
  const parts = old === "" ? ["", ...text, ""] : text.split(old);
  requireTextLength(text.length + (parts.length - 1) * (replacement.length - old.length));
  return parts.join(replacement);
}

function trim(sides: "left" | "right" | "both"): Compute {
  return (text: string, characters = " \t\n\v\f\r") => {
    const all = [...text];
    const stays = (character: string): boolean => !characters.includes(character);
    if (!all.some(stays)) return "";
    const from = sides === "right" ? 0 : all.findIndex(stays);
    return all.slice(from, sides === "left" ? undefined : all.findLastIndex(stays) + 1).join("");
  };
}

function substring(
  text: string,
  start: number | bigint,
  length: number | bigint = Number.POSITIVE_INFINITY,
): string {
  if (length < 0) fail("SQL_SEMANTIC", `substring() cannot take the length ${length}.`);
  const from = Number(start) - 1;
  return text.slice(Math.max(0, from), Math.max(0, from + Number(length)));
}

export const TABLE_TEXT_FUNCTIONS: Readonly<Record<string, ScalarFunction>> = {
  length: scalar(["bytes"], "INT64", (value: string | Uint8Array) => BigInt(value.length)),
  upper: scalar(["text"], "STRING", (text: string) => text.toUpperCase()),
  lower: scalar(["text"], "STRING", (text: string) => text.toLowerCase()),
  trim: scalar(["text", "text?"], "STRING", trim("both")),
  ltrim: scalar(["text", "text?"], "STRING", trim("left")),
  rtrim: scalar(["text", "text?"], "STRING", trim("right")),
  replace: scalar(["text", "text", "text?"], "STRING", replace),
  substring: scalar(["text", "integer", "integer?"], "STRING", (text: string, start, length) =>
    start > text.length
      ? fail(
          "SQL_SEMANTIC",
          `substring() cannot start at ${start}, past the end of ${quoted(text)}.`,
        )
      : substring(text, start, length),
  ),
  strpos: scalar(["text", "text"], "INT32", (text: string, part: string) => text.indexOf(part) + 1),
  starts_with: scalar(["text", "text"], "BOOLEAN", (text: string, part: string) =>
    text.startsWith(part),
  ),
  ends_with: scalar(["text", "text"], "BOOLEAN", (text: string, part: string) =>
    text.endsWith(part),
  ),
  strcmp: scalar(["text", "text"], "INT32", compareValues),
  regexp_like(args, call) {
    const [text, pattern] = checkArguments(call, args, ["text", "text"]);
    return matches(text, pattern, "whole");
  },
  concat(given, call) {
    if (given.length < 2) fail("SQL_SEMANTIC", `${call.written}() takes at least 2 arguments.`);
    const args = given.map((arg) => requireKind(`${call.written}()`, arg, "text"));
    return callOf("concat", "STRING", args, eachRow("STRING", concatenate, true));
  },
};

/** The tree dialect gives the second text as an option. */
function withOption(
  key: string,
  type: DataType,
  compute: (text: string, option: string) => number | boolean,
): ScalarFunction {
  return (args, call, environment) =>
    scalar(["text", "text"], type, compute)(
      [...checkArguments(call, args, ["text"]), constant("TEXT", requireOption(call, key))],
      call,
      environment,
    );
}

/** As Java's `compareTo`: the difference of the first units that differ, or else of the lengths. */
function difference(a: string, b: string): number {
  for (let at = 0; at < Math.min(a.length, b.length); at++) {
    if (a[at] !== b[at]) return a.charCodeAt(at) - b.charCodeAt(at);
  }
  return a.length - b.length;
}

export const TREE_TEXT_FUNCTIONS: Readonly<Record<string, ScalarFunction>> = {
  length: scalar(["text"], "INT32", (text: string) => text.length),
  upper: scalar(["text"], "TEXT", (text: string) => text.toUpperCase()),
  lower: scalar(["text"], "TEXT", (text: string) => text.toLowerCase()),
  trim: scalar(["text"], "TEXT", trim("both")),
  replace: scalar(["text", "text", "text"], "TEXT", replace),
  substring: scalar(["text", "integer", "integer?"], "TEXT", substring),
  strcmp: scalar(["text", "text"], "INT32", difference),
  string_contains: withOption("s", "BOOLEAN", (text, part) => text.includes(part)),
  startswith: withOption("target", "BOOLEAN", (text, part) => text.startsWith(part)),
  endswith: withOption("target", "BOOLEAN", (text, part) => text.endsWith(part)),
  locate(args, call, environment) {
    const isReverse = optionOf(call, "reverse")?.toLowerCase() === "true";
    const find = withOption("target", "INT32", (text, part) =>
      isReverse ? text.lastIndexOf(part) : text.indexOf(part),
    );
    return find(args, { ...call, name: isReverse ? "locate_last" : "locate" }, environment);
  },
  string_matches: (args, call) =>
    matches(
      checkArguments(call, args, ["text"])[0],
      constant("TEXT", requireOption(call, "regex")),
      "whole",
    ),
  concat(given, call) {
    const series = given.map((arg) => requireKind(`${call.written}()`, arg, "text"));
    const targets = call.options.flatMap(([key, value]) =>
      key.startsWith("target") ? constant("TEXT", value) : [],
    );
    const isBehind = optionOf(call, "series_behind")?.toLowerCase() === "true";
    const join = (...texts: (string | null)[]): string | null => {
      const [own, added] = [texts.slice(0, series.length), texts.slice(series.length)];
      return isBehind ? concatenate(...added, ...own) : concatenate(...own, ...added);
    };
    return callOf("concat", "TEXT", [...series, ...targets], eachRow("TEXT", join, true), {
      detail: isBehind ? "behind" : "",
    });
  },
};
