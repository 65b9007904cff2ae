import type { ErrorCode, HeadraceError } from "../../core/errors.ts";
import { errorResponse, statusOf } from "../http/errors.ts";

const IOTDB_CODES: Record<ErrorCode, number> = {
  INVALID_REQUEST: 305,
  INVALID_VALUE: 305,
  INVALID_PATH: 509,
  INVALID_ATTRIBUTE: 1107,
  INVALID_FILE: 1100,
  SQL_SYNTAX: 700,
  SQL_SEMANTIC: 701,
  NOT_SUPPORTED: 701,
  TYPE_MISMATCH: 507,
  CATEGORY_MISMATCH: 615,
  OUTSIDE_TTL: 607,
  IMPLAUSIBLE_TIME: 701,
  PRECISION_MISMATCH: 1802,
  INDEX_UNAVAILABLE: 1913,
  TOO_MANY_ROWS: 708,
  ARITHMETIC_ERROR: 750,
  QUERY_TIMEOUT: 720,
  QUERY_CANCELLED: 715,
  DISCOVERY_FAILED: 1107,
  CREDENTIALS_MISSING: 800,
  CREDENTIALS_WRONG: 801,
  PERMISSION_DENIED: 803,
  ROUTE_NOT_FOUND: 404,
  DATABASE_NOT_FOUND: 500,
  TABLE_NOT_FOUND: 550,
  COLUMN_NOT_FOUND: 616,
  SERIES_NOT_FOUND: 508,
  TEMPLATE_NOT_FOUND: 507,
  TOPIC_NOT_FOUND: 2005,
  SUBSCRIPTION_NOT_FOUND: 1908,
  PIPE_NOT_FOUND: 1806,
  USER_NOT_FOUND: 804,
  ROLE_NOT_FOUND: 808,
  TOKEN_NOT_FOUND: 404,
  FILE_NOT_FOUND: 404,
  REPLICA_NOT_FOUND: 701,
  DATABASE_EXISTS: 501,
  TABLE_EXISTS: 551,
  COLUMN_EXISTS: 552,
  SERIES_EXISTS: 503,
  PATH_CONFLICT: 506,
  TEMPLATE_EXISTS: 507,
  TEMPLATE_IN_USE: 515,
  TOPIC_EXISTS: 2000,
  TOPIC_IN_USE: 2001,
  PIPE_EXISTS: 1107,
  USER_EXISTS: 805,
  ROLE_EXISTS: 809,
  IDEMPOTENCY_CONFLICT: 409,
  STREAM_MISMATCH: 409,
  TOO_LARGE: 413,
  OVERLOADED: 606,
  TOO_MANY_FAILED_LOGINS: 801,
  UNAVAILABLE: 602,
  DISK_FULL: 600,
  NOT_CONFIGURED: 600,
  NEWER_FORMAT: 600,
  DATA_DAMAGED: 305,
  INTERNAL: 305,
};

const IOTDB_MESSAGES: Partial<Record<ErrorCode, string>> = {
  CREDENTIALS_MISSING: "INIT_AUTH_ERROR",
  CREDENTIALS_WRONG: "WRONG_LOGIN_PASSWORD",
};

/** IoTDB answers a failed statement with HTTP 200 and a code. What is worth retrying keeps its status. */
export function iotdbError(error: HeadraceError): Response {
  const [http, iotdb] = [statusOf(error), IOTDB_CODES[error.code]];
  const keepsStatus = http >= 429 || http === 401 || http === 413 || iotdb === http;
  return errorResponse(
    Number(error.details?.iotdbStatus ?? (keepsStatus ? http : 200)),
    {
      code: error.details?.iotdbCode ?? iotdb,
      message: IOTDB_MESSAGES[error.code] ?? error.message,
    },
    error,
  );
}
