import { HeadraceError, hasCode } from "../../core/errors.ts";

/** The same failure under another of IoTDB's status codes, which only its REST routes show. */
export function withIotdbCode(
  { code, message, details }: HeadraceError,
  iotdbCode: number,
): HeadraceError {
  return new HeadraceError(code, message, { ...details, iotdbCode });
}

export function isBadCell(error: unknown): error is HeadraceError {
  return hasCode(error, "INVALID_VALUE");
}
