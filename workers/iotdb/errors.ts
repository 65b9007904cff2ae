import type { ErrorCode, HeadraceError } from "../../core/errors.ts";
import { IOTDB_CODES } from "../../formats/iotdb-codes.ts";
import { errorResponse, statusOf } from "../http/errors.ts";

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
