import type { MiddlewareHandler } from "hono";
import type { ErrorCode, HeadraceError } from "../../core/errors.ts";
import { IOTDB_CODE_HEADER } from "../../core/gateway.ts";
import { errorJson } from "../../formats/json/error.ts";
import type { Env } from "../../platform/env.ts";
import { asExpected, withCause } from "../../service/caller.ts";

const STATUSES: Record<ErrorCode, number> = {
  INVALID_REQUEST: 400,
  INVALID_VALUE: 400,
  INVALID_PATH: 400,
  INVALID_ATTRIBUTE: 400,
  INVALID_FILE: 400,
  SQL_SYNTAX: 400,
  SQL_SEMANTIC: 400,
  NOT_SUPPORTED: 400,
  TYPE_MISMATCH: 400,
  CATEGORY_MISMATCH: 400,
  OUTSIDE_TTL: 400,
  IMPLAUSIBLE_TIME: 400,
  PRECISION_MISMATCH: 400,
  INDEX_UNAVAILABLE: 400,
  TOO_MANY_ROWS: 400,
  ARITHMETIC_ERROR: 400,
  QUERY_TIMEOUT: 400,
  QUERY_CANCELLED: 400,
  DISCOVERY_FAILED: 400,
  CREDENTIALS_MISSING: 401,
  CREDENTIALS_WRONG: 401,
  PERMISSION_DENIED: 403,
  ROUTE_NOT_FOUND: 404,
  DATABASE_NOT_FOUND: 404,
  TABLE_NOT_FOUND: 404,
  COLUMN_NOT_FOUND: 404,
  SERIES_NOT_FOUND: 404,
  TEMPLATE_NOT_FOUND: 404,
  TOPIC_NOT_FOUND: 404,
  SUBSCRIPTION_NOT_FOUND: 404,
  PIPE_NOT_FOUND: 404,
  USER_NOT_FOUND: 404,
  ROLE_NOT_FOUND: 404,
  TOKEN_NOT_FOUND: 404,
  FILE_NOT_FOUND: 404,
  REPLICA_NOT_FOUND: 404,
  DATABASE_EXISTS: 409,
  TABLE_EXISTS: 409,
  COLUMN_EXISTS: 409,
  SERIES_EXISTS: 409,
  PATH_CONFLICT: 409,
  TEMPLATE_EXISTS: 409,
  TEMPLATE_IN_USE: 409,
  TOPIC_EXISTS: 409,
  TOPIC_IN_USE: 409,
  GROWTH_UNDER_WAY: 409,
  PIPE_EXISTS: 409,
  USER_EXISTS: 409,
  ROLE_EXISTS: 409,
  IDEMPOTENCY_CONFLICT: 409,
  SEQUENCE_EXPIRED: 409,
  STREAM_MISMATCH: 409,
  TOO_LARGE: 413,
  OVERLOADED: 429,
  TOO_MANY_FAILED_LOGINS: 429,
  UNAVAILABLE: 503,
  DISK_FULL: 503,
  NOT_CONFIGURED: 503,
  NEWER_FORMAT: 503,
  DATA_DAMAGED: 500,
  INTERNAL: 500,
};

export function statusOf(error: HeadraceError): number {
  return STATUSES[error.code];
}

export function errorResponse(status: number, body: unknown, error?: HeadraceError): Response {
  const headers = new Headers({ "Content-Type": "application/json" });
  if (status === 429 || status === 503) {
    headers.set("Retry-After", String(error?.details?.retryAfterSeconds ?? 1));
  }
  return new Response(JSON.stringify(body), { status, headers });
}

export function errorBody(error: HeadraceError): object {
  return { error: errorJson(error) };
}

export function nativeError(error: HeadraceError): Response {
  const response = errorResponse(statusOf(error), errorBody(error), error);
  const iotdbCode = error.details?.iotdbCode;
  if (iotdbCode !== undefined) response.headers.set(IOTDB_CODE_HEADER, String(iotdbCode));
  return response;
}

/** For a protocol's paths. The app has logged the error and made a native reply, which this replaces. */
export function errorsAs(
  spell: (error: HeadraceError) => Response,
): MiddlewareHandler<{ Bindings: Env }> {
  return async (context, next) => {
    await next();
    if (context.error) context.res = spell(await withCause(context.env, asExpected(context.error)));
  };
}
