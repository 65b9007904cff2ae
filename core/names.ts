import { fail, quoted } from "./errors.ts";
import { NAME_CHARACTERS_MAX } from "./limits.ts";

/** Whether a name can stand, escaped, as one segment of a URL's path. */
function fitsSegment(name: string): boolean {
  return name.length <= NAME_CHARACTERS_MAX && !/^\.{0,2}$|[\p{Cc}\p{Surrogate}]/u.test(name);
}

export function checkName(name: string, what: "group" | "topic"): void {
  if (fitsSegment(name)) return;
  fail(
    "INVALID_REQUEST",
    `${quoted(name)} cannot name a ${what}. Use 1 to ${NAME_CHARACTERS_MAX} printable characters.`,
  );
}

export function checkPipeName(name: string): void {
  if (!fitsSegment(name) || /[/\\]/.test(name)) {
    fail(
      "SQL_SEMANTIC",
      `The pipe name ${quoted(name)} must be 1 to ${NAME_CHARACTERS_MAX} characters without a slash, a backslash or a control character, and not "." or "..".`,
    );
  }
  if (name.startsWith("__")) {
    fail(
      "INVALID_ATTRIBUTE",
      `The pipe name ${quoted(name)} starts with "__", which is kept for system pipes.`,
    );
  }
}
