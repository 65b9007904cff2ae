import type { ErrorCode, ErrorDetails, HeadraceError } from "../../core/errors.ts";

/** An error as the native routes and streams spell it. */
export interface ErrorJson {
  readonly code: ErrorCode;
  readonly message: string;
  readonly retryable: boolean;
  readonly details?: ErrorDetails;
}

/** Without the details that only IoTDB's protocols show. */
export function errorJson(error: HeadraceError): ErrorJson {
  const { code, message, retryable } = error;
  const own = Object.entries(error.details ?? {}).filter(([key]) => !key.startsWith("iotdb"));
  const details = own.length > 0 ? Object.fromEntries(own) : undefined;
  return { code, message, retryable, details };
}
