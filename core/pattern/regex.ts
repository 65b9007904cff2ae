import { RE2JS } from "re2js";
import { type ErrorCode, fail, messageOf, quoted } from "../errors.ts";

/** Compiling takes time in proportion to the text, up to a thousandfold through `{n}`. */
const REGEX_CHARACTERS_MAX = 4096;
/** Matching takes at most this many steps for each character of a name. */
const REGEX_INSTRUCTIONS_MAX = 20_000;

export const ANY_NAME = ".*";

/**
 * A test of whole names, in linear time. `blame` says how a bad expression is refused: its
 * `subject` opens the message.
 */
export function compileRegex(
  source: string,
  blame: { code: ErrorCode; subject: string } = {
    code: "INVALID_VALUE",
    subject: "The regular expression",
  },
): (name: string) => boolean {
  if (source === ANY_NAME) return () => true;
  const refuse = (cause: string): never =>
    fail(blame.code, `${blame.subject} ${quoted(source)} cannot be used: ${cause}.`);
  if (source.length > REGEX_CHARACTERS_MAX) {
    refuse(`it has more than ${REGEX_CHARACTERS_MAX} characters`);
  }
  let regex: RE2JS;
  try {
    regex = RE2JS.compile(source, RE2JS.DOTALL);
  } catch (error) {
    return refuse(
      `${quoted(messageOf(error))}. The syntax is RE2's, without look-around or back-references`,
    );
  }
  if (regex.programSize() > REGEX_INSTRUCTIONS_MAX) refuse("it repeats too much; simplify it");
  return (name) => regex.testExact(name);
}
