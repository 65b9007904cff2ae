/** Temporary files for what comes in pieces. Each is unlinked at once, so not even a kill leaves one. */
import { randomUUID } from "node:crypto";
import { readSync } from "node:fs";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fail, messageOf } from "../../../core/errors.ts";
import { MIB, PIPE_SPOOL_BYTES_MAX } from "../../../core/limits.ts";
import type { ByteSource } from "../../../formats/tsfile/source.ts";

/** The room on disk that all of a gateway's files share. */
export class Spool {
  #free = PIPE_SPOOL_BYTES_MAX;

  async create(): Promise<SpooledFile> {
    const path = join(tmpdir(), `headrace-${randomUUID()}`);
    const handle = await onDisk(open(path, "wx+", 0o600));
    await onDisk(unlink(path));
    return new SpooledFile(handle, (bytes) => this.#take(bytes));
  }

  /** A negative count gives room back. */
  #take(bytes: number): void {
    if (bytes > this.#free) {
      fail(
        "OVERLOADED",
        `The gateway holds the ${PIPE_SPOOL_BYTES_MAX / MIB} MiB of unfinished files that it may.`,
      );
    }
    this.#free -= bytes;
  }
}

function onDisk<T>(work: Promise<T>): Promise<T> {
  return work.catch((error) =>
    fail(
      "DISK_FULL",
      `The gateway cannot keep a file in ${tmpdir()}: ${messageOf(error)}. Make room, or set TMPDIR.`,
    ),
  );
}

export class SpooledFile implements ByteSource {
  size = 0;
  readonly #handle: FileHandle;
  readonly #take: (bytes: number) => void;
  #taken = 0;

  constructor(handle: FileHandle, take: (bytes: number) => void) {
    this.#handle = handle;
    this.#take = take;
  }

  async append(bytes: Uint8Array): Promise<void> {
    const end = this.size + bytes.length;
    this.#take(end - this.#taken);
    this.#taken = end;
    for (let at = 0; at < bytes.length; ) {
      const write = this.#handle.write(bytes, at, bytes.length - at, this.size + at);
      at += (await onDisk(write)).bytesWritten;
    }
    this.size = end;
  }

  /** As many of the bytes as there are. */
  readNow(offset: number, length: number): Uint8Array {
    const bytes = new Uint8Array(Math.max(0, Math.min(length, this.size - offset)));
    if (bytes.length > 0) readSync(this.#handle.fd, bytes, 0, bytes.length, offset);
    return bytes;
  }

  async read(offset: number, length: number): Promise<Uint8Array> {
    return this.readNow(offset, length);
  }

  close(): Promise<void> {
    this.#take(-this.#taken);
    this.#taken = 0;
    return this.#handle.close();
  }
}
