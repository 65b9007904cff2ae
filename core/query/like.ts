import { RE2JS } from "re2js";
import { fail } from "../errors.ts";

/** Matching costs the text's length times, at worst, the pattern's. */
const LIKE_CHARACTERS_MAX = 1000;

/** `%` is any run of characters and `_` any one. RE2 never backtracks. */
export function compileLike(pattern: string, marker: string | null): (text: string) => boolean {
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
