/**
 * IoTDB's `IClientRPCService`, for the gateway that answers it and the sink that calls it. Names and
 * numbers are IoTDB's, and an interop test compares them with its IDL. Fields that nothing here
 * reads or writes are left out, and are skipped on the wire.
 */
import {
  BINARY,
  BOOL,
  type Field,
  I8,
  I16,
  I32,
  I64,
  list,
  map,
  optional,
  required,
  STRING,
  struct,
  type Type,
  type ValueOf,
} from "./schema.ts";

export interface Status {
  readonly code: number;
  readonly message?: string;
  /** Of a request that held several statements or tablets, how each fared. */
  readonly subStatus?: readonly Status[];
}

export const PROTOCOL_V3 = 2;

const STATUS: Type<Status> = struct({
  code: required(1, I32),
  message: optional(2, STRING),
  get subStatus(): Field<readonly Status[], false> {
    return optional(3, list(STATUS));
  },
});

const STRINGS = list(STRING);
const BINARIES = list(BINARY);
const CODES = list(I32);
const PAIRS = map(STRING);

const sessionId = required(1, I64);
const status = required(1, STATUS);

// Sessions

const OPEN_SESSION = struct({
  client_protocol: required(1, I32),
  zoneId: required(2, STRING),
  username: required(3, STRING),
  password: optional(4, STRING),
  configuration: optional(5, PAIRS),
});

const SESSION_OPENED = struct({
  status,
  serverProtocolVersion: required(2, I32),
  sessionId: optional(3, I64),
  configuration: optional(4, PAIRS),
});

const PROPERTIES = struct({
  version: required(1, STRING),
  supportedTimeAggregationOperations: required(2, STRINGS),
  timestampPrecision: required(3, STRING),
  maxConcurrentClientNum: optional(4, I32),
  thriftMaxFrameSize: optional(5, I32),
  isReadOnly: optional(6, BOOL),
  buildInfo: optional(7, STRING),
  logo: optional(8, STRING),
});

const CONNECTION = struct({
  userName: required(1, STRING),
  logInTime: required(2, I64),
  connectionId: required(3, STRING),
  type: required(4, I32),
});

// Statements and their results

const STATEMENT = struct({
  sessionId,
  statement: required(2, STRING),
  statementId: required(3, I64),
  fetchSize: optional(4, I32),
  timeout: optional(5, I64),
});

/** Rows, for the calls without `V2`. */
const DATA_SET = struct({
  time: required(1, BINARY),
  valueList: required(2, BINARIES),
  bitmapList: required(3, BINARIES),
});

const EXECUTED = struct({
  status,
  queryId: optional(2, I64),
  columns: optional(3, STRINGS),
  operationType: optional(4, STRING),
  ignoreTimeStamp: optional(5, BOOL),
  dataTypeList: optional(6, STRINGS),
  queryDataSet: optional(7, DATA_SET),
  columnNameIndexMap: optional(9, map(I32)),
  sgColumns: optional(10, STRINGS),
  aliasColumns: optional(11, list(I8)),
  queryResult: optional(13, BINARIES),
  moreData: optional(14, BOOL),
  database: optional(15, STRING),
  tableModel: optional(16, BOOL),
  columnIndex2TsBlockColumnIndexList: optional(17, CODES),
});

const FETCH = struct({
  sessionId,
  fetchSize: required(3, I32),
  queryId: required(4, I64),
});

const FETCHED = struct({
  status,
  hasResultSet: required(2, BOOL),
  isAlign: required(3, BOOL),
  queryDataSet: optional(4, DATA_SET),
  queryResult: optional(6, BINARIES),
  moreData: optional(7, BOOL),
});

const CLOSE_OPERATION = struct({
  sessionId,
  queryId: optional(2, I64),
  statementId: optional(3, I64),
  preparedStatementName: optional(4, STRING),
});

const PREPARE = struct({
  sessionId,
  sql: required(2, STRING),
  statementName: required(3, STRING),
});

const EXECUTE_PREPARED = struct({
  sessionId,
  statementName: required(2, STRING),
  parameters: required(3, BINARY),
  fetchSize: optional(4, I32),
  timeout: optional(5, I64),
  statementId: required(6, I64),
});

const RAW_QUERY = struct({
  sessionId,
  paths: required(2, STRINGS),
  fetchSize: optional(3, I32),
  startTime: required(4, I64),
  endTime: required(5, I64),
  statementId: required(6, I64),
  timeout: optional(9, I64),
});

const LAST_QUERY = struct({
  sessionId,
  paths: required(2, STRINGS),
  fetchSize: optional(3, I32),
  time: required(4, I64),
  statementId: required(5, I64),
  timeout: optional(8, I64),
});

const LAST_OF_PREFIX = struct({
  sessionId,
  prefixes: required(2, STRINGS),
  fetchSize: optional(3, I32),
  statementId: required(4, I64),
  timeout: optional(7, I64),
});

const LAST_OF_DEVICE = struct({
  sessionId,
  deviceId: required(3, STRING),
  sensors: required(4, STRINGS),
  fetchSize: optional(5, I32),
  statementId: required(6, I64),
  timeout: optional(9, I64),
});

const AGGREGATION = struct({
  sessionId,
  statementId: required(2, I64),
  paths: required(3, STRINGS),
  aggregations: required(4, CODES),
  startTime: optional(5, I64),
  endTime: optional(6, I64),
  interval: optional(7, I64),
  slidingStep: optional(8, I64),
  fetchSize: optional(9, I32),
  timeout: optional(10, I64),
});

// Writes

const RECORD = struct({
  sessionId,
  prefixPath: required(2, STRING),
  measurements: required(3, STRINGS),
  values: required(4, BINARY),
  timestamp: required(5, I64),
  isAligned: optional(6, BOOL),
  isWriteToTable: optional(7, BOOL),
  columnCategoryies: optional(8, list(I8)),
});

const STRING_RECORD = struct({
  sessionId,
  prefixPath: required(2, STRING),
  measurements: required(3, STRINGS),
  values: required(4, STRINGS),
  timestamp: required(5, I64),
  isAligned: optional(6, BOOL),
});

const RECORDS = struct({
  sessionId,
  prefixPaths: required(2, STRINGS),
  measurementsList: required(3, list(STRINGS)),
  valuesList: required(4, BINARIES),
  timestamps: required(5, list(I64)),
  isAligned: optional(6, BOOL),
});

const STRING_RECORDS = struct({
  sessionId,
  prefixPaths: required(2, STRINGS),
  measurementsList: required(3, list(STRINGS)),
  valuesList: required(4, list(STRINGS)),
  timestamps: required(5, list(I64)),
  isAligned: optional(6, BOOL),
});

const DEVICE_RECORDS = struct({
  sessionId,
  prefixPath: required(2, STRING),
  measurementsList: required(3, list(STRINGS)),
  valuesList: required(4, BINARIES),
  timestamps: required(5, list(I64)),
  isAligned: optional(6, BOOL),
});

const DEVICE_STRING_RECORDS = struct({
  sessionId,
  prefixPath: required(2, STRING),
  measurementsList: required(3, list(STRINGS)),
  valuesList: required(4, list(STRINGS)),
  timestamps: required(5, list(I64)),
  isAligned: optional(6, BOOL),
});

const TABLET = struct({
  sessionId,
  prefixPath: required(2, STRING),
  measurements: required(3, STRINGS),
  values: required(4, BINARY),
  timestamps: required(5, BINARY),
  types: required(6, CODES),
  size: required(7, I32),
  isAligned: optional(8, BOOL),
  writeToTable: optional(9, BOOL),
  columnCategories: optional(10, list(I8)),
  isCompressed: optional(11, BOOL),
  encodingTypes: optional(12, list(I8)),
  compressType: optional(13, I8),
});

const TABLETS = struct({
  sessionId,
  prefixPaths: required(2, STRINGS),
  measurementsList: required(3, list(STRINGS)),
  valuesList: required(4, BINARIES),
  timestampsList: required(5, BINARIES),
  typesList: required(6, list(CODES)),
  sizeList: required(7, CODES),
  isAligned: optional(8, BOOL),
});

const DELETE_DATA = struct({
  sessionId,
  paths: required(2, STRINGS),
  startTime: required(3, I64),
  endTime: required(4, I64),
});

// Schema

const SERIES = struct({
  sessionId,
  path: required(2, STRING),
  dataType: required(3, I32),
  encoding: required(4, I32),
  compressor: required(5, I32),
  props: optional(6, PAIRS),
  tags: optional(7, PAIRS),
  attributes: optional(8, PAIRS),
  measurementAlias: optional(9, STRING),
});

const ALIGNED_SERIES = struct({
  sessionId,
  prefixPath: required(2, STRING),
  measurements: required(3, STRINGS),
  dataTypes: required(4, CODES),
  encodings: required(5, CODES),
  compressors: required(6, CODES),
  measurementAlias: optional(7, STRINGS),
  tagsList: optional(8, list(PAIRS)),
  attributesList: optional(9, list(PAIRS)),
});

const MANY_SERIES = struct({
  sessionId,
  paths: required(2, STRINGS),
  dataTypes: required(3, CODES),
  encodings: required(4, CODES),
  compressors: required(5, CODES),
  propsList: optional(6, list(PAIRS)),
  tagsList: optional(7, list(PAIRS)),
  attributesList: optional(8, list(PAIRS)),
  measurementAliasList: optional(9, STRINGS),
});

const TEMPLATE = struct({
  sessionId,
  name: required(2, STRING),
  serializedTemplate: required(3, BINARY),
});

const APPEND_TEMPLATE = struct({
  sessionId,
  name: required(2, STRING),
  isAligned: required(3, BOOL),
  measurements: required(4, STRINGS),
  dataTypes: required(5, CODES),
  encodings: required(6, CODES),
  compressors: required(7, CODES),
});

const QUERY_TEMPLATE = struct({
  sessionId,
  name: required(2, STRING),
  queryType: required(3, I32),
  measurement: optional(4, STRING),
});

const TEMPLATE_QUERIED = struct({
  status,
  queryType: required(2, I32),
  result: optional(3, BOOL),
  count: optional(4, I32),
  measurements: optional(5, STRINGS),
});

const SET_TEMPLATE = struct({
  sessionId,
  templateName: required(2, STRING),
  prefixPath: required(3, STRING),
});

const UNSET_TEMPLATE = struct({
  sessionId,
  prefixPath: required(2, STRING),
  templateName: required(3, STRING),
});

// Pipes and subscriptions

const TRANSFER = struct({
  version: required(1, I8),
  type: required(2, I16),
  body: required(3, BINARY),
});

const TRANSFERRED = struct({
  status,
  body: optional(2, BINARY),
});

const SUBSCRIBE = struct({
  version: required(1, I8),
  type: required(2, I16),
  body: optional(3, BINARY),
});

const SUBSCRIBED = struct({
  status,
  version: required(2, I8),
  type: required(3, I16),
  body: optional(4, BINARIES),
});

/** Most methods have one argument, a struct. */
function method<Request, Result>(
  request: Type<Request>,
  result: Type<Result>,
): { args: Type<{ readonly req: Request }>; result: Type<Result> } {
  return { args: { kind: "struct", fields: { req: required(1, request) } }, result };
}

export const METHODS = {
  openSession: method(OPEN_SESSION, SESSION_OPENED),
  closeSession: method(struct({ sessionId }), STATUS),
  requestStatementId: { args: struct({ sessionId }), result: I64 },
  getTimeZone: {
    args: struct({ sessionId }),
    result: struct({ status, timeZone: required(2, STRING) }),
  },
  setTimeZone: method(struct({ sessionId, timeZone: required(2, STRING) }), STATUS),
  getProperties: { args: struct({}), result: PROPERTIES },
  getBackupConfiguration: {
    args: struct({}),
    result: struct({ status, enableOperationSync: optional(2, BOOL) }),
  },
  fetchAllConnectionsInfo: {
    args: struct({}),
    result: struct({ connectionInfoList: required(1, list(CONNECTION)) }),
  },
  testConnectionEmptyRPC: { args: struct({}), result: STATUS },
  showConfiguration: {
    args: struct({ nodeId: required(1, I32) }),
    result: struct({ status, content: required(2, STRING) }),
  },
  showConfigurationTemplate: {
    args: struct({}),
    result: struct({ status, content: required(2, STRING) }),
  },
  fetchMetadata: method(struct({ sessionId, type: required(2, STRING) }), struct({ status })),

  executeStatement: method(STATEMENT, EXECUTED),
  executeStatementV2: method(STATEMENT, EXECUTED),
  executeQueryStatement: method(STATEMENT, EXECUTED),
  executeQueryStatementV2: method(STATEMENT, EXECUTED),
  executeUpdateStatement: method(STATEMENT, EXECUTED),
  executeUpdateStatementV2: method(STATEMENT, EXECUTED),
  executeBatchStatement: method(struct({ sessionId, statements: required(2, STRINGS) }), STATUS),
  fetchResults: method(FETCH, FETCHED),
  fetchResultsV2: method(FETCH, FETCHED),
  cancelOperation: method(struct({ sessionId, queryId: required(2, I64) }), STATUS),
  closeOperation: method(CLOSE_OPERATION, STATUS),
  prepareStatement: method(PREPARE, struct({ status, parameterCount: optional(2, I32) })),
  executePreparedStatement: method(EXECUTE_PREPARED, EXECUTED),
  deallocatePreparedStatement: method(
    struct({ sessionId, statementName: required(2, STRING) }),
    STATUS,
  ),
  executeRawDataQuery: method(RAW_QUERY, EXECUTED),
  executeRawDataQueryV2: method(RAW_QUERY, EXECUTED),
  executeLastDataQuery: method(LAST_QUERY, EXECUTED),
  executeLastDataQueryV2: method(LAST_QUERY, EXECUTED),
  executeFastLastDataQueryForOnePrefixPath: method(LAST_OF_PREFIX, EXECUTED),
  executeFastLastDataQueryForOneDeviceV2: method(LAST_OF_DEVICE, EXECUTED),
  executeAggregationQuery: method(AGGREGATION, EXECUTED),
  executeAggregationQueryV2: method(AGGREGATION, EXECUTED),

  insertRecord: method(RECORD, STATUS),
  testInsertRecord: method(RECORD, STATUS),
  insertStringRecord: method(STRING_RECORD, STATUS),
  testInsertStringRecord: method(STRING_RECORD, STATUS),
  insertRecords: method(RECORDS, STATUS),
  testInsertRecords: method(RECORDS, STATUS),
  insertStringRecords: method(STRING_RECORDS, STATUS),
  testInsertStringRecords: method(STRING_RECORDS, STATUS),
  insertRecordsOfOneDevice: method(DEVICE_RECORDS, STATUS),
  testInsertRecordsOfOneDevice: method(DEVICE_RECORDS, STATUS),
  insertTablet: method(TABLET, STATUS),
  testInsertTablet: method(TABLET, STATUS),
  insertTablets: method(TABLETS, STATUS),
  testInsertTablets: method(TABLETS, STATUS),
  insertStringRecordsOfOneDevice: method(DEVICE_STRING_RECORDS, STATUS),
  deleteData: method(DELETE_DATA, STATUS),

  setStorageGroup: {
    args: struct({ sessionId, storageGroup: required(2, STRING) }),
    result: STATUS,
  },
  deleteStorageGroups: {
    args: struct({ sessionId, storageGroup: required(2, STRINGS) }),
    result: STATUS,
  },
  deleteTimeseries: { args: struct({ sessionId, path: required(2, STRINGS) }), result: STATUS },
  createTimeseries: method(SERIES, STATUS),
  createAlignedTimeseries: method(ALIGNED_SERIES, STATUS),
  createMultiTimeseries: method(MANY_SERIES, STATUS),
  createSchemaTemplate: method(TEMPLATE, STATUS),
  appendSchemaTemplate: method(APPEND_TEMPLATE, STATUS),
  pruneSchemaTemplate: method(struct({ sessionId, name: required(2, STRING) }), STATUS),
  querySchemaTemplate: method(QUERY_TEMPLATE, TEMPLATE_QUERIED),
  setSchemaTemplate: method(SET_TEMPLATE, STATUS),
  unsetSchemaTemplate: method(UNSET_TEMPLATE, STATUS),
  dropSchemaTemplate: method(struct({ sessionId, templateName: required(2, STRING) }), STATUS),
  createTimeseriesUsingSchemaTemplate: method(
    struct({ sessionId, devicePathList: required(2, STRINGS) }),
    STATUS,
  ),

  // The IDL gives these two arguments no number, so Thrift counts down from -1.
  pipeTransfer: { args: struct({ req: required(-1, TRANSFER) }), result: TRANSFERRED },
  pipeSubscribe: { args: struct({ req: required(-1, SUBSCRIBE) }), result: SUBSCRIBED },
};

export type Method = keyof typeof METHODS;
export type Args<M extends Method> = ValueOf<(typeof METHODS)[M]["args"]>;
export type Result<M extends Method> = ValueOf<(typeof METHODS)[M]["result"]>;
/** The one argument of a method that has only `req`. */
export type Request<M extends Method> = Args<M> extends { readonly req: infer R } ? R : never;

export function isMethod(name: string): name is Method {
  return Object.hasOwn(METHODS, name);
}
