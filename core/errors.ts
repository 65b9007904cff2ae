/** Programs branch on these codes, so none is ever renamed. `workers/` maps them to statuses. */
export type ErrorCode =
  | "INVALID_REQUEST"
  | "INVALID_VALUE"
  | "INVALID_PATH"
  | "INVALID_ATTRIBUTE"
  | "INVALID_FILE"
  | "SQL_SYNTAX"
  | "SQL_SEMANTIC"
  | "NOT_SUPPORTED"
  | "TYPE_MISMATCH"
  | "CATEGORY_MISMATCH"
  | "OUTSIDE_TTL"
  | "IMPLAUSIBLE_TIME"
  | "PRECISION_MISMATCH"
  | "INDEX_UNAVAILABLE"
  | "TOO_MANY_ROWS"
  | "ARITHMETIC_ERROR"
  | "QUERY_TIMEOUT"
  | "QUERY_CANCELLED"
  | "DISCOVERY_FAILED"
  | "CREDENTIALS_MISSING"
  | "CREDENTIALS_WRONG"
  | "PERMISSION_DENIED"
  | "ROUTE_NOT_FOUND"
  | "DATABASE_NOT_FOUND"
  | "TABLE_NOT_FOUND"
  | "COLUMN_NOT_FOUND"
  | "SERIES_NOT_FOUND"
  | "TEMPLATE_NOT_FOUND"
  | "TOPIC_NOT_FOUND"
  | "SUBSCRIPTION_NOT_FOUND"
  | "PIPE_NOT_FOUND"
  | "USER_NOT_FOUND"
  | "ROLE_NOT_FOUND"
  | "TOKEN_NOT_FOUND"
  | "FILE_NOT_FOUND"
  | "REPLICA_NOT_FOUND"
  | "DATABASE_EXISTS"
  | "TABLE_EXISTS"
  | "COLUMN_EXISTS"
  | "SERIES_EXISTS"
  | "PATH_CONFLICT"
  | "TEMPLATE_EXISTS"
  | "TEMPLATE_IN_USE"
  | "TOPIC_EXISTS"
  | "TOPIC_IN_USE"
  | "GROWTH_UNDER_WAY"
  | "PIPE_EXISTS"
  | "USER_EXISTS"
  | "ROLE_EXISTS"
  | "IDEMPOTENCY_CONFLICT"
  | "SEQUENCE_EXPIRED"
  | "STREAM_MISMATCH"
  | "TOO_LARGE"
  | "OVERLOADED"
  | "TOO_MANY_FAILED_LOGINS"
  | "UNAVAILABLE"
  | "DISK_FULL"
  | "NOT_CONFIGURED"
  | "NEWER_FORMAT"
  | "DATA_DAMAGED"
  | "INTERNAL";

const RETRYABLE: readonly ErrorCode[] = [
  "OVERLOADED",
  "TOO_MANY_FAILED_LOGINS",
  "UNAVAILABLE",
  "DISK_FULL",
  "NEWER_FORMAT",
];

export type ErrorDetails = Readonly<Record<string, string | number | boolean | null>>;

/** An expected failure. Its message names the cause and, where there is one, the remedy. */
export class HeadraceError extends Error {
  override readonly name = "HeadraceError";
  readonly code: ErrorCode;
  readonly details: ErrorDetails | undefined;

  constructor(code: ErrorCode, message: string, details?: ErrorDetails) {
    super(message);
    this.code = code;
    this.details = details;
  }

  get retryable(): boolean {
    return RETRYABLE.includes(this.code);
  }
}

export function fail(code: ErrorCode, message: string, details?: ErrorDetails): never {
  throw new HeadraceError(code, message, details);
}

export function hasCode(error: unknown, ...codes: readonly ErrorCode[]): error is HeadraceError {
  return error instanceof HeadraceError && codes.includes(error.code);
}

/** Trips on a bug of ours, never on bad input. */
export function assert(condition: unknown, invariant: string): asserts condition {
  if (!condition) throw new Error(`Broken invariant: ${invariant}`);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

const QUOTED_CHARACTERS_MAX = 200;

/** A user's text as it goes into a message: delimited, on one line, and of bounded length. */
export function quoted(text: string): string {
  const cut = text.length > QUOTED_CHARACTERS_MAX;
  return JSON.stringify(cut ? `${text.slice(0, QUOTED_CHARACTERS_MAX)}…` : text);
}

/** An error loses its class across RPC, so expected failures cross it as plain data. */
export type Outcome<T> =
  { ok: true; value: T } | { ok: false; code: ErrorCode; message: string; details?: ErrorDetails };

export async function outcomeOf<T>(work: () => T | Promise<T>): Promise<Outcome<T>> {
  try {
    return { ok: true, value: await work() };
  } catch (error) {
    if (!(error instanceof HeadraceError)) throw error;
    return { ok: false, code: error.code, message: error.message, details: error.details };
  }
}

export function unwrap<T>(outcome: Outcome<T>): T {
  return outcome.ok ? outcome.value : fail(outcome.code, outcome.message, outcome.details);
}

export function isDamage(error: unknown): error is HeadraceError {
  return error instanceof HeadraceError && error.code === "DATA_DAMAGED";
}

const ADVICE = "from a newer release. Deploy that release again, or a later one.";

/**
 * Refuses a stored form that is newer than this release knows, as after a rollback. It is not
 * damage, which may be passed over, and not the caller's fault, which would end its retries.
 */
export function requireFormat(what: string, found: number, known: number): void {
  if (found > known) fail("NEWER_FORMAT", `${what} has format ${found}, ${ADVICE}`);
}

/** The refusal in an error that has lost its class, as one from an object's constructor has. */
export function newerFormatIn(error: unknown): HeadraceError | null {
  const message = messageOf(error).replace(/^\w*Error: /, "");
  return message.endsWith(ADVICE) ? new HeadraceError("NEWER_FORMAT", message) : null;
}

/** The same failure under another of IoTDB's status codes, which only IoTDB's own protocols show. */
export function withIotdbCode(
  { code, message, details }: HeadraceError,
  iotdbCode: number,
): HeadraceError {
  return new HeadraceError(code, message, { ...details, iotdbCode });
}

export function isBadCell(error: unknown): error is HeadraceError {
  return hasCode(error, "INVALID_VALUE");
}
