import { HeadraceError, messageOf } from "../../core/errors.ts";

export type LogFields = Readonly<Record<string, string | number | boolean | null | undefined>>;

/** One line of JSON, so that users' text in a field cannot pass for another line. */
export function logFailure(event: string, error: unknown, fields: LogFields = {}): void {
  const expected = error instanceof HeadraceError;
  console.error(
    JSON.stringify({
      level: expected ? "warn" : "error",
      event,
      ...fields,
      code: expected ? error.code : "INTERNAL",
      message: messageOf(error),
      stack: !expected && error instanceof Error ? error.stack : undefined,
    }),
  );
}
