/** Queries over IoTDB's Thrift port which, unlike its REST service, keeps every bit of a value. */
import { fail, quoted } from "../../core/errors.ts";
import { type Column, columnOf, DATA_TYPES, type DataType, type Value } from "../../core/tablet.ts";
import {
  type Call,
  executeStatement,
  FETCH_ROWS_MAX,
  type Session,
  type Status,
} from "../../formats/thrift/calls.ts";
import type { Result } from "../../formats/thrift/service.ts";

/** Below the fetch size, so that a page comes whole in one reply and its query ends by itself. */
export const PAGE_ROWS = FETCH_ROWS_MAX / 5;

export interface Table {
  /** Of a tree-model SELECT. */
  readonly timestamps: BigInt64Array;
  readonly columns: readonly Column[];
}

const text = new TextDecoder("utf-8", { ignoreBOM: true });

function valueReader(type: DataType, bytes: Uint8Array): () => Value {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  let end = 0;
  const take = (size: number): number => {
    end += size;
    return end - size;
  };
  const binary = (): Uint8Array => {
    const length = buffer.readInt32BE(take(4));
    return buffer.subarray(take(length), end);
  };
  const int32 = (): number => buffer.readInt32BE(take(4));
  const int64 = (): bigint => buffer.readBigInt64BE(take(8));
  const string = (): string => text.decode(binary());
  return {
    BOOLEAN: (): number => buffer.readUInt8(take(1)),
    INT32: int32,
    DATE: int32,
    INT64: int64,
    TIMESTAMP: int64,
    FLOAT: (): number => buffer.readFloatBE(take(4)),
    DOUBLE: (): number => buffer.readDoubleBE(take(8)),
    TEXT: string,
    STRING: string,
    BLOB: binary,
  }[type];
}

/** A column's buffer holds only its values. Its bitmap marks their rows, highest bit first. */
function tableOf({
  columns: names = [],
  dataTypeList = [],
  queryDataSet,
}: Result<"executeStatement">): Table {
  const times = queryDataSet?.time ?? new Uint8Array(0);
  const nextTime = valueReader("INT64", times);
  const timestamps = BigInt64Array.from({ length: times.length / 8 }, () => nextTime() as bigint);
  const [buffers, bitmaps] = [queryDataSet?.valueList, queryDataSet?.bitmapList];
  const columns = names.map((name, at) => {
    const given = dataTypeList[at] ?? "";
    const type =
      DATA_TYPES.find((it) => it === given) ??
      fail("NOT_SUPPORTED", `IoTDB's ${quoted(name)} has the type ${quoted(given)}, unknown here.`);
    const next = valueReader(type, buffers?.[at] ?? new Uint8Array(0));
    const isSet = (row: number): boolean =>
      ((bitmaps?.[at]?.[row >> 3] ?? 0) & (0x80 >> (row & 7))) !== 0;
    const cells = Array.from(timestamps, (_, row) => (isSet(row) ? next() : null));
    return columnOf({ name, type, category: "FIELD" }, cells);
  });
  return { timestamps, columns };
}

export function queryCall(
  session: Session,
  sql: string,
  timeoutMs: number,
): Call<Table & { status: Status }, "executeStatement"> {
  const call = executeStatement(session, sql, timeoutMs);
  return {
    ...call,
    read: (reply) => ({ status: call.read(reply).status, ...tableOf(reply) }),
  };
}
