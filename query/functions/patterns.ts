/** LIKE and regular expressions, on RE2, which never backtracks. */
import { RE2JS } from "re2js";
import { fail } from "../../core/errors.ts";
import { LIKE_CHARACTERS_MAX } from "../../core/limits.ts";
import { compileRegex } from "../../core/pattern/regex.ts";
import type { Typed } from "../expression/typed.ts";
import { callOf, constantArgument, type Environment, eachRow, requireKind } from "./call.ts";

type Matcher = (text: string) => boolean;

/** `%` is any run of characters and `_` any one. */
export function compileLike(pattern: string, marker: string | null): Matcher {
  if (pattern.length > LIKE_CHARACTERS_MAX) {
    fail("SQL_SEMANTIC", `A LIKE pattern has at most ${LIKE_CHARACTERS_MAX} characters.`);
  }
  const characters = [...pattern];
  let source = "";
  for (let at = 0; at < characters.length; at++) {
    const character = characters[at];
    if (character === marker) {
      if (!["%", "_", marker].includes(characters[++at])) {
        fail("SQL_SEMANTIC", "In a LIKE pattern, %, _ or itself must follow the escape character.");
      }
      source += RE2JS.quote(characters[at]);
    } else if (character === "%") source += ".*";
    else source += character === "_" ? "." : RE2JS.quote(character);
  }
  const compiled = RE2JS.compile(source, RE2JS.DOTALL);
  return (text) => compiled.matches(text);
}

function matching(
  name: string,
  given: readonly Typed[],
  compile: (pattern: string) => Matcher,
  detail: string,
): Typed {
  const args = given.map((arg) => requireKind(name.toUpperCase(), arg, "text"));
  const [, pattern] = args;
  // A constant is compiled now, so that a bad one is refused even where there are no rows.
  let last =
    pattern.kind === "constant" && typeof pattern.value === "string"
      ? { source: pattern.value, test: compile(pattern.value) }
      : undefined;
  const test = (text: string, source: string): boolean => {
    if (last?.source !== source) last = { source, test: compile(source) };
    return last.test(text);
  };
  return callOf(name, "BOOLEAN", args, eachRow("BOOLEAN", test), { detail });
}

export function like(
  text: Typed,
  pattern: Typed,
  given: Typed | undefined,
  { dialect }: Environment,
): Typed {
  const fallback = dialect === "tree" ? "\\" : null;
  const marker = given
    ? (constantArgument("ESCAPE", requireKind("ESCAPE", given, "text")) as string)
    : fallback;
  if (marker !== null && [...marker].length !== 1)
    fail("SQL_SEMANTIC", "ESCAPE takes one character.");
  return matching("like", [text, pattern], (source) => compileLike(source, marker), marker ?? "");
}

export function matches(text: Typed, pattern: Typed, extent: "whole" | "part"): Typed {
  const blame = { code: "SQL_SEMANTIC", subject: "The regular expression" } as const;
  return matching(
    "regexp",
    [text, pattern],
    (source) => compileRegex(source, blame, extent),
    extent,
  );
}
