import { type DeviceId, treeDeviceId } from "../../core/device.ts";
import { fail, quoted } from "../../core/errors.ts";
import type { ColumnSchema } from "../../core/tablet.ts";
import { type ByteReader, textFrom } from "./bytes.ts";
import { categoryOf, damaged, HEAD_BYTES, MAGIC, typeOf, unsupported } from "./codes.ts";
import { type IndexNode, readNode } from "./index-reader.ts";
import type { WindowedSource } from "./source.ts";

/** A table's TAG and FIELD columns. A device's id holds its TAG values in this order. */
export interface FileTable {
  readonly name: string;
  readonly columns: readonly ColumnSchema[];
}

export type Version = 3 | 4;

export interface Footer {
  readonly version: Version;
  /** The roots of the device index in order of table. Version 3 has one, for all tables. */
  readonly roots: readonly { readonly table: string | null; readonly node: IndexNode<DeviceId> }[];
  readonly tables: readonly FileTable[];
  /** Where the data ends and the index starts. */
  readonly dataEnd: number;
}

/** The footer's length and the magic. */
const TAIL_BYTES = 4 + MAGIC.length;

export const DEVICE_READERS: Record<Version, (input: ByteReader) => DeviceId> = {
  3: (input) => treeDeviceId(input.varText()),
  4: (input) => input.device(),
};

const hasMagic = (input: ByteReader): boolean => MAGIC.every((byte) => byte === input.u8());

async function readVersion(source: WindowedSource, size: number): Promise<Version> {
  const head =
    size < HEAD_BYTES ? null : await source.read({ start: 0, end: HEAD_BYTES }, "the head");
  if (!head || !hasMagic(head)) {
    fail("INVALID_FILE", 'This is not a TsFile: it does not start with "TsFile" and a version.');
  }
  const version = head.u8();
  if (version === 3 || version === 4) return version;
  // Versions 1 and 2 spell their number out in six digits.
  const named = version === "0".charCodeAt(0) ? "1 or 2" : version;
  return unsupported(`format version ${named}`, "Write the file as version 3 or 4");
}

function readTable(input: ByteReader): FileTable {
  const name = input.varText();
  const columns = input.list(input.uvarint(), (): ColumnSchema[] => {
    const column = input.text();
    const type = typeOf(input.u8());
    input.take(2); // The encoding and compression, which each chunk states again.
    input.list(2 * input.i32(), () => input.take(Math.max(0, input.i32())));
    const category = categoryOf(input.i32());
    if (category === "TIME" || category === "ATTRIBUTE") return [];
    if (type === "VECTOR") input.refuse(`gives the column ${quoted(column)} no type of value`);
    return [{ name: column, type: category === "TAG" ? "STRING" : type, category }];
  });
  return { name, columns: columns.flat() };
}

function refuseEncryption(input: ByteReader): void {
  if (input.remaining === 0) return;
  const filterBytes = input.uvarint();
  input.take(filterBytes);
  // Java writes nothing more for an empty filter. C++ goes on to its size, which takes two bytes.
  if (filterBytes > 0 || input.buffer[input.at] >= 0x80) input.list(2, () => input.uvarint());
  if (input.remaining === 0) return;
  input.list(input.svarint(), () => {
    const key = input.varText();
    const value = input.bytes(Math.max(0, input.svarint()));
    if (key === "encryptLevel" && value.length > 0 && textFrom(value) !== "0") {
      unsupported(`encryption (level ${quoted(textFrom(value))})`, "Write the file unencrypted");
    }
  });
}

export async function readFooter(
  source: WindowedSource,
  size: number,
  known?: Version,
): Promise<Footer> {
  const version = known ?? (await readVersion(source, size));
  const end = size - TAIL_BYTES;
  const tail = end < HEAD_BYTES ? null : await source.read({ start: end, end: size }, "the tail");
  const start = end - (tail?.i32() ?? 0);
  if (!tail || !hasMagic(tail)) {
    fail(
      "INVALID_FILE",
      'The TsFile is truncated or was never closed: it does not end with "TsFile". Copy it again, or close its writer.',
    );
  }
  const input: ByteReader = await source.read({ start, end }, "the footer");
  const readRoot = (): IndexNode<DeviceId> => readNode(input, "device", DEVICE_READERS[version]);
  const roots =
    version === 3
      ? [{ table: null, node: readRoot() }]
      : input
          .list(input.uvarint(), () => ({ table: input.varText(), node: readRoot() }))
          .sort((a, b) => (a.table < b.table ? -1 : 1));
  const tables = version === 3 ? [] : input.list(input.uvarint(), () => readTable(input));
  tables.sort((a, b) => (a.name < b.name ? -1 : 1));
  const dataEnd = input.offset();
  if (dataEnd < HEAD_BYTES || dataEnd > start) damaged("its footer misplaces the index");
  if (version === 4) refuseEncryption(input);
  return { version, roots, tables, dataEnd };
}
