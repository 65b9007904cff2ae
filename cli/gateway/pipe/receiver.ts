/**
 * One connection of an IoTDB pipe. A request is answered with success only when all of it is stored.
 * Any other answer makes IoTDB keep it and send it again.
 */

import { fail, HeadraceError } from "../../../core/errors.ts";
import { MIB } from "../../../core/limits.ts";
import { splitPath } from "../../../core/path.ts";
import { parseFileName } from "../../../core/replication/file-order.ts";
import type { Stamp } from "../../../core/stamp.ts";
import { readConfigPlan } from "../../../formats/thrift/pipe/config-plans.ts";
import { readConfigSnapshot } from "../../../formats/thrift/pipe/config-snapshot.ts";
import {
  readCompressed,
  readPiece,
  readSeal,
  readSlice,
  TYPE,
} from "../../../formats/thrift/pipe/envelope.ts";
import { INSERT_TYPES, readInserts } from "../../../formats/thrift/pipe/inserts.ts";
import { readPlan } from "../../../formats/thrift/pipe/plans.ts";
import { readSeriesSnapshot } from "../../../formats/thrift/pipe/series-snapshot.ts";
import type { PipeRequest } from "../../../formats/thrift/pipe-requests.ts";
import { OK } from "../../../formats/thrift/replies.ts";
import type { Result } from "../../../formats/thrift/service.ts";
import { ByteWriter } from "../../../formats/tsfile/bytes.ts";
import type { FrameRoom } from "../thrift/frames.ts";
import { bytesOf, contentOf, Files, loadTsFile } from "./files.ts";
import type { Link } from "./link.ts";
import type { Sender, Traffic } from "./sender.ts";
import type { Spool, SpooledFile } from "./spool.ts";

const CODE = { unknownType: 1801, offsetReset: 1803 };
const DATABASES_MAX = 10_000;
/** About what it takes to read a TsFile, of any size. */
const LOAD_BYTES = 32 * MIB;

export type Reply = Result<"pipeTransfer">;
const DONE: Reply = { status: OK };

export interface Shared {
  readonly spool: Spool;
  /** For requests that are put together from slices, for those that are expanded, and for files that are read whole. */
  readonly rooms: Readonly<Record<"joined" | "expanded" | "read", FrameRoom>>;
}

export class Receiver {
  readonly files: Files;
  readonly link: Link;
  readonly #sender: Sender;
  readonly #shared: Shared;
  readonly #traffic: Traffic;
  #sliced: { id: number; next: number; file: SpooledFile } | null = null;

  constructor(link: Link, sender: Sender, shared: Shared, traffic: Traffic) {
    this.files = new Files(shared.spool);
    this.link = link;
    this.#sender = sender;
    this.#shared = shared;
    this.#traffic = traffic;
  }

  /** A request may be sliced, what was sliced may be compressed, and no more. */
  receive(request: PipeRequest): Promise<Reply> {
    return request.type === TYPE.slice ? this.#slice(request.body) : this.#whole(request);
  }

  async close(): Promise<void> {
    await this.files.clear();
    await this.#dropSlices();
  }

  async #dropSlices(): Promise<void> {
    const file = this.#sliced?.file;
    this.#sliced = null;
    await file?.close();
  }

  async #slice(body: Uint8Array): Promise<Reply> {
    const { id, type, wholeBytes, bytes, index, count } = readSlice(body);
    if (index === 0) {
      await this.#dropSlices();
      this.#sliced = { id, next: 0, file: await this.#shared.spool.create() };
    }
    const sliced = this.#sliced;
    const size = (sliced?.file.size ?? 0) + bytes.length;
    const isLast = index >= count - 1;
    if (
      sliced?.id !== id ||
      sliced.next++ !== index ||
      (isLast ? size !== wholeBytes : size > wholeBytes)
    )
      fail("INVALID_REQUEST", `Slice ${index} of a request does not follow on those before it.`);
    await sliced.file.append(bytes);
    if (!isLast) return DONE;
    return this.#shared.rooms.joined
      .hold(size, () => this.#whole({ type, body: sliced.file.readNow(0, size) }))
      .finally(() => this.#dropSlices());
  }

  async #whole(request: PipeRequest): Promise<Reply> {
    if (request.type !== TYPE.compressed) return this.#plain(request);
    const { bytes, expand } = readCompressed(request.body);
    return this.#shared.rooms.expanded.hold(bytes, () => this.#plain(expand()));
  }

  async #plain(request: PipeRequest): Promise<Reply> {
    const { type, body } = request;
    switch (type) {
      case TYPE.filePiece:
      case TYPE.filesPiece:
      case TYPE.seriesSnapshotPiece:
      case TYPE.configSnapshotPiece:
        return this.#piece(body);
      case TYPE.fileSeal:
      case TYPE.filesSeal:
      case TYPE.seriesSnapshotSeal:
      case TYPE.configSnapshotSeal:
        await this.#seal(request).finally(() => this.files.clear());
        return DONE;
      case TYPE.plan:
        await this.#plan(body);
        return DONE;
      case TYPE.configPlan:
        await this.link.apply(readConfigPlan(body));
        return DONE;
      default:
        await this.#write(request);
        return DONE;
    }
  }

  /** It is read only in its turn, so that those which wait take no more memory than their frames. */
  #write(request: PipeRequest): Promise<void> {
    if (!INSERT_TYPES.includes(request.type)) {
      throw new HeadraceError(
        "NOT_SUPPORTED",
        `A pipe's request of type ${request.type} is unknown.`,
        {
          iotdbCode: CODE.unknownType,
        },
      );
    }
    return this.#sender.inLine(this.#traffic, async () => {
      const { tablets, databases, hasNodes } = readInserts(request);
      this.#sender.isStreaming ||= hasNodes;
      await this.#expect(databases);
      await this.link.write(tablets);
    });
  }

  /** A write would create a database at level 1, so deeper ones are made first. */
  async #expect(all: readonly string[]): Promise<void> {
    const known = this.#sender.databases;
    for (const database of all.filter((it) => splitPath(it).length > 2 && !known.has(it))) {
      await this.link.apply([{ kind: "expect-database", database }]);
      if (known.size < DATABASES_MAX) known.add(database);
    }
  }

  async #plan(body: Uint8Array): Promise<void> {
    const steps = readPlan(body);
    if (!steps.some(({ kind }) => kind === "delete-points" || kind === "delete-rows"))
      return this.link.apply(steps);
    await this.#sender.deleteInLine(() => this.link.apply(steps));
  }

  /** A file takes its place among the writes with its first piece. */
  #stampOf(name: string): Promise<Stamp> | undefined {
    const database = parseFileName(name)?.database;
    if (database === undefined) return undefined;
    return this.#sender.inLine(this.#traffic, async () => {
      await this.#expect([database]);
      return this.link.stampFile(name);
    });
  }

  async #piece(body: Uint8Array): Promise<Reply> {
    const { name, offset, bytes } = readPiece(body);
    if (offset === 0) await this.files.begin(name, await this.#stampOf(name));
    const file = this.files.get(name);
    const follows = file?.size === offset;
    if (follows) await file.append(bytes);
    const length = new ByteWriter(8);
    length.offset(file?.size ?? 0);
    const status = follows ? OK : { code: CODE.offsetReset, message: "Go on from this offset." };
    return { status, body: length.written() };
  }

  async #seal(request: PipeRequest): Promise<void> {
    const seal = readSeal(request);
    const { parameters } = seal;
    const files = this.files.sealed(seal);
    const { read } = this.#shared.rooms;
    if (request.type === TYPE.configSnapshotSeal) {
      return read.hold(bytesOf(files), () =>
        this.link.apply(readConfigSnapshot(files.map(contentOf), parameters)),
      );
    }
    if (request.type === TYPE.seriesSnapshotSeal) {
      const [tree, tags, attributes] = files;
      await this.#expect([parameters.Database ?? ""]);
      const labels = (offset: number, length: number): Uint8Array =>
        tags?.file.readNow(offset, length) ?? new Uint8Array(0);
      return read.hold(bytesOf([tree, attributes]), () => {
        const snapshot = { tree: contentOf(tree), labels, attributes: contentOf(attributes) };
        return this.link.apply(readSeriesSnapshot(snapshot, parameters));
      });
    }
    const tsFile = files.at(-1) ?? fail("INVALID_FILE", "The pipe has sealed an empty TsFile.");
    const deletions = files.at(-2);
    const bytes = Math.max(bytesOf([deletions]), LOAD_BYTES);
    const load = (): Promise<void> => loadTsFile(this.link, tsFile, deletions, parameters);
    // A file without a stamp wins or loses by when it is stored, as a write does.
    return tsFile.stamp ? read.hold(bytes, load) : this.#sender.inLine(this.#traffic, load);
  }
}
