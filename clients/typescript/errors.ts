import {
  HeadraceError as CodecError,
  type ErrorCode,
  type ErrorDetails,
} from "../../core/errors.ts";
import { parseJson } from "../../formats/json/parse.ts";

/** The service's codes, `NETWORK` for no reply, and `BAD_REPLY` for one that is not the service's. */
export type ClientErrorCode = ErrorCode | "NETWORK" | "BAD_REPLY";

interface ErrorFacts {
  readonly status?: number;
  readonly details?: ErrorDetails;
  readonly cause?: unknown;
}

/** These come with a 5xx status, but asking again cannot help. */
const LASTING: readonly ClientErrorCode[] = ["NOT_CONFIGURED", "NOT_SUPPORTED", "DATA_DAMAGED"];
const SHOWN_REPLY_BYTES = 200;

export class HeadraceError extends Error {
  override readonly name = "HeadraceError";
  readonly code: ClientErrorCode;
  /** The HTTP status; null when there was no reply, a stream brought it, or the client refused the input itself. */
  readonly status: number | null;
  readonly details: ErrorDetails | undefined;

  constructor(code: ClientErrorCode, message: string, { status, details, cause }: ErrorFacts = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    this.status = status ?? null;
    this.details = details;
  }

  /** Whether the same request may yet succeed. If so, it may also have taken effect already. */
  get retryable(): boolean {
    if (this.status === null) return this.code === "NETWORK";
    return (this.status === 429 || this.status >= 500) && !LASTING.includes(this.code);
  }
}

/** Runs a codec, whose refusals reach the caller as the client's own errors. */
export function withClientErrors<T>(work: () => T, code?: ClientErrorCode): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof CodecError)) throw error;
    throw new HeadraceError(code ?? error.code, error.message, { details: error.details });
  }
}

export function errorOfReply(status: number, body: Uint8Array): HeadraceError {
  try {
    const { error } = parseJson(body) as {
      error: { code: ErrorCode; message: string; details?: ErrorDetails };
    };
    if (typeof error.code === "string") {
      return new HeadraceError(error.code, error.message, { status, details: error.details });
    }
  } catch {
    // A proxy's error page, say, which is shown as it is.
  }
  const text = JSON.stringify(new TextDecoder().decode(body.subarray(0, SHOWN_REPLY_BYTES)));
  return new HeadraceError("BAD_REPLY", `The server answered HTTP ${status}: ${text}`, { status });
}
