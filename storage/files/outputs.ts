import type { DeviceId } from "../../core/device.ts";
import type { FileTable } from "../../core/device-rows.ts";
import { MIB } from "../../core/limits.ts";
import type { Origin } from "../../core/log-entry.ts";
import type { Rows } from "../../core/tablet.ts";
import { type BuiltFile, type CopiedGroup, FileBuilder } from "./file-builder.ts";
import type { FileRecord } from "./manifest.ts";
import type { UnnamedFile } from "./version-set.ts";

/** Gives each distinct origin a small number, so that merging compares no lists. */
export class OriginNumbers {
  readonly #numbers = new Map<string, number>();
  readonly #origins: Origin[] = [];

  numberOf(origin: Origin): number {
    const key = JSON.stringify(origin.map(({ deployment, pipe }) => [deployment, pipe]));
    const number = this.#numbers.get(key) ?? this.#origins.push(origin) - 1;
    this.#numbers.set(key, number);
    return number;
  }

  originOf(number: number): Origin {
    return this.#origins[number];
  }
}

/** What the open files of one flush or merge hold together, and so about the largest file. */
export const OUTPUT_BYTES_MAX = 16 * MIB;

export type FileSource = Pick<FileRecord, "sequence" | "origin" | "progressIndex">;
/** Puts a file in R2, under a key that was recorded first. */
export type Upload = (built: BuiltFile, source: FileSource) => Promise<UnnamedFile>;

/** Where rows go, and the greatest log index behind them. */
interface Lane {
  readonly origin: number;
  readonly sequence: boolean;
  readonly progressIndex: number;
}

/** The files of one flush or merge: one open for each origin and class, so that none are mixed. */
export class Outputs {
  readonly origins = new OriginNumbers();
  readonly groupCells: number;
  readonly #upload: Upload;
  readonly #open = new Map<string, { lane: Lane; builder: FileBuilder }>();
  readonly #uploaded: UnnamedFile[] = [];
  /** To be set before the first rows come. Empty in the tree model. */
  tables: readonly FileTable[] = [];

  constructor(groupCells: number, upload: Upload) {
    this.groupCells = groupCells;
    this.#upload = upload;
  }

  async add(lane: Lane, device: DeviceId, aligned: boolean, rows: Rows): Promise<void> {
    if (rows.timestamps.length === 0) return;
    await this.#fill(lane, (builder) => builder.add(device, aligned, rows));
  }

  copy(lane: Lane, device: DeviceId, group: CopiedGroup): Promise<void> {
    return this.#fill(lane, (builder) => builder.copy(device, group));
  }

  /** After this it holds none of the rows that it was given, and joins no later ones to them. */
  encodePending(): void {
    for (const { builder } of this.#open.values()) builder.encodePending();
  }

  async #fill(lane: Lane, fill: (builder: FileBuilder) => void): Promise<void> {
    const key = `${Number(!lane.sequence)}/${lane.origin}`;
    const file = this.#open.get(key) ?? {
      lane,
      builder: new FileBuilder(this.tables, { keepsStamps: true, groupCells: this.groupCells }),
    };
    this.#open.set(key, file);
    if (lane.progressIndex > file.lane.progressIndex) file.lane = lane;
    fill(file.builder);
    let [total, largest, largestKey] = [0, 0, key];
    for (const [other, { builder }] of this.#open) {
      total += builder.size;
      if (builder.size > largest) [largest, largestKey] = [builder.size, other];
    }
    if (total >= OUTPUT_BYTES_MAX) await this.#seal(largestKey);
  }

  async #seal(key: string): Promise<void> {
    const file = this.#open.get(key);
    if (!file) return;
    this.#open.delete(key);
    const source = { ...file.lane, origin: this.origins.originOf(file.lane.origin) };
    this.#uploaded.push(await this.#upload(file.builder.finish(), source));
  }

  async finish(): Promise<UnnamedFile[]> {
    for (const key of [...this.#open.keys()].sort()) await this.#seal(key);
    return this.#uploaded;
  }
}
