import { RE2JS } from "re2js";
import { type ErrorCode, fail, messageOf, quoted } from "../errors.ts";
import { REGEX_CHARACTERS_MAX, REGEX_UNROLLED_MAX } from "../limits.ts";

/** RE2's own ceiling on the product of nested counts. */
const REPEATS_MAX = 1000;
/** Matching takes at most this many steps for each character of a name. */
const REGEX_INSTRUCTIONS_MAX = 20_000;

export const ANY_NAME = ".*";

/** As if every count applied to the whole text, so never less than the truth. */
function unrolledLength(source: string): number {
  let repeats = 1;
  for (const [, least, most] of source.matchAll(/\{(\d+)(?:,(\d*))?\}/g)) {
    repeats = Math.min(REPEATS_MAX, repeats * Math.max(1, Number(most || least)));
  }
  return source.length * repeats;
}

/**
 * A test of whole names, or of any part of one, in linear time. `blame` says how a bad expression is refused: its
 * `subject` opens the message.
 */
export function compileRegex(
  source: string,
  blame: { code: ErrorCode; subject: string } = {
    code: "INVALID_VALUE",
    subject: "The regular expression",
  },
  extent: "whole" | "part" = "whole",
): (name: string) => boolean {
  if (source === ANY_NAME) return () => true;
  const refuse = (cause: string): never =>
    fail(blame.code, `${blame.subject} ${quoted(source)} cannot be used: ${cause}.`);
  if (source.length > REGEX_CHARACTERS_MAX) {
    refuse(`it has more than ${REGEX_CHARACTERS_MAX} characters`);
  }
  const tooLarge = "it repeats too much; simplify it";
  if (unrolledLength(source) > REGEX_UNROLLED_MAX) refuse(tooLarge);
  let regex: RE2JS;
  try {
    regex = RE2JS.compile(source, RE2JS.DOTALL);
  } catch (error) {
    return refuse(
      `${quoted(messageOf(error))}. The syntax is RE2's, without look-around or back-references`,
    );
  }
  if (regex.programSize() > REGEX_INSTRUCTIONS_MAX) refuse(tooLarge);
  return (name) => (extent === "whole" ? regex.testExact(name) : regex.test(name));
}
