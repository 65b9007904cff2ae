import { crc32 } from "node:zlib";
import { treeDevicePath } from "../../../core/device.ts";
import { hasCode, quoted } from "../../../core/errors.ts";
import { splitPath } from "../../../core/path.ts";
import type { DataType, Tablet } from "../../../core/tablet.ts";
import { quoteName } from "../../../formats/sql/print.ts";
import { damagedReply } from "../../../formats/thrift/buffers.ts";
import {
  filePieceRequest,
  receivedLength,
  sealRequest,
} from "../../../formats/thrift/pipe-requests.ts";
import { TsFileReader } from "../../../formats/tsfile/reader.ts";
import { bytesSource } from "../../../formats/tsfile/source.ts";
import { readTablets } from "../../../formats/tsfile/tablets.ts";
import { SinkError } from "../sink.ts";
import { agrees, quotePath, type RemoteCatalog, SERIES_PER_QUERY } from "./catalog.ts";
import type { Receiver } from "./receiver.ts";
import { CODE, expectSuccess, failuresOf } from "./status.ts";
import { sendTablets } from "./tablets.ts";

/** A sound receiver asks once at most. */
const RESUMPTIONS_MAX = 3;
/** A load is stricter than an insert: it fails on another order of tags, for one. */
const NOT_LOADABLE = [1100, 1109, 1112, 1810];
/** Of a file that goes as tablets, about this many cells are decoded at a time. */
const CELLS_AT_ONCE = 64 * 1024;
const TABLETS_AT_ONCE = 256;

/** Returns false when the receiver will not load this file. */
async function load(receiver: Receiver, database: string, bytes: Uint8Array): Promise<boolean> {
  // The receiver makes a path of the name, and expects its own pattern. It resumes by name alone,
  // and a time can come twice.
  const name = `${Date.now()}-${crc32(bytes)}-0-0.tsfile`;
  for (let offset = 0, resumptions = 0; offset < bytes.length; ) {
    const piece = bytes.subarray(offset, offset + receiver.requestBytes);
    const { status, body } = await receiver.transfer(filePieceRequest(name, offset, piece));
    if (status.code === CODE.resumeFile && resumptions++ < RESUMPTIONS_MAX) {
      offset = receivedLength(body);
      if (offset > bytes.length) damagedReply("resumes a file past its end");
    } else {
      expectSuccess(status, "a piece of a file");
      offset += piece.length;
    }
  }
  const into = receiver.identity.dialect === "table" ? database : null;
  const { status } = await receiver.transfer(sealRequest(name, bytes.length, into));
  expectSuccess(status, "a file", ({ code }) => NOT_LOADABLE.includes(code));
  return failuresOf(status).length === 0;
}

/** Whether the sink's user may flush. A tree's data may lie in a database of another name there. */
async function flush(receiver: Receiver, database: string): Promise<boolean> {
  const isTree = receiver.identity.dialect === "tree";
  const name = isTree ? quotePath(splitPath(database)) : quoteName(database);
  let { status } = await receiver.execute(`FLUSH ${name}`);
  if (status.code === CODE.noDatabase && isTree) ({ status } = await receiver.execute("FLUSH"));
  const excused: number[] = [CODE.noDatabase, CODE.forbidden];
  expectSuccess(status, quoted(`FLUSH ${name}`), ({ code }) => excused.includes(code));
  return failuresOf(status).every(({ code }) => code !== CODE.forbidden);
}

interface Series {
  /** Of its device. */
  readonly path: string;
  readonly name: string;
  readonly type: DataType;
}

async function seriesAgree(
  catalog: RemoteCatalog,
  series: readonly Series[],
  mustExist: boolean,
): Promise<boolean> {
  const found = await catalog.series(series.map(({ path, name }) => `${path}.${name}`));
  return series.every(({ path, name, type }) => {
    const theirs = found.get(path)?.get(name);
    return theirs === undefined ? !mustExist : theirs === type;
  });
}

async function typesAgree(
  { catalog }: Receiver,
  database: string,
  file: TsFileReader,
): Promise<boolean> {
  for (const { name, columns } of file.tables) {
    if (!agrees(columns, await catalog.table(database, name))) return false;
  }
  if (file.tables.length > 0) return true;
  const mayHaveTemplates = await catalog.mayHaveTemplates();
  let group: Series[] = [];
  for await (const device of file.devices()) {
    const path = treeDevicePath(device.id);
    for (const { name, type } of (await device.describe()).series) group.push({ path, name, type });
    if (group.length < SERIES_PER_QUERY) continue;
    if (!(await seriesAgree(catalog, group, mayHaveTemplates))) return false;
    group = [];
  }
  return seriesAgree(catalog, group, mayHaveTemplates);
}

async function* groupsOf(file: TsFileReader, database: string): AsyncGenerator<Tablet[]> {
  let group: Tablet[] = [];
  let cells = 0;
  for await (const tablet of readTablets(file, { database, maxCells: CELLS_AT_ONCE })) {
    group.push(tablet);
    cells += tablet.timestamps.length * tablet.columns.length;
    if (cells < CELLS_AT_ONCE && group.length < TABLETS_AT_ONCE) continue;
    yield group;
    [group, cells] = [[], 0];
  }
  yield group;
}

/**
 * Has the file loaded where that is safe, and sends its points as tablets otherwise:
 * - A load converts mismatched types, with loss, whatever the handshake said.
 * - A loaded file outranks every memory table that was open at the time, even for what is written
 *   there afterwards. Only a flush closes those, and it takes an administrator.
 */
export async function sendFile(
  receiver: Receiver,
  database: string,
  bytes: Uint8Array,
): Promise<void> {
  try {
    const file = await TsFileReader.open(bytesSource(bytes));
    const isSafe =
      (await flush(receiver, database)) && (await typesAgree(receiver, database, file));
    if (isSafe && (await load(receiver, database, bytes))) await flush(receiver, database);
    else for await (const group of groupsOf(file, database)) await sendTablets(receiver, group);
  } catch (error) {
    const isDamaged = hasCode(error, "INVALID_FILE");
    throw isDamaged ? new SinkError("refused", error.message) : error;
  }
}
