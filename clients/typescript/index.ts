export type { Category, DataType, Tablet as ColumnarTablet } from "../../core/tablet.ts";
export type { Row } from "./batch.ts";
export {
  Headrace,
  type RequestOptions,
  type SubscribeOptions,
  type WriteOptions,
} from "./client.ts";
export type { ClientOptions } from "./connection.ts";
export { type ClientErrorCode, HeadraceError } from "./errors.ts";
export type { Deletion, Message } from "./message.ts";
export type { WebSocketClass } from "./socket.ts";
export type { Parameter, SqlOptions, SqlResult } from "./sql.ts";
export type { Cell, Tablet, TabletInput } from "./tablets.ts";
export type { WriteResult } from "./write-transport.ts";
export {
  type WriteFailure,
  type Writer,
  WriterError,
  type WriterOptions,
  type WriterTotals,
} from "./writer.ts";
