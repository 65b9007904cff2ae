import { fail } from "../../core/errors.ts";
import type { Literal } from "../../core/statement/select.ts";
import type { Lexeme } from "./scanner.ts";

export function isMarker({ kind, text }: Lexeme): boolean {
  return kind === "symbol" && text === "?";
}

/** Each `?` becomes one token of its value, so no value is ever read as SQL. */
export function withParameters(
  lexemes: readonly Lexeme[],
  parameters: readonly Literal[],
): Lexeme[] {
  const markers = lexemes.filter(isMarker).length;
  if (markers !== parameters.length) {
    fail(
      "INVALID_REQUEST",
      `The statement has ${markers} of the marker ?, and ${parameters.length} parameters are given.`,
    );
  }
  let next = 0;
  return lexemes.map((lexeme) => {
    if (!isMarker(lexeme)) return lexeme;
    const { kind, text } = parameters[next++];
    if (kind === "instant") return { ...lexeme, kind: "date-time", text };
    return { ...lexeme, kind: kind === "null" || kind === "boolean" ? "name" : kind, text };
  });
}
