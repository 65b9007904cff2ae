/** The calls that write points. Success means that they are durable. */

import { fail, HeadraceError } from "../../../core/errors.ts";
import { READINGS_BYTES_MAX } from "../../../core/limits.ts";
import type { Tablet } from "../../../core/tablet.ts";
import { encodeTablet, joinFrames } from "../../../formats/tablet/binary.ts";
import { checkTablet } from "../../../formats/tablet/check.ts";
import {
  requireSameLengths,
  tabletsOfRecords,
  tabletsOfTablet,
  tabletsOfTablets,
} from "../../../formats/thrift/inserts.ts";
import { OK, statusWith } from "../../../formats/thrift/replies.ts";
import type { Method, Request, Status } from "../../../formats/thrift/service.ts";
import type { Connection, Handlers, Service } from "./connection.ts";
import type { Writes } from "./writes.ts";

type Records<Values> = Omit<Request<"insertRecords">, "valuesList" | "sessionId"> & {
  readonly valuesList: readonly Values[];
};

function ofOne<Values>(
  request: Omit<Request<"insertRecord">, "values"> & { readonly values: Values },
): Records<Values> {
  const { prefixPath, measurements, values, timestamp, isAligned } = request;
  return {
    prefixPaths: [prefixPath],
    measurementsList: [measurements],
    valuesList: [values],
    timestamps: [timestamp],
    isAligned,
  };
}

function ofOneDevice<Values>(
  request: Omit<Records<Values>, "prefixPaths"> & { readonly prefixPath: string },
): Records<Values> {
  return { ...request, prefixPaths: request.timestamps.map(() => request.prefixPath) };
}

/** JSON arrays of readings, each as large as one request may be. */
function* bodiesOf({
  prefixPaths,
  measurementsList,
  valuesList,
  timestamps,
}: Records<readonly string[]>): Generator<Uint8Array> {
  let [readings, bytes] = [[] as string[], 1];
  const body = (): Uint8Array => Buffer.from(`[${readings.join(",")}]`);
  for (const [row, device] of prefixPaths.entries()) {
    const reading = JSON.stringify({
      device,
      timestamp: String(timestamps[row]),
      measurements: measurementsList[row],
      values: valuesList[row],
    });
    const size = Buffer.byteLength(reading) + 1;
    if (readings.length > 0 && bytes + size > READINGS_BYTES_MAX) {
      yield body();
      [readings, bytes] = [[], 1];
    }
    readings.push(reading);
    bytes += size;
  }
  if (readings.length > 0) yield body();
}

export function insertCalls(writes: Writes): Service {
  return (connection) => handlersOf(connection, writes);
}

function handlersOf(connection: Connection, writes: Writes): Handlers {
  /** The deployment never sees what cannot be decoded, so it is told, for its list of refused writes. */
  async function decoded<T>(call: Method, decode: () => T): Promise<T> {
    const { api } = connection.session;
    try {
      return decode();
    } catch (error) {
      if (error instanceof HeadraceError) await api.noteRefusal(call, error);
      throw error;
    }
  }

  async function write(call: Method, decode: () => Tablet[]): Promise<Status> {
    const tablets = await decoded(call, () =>
      decode()
        .filter((it) => it.timestamps.length > 0)
        .map(checkTablet),
    );
    if (tablets.length === 0) return OK;
    const payload = joinFrames(tablets.map(encodeTablet));
    return statusWith(await writes.send(connection, { payload, isBinary: true }));
  }

  /** Only the deployment knows the types that these are to be read as. */
  async function writeStrings(call: Method, records: Records<readonly string[]>): Promise<Status> {
    const { prefixPaths, measurementsList, valuesList, timestamps, isAligned = false } = records;
    await decoded(call, () =>
      requireSameLengths({ prefixPaths, measurementsList, valuesList, timestamps }),
    );
    const form = { isBinary: false, strings: "infer", aligned: isAligned } as const;
    let expiredRows = 0;
    for (const payload of bodiesOf(records)) {
      const written = await writes.send(connection, { ...form, payload });
      expiredRows += written.expiredRows ?? 0;
    }
    return statusWith({ expiredRows });
  }

  /** These measure the way to the server, and store nothing. */
  const test = (): Status => connection.session && OK;

  return {
    insertTablet: ({ req }) =>
      write("insertTablet", () => tabletsOfTablet(req, connection.session.database)),
    insertTablets: ({ req }) => write("insertTablets", () => tabletsOfTablets(req)),
    insertRecord: ({ req }) =>
      write("insertRecord", () =>
        req.isWriteToTable
          ? fail("NOT_SUPPORTED", "A table takes tablets, and no records.")
          : tabletsOfRecords(ofOne(req)),
      ),
    insertRecords: ({ req }) => write("insertRecords", () => tabletsOfRecords(req)),
    insertRecordsOfOneDevice: ({ req }) =>
      write("insertRecordsOfOneDevice", () => tabletsOfRecords(ofOneDevice(req))),
    insertStringRecord: ({ req }) => writeStrings("insertStringRecord", ofOne(req)),
    insertStringRecords: ({ req }) => writeStrings("insertStringRecords", req),
    insertStringRecordsOfOneDevice: ({ req }) =>
      writeStrings("insertStringRecordsOfOneDevice", ofOneDevice(req)),
    testInsertTablet: test,
    testInsertTablets: test,
    testInsertRecord: test,
    testInsertRecords: test,
    testInsertRecordsOfOneDevice: test,
    testInsertStringRecord: test,
    testInsertStringRecords: test,
  };
}
