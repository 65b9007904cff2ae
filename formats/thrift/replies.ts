/** How a server answers a call, and how it refuses one. */
import { HeadraceError, messageOf } from "../../core/errors.ts";
import { IOTDB_CODES } from "../iotdb-codes.ts";
import { required, struct, type Type } from "./schema.ts";
import { METHODS, type Method, PROTOCOL_V3, type Status } from "./service.ts";
import { type Envelope, EXCEPTION, encodeMessage, KIND } from "./wire.ts";

/** JDBC throws on a status without a message. */
export const OK: Status = { code: 200, message: "" };

export const EXCEPTION_TYPE = { unknownMethod: 1, internal: 6, protocol: 7 } as const;

const INTERNAL_ERROR = 305;
/** IoTDB's REST service answers with HTTP's code here, which its Thrift clients do not know. */
const FRAME_TOO_LARGE = 308;

export function statusOfError(error: unknown): Status {
  if (!(error instanceof HeadraceError)) return { code: INTERNAL_ERROR, message: messageOf(error) };
  const usual = error.code === "TOO_LARGE" ? FRAME_TOO_LARGE : IOTDB_CODES[error.code];
  return { code: Number(error.details?.iotdbCode ?? usual), message: error.message };
}

export function encodeResult(call: Envelope, method: Method, success: unknown): Uint8Array {
  const type = struct({ success: required(0, METHODS[method].result as Type) });
  return encodeMessage({ ...call, kind: KIND.reply }, type, { success });
}

export function encodeException(call: Envelope, type: number, message: string): Uint8Array {
  return encodeMessage({ ...call, kind: KIND.exception }, EXCEPTION, { message, type });
}

const BLANKS: Partial<Record<Type["kind"], unknown>> = {
  bool: false,
  string: "",
  i8: 0,
  i16: 0,
  i32: 0,
};

/** Java refuses a reply that lacks a required field, so a refusal has them all, blank. */
export function encodeRefusal(call: Envelope, method: Method, status: Status): Uint8Array {
  const { result } = METHODS[method];
  const fields = result.kind === "struct" ? result.fields : {};
  if ("code" in fields) return encodeResult(call, method, status);
  if (!("status" in fields))
    return encodeException(call, EXCEPTION_TYPE.internal, `${status.code}: ${status.message}`);
  const blanks = Object.entries(fields).flatMap(([name, { type, isRequired }]) =>
    isRequired ? [[name, BLANKS[type.kind]]] : [],
  );
  // Clients compare the protocol's version before they look at the status.
  return encodeResult(call, method, {
    ...Object.fromEntries(blanks),
    serverProtocolVersion: PROTOCOL_V3,
    status,
  });
}

const MULTIPLE_ERRORS = 302;

/** The status of a call that held several statements. */
export function statusOfAll(subStatus: readonly Status[]): Status {
  const failure = subStatus.find(({ code }) => code !== OK.code);
  return failure ? { code: MULTIPLE_ERRORS, message: failure.message, subStatus } : OK;
}

/** A success that has something to tell. */
export function statusWith({
  warnings = [],
  expiredRows,
}: {
  readonly warnings?: readonly string[];
  readonly expiredRows?: number;
}): Status {
  const expired = expiredRows
    ? [`${expiredRows} rows had outlived their TTL, and were left out.`]
    : [];
  return { ...OK, message: [...warnings, ...expired].join(" ") };
}
