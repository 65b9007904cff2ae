import { Buffer } from "node:buffer";
import { crc32 } from "node:zlib";
import { assert, fail } from "../../core/errors.ts";
import { KIB } from "../../core/limits.ts";
import type { ByteSource } from "../../formats/tsfile/index.ts";
import { readRange } from "../bucket.ts";
import { type FileRecord, fileName } from "../files/manifest.ts";
import { identityOf, type SizedCache } from "./cache.ts";

/** The unit of checksums, and so the least that is read. Stored records depend on it. */
export const BLOCK_BYTES = 64 * KIB;
const CHECKSUM_BYTES = 4;

function blockCount(bytes: number): number {
  return Math.ceil(bytes / BLOCK_BYTES);
}

function blockOf(bytes: Uint8Array, block: number): Uint8Array {
  return bytes.subarray(block * BLOCK_BYTES, (block + 1) * BLOCK_BYTES);
}

export function checksumsOf(bytes: Uint8Array): string {
  const sums = Buffer.alloc(blockCount(bytes.length) * CHECKSUM_BYTES);
  for (let block = 0; block < blockCount(bytes.length); block++) {
    sums.writeUInt32LE(crc32(blockOf(bytes, block)), block * CHECKSUM_BYTES);
  }
  return sums.toString("base64");
}

export function describeDamage(file: FileRecord, cause: string): string {
  return `The file ${fileName(file)} is damaged: ${cause}. Restore the R2 object ${file.key} from a backup.`;
}

function damaged(file: FileRecord, cause: string): never {
  fail("DATA_DAMAGED", describeDamage(file, cause), { fileId: file.id, file: fileName(file) });
}

/** Blocks `first` up to but not including `end`, verified. Without them, the whole file. */
export async function readBlocks(
  bucket: R2Bucket,
  file: FileRecord,
  first = 0,
  end = blockCount(file.bytes),
): Promise<Uint8Array> {
  const offset = first * BLOCK_BYTES;
  const length = Math.min(end * BLOCK_BYTES, file.bytes) - offset;
  const bytes = await readRange(bucket, file.key, offset, length);
  if (!bytes) damaged(file, "it is missing");
  if (bytes.length !== length) damaged(file, "it is cut short");
  const sums = Buffer.from(file.checksums, "base64");
  for (let block = first; block < end; block++) {
    if (crc32(blockOf(bytes, block - first)) !== sums.readUInt32LE(block * CHECKSUM_BYTES)) {
      damaged(file, `the block at byte ${block * BLOCK_BYTES} fails its checksum`);
    }
  }
  return bytes;
}

/** The bytes from `start` to the end of the block in which `end` lies, verified. */
export async function readSpan(
  bucket: R2Bucket,
  file: FileRecord,
  start: number,
  end: number,
): Promise<Uint8Array> {
  const bytes = await readBlocks(bucket, file, Math.floor(start / BLOCK_BYTES), blockCount(end));
  return bytes.subarray(start % BLOCK_BYTES);
}

function keysOf(file: FileRecord, first: number, end: number): string[] {
  const identity = identityOf(file);
  return Array.from({ length: end - first }, (_, at) => `block ${first + at}/${identity}`);
}

function cut(blocks: readonly Uint8Array[], offset: number, length: number): Uint8Array {
  const skipped = offset % BLOCK_BYTES;
  if (blocks.length === 1) return blocks[0].subarray(skipped, skipped + length);
  const joined = Buffer.concat(blocks.with(0, blocks[0].subarray(skipped)), length);
  return new Uint8Array(joined.buffer, joined.byteOffset, length);
}

/**
 * Reads ranges of a region's files, and keeps the latest blocks, since an index and small devices
 * are read in many small steps. It holds promises, so it serves one request at a time.
 */
export class BlockReader {
  /** Whoever takes the reader over brings a binding of their own. */
  bucket: R2Bucket;
  /** Where other requests leave the blocks that they have read, and find those of this one. */
  shared: SizedCache<unknown> | undefined;
  readonly #blocksMax: number;
  readonly #blocksAhead: number;
  /** The least recently used comes first. */
  readonly #blocks = new Map<string, Promise<Uint8Array>>();

  /** A reader of whole files gives `aheadBytes`, to make fewer and larger gets. */
  constructor(bucket: R2Bucket, keptBytes: number, aheadBytes = 0) {
    this.bucket = bucket;
    this.#blocksMax = blockCount(keptBytes);
    this.#blocksAhead = Math.floor(aheadBytes / BLOCK_BYTES);
  }

  async read(file: FileRecord, offset: number, length: number): Promise<Uint8Array> {
    assert(offset >= 0 && offset + length <= file.bytes, "a verified index points into its file");
    const first = Math.floor(offset / BLOCK_BYTES);
    return cut(
      await Promise.all(this.#load(file, first, blockCount(offset + length))),
      offset,
      length,
    );
  }

  sourceOf(file: FileRecord): ByteSource {
    return { size: file.bytes, read: (offset, length) => this.read(file, offset, length) };
  }

  /** As `read`, if all of it is in `shared`. */
  peek(file: FileRecord, offset: number, length: number): Uint8Array | undefined {
    const keys = keysOf(file, Math.floor(offset / BLOCK_BYTES), blockCount(offset + length));
    const blocks = keys.map((key) => this.shared?.get(key) as Uint8Array | undefined);
    return blocks.every((block) => block !== undefined) ? cut(blocks, offset, length) : undefined;
  }

  /** One get fetches all that lies between the first and the last block that is missing. */
  #load(file: FileRecord, first: number, end: number): Promise<Uint8Array>[] {
    const keys = keysOf(file, first, Math.min(end + this.#blocksAhead, blockCount(file.bytes)));
    for (const key of keys) {
      const block = this.shared?.get(key) as Uint8Array | undefined;
      if (block) this.#blocks.set(key, Promise.resolve(block));
    }
    const low = keys.findIndex((key) => !this.#blocks.has(key));
    if (low >= 0 && low < end - first) {
      const high = keys.findLastIndex((key) => !this.#blocks.has(key)) + 1;
      const fetched = readBlocks(this.bucket, file, first + low, first + high);
      for (let at = low; at < high; at++) {
        // A copy, since a view would keep all that was fetched with it.
        const block = fetched.then((bytes) => blockOf(bytes, at - low).slice());
        block.then(
          (bytes) => this.shared?.set(keys[at], bytes, bytes.length),
          () => this.#blocks.delete(keys[at]),
        );
        this.#blocks.set(keys[at], block);
      }
    }
    const blocks = keys.slice(0, end - first).map((key) => {
      const block = this.#blocks.get(key) as Promise<Uint8Array>;
      this.#blocks.delete(key);
      this.#blocks.set(key, block);
      return block;
    });
    for (const key of this.#blocks.keys()) {
      if (this.#blocks.size <= this.#blocksMax) break;
      this.#blocks.delete(key);
    }
    return blocks;
  }
}
