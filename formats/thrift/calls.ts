/** The calls that a sender makes, and what it takes from their replies. */
import { fail, hasCode, quoted } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import type { Model } from "../../core/tablet.ts";
import { viewOf } from "../tsfile/bytes.ts";
import { damagedReply, ReplyReader } from "./buffers.ts";
import { PIPE_VERSION, type PipeRequest } from "./pipe-requests.ts";
import { optional, struct, type Type } from "./schema.ts";
import {
  type Args,
  METHODS,
  type Method,
  PROTOCOL_V3,
  type Result,
  type Status as WireStatus,
} from "./service.ts";
import { EXCEPTION, encodeMessage, KIND, MessageReader } from "./wire.ts";

/** An error may quote a whole request in hexadecimal. TLS and HTTP replies read as far more. */
const REPLY_BYTES_MAX = 16 * MIB;
const REPLY_VALUES_MAX = 200_000;
/** More of a receiver's message than this helps nobody. */
const MESSAGE_CHARACTERS_MAX = 8192;

export interface Call<Read, M extends Method = Method> {
  readonly method: M;
  readonly args: Args<M>;
  read(result: Result<M>): Read;
}

export interface Status {
  readonly code: number;
  readonly message: string;
  /** Of a request that held several statements, how each fared. */
  readonly parts: readonly Status[];
}

export interface Login {
  readonly user: string;
  readonly password: string;
}

export interface Session {
  readonly id: bigint;
  readonly statementId: bigint;
}

/** Large enough that no result of ours needs a second page. */
export const FETCH_ROWS_MAX = 100_000;

const lenientDecoder = new TextDecoder();
const NO_BYTES = new Uint8Array(0);

/** A whole frame, with its length. */
export function encodeCall<M extends Method>(
  { method, args }: Call<unknown, M>,
  sequence: number,
): Uint8Array {
  const envelope = { method, kind: KIND.call, sequence, isCompact: false };
  return encodeMessage<unknown>(envelope, METHODS[method].args, args);
}

/** The length of what follows a reply's head. */
export function frameLength(head: Uint8Array): number {
  const length = viewOf(head).getUint32(0);
  return length <= REPLY_BYTES_MAX ? length : damagedReply("is not a Thrift frame");
}

function resultIn<M extends Method>(frame: Uint8Array, method: M, sequence: number): Result<M> {
  const reader = new MessageReader(frame, REPLY_VALUES_MAX);
  const { envelope } = reader;
  if (envelope.sequence !== sequence || envelope.method !== method)
    damagedReply("answers another call");
  if (envelope.kind === KIND.exception) {
    fail(
      "UNAVAILABLE",
      `The call ${method} failed with ${quoted(reader.body(EXCEPTION).message ?? "")}.`,
    );
  }
  if (envelope.kind !== KIND.reply) damagedReply("is not a Thrift reply");
  const { success } = reader.body(struct({ success: optional(0, METHODS[method].result as Type) }));
  return (success ?? damagedReply("holds no result")) as Result<M>;
}

/** `frame` is without its head. Anything but this call's answer is UNAVAILABLE. */
export function decodeReply<Read, M extends Method>(
  call: Call<Read, M>,
  sequence: number,
  frame: Uint8Array,
): Read {
  try {
    return call.read(resultIn(frame, call.method, sequence));
  } catch (error) {
    if (hasCode(error, "INVALID_REQUEST")) damagedReply(error.message);
    throw error;
  }
}

function statusOf({ code, message = "", subStatus = [] }: WireStatus): Status {
  return {
    code,
    message: message.slice(0, MESSAGE_CHARACTERS_MAX),
    parts: subStatus.map(statusOf),
  };
}

export function pipeTransfer({
  type,
  body,
}: PipeRequest): Call<{ status: Status; body: Uint8Array }, "pipeTransfer"> {
  return {
    method: "pipeTransfer",
    args: { req: { version: PIPE_VERSION, type, body } },
    read: (result) => ({ status: statusOf(result.status), body: result.body ?? NO_BYTES }),
  };
}

export function openSession(
  { user, password }: Login,
  dialect: Model,
): Call<{ status: Status; id: bigint }, "openSession"> {
  const configuration = { version: "V_1_0", sql_dialect: dialect };
  return {
    method: "openSession",
    args: {
      req: { client_protocol: PROTOCOL_V3, zoneId: "UTC", username: user, password, configuration },
    },
    read: ({ status, sessionId = -1n }) => ({ status: statusOf(status), id: sessionId }),
  };
}

export function requestStatementId(sessionId: bigint): Call<bigint, "requestStatementId"> {
  return { method: "requestStatementId", args: { sessionId }, read: (id) => id };
}

export interface Answer {
  readonly status: Status;
  /** The names of the result's types, by column. */
  readonly types: ReadonlyMap<string, string>;
  /** The values of a result's TEXT column, without its nulls. None when there is no such column. */
  texts(column: string): string[];
}

/** The first version of the call, whose results are plain buffers and not the engine's blocks. */
export function executeStatement(
  { id, statementId }: Session,
  statement: string,
  timeoutMs: number,
): Call<Answer, "executeStatement"> {
  const timeout = BigInt(timeoutMs);
  return {
    method: "executeStatement",
    args: { req: { sessionId: id, statement, statementId, fetchSize: FETCH_ROWS_MAX, timeout } },
    read: ({ status, columns = [], dataTypeList = [], queryDataSet }) => ({
      status: statusOf(status),
      types: new Map(columns.map((name, at) => [name, dataTypeList[at] ?? ""])),
      texts(column) {
        const reader = new ReplyReader(
          queryDataSet?.valueList[columns.indexOf(column)] ?? NO_BYTES,
        );
        const texts: string[] = [];
        while (reader.remaining > 0) {
          if (texts.length === FETCH_ROWS_MAX) damagedReply("holds more rows than were asked for");
          texts.push(lenientDecoder.decode(reader.bytes(reader.i32())));
        }
        return texts;
      },
    }),
  };
}
