/** Adds to an error where in its statement the cause lies, for an editor to mark. */
import { HeadraceError } from "../../core/errors.ts";
import type { Model } from "../../core/tablet.ts";
import { type Lexeme, positionOf, scan } from "./scanner.ts";

export function withPlace(
  { code, message, details }: HeadraceError,
  sql: string,
  { start, end }: { readonly start: number; readonly end: number },
): HeadraceError {
  const place = { ...positionOf(sql, start), length: end - start };
  return new HeadraceError(code, message, { ...place, ...details });
}

/**
 * For an error about an unknown name, which it gives in `details`. A parsed statement keeps no
 * positions, so this looks for the first use of that name in the role that the error is about.
 */
export function withPlaceOfName(error: unknown, sql: string, dialect: Model): unknown {
  if (!(error instanceof HeadraceError)) return error;
  const { name, qualifier } = error.details ?? {};
  if (typeof name !== "string") return error;
  const lexemes = scan(sql, dialect);
  const spells = (lexeme: Lexeme | undefined, wanted: unknown): boolean =>
    lexeme?.kind !== "string" && lexeme?.text.toLowerCase() === String(wanted).toLowerCase();
  const uses = lexemes.flatMap((lexeme, at) => (spells(lexeme, name) ? at : []));
  const hasRole = (at: number): boolean => {
    const isCall = spells(lexemes[at + 1], "(");
    if (error.code === "NOT_SUPPORTED") return isCall;
    if (error.code === "DATABASE_NOT_FOUND") return spells(lexemes[at + 1], ".");
    if (error.code !== "COLUMN_NOT_FOUND")
      return ["from", "join", "."].some((word) => spells(lexemes[at - 1], word));
    if (qualifier !== undefined) return spells(lexemes[at - 2], qualifier);
    return !isCall && !spells(lexemes[at - 1], ".") && !spells(lexemes[at - 1], "as");
  };
  const found = lexemes[uses.find(hasRole) ?? uses[0]];
  return found ? withPlace(error, sql, found) : error;
}
