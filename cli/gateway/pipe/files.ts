/** The files that one connection is receiving, and what is done with them once they are sealed. */

import { tagNames } from "../../../core/device-rows.ts";
import { fail, HeadraceError, quoted } from "../../../core/errors.ts";
import { MIB, PIPE_REQUEST_BYTES_MAX } from "../../../core/limits.ts";
import { parseFileName } from "../../../core/replication/file-order.ts";
import type { Stamp } from "../../../core/stamp.ts";
import type { Tablet } from "../../../core/tablet.ts";
import type { Seal } from "../../../formats/thrift/pipe/envelope.ts";
import { Mods, readMods } from "../../../formats/thrift/pipe/mods.ts";
import type { Step } from "../../../formats/thrift/pipe/steps.ts";
import { TsFileReader } from "../../../formats/tsfile/reader.ts";
import { readTablets } from "../../../formats/tsfile/tablets.ts";
import type { Link } from "./link.ts";
import type { Spool, SpooledFile } from "./spool.ts";

/** A snapshot has this many. Any before them were given up by their sender. */
const OPEN_FILES_MAX = 3;
const FILE_ERROR = 1804;

export interface Received {
  readonly name: string;
  readonly file: SpooledFile;
  /** Absent for one whose name tells nothing of its age. */
  readonly stamp?: Stamp;
}

export class Files {
  readonly #spool: Spool;
  readonly #open = new Map<string, Received>();

  constructor(spool: Spool) {
    this.#spool = spool;
  }

  /** Begins it afresh. */
  async begin(name: string, stamp?: Stamp): Promise<Received> {
    await this.#discard(name);
    const [oldest] = this.#open.keys();
    if (this.#open.size >= OPEN_FILES_MAX) await this.#discard(oldest);
    const received = { name, stamp, file: await this.#spool.create() };
    this.#open.set(name, received);
    return received;
  }

  get(name: string): SpooledFile | undefined {
    return this.#open.get(name)?.file;
  }

  /** No piece is sent of an empty file, which is null like one that the seal does not name. */
  sealed({ files }: Seal): (Received | null)[] {
    return files.map((sealed) => {
      if (!sealed?.length) return null;
      const received = this.#open.get(sealed.name);
      if (received?.file.size === sealed.length) return received;
      throw new HeadraceError(
        "INVALID_FILE",
        `The file ${quoted(sealed.name)} has ${sealed.length} bytes, of which ${received?.file.size ?? 0} have come.`,
        { iotdbCode: FILE_ERROR },
      );
    });
  }

  async clear(): Promise<void> {
    for (const name of [...this.#open.keys()]) await this.#discard(name);
  }

  async #discard(name: string): Promise<void> {
    const received = this.#open.get(name);
    this.#open.delete(name);
    await received?.file.close();
  }
}

/** The memory that it takes to read these whole. */
export function bytesOf(files: readonly (Received | null | undefined)[]): number {
  const bytes = files.reduce((sum, it) => sum + (it?.file.size ?? 0), 0);
  if (bytes <= PIPE_REQUEST_BYTES_MAX) return bytes;
  fail(
    "TOO_LARGE",
    `The snapshot or list of deletions ${quoted(files[0]?.name ?? "")} has over ${PIPE_REQUEST_BYTES_MAX / MIB} MiB. Leave schema out of the pipe, or have IoTDB compact its files.`,
  );
}

export function contentOf(received: Received | null | undefined): Uint8Array {
  return received?.file.readNow(0, received.file.size) ?? new Uint8Array(0);
}

/** Stores what a TsFile holds, without what its deletions have taken. */
export async function loadTsFile(
  link: Link,
  { name, file, stamp }: Received,
  deletions: Received | null | undefined,
  parameters: Seal["parameters"],
): Promise<void> {
  const mods = new Mods(deletions ? readMods(deletions.name, contentOf(deletions)) : []);
  const reader = await TsFileReader.open(file);
  const database = parameters[`DATABASE_NAME_${name}`] ?? parseFileName(name)?.database;
  // Only a file of IoTDB's storage is sure to have a table's tags in their order.
  if (stamp && database !== undefined && !database.startsWith("root.")) {
    await link.apply(
      reader.tables.map(({ name: table, columns }): Step => {
        return { kind: "note-tags", database, table, tags: tagNames(columns), as: "seen" };
      }),
    );
  }
  async function* tablets(): AsyncGenerator<Tablet> {
    for await (const tablet of readTablets(reader, { database })) {
      const left = mods.apply(tablet);
      if (left) yield left;
    }
  }
  await link.write(tablets(), stamp);
}
